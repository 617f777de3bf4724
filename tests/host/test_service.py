"""The packaged service on whole hosts, under KVM. The tests of one host run in order, and share it."""

import base64
import http.server
import re
import threading
import time
from contextlib import contextmanager, suppress

import httpx
import pytest
from harness import FILES, ROOT, in_terminal
from harness.host import HOME, HOSTS, Host, pack
from harness.machine import HOME as OWN_HOME

from deskgate import DeskgateError, actions

pytestmark = pytest.mark.host
ALL = ["trixie", "bookworm", "noble"]
PROFILES = "/etc/deskgate/profiles"
PATIENT = "limits = { settle_seconds = 60 }\n"
ERP = f"""image = 'workbench'\n{FILES}{PATIENT}
egress = {{ host = 'erp.test', address = '127.0.0.1', ports = [{{ port = 80, protocol = 'http', upstream_port = 7000 }}] }}
wire = {{ default = 'hold', rules = [{{ name = 'read', verdict = 'allow', http_method = 'GET' }}] }}
"""
PDF = b"""%PDF-1.1
1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj
2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj
3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 20 200]>>endobj
trailer<</Root 1 0 R>>"""


def on(*suites):
    return pytest.mark.parametrize("host", suites, indirect=True)


def package(folder=ROOT / "target/packages"):
    (found,) = folder.glob("deskgate_*.deb")
    return found


def install(host):
    """As the manual says. With no mirror in reach, the image is brought along, and only its template is built."""
    host.run("apt-get install -y --no-install-recommends /mnt/deskgate_*.deb")
    host.run(f"cp -r /mnt/images {HOME}; chown -R deskgate: {HOME}/images")
    host.run("DESKGATE_LOG=warn,deskgate_desktop=debug deskgate image build workbench")
    host.run(f"cp /usr/share/deskgate/profiles/offline.toml {PROFILES}")
    host.write(f"{PROFILES}/erp.toml", ERP)
    host.run("systemctl enable --now deskgate")
    host.await_manager()
    assert host.run("systemctl show -P NRestarts deskgate") == "0"


@pytest.fixture(scope="module")
def host(request):
    def fill(parcel):
        pack(parcel, package(), OWN_HOME / "images/workbench")

    with Host.booted(request.param, fill) as booted:
        install(booted)
        yield booted


@contextmanager
def erp(host):
    """Gives the list of what was posted."""
    posted = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"read")

        def do_POST(self):
            posted.append(self.rfile.read(int(self.headers["content-length"])))
            self.do_GET()

    with http.server.ThreadingHTTPServer(("127.0.0.1", host.erp_port), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield posted
        finally:
            server.shutdown()


def start(host, profile="erp", **more):
    headers = {"authorization": f"Bearer {host.token}"}
    options = {"headers": headers, "trust_env": False, "timeout": more.pop("timeout", None)}
    body = {"profile": profile, "task": "", **more}
    return httpx.post(f"{host.url}/v1/sessions", json=body, **options)


def open_desktop(host, profile="erp"):
    answer = start(host, profile)
    assert answer.status_code == 201, answer.text
    return host.admin.attach(answer.json()["id"])


def decide(host, approval, approve):
    token = host.run("deskgate token create --role reviewer --principal reviewer")
    reviewer = type(host.admin)(host.url, token)
    host.until(lambda: reviewer.approval(approval).state == "pending")
    return reviewer.decide(reviewer.approval(approval), approve, None if approve else "no").state


def metric(host, name):
    found = re.search(
        rf"^deskgate_{re.escape(name)} (\d+)", host.get("/metrics").text, re.MULTILINE
    )
    return int(found[1]) if found else 0


@on(*ALL)
def test_clones_run_under_kvm_with_their_own_time_and_randomness_and_no_nesting(host):
    script = "date +%s; od -An -N8 -tx8 /dev/urandom; grep -cwE 'vmx|svm' /proc/cpuinfo\n"
    script += "cat /sys/devices/system/clocksource/*/available_clocksource"
    seen = []
    for _ in range(2):
        with host.admin.session("erp") as desktop:
            before = time.time()
            clock, random, nesting, sources = in_terminal(desktop, script).splitlines()
            assert before - 10 < int(clock) < time.time() + 10
            assert nesting == "0" and "kvm-clock" in sources
            assert desktop.info().accelerator == "kvm"
            seen.append(random)
        assert host.verdict(desktop.id).startswith("whole")
    assert seen[0] != seen[1]
    assert metric(host, "emulating") == 0


@on(*ALL)
def test_the_service_has_no_rights_and_qemu_cannot_read_its_secrets(host):
    rating = host.run("systemd-analyze security deskgate.service | tail -1")
    print(rating)
    assert re.search(" (OK|SAFE|PERFECT)", rating)
    with host.admin.session("erp") as desktop:
        qemu = host.qemu_of(desktop.id)
        for process, user in (host.manager_id(), "deskgate"), (qemu, "deskgate-qemu"):
            status = host.run(f"cat /proc/{process}/status")
            assert re.search(r"CapBnd:\s+0+\n", status) and re.search(r"NoNewPrivs:\s+1", status)
            assert host.run(f"stat -c %U /proc/{process}") == user
        assert host.run(f"cat /proc/{qemu}/attr/current") == "deskgate-vm (enforce)"
        assert "-sandbox on" in host.run(f"ps -ww -o args= -p {qemu}")
        assert host.run(f"ls /run/deskgate-vm/*/{desktop.id}.vnc")
        assert "OK" in host.run("systemd-analyze security $(ps -o unit= -p " + qemu + ") | tail -1")

        def may(flag, pattern):
            files = host.run(f"ls -d {pattern}").split()
            command = f"for f in {' '.join(files)}; do test {flag} $f && echo $f; done; true"
            return host.run(f"runuser -u deskgate-qemu -- sh -c '{command}'").split()

        secrets = (
            f"{HOME}/keys/* {HOME}/state/* {HOME}/recordings/* {PROFILES}/* /run/deskgate-*.socket"
        )
        assert may("-r", secrets) == may("-w", secrets) == []
        template = f"{HOME}/images/workbench/current/template-*/"
        assert may("-r", f"{template}disk.qcow2") and not may("-w", f"{template}disk.qcow2")
        is_old_qemu = "version 7." in host.run("qemu-system-x86_64 --version")
        assert bool(may("-w", f"{template}memory")) == is_old_qemu


@on(*ALL)
def test_a_pdf_is_drawn_by_another_user(host):
    for content, status in (PDF, 201), (b"%PDF-1.1 and no more", 422):
        document = {"name": "note.pdf", "base64": base64.b64encode(content).decode()}
        answer = start(host, document=document)
        assert answer.status_code == status, answer.text
        if status == 201:
            host.run(f"DESKGATE_TOKEN={host.token} deskgate end {answer.json()['id']}")
    assert "cannot be drawn" in answer.text
    assert host.run("systemctl show -P NAccepted deskgate-pdf.socket") == "2"


@on(*ALL)
def test_doctor_starts_a_vm_as_the_service_would(host):
    said = host.run("deskgate doctor")
    assert "as deskgate-qemu" in said and "a VM starts under KVM" in said, said
    assert "image workbench: its VM starts" in said


@on("trixie")
def test_a_step_and_a_request_are_held_and_a_frozen_guest_gets_the_time_again(host):
    with erp(host) as posted, host.admin.session("erp") as desktop:
        assert in_terminal(desktop, "curl -s erp.test; getent hosts other.test") == "read"
        for approve, item in (False, "nut"), (True, "bolt"):
            desktop.act(actions.type_text(f"curl -d {item} erp.test"), settle_seconds=0)
            step = desktop.act(actions.key("Enter"), review=True).approval
            assert decide(host, step, True) == "approved"
            (request,) = host.until(host.admin.approvals)
            assert posted == []
            decide(host, request.id, approve)
        assert host.until(lambda: posted) == [b"bolt"]

        reviewer = host.run("deskgate token create --role reviewer --principal reviewer")
        host.run(f"DESKGATE_TOKEN={reviewer} deskgate freeze {desktop.id}")
        assert not desktop.act(actions.key("a")).done
        frozen = time.time()
        host.until(lambda: time.time() > frozen + 30)
        host.run(f"DESKGATE_TOKEN={reviewer} deskgate resume {desktop.id}")
        assert int(in_terminal(desktop, "date +%s")) > frozen + 25


@on("trixie")
def test_a_warm_clone_becomes_the_session(host):
    host.write(f"{PROFILES}/warm.toml", f"image = 'workbench'\n{FILES}warm = {{ clones = 1 }}")
    host.run("systemctl reload deskgate")
    host.until(lambda: metric(host, "warm_clones"))
    waiting = host.run("pgrep -af '^[^ ]*qemu-system'")
    with host.admin.session("warm") as desktop:
        assert desktop.id in waiting and in_terminal(desktop, "echo $((6 * 7))") == "42"
    host.run(f"rm {PROFILES}/warm.toml; systemctl reload deskgate")
    host.until(lambda: not host.qemu_of(""))


@on("trixie")
def test_a_guest_that_is_killed_for_memory_takes_nothing_else_with_it(host):
    manager, greedy = host.manager_id(), open_desktop(host)
    with host.admin.session("erp") as other:
        unit = host.run(f"ps -o unit= -p {host.qemu_of(greedy.id)}")
        group = "/sys/fs/cgroup" + host.run(f"systemctl show -P ControlGroup '{unit}'")
        used = int(
            re.search(r"^anon (\d+)", host.run(f"cat '{group}/memory.stat'"), re.MULTILINE)[1]
        )
        host.run(f"systemctl set-property --runtime '{unit}' MemoryMax={used + (120 << 20)}")
        with suppress(DeskgateError):
            fill = "head -c 300M /dev/zero | tail\n"
            greedy.act(actions.type_text(fill), settle_seconds=0)
        assert host.until(lambda: greedy.info().end_reason) == "the VM stopped"
        assert "oom_kill 1\n" in host.run(f"cat '{group}/memory.events'")
        host.run(f"systemctl set-property --runtime '{unit}' MemoryMax=infinity")
        assert in_terminal(other, "echo alive") == "alive"
    assert host.manager_id() == manager


@on("trixie")
def test_vms_die_with_a_killed_manager_and_systemd_brings_it_back(host):
    desktop, manager = open_desktop(host), host.manager_id()
    host.run(f"kill -9 {manager}")
    host.until(lambda: not host.qemu_of(desktop.id))
    host.until(lambda: host.manager_id() not in (manager, "0"))
    host.await_manager()
    assert "interrupted" in host.verdict(desktop.id)
    assert len(host.run("ls /run/deskgate-vm").split()) == 1
    with host.admin.session("erp") as desktop:
        assert in_terminal(desktop, "echo back") == "back"


@on("trixie")
def test_doctor_names_what_keeps_the_service_from_working(host):
    def fails_with(cure):
        done = host.attempt("deskgate doctor")
        assert done.returncode == 1 and cure in done.stdout, done.stdout

    drop_in = "/etc/systemd/system/deskgate-vm@.service.d/test.conf"
    host.write(drop_in, "[Service]\nAppArmorProfile=\n")
    host.run("systemctl daemon-reload")
    fails_with("keep AppArmorProfile")
    host.run(f"rm {drop_in}; systemctl daemon-reload; chmod 600 {PROFILES}/erp.toml")
    fails_with("erp.toml")
    host.run(f"chmod 644 {PROFILES}/erp.toml")


@on("trixie")
def test_emulation_shows_and_ends_without_a_restart_once_kvm_works(host):
    """The image is a bare boot sector, so that no template is made. Its sessions never get ready."""
    host.run(
        r"{ head -c 510 /dev/zero; printf '\125\252'; } >/root/sector; truncate -s 1M /root/sector"
    )
    manifest = "memory_mib = 256\nvcpus = 1\nscreen = { width = 640, height = 480 }\n"
    host.write("/root/bare/image.toml", f"{manifest}helper = 'none'\nmachine.boot = 'bios'")
    host.write(f"{PROFILES}/bare.toml", "image = 'bare'")
    host.run("deskgate image import bare /root/sector --from /root/bare")
    host.run("chmod 600 /dev/kvm; systemctl restart deskgate")
    host.await_manager()

    def starts_under(accelerator):
        with suppress(httpx.TimeoutException):
            start(host, "bare", timeout=20)
        return metric(host, f'events_total{{kind="accelerator",what="{accelerator}"}}')

    host.until(lambda: starts_under("tcg"))
    assert metric(host, "emulating") == 1
    assert "/dev/kvm is closed to deskgate-qemu" in host.run("journalctl -u deskgate -n 20")
    host.run("chmod 660 /dev/kvm")
    host.until(lambda: starts_under("kvm"))
    assert metric(host, "emulating") == 0
    host.run(f"rm {PROFILES}/bare.toml")


@on("trixie")
def test_a_reboot_seals_the_open_session_and_the_template_serves_again(host):
    template = f"stat -c %Y {HOME}/images/workbench/current/template-*/digest"
    desktop, made = open_desktop(host), host.run(template)
    host.reboot()
    host.await_manager()
    assert desktop.info().end_reason == "the manager was stopped"
    assert host.verdict(desktop.id).startswith("whole")
    with host.admin.session("erp") as desktop:
        assert in_terminal(desktop, "echo again") == "again"
    assert host.run(template) == made


@pytest.mark.parametrize("suite", ["bookworm"])
def test_an_upgrade_from_the_last_release_keeps_its_tokens_recordings_and_image(suite):
    """On Debian 13 that release's service starts no VM."""

    def fill(parcel):
        pack(parcel, package(HOSTS / "released"), HOSTS / "released/images/workbench")
        (parcel / "new.deb").write_bytes(package().read_bytes())

    with Host.booted(suite, fill) as host:
        install(host)
        with host.admin.session("erp") as old:
            assert in_terminal(old, "echo old") == "old"
        host.run("apt-get install -y --reinstall --allow-downgrades /mnt/new.deb")
        host.run("systemctl restart deskgate")
        host.await_manager()
        assert host.verdict(old.id).startswith("whole")
        assert host.admin.attach(old.id).info().state == "ended"
        with host.admin.session("erp") as new:
            assert in_terminal(new, "echo new") == "new" and new.info().accelerator == "kvm"
        assert "whole" in host.run(f"deskgate ledger verify {HOME}/recordings/ledger.txt")
