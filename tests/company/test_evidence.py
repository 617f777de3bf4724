"""What an auditor is handed: encrypted, timestamped, and whole in one file."""

import base64
import json
import shutil
import subprocess
import warnings
import zipfile
from datetime import UTC, datetime

from harness import DESKGATE, Manager, eventually
from harness.services import TimestampAuthority
from test_books import DOCUMENT, PDF

from deskgate import actions

PERIOD = "--since", "2020-01-01", "--until", "2099-01-01"


def approved_session(host, operator, key, text):
    document = {"name": "note.pdf", "base64": DOCUMENT}
    new = {"profile": "test", "task": "", "key": key, "document": document}
    id = host.call("POST", "/v1/sessions", operator, json=new).json()["id"]
    desktop = host.client(operator).attach(id)
    assert desktop.act(actions.type_text(text)).done
    held = desktop.act(actions.key("Enter"), review=True).approval
    reviewer = host.client(host.token("reviewer"))
    approval = eventually(lambda: [one for one in reviewer.approvals() if one.id == held])[0]
    reviewer.decide(approval, True)
    assert host.call("DELETE", f"/v1/sessions/{id}", operator).is_success
    return id


def elsewhere(folder, *command, **environment):
    """Runs a command as on a machine that has no installation."""
    environment |= {"DESKGATE_HOME": str(folder / "none")}
    options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
    done = subprocess.run(command, check=False, **options)
    return done.returncode, done.stdout + done.stderr


def rewritten(bundle, change):
    copy = bundle.with_name("copy.zip")
    with zipfile.ZipFile(bundle) as source, zipfile.ZipFile(copy, "w") as target:
        for name, content in change(
            {name: source.read(name) for name in source.namelist()}
        ).items():
            target.writestr(name, content)
    return copy


def test_a_period_is_stamped_through_an_outage_bundled_and_checked_elsewhere(site, tmp_path):
    host, authority = Manager(site), TimestampAuthority(site / "authority")
    subprocess.run(["age-keygen", "-o", tmp_path / "own.key"], check=True, capture_output=True)
    own = subprocess.check_output(["age-keygen", "-y", tmp_path / "own.key"], text=True).strip()
    operator, auditor = host.token("operator"), {"DESKGATE_TOKEN": host.token("auditor")}
    with authority.serving() as settings:
        host.configure(f"{settings}encryption.recipients = ['{own}']")
        authority.is_down = True
        with host:
            kept = approved_session(host, operator, "DN-1", "# total 4,100.50 qzxj")
            eventually(lambda: authority.refusals > 1)
        host.run("key", "rotate", "--recordings")
        authority.is_down = False
        with host:
            deleted = approved_session(host, operator, "DN-2", "true")
            for session in kept, deleted:
                eventually((host.home / f"recordings/{session}.tsr").exists)
            for text, count in ("QZXJ", 1), ("4100.5", 1), ("4.100,50", 1), ("100.5 €", 0):
                assert host.run("search", text, **auditor).count(kept) == count, text
            host.run("recording", "get", kept, "-o", tmp_path / "one.dgrec", **auditor)
            admin = {"DESKGATE_TOKEN": host.admin_token}
            host.run("recording", "delete", deleted, "--reason", "old", **admin)
            host.run("report", *PERIOD, "--bundle", "-o", tmp_path / "march", **auditor)
            again = host.attempt("report", *PERIOD, "--bundle", "-o", tmp_path / "march", **auditor)
            assert "may open an earlier bundle" in again.stderr

            host.run("resolve", kept, "--posted", "GR-1", "--reason", "looked", **admin)
            later = "--since", datetime.now(UTC).isoformat(), "--until", "2099-01-01"
            host.run("report", *later, "--bundle", "-o", tmp_path / "april", **auditor)
            assert not any(
                kept in name for name in zipfile.ZipFile(tmp_path / "april.zip").namelist()
            )

            host.token("auditor", "--team", "rivals")
            host.run(
                "report", *PERIOD, "--bundle", "--for", own, "-o", tmp_path / "shared", **auditor
            )
    assert "each in time" in host.run("ledger", "verify", "--authority", authority.certificate)
    host.run("backup", site / "backup")
    restored = Manager(site, "restored")
    restored.run("restore", site / "backup")
    stored = restored.home / f"recordings/{kept}.dgrec"
    assert "qzxj" in restored.run("export", stored, "--format", "jsonl", "-o", "-")
    assert "timestamped" in restored.run("verify", stored, "--authority", authority.certificate)

    shutil.copy(host.home / "keys/signing.pub", tmp_path)
    shutil.copy(authority.certificate, tmp_path)
    check_bundle(tmp_path, deleted)
    check_opening(tmp_path, kept)
    with zipfile.ZipFile(tmp_path / "shared.zip") as shared:
        assert not any(b"rivals" in shared.read(name) for name in shared.namelist())


def test_a_manager_stamps_what_its_stop_has_closed(site):
    host, authority = Manager(site), TimestampAuthority(site / "authority")
    with authority.serving() as settings:
        host.configure(settings)
        with host:
            session = host.start(host.admin_token)
    trust, recordings = ("--authority", authority.certificate), host.home / "recordings"
    assert "timestamped" in host.run("verify", recordings / f"{session}.dgrec", *trust)
    *entries, last = (recordings / "ledger.txt").read_text().splitlines()
    assert "timestamp" in last
    assert f"its first {len(entries)} entries" in host.run("ledger", "verify", *trust)


def check_bundle(folder, deleted):
    def verify(bundle, *flags):
        return elsewhere(folder, f"{DESKGATE}-verify", bundle, *flags)

    trust, bundle = ("--key", "signing.pub", "--authority", "root.pem"), folder / "march.zip"
    code, said = verify(bundle, *trust)
    assert code == 0 and "Timestamps: 1 good" in said and f"{deleted}: deleted" in said, said
    code, said = verify("shared.zip", *trust)
    assert code == 0 and "are withheld" in said, said
    for flags, finding in (
        ([], "a key that you did not give"),
        ([*trust, "--max-delay-hours", "0"], "backdated"),
    ):
        code, said = verify(bundle, *flags)
        assert code == 1 and finding in said, said
    for change, finding in (
        (lambda files: files | {"report.csv": b"kind"}, "report.csv was altered"),
        (lambda files: files | {"more.html": b""}, "more.html was added"),
        (
            lambda files: {k: v for k, v in files.items() if ".dgrec" not in k},
            "recording is missing",
        ),
        (lambda files: files | {"contents.txt": b" " + files["contents.txt"]}, "altered since"),
    ):
        code, said = verify(rewritten(bundle, change), *trust)
        assert code == 1 and finding in said, said
    with zipfile.ZipFile(folder / "two.zip", "w") as two, zipfile.ZipFile(bundle) as source:
        two.writestr("report.csv", "forged")
        with warnings.catch_warnings(action="ignore"):
            for name in source.namelist():
                two.writestr(name, source.read(name))
    code, said = verify("two.zip", *trust)
    assert code != 0 and "duplicate file names" in said, said
    zipfile.ZipFile(bundle).extractall(folder / "march")
    code, said = verify("march", *trust)
    (ledger,) = (folder / "march/ledgers").glob("*.txt")
    entries = len(ledger.read_text().splitlines())
    assert code == 0 and f"its first {entries} entries were timestamped" in said, said
    rows = (folder / "march/report.csv").read_text().splitlines()
    (row,) = (row for row in rows if deleted in row and row.startswith("possible posting"))
    assert ",reviewer," in row and "the ledger keeps its approval" in row


def check_opening(folder, session):
    file = folder / f"march/recordings/{session}.dgrec"
    export = DESKGATE, "export", "--key", "signing.pub", "--format", "document", "-o", "note.pdf"
    code, said = elsewhere(folder, *export, file)
    assert code == 1 and "it is encrypted" in said and PDF[:20] not in file.read_bytes(), said
    for recording, key in (file, "march.key"), (file, "own.key"), ("one.dgrec", ""):
        assert elsewhere(folder, *export, recording, DESKGATE_IDENTITY=key)[0] == 0
        assert (folder / "note.pdf").read_bytes() == PDF
        (folder / "note.pdf").unlink()

    # The stock tools agree.
    header = json.JSONDecoder().raw_decode(file.read_bytes()[25:].decode("latin-1"))[0]
    wrapped = base64.b64decode(header["encryption"]["keys"][1])
    key = subprocess.check_output(["age", "-d", "-i", folder / "own.key"], input=wrapped)
    assert key == (folder / "one.dgrec.key").read_bytes()
    openssl = "openssl ts -verify -data one.dgrec -in one.tsr -CAfile root.pem"
    subprocess.run(openssl.split(), cwd=folder, check=True)
