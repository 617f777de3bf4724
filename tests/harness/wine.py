"""Wine on a display of its own, with the Windows helper on a pipe."""

import json
import os
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager

from .machine import ROOT, eventually

TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
WINDOWS_PROGRAMS = TARGET / "guest-helper/x86_64-win7-windows-gnu/guest"


class Wine:
    def __init__(self, folder, display):
        self.folder = folder
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "DISPLAY": display,
            "WINEDEBUG": "-all",
            # Or it would offer to download these two.
            "WINEDLLOVERRIDES": "mscoree,mshtml=",
        }

    def run(self, *command):
        # Not a pipe, which the services that Wine starts on the side would hold open.
        with tempfile.TemporaryFile() as file:
            done = subprocess.run(
                command, check=False, env=self.environment, stdout=file, stderr=file, timeout=180
            )
            file.seek(0)
            said = file.read().decode(errors="replace")
        assert done.returncode == 0, said
        return said

    def start(self, *command, **options):
        return subprocess.Popen(["wine", *command], env=self.environment, **options)

    def colours(self):
        """How many the screen shows."""
        source = ["-f", "x11grab", "-i", self.environment["DISPLAY"], "-frames:v", "1"]
        command = ["ffmpeg", "-v", "error", *source, "-f", "rawvideo", "-pix_fmt", "rgba", "-"]
        return len(set(memoryview(subprocess.check_output(command)).cast("I")))

    @contextmanager
    def showing(self, helper, program, title):
        with self.start(program) as process:
            try:
                eventually(lambda: helper.find("window", title))
                yield
            finally:
                process.kill()
        eventually(lambda: not helper.find("window", title))


class Helper:
    def __init__(self, process):
        self.process = process

    def send(self, body):
        self.process.stdin.write(json.dumps({"id": 1, "body": body}).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(next(line for line in self.process.stdout if line.strip()))["body"]

    def ask(self, request, **parts):
        reply = self.send({request: parts} if parts else request)
        assert "failed" not in reply, reply
        return reply if isinstance(reply, str) else next(iter(reply.values()))

    def find(self, role, name):
        showing = self.send("elements").get("elements", [])
        return next((one for one in showing if (one["role"], one["name"]) == (role, name)), None)

    def type(self, text):
        codes = [ord(one) + (0x1000000 if ord(one) > 255 else 0) for one in text]
        self.ask("tap", keysyms=codes)


@contextmanager
def running(folder):
    with ExitStack() as stack:
        command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1024x768x24"]
        screen = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(screen.terminate)
        wine = Wine(folder, f":{int(screen.stdout.readline())}")
        stack.callback(subprocess.run, ["wineserver", "--kill"], env=wine.environment)
        wine.start("wineboot", "--init").wait()
        for key, name, value in ("", "Desktop", "Default"), (r"\Desktops", "Default", "1024x768"):
            key = rf"HKCU\Software\Wine\Explorer{key}"
            wine.start("reg", "add", key, "/v", name, "/d", value).wait()
        wine.run("wineserver", "--wait")
        yield wine
