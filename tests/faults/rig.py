"""A manager of the test's own, and what it leaves on this machine."""

import os
import subprocess
import sys
import uuid
from pathlib import Path

from world import DESKGATE, ROOT, eventually

from deskgate import Deskgate

FILES = "files = { put = true, get = true }\n"
IS_ROOT = os.geteuid() == 0
DATA = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
HOME = Path(
    os.environ.get("DESKGATE_HOME") or ("/var/lib/deskgate" if IS_ROOT else DATA / "deskgate")
)


def build_intruder():
    subprocess.check_call(
        [
            DESKGATE,
            "image",
            "build",
            "test-intruder",
            "--from",
            Path(__file__).with_name("intruder"),
        ]
    )


def run_unshared(flag, script, *arguments):
    """Runs a script of this folder in a namespace of its own."""
    as_self = [] if IS_ROOT else ["--map-current-user", "--keep-caps"]
    environment = os.environ | {
        "PYTHONPATH": f"{ROOT}/sdk:{ROOT}/tests/agents",
        "DESKGATE_HOME": str(HOME),
    }
    command = [
        "unshare",
        flag,
        *as_self,
        sys.executable,
        Path(__file__).with_name(script),
        *arguments,
    ]
    subprocess.check_call(command, env=environment)


class Manager:
    def __init__(self, folder, profile, home=HOME):
        self.folder, self.home = Path(folder), Path(home)
        (self.folder / "test.toml").write_text(profile)
        self.environment = os.environ | {
            "DESKGATE_HOME": str(home),
            "DESKGATE_DATABASE": f"sqlite://{self.folder}/db?mode=rwc",
            "DESKGATE_LOG": "error,vnc=off",
        }
        self.token = self.run(
            "token", "create", "--role", "admin", "--principal", "test"
        ).stdout.strip()

    def run(self, *arguments):
        return subprocess.run(
            [DESKGATE, *arguments],
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
        )

    def __enter__(self):
        command = [DESKGATE, "serve", "--listen", "127.0.0.1:0", "--profiles", self.folder]
        self.process = subprocess.Popen(
            command, env=self.environment, stdout=subprocess.PIPE, text=True
        )
        self.url = self.process.stdout.readline().split()[-1]
        self.client = Deskgate(self.url, self.token)
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.terminate()
        self.process.communicate()

    def get(self, path):
        return self.client._http.get(f"/v1/{path}").raise_for_status().json()

    def verdict(self, session):
        said = self.run("verify", self.home / f"recordings/{session}.dgrec")
        return said.stdout + said.stderr

    def leftovers(self, session):
        sockets = [
            path for link in self.home.glob("run/*/sockets") for path in link.glob(f"{session}.*")
        ]
        return [*self.home.glob(f"run/*/{session}.*"), *sockets, *processes(f"guest={session}")]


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


def start_as_root(desktop, script):
    name = uuid.uuid4().hex
    desktop.put_file("root.sh", f"# {name}\n{script}\n".encode())
    return name


def output(desktop, name):
    eventually(lambda: name in [file.name for file in desktop.files().results], patience=900)
    return desktop.get_file(name).decode().strip()


def as_root(desktop, script):
    return output(desktop, start_as_root(desktop, script))
