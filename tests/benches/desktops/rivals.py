"""Screenshot, click and typing through one tool, each until that tool's own screenshot shows the effect.

Usage: rivals.py terminal | cua | vncdotool SOCKET | deskgate SESSION_URL TOKEN
It prints a line for each sample: what was measured, and the seconds.
"""

import http.client
import io
import json
import os
import sys
import time
import tty
import urllib.parse

TEXT = ("the quick brown fox 96 jumps over 4711 " * 6)[:200]
POINT = (600, 400)
ROUNDS = 9


def terminal():
    """Takes another colour at each click, and at each whole and exact TEXT."""
    tty.setraw(0)
    os.write(1, b"\x1b[?25l\x1b[?9h")
    seen, colour = b"", 0
    while True:
        seen += os.read(0, 4096)
        if (b"\x1b[M" in seen and len(seen) >= 6) or seen == TEXT.encode():
            seen, colour = b"", colour % 6 + 1
            os.write(1, b"\x1b[H\x1b[4%dm\x1b[K" % colour)


class Http:
    def __init__(self, host, headers):
        self.connection = http.client.HTTPConnection(host)
        self.headers = {"Content-Type": "application/json", **headers}

    def send(self, method, path, body=None):
        self.connection.request(method, path, body and json.dumps(body), self.headers)
        answer = self.connection.getresponse()
        content = answer.read()
        assert answer.status == 200, content
        return content


class Cua:
    def __init__(self):
        self.http = Http("127.0.0.1:8000", {})

    def command(self, command, **params):
        answer = self.http.send("POST", "/cmd", {"command": command, "params": params})
        assert b'"success": true' in answer, answer[:300]
        return answer

    def screenshot(self):
        return self.command("screenshot")

    def click(self, x, y):
        self.command("left_click", x=x, y=y)

    def type(self, text):
        self.command("type_text", text=text)


class Vncdotool:
    def __init__(self, socket):
        from vncdotool import api

        self.client = api.connect(socket)

    def screenshot(self):
        file = io.BytesIO()
        self.client.captureScreen(file, format="png")
        return file.getvalue()

    def click(self, x, y):
        self.client.mouseMove(x, y)
        self.client.mousePress(1)

    def type(self, text):
        for character in text:
            self.client.keyPress(character)
            time.sleep(0.01)  # As its command line does. With no pause, QEMU drops keys.


class Deskgate:
    def __init__(self, url, token):
        url = urllib.parse.urlsplit(url)
        self.http, self.path = Http(url.netloc, {"Authorization": f"Bearer {token}"}), url.path

    def act(self, **action):
        self.http.send("POST", f"{self.path}/actions", {"actions": [action], "settle_seconds": 0})

    def screenshot(self):
        return self.http.send("GET", f"{self.path}/screenshot")

    def click(self, x, y):
        self.act(type="click", x=x, y=y)

    def type(self, text):
        self.act(type="type", text=text)


def until_seen(tool, action, *arguments):
    before, start = tool.screenshot(), time.perf_counter()
    action(*arguments)
    while tool.screenshot() == before:
        assert time.perf_counter() < start + 60, "the input never showed"
        time.sleep(0.002)
    return time.perf_counter() - start


def measure(tool):
    for _ in range(ROUNDS):
        print("click", until_seen(tool, tool.click, *POINT))
        time.sleep(0.5)
        print("typing", until_seen(tool, tool.type, TEXT))
        # A picture that the tool has not yet been asked for.
        tool.click(*POINT)
        time.sleep(0.5)
        start = time.perf_counter()
        tool.screenshot()
        print("screenshot", time.perf_counter() - start, flush=True)


name, *given = sys.argv[1:]
if name == "terminal":
    terminal()
measure({"cua": Cua, "vncdotool": Vncdotool, "deskgate": Deskgate}[name](*given))
os._exit(0)  # vncdotool leaves a thread running.
