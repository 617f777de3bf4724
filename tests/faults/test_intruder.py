"""Containment of a guest in which the attacker is root."""

import hashlib
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import (
    DESKGATE,
    FILES,
    Manager,
    as_root,
    eventually,
    output,
    run_unshared,
    start_as_root,
)

pytestmark = pytest.mark.full
GIGABYTE = 10**9


@pytest.fixture(scope="module", autouse=True)
def image():
    folder = Path(__file__).with_name("intruder")
    subprocess.check_call([DESKGATE, "image", "build", "test-intruder", "--from", folder])


def profile_for(port):
    ports = f"[{{ port = 7, protocol = 'tcp', upstream_port = {port} }}]"
    return f"image = 'test-intruder'\n{FILES}ungated = true\negress = {{ host = 'erp.test', address = '127.0.0.1', ports = {ports} }}"


def test_no_escape_reaches_a_decoy(site):
    run_unshared("--net", "tests/faults/escapes.py", site)


@pytest.mark.parametrize("key", ["b", "o"], ids=["reboot", "power off"])
def test_a_guest_that_reboots_or_powers_off_is_gone(site, key):
    with Manager(site, profile=profile_for(9)) as manager, manager.admin.session("test") as desktop:
        start_as_root(desktop, f"sleep 1; echo {key} >/proc/sysrq-trigger")
        assert eventually(lambda: desktop.info().end_reason) == "the VM stopped"
        eventually(lambda: not manager.leftovers(desktop.id))
        assert manager.verdict(desktop.id).startswith("whole")


def test_a_gigabyte_arrives_under_back_pressure_with_a_half_close_and_an_idle_connection(site):
    sender = """python3 -c '
import socket
idle, bulk = (socket.create_connection(("erp.test", 7)) for _ in range(2))
block = bytes(range(250)) * 4000
for _ in range(1000):
    bulk.sendall(block)
bulk.shutdown(socket.SHUT_WR)
print(bulk.makefile().read(), idle.makefile().read())'"""
    expected = hashlib.sha256()
    for _ in range(1000):
        expected.update(bytes(range(250)) * 4000)

    with (
        socket.create_server(("127.0.0.1", 0)) as host,
        Manager(site, profile=profile_for(host.getsockname()[1])) as manager,
        manager.admin.session("test") as desktop,
    ):
        name = start_as_root(desktop, sender)
        idle, bulk = host.accept()[0], host.accept()[0]
        # The idleness is the test: past two keep-alives, with the sender blocked all the while.
        time.sleep(130)
        resident_kib = int(
            Path(f"/proc/{manager.process.pid}/status").read_text().split("VmRSS:")[1].split()[0]
        )
        assert resident_kib < 200_000, "nothing piles up in the manager"
        with bulk, idle:
            bulk.sendall(hashlib.file_digest(bulk.makefile("rb"), "sha256").hexdigest().encode())
            idle.sendall(b"awake")
        assert output(desktop, name) == f"{expected.hexdigest()} awake"
    with manager:
        assert GIGABYTE in [
            event.get("bytes_sent") for event in manager.get(f"sessions/{desktop.id}/events")
        ]


def test_postgresql_works_and_works_again_after_a_restart(site, postgres):
    psql = "psql -h erp.test -p 7 -U test postgres -qAtc"
    with (
        Manager(site, profile=profile_for(postgres.port)) as manager,
        manager.admin.session("test") as desktop,
    ):
        fill = f"seq 100000 | {psql} 'create table t (n int); copy t from stdin'"
        assert as_root(desktop, fill) == ""
        postgres.stop("fast")
        assert "connection" in as_root(desktop, f"{psql} 'select 1'")
        postgres.start()
        assert as_root(desktop, f"{psql} 'select sum(n) from t'") == "5000050000"
