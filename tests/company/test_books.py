"""Tokens that end, deletions that leave nothing, and backups that come back safe."""

import base64
import os
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from harness import DESKGATE, Manager, eventually

from deskgate import actions

# Made with database schema 6 on the host `old-host`, and stripped of its secret keys. Each session's
# task is SECRET, and its key says what it is: `approved` has ended, `deleted` has lost its
# recording, and `held` waits for a reviewer.
OLD_BACKUP = Path(__file__).with_name("backup-of-schema-6.tar.gz")
SECRET = "qzxj-4711"
PDF = (
    b"%PDF-1.1\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
    b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
    b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 900]>>endobj\ntrailer<</Root 1 0 R>>"
)
DOCUMENT = base64.b64encode(PDF).decode()


@pytest.fixture
def restored(site):
    """A host with the old backup in its home."""
    with tarfile.open(OLD_BACKUP) as archive:
        archive.extractall(site / "old")
    host = Manager(site, "restored")
    host.run("restore", site / "old")
    return host


def start(host, token, key):
    document = {"name": "note.pdf", "base64": DOCUMENT}
    new = {"profile": "test", "task": SECRET, "key": key, "document": document}
    return host.call("POST", "/v1/sessions", token, json=new)


def hold(host, started):
    desktop = host.client(started["agent_token"]).attach(started["id"])
    return desktop.act(actions.key("Enter"), review=True, note=SECRET).approval


def by_key(host, token):
    return {one["key"]: one for one in host.call("GET", "/v1/sessions", token).json()}


def delete(host, token, session):
    path = f"/v1/sessions/{session}/recording"
    assert host.call("DELETE", path, token, json={"reason": "old"}).is_success


def report(host, token, since="2020-01-01", until="2099-01-01"):
    return host.call("POST", "/v1/reports", token, json={"since": since, "until": until}).json()


def holds_remains(host):
    stored = b"".join(path.read_bytes() for path in (host.home / "state").iterdir())
    return SECRET.encode() in stored or DOCUMENT[:40].encode() in stored


def test_an_agents_token_ends_with_its_work_and_a_restore_revives_no_token_and_frees_no_key(site):
    host, new = Manager(site), Manager(site, "new")
    admin, leaver = host.token("admin"), host.token("reviewer")
    with host:
        first = start(host, admin, "DN-1").json()
        held = hold(host, first)
        host.run("backup", site / "backup")
        host.client(leaver).decide(host.client(leaver).approval(held), True)
        host.run("token", "revoke", "reviewer")

        second = start(host, admin, "DN-2").json()
        assert host.call("DELETE", f"/v1/sessions/{first['id']}", admin).is_success
        listed = {one.get("session"): one for one in host.call("GET", "/v1/tokens", admin).json()}
        expires = datetime.fromisoformat(listed[first["id"]]["expires"])
        assert expires <= datetime.now(UTC) + timedelta(minutes=5)
        assert host.client(first["agent_token"]).approval(held).state == "approved"
        assert host.call("DELETE", f"/v1/tokens/{listed[first['id']]['id']}", admin).is_success
        host.run("token", "revoke", second["id"])
        for started in first, second:
            assert host.call("GET", "/v1/me", started["agent_token"]).status_code == 401

        assert host.call("DELETE", f"/v1/sessions/{second['id']}", admin).is_success
        for started in first, second:
            delete(host, admin, started["id"])
        assert report(host, admin)["counts"]["possible posting"] == 1
    assert not holds_remains(host)

    new.run("restore", site / "backup")
    new.run("ledger", "verify")
    operator = new.token("operator")
    with new:
        for token in leaver, first["agent_token"]:
            assert new.call("GET", "/v1/me", token).status_code == 401
        for key in "DN-1", "DN-2":
            refusal = start(new, operator, key)
            assert refusal.status_code == 403 and "deskgate catch-up" in refusal.text
        new.run("catch-up", "--posted", "\ufeffdn-1\r\nDN-9", "--reason", "the journal")
        statuses = [start(new, operator, key).status_code for key in ("DN-1", "DN-9", "DN-2")]
        assert statuses == [409, 409, 201]
        assert "restored from a backup" in report(new, operator)["discrepancies"][0]


def test_an_old_backup_from_another_host_has_its_sessions_closed_and_then_deleted(restored):
    restored.run("ledger", "verify")
    admin = restored.token("admin")
    with restored:
        sessions = by_key(restored, admin)
        assert {one["state"] for one in sessions.values()} == {"ended"}
        assert restored.client(admin).approvals() == []
        before = report(restored, admin)["counts"]
        assert (before["possible posting"], before["expiry"]) == (1, 1)
    assert holds_remains(restored)

    restored.configure("retain = '1s'")
    with restored:
        eventually(
            lambda: all(one.get("recording_deleted") for one in by_key(restored, admin).values())
        )
        assert report(restored, admin)["counts"] == before | {"deleted recording": 3}
    assert not holds_remains(restored) and not list(restored.home.glob("recordings/*.dgrec"))
    restored.run("ledger", "verify")


def test_a_resolution_is_reported_when_it_was_made_however_old_its_session(restored):
    with closing(sqlite3.connect(restored.home / "state/deskgate.sqlite")) as database, database:
        database.execute("UPDATE sessions SET created = 0")
    reviewer = restored.token("reviewer")
    with restored:
        session, since = by_key(restored, reviewer)["approved"]["id"], datetime.now(UTC).isoformat()
        for finding in ["--posted", "GR-7"], ["--not-posted"]:
            restored.run(
                "resolve", session, *finding, "--reason", "looked", DESKGATE_TOKEN=reviewer
            )
        assert report(restored, reviewer, since)["counts"]["resolution"] == 2


@pytest.mark.parametrize("is_copied_first", [True, False])
def test_a_recording_that_is_deleted_during_a_backup_leaves_it_whole(
    site, restored, is_copied_first
):
    admin, new, folder = restored.token("admin"), Manager(site, "new"), restored.home / "recordings"
    with restored:
        sessions = by_key(restored, admin)
        real = [folder / f"{sessions[key]['id']}.dgrec" for key in ("approved", "held")]
        # The backup stops at a named pipe until that is opened. It takes files in the folder's order.
        for number in range(1000):
            os.mkfifo(pipe := folder / f"pipe{number}.dgrec")
            order = list(folder.iterdir())
            sides = [
                one for one in real if (order.index(one) < order.index(pipe)) == is_copied_first
            ]
            if sides:
                break
            pipe.unlink()
        command = [DESKGATE, "backup", site / "backup"]
        with subprocess.Popen(command, env=restored.environment) as backup:
            copy = site / "backup/recordings" / sides[0].name
            eventually((copy if is_copied_first else copy.parent).exists)
            delete(restored, admin, sides[0].stem)
            with pipe.rename(site / "pipe").open("r+b", buffering=0):
                backup.wait()
        assert backup.returncode == 0
    assert not copy.exists()
    restored.run("ledger", "verify", site / "backup/recordings/ledger.txt")
    new.run("restore", site / "backup")
    admin = new.token("admin")
    with new:
        assert new.call("GET", f"/v1/sessions/{sides[0].stem}/recording", admin).status_code == 410
    new.run("ledger", "verify")


def test_a_restored_host_keeps_the_stores_newer_ledger(site, postgres, seaweed):
    database, bucket = postgres.url(postgres.new_database()), seaweed.new_bucket()
    host = Manager(site, "one").join_cluster(database, seaweed, bucket)
    host.token("admin")
    host.run("backup", site / "backup")
    host.token("auditor")
    with host:
        newer = eventually(lambda: seaweed.read(bucket, "ledgers/one.txt"))
    for part in "keys", "state", "recordings":
        shutil.rmtree(host.home / part)
    host.run("restore", site / "backup", DESKGATE_CONFIG="")
    with host:
        eventually(lambda: seaweed.read(bucket, "ledgers/one.txt") != newer)
    listing = seaweed.names(bucket, "ledgers/replaced")
    assert [seaweed.read(bucket, f"ledgers/replaced/{name}") for name in listing] == [newer]


def test_a_backup_without_its_database_and_a_catch_up_without_a_restore_are_refused(site):
    host = Manager(site)
    host.token("admin", "--database", f"sqlite://{site}/elsewhere.sqlite?mode=rwc")
    assert "--database" in host.attempt("backup", site / "backup").stderr
    for flags, cause in [
        (["--none-posted"], "never restored"),
        (["--posted", " "], "names no key"),
        (["--posted", "k" * 201], "200 characters"),
        ([], "--posted"),
    ]:
        assert cause in host.attempt("catch-up", "--reason", "none", *flags).stderr
