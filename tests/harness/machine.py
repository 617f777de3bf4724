"""This machine's paths, ports and processes."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
DESKGATE = str(ROOT / os.environ.get("PROGRAMS", "target/debug") / "deskgate")
IS_ROOT = os.geteuid() == 0
DATA = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
# The installation that holds the images.
HOME = Path(
    os.environ.get("DESKGATE_HOME") or ("/var/lib/deskgate" if IS_ROOT else DATA / "deskgate")
)
# It only bounds a test that is failing.
PATIENCE_SECONDS = int(os.environ.get("DESKGATE_TEST_PATIENCE", "180"))


def eventually(condition, patience=PATIENCE_SECONDS):
    deadline = time.monotonic() + patience
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return found


def free_ports(count):
    with contextlib.ExitStack() as held:
        taken = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in taken]


@contextlib.contextmanager
def running(command, stop=subprocess.Popen.kill, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            stop(process)


@contextlib.contextmanager
def serving(*arguments, **options):
    """Runs `deskgate` as a server. Gives the process, and the line that says that it is ready."""
    options |= {"stdout": subprocess.PIPE, "text": True}
    with running([DESKGATE, *arguments], subprocess.Popen.terminate, **options) as process:
        yield process, process.stdout.readline()


def processes(word, parent=None):
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            is_child = parent is None or f"PPid:\t{parent}\n" in (folder / "status").read_text()
            if is_child and word.encode() in (folder / "cmdline").read_bytes():
                found.append(int(folder.name))
        except OSError:
            pass
    return found


def run_unshared(flag, script, *arguments):
    """Runs a Python script in a namespace of its own."""
    as_self = [] if IS_ROOT else ["--map-current-user", "--keep-caps"]
    paths = {"PYTHONPATH": f"{ROOT}/sdk:{ROOT}/tests", "DESKGATE_HOME": str(HOME)}
    command = ["unshare", flag, *as_self, sys.executable, ROOT / script, *arguments]
    subprocess.check_call(command, env=os.environ | paths)
