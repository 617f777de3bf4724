"""What a company runs beside deskgate. All of it listens on loopback only."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from .machine import IS_ROOT, ROOT, eventually, free_ports, running

NOBODY = 65534


def status(method, url):
    try:
        return httpx.request(method, url, trust_env=False).status_code
    except httpx.TransportError:
        return None


class Postgres:
    def __init__(self, folder):
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
        self.folder, (self.port,), self.count = folder, free_ports(1), 0
        # PostgreSQL refuses to run as root.
        self.user = {"user": NOBODY, "group": NOBODY} if IS_ROOT else {}
        if IS_ROOT:
            os.chown(folder, NOBODY, NOBODY)
        self.run("initdb", "--auth=trust", "--username=test", "--no-sync", "-EUTF8", "--locale=C")

    def run(self, program, *arguments):
        command = [self.programs / program, "-D", "data", *arguments]
        subprocess.check_call(command, cwd=self.folder, stdout=subprocess.DEVNULL, **self.user)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -c fsync=off"
        self.run("pg_ctl", "start", "--wait", "--log=log", "--options", options)

    def stop(self, mode):
        self.run("pg_ctl", "stop", f"--mode={mode}")

    def url(self, database, port=None):
        return f"postgres://test@127.0.0.1:{port or self.port}/{database}"

    def new_database(self):
        self.count += 1
        name = f"deskgate{self.count}"
        create = [self.programs / "psql", "-q", self.url("postgres"), "-c"]
        subprocess.check_call([*create, f"CREATE DATABASE {name}"])
        return name


@contextlib.contextmanager
def postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop("immediate")


class Seaweed:
    def __init__(self, s3_port, filer_port):
        self.endpoint, self.count = f"http://127.0.0.1:{s3_port}", 0
        self.buckets = f"http://127.0.0.1:{filer_port}/buckets"

    def new_bucket(self):
        self.count += 1
        name = f"bucket{self.count}"
        eventually(lambda: status("POST", f"{self.buckets}/{name}/") == 201)
        eventually(lambda: status("PUT", f"{self.buckets}/{name}/ready") == 201)
        return name

    def names(self, bucket, folder):
        headers = {"accept": "application/json"}
        listing = httpx.get(f"{self.buckets}/{bucket}/{folder}/", headers=headers, trust_env=False)
        return [Path(entry["FullPath"]).name for entry in listing.json()["Entries"]]

    def read(self, bucket, key):
        answer = httpx.get(f"{self.buckets}/{bucket}/{key}", trust_env=False)
        return answer.content if answer.is_success else None


@contextlib.contextmanager
def seaweed():
    parts = ["master", "volume", "filer", "s3"]
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    keys = {"accessKey": "deskgate", "secretKey": "store-secret"}
    user = {"name": "deskgate", "credentials": [keys], "actions": ["Read", "Write", "List"]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [user]}))
        command = [
            ROOT / "target/seaweedfs/bin/weed",
            f"-logdir={folder}",
            "server",
            *("-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-volume.max=100"),
            *("-master.volumeSizeLimitMB=1024", "-master.raftHashicorp"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        with running(command, cwd=folder, env={}, stderr=subprocess.DEVNULL):
            store = Seaweed(ports["s3.port"], ports["filer.port"])
            eventually(lambda: status("GET", store.endpoint))
            yield store


class Cable:
    """A TCP relay. While it is pulled, it is silent and reports no error, like a broken network."""

    def __init__(self, port):
        self.plugged, self.server = threading.Event(), socket.create_server(("127.0.0.1", 0))
        self.port = self.server.getsockname()[1]
        self.plugged.set()
        threading.Thread(target=self.accept, args=[port], daemon=True).start()

    def accept(self, port):
        while True:
            near, far = self.server.accept()[0], socket.create_connection(("127.0.0.1", port))
            for ends in (near, far), (far, near):
                threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink):
        with contextlib.suppress(OSError), source:
            while data := source.recv(1 << 16):
                self.plugged.wait()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def webhook_receiver():
    """Gives its address and what it was sent. It turns the first delivery down."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.headers, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(500 if len(received) == 1 else 204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/hook", received
        finally:
            server.shutdown()


@contextlib.contextmanager
def identity_provider():
    (port,) = free_ports(1)
    issuer = f"http://127.0.0.1:{port}"
    command = ["node", ROOT / "tests/agents/identity_provider.js", str(port)]
    with running(command, stdout=subprocess.DEVNULL):
        eventually(lambda: status("GET", f"{issuer}/.well-known/openid-configuration") == 200)
        yield issuer


AUTHORITY_SETTINGS = """
[tsa]
default_tsa = own
[own]
serial = serial
signer_cert = stamper.pem
signer_key = stamper.key
certs = middle.pem
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
clock_precision_digits = 3
"""


class TimestampAuthority:
    """`openssl ts`, with a root and an authority between. While it `is_down`, it answers 503."""

    def __init__(self, folder, key="rsa:2048"):
        self.folder, self.certificate, self.is_down = folder, folder / "root.pem", False
        self.refusals, self.lock = 0, threading.Lock()
        folder.mkdir()
        (folder / "settings").write_text(AUTHORITY_SETTINGS)
        (folder / "serial").write_text("01")
        signs = "-addext keyUsage=keyCertSign"
        stamps = "-addext basicConstraints=CA:FALSE -addext extendedKeyUsage=critical,timeStamping"
        for name, more in (
            ("root", signs),
            ("middle", f"{signs} -CA root.pem -CAkey root.key"),
            ("stamper", f"{stamps} -CA middle.pem -CAkey middle.key"),
        ):
            files = f"-subj /CN={name} -keyout {name}.key -out {name}.pem"
            self.openssl(f"req -x509 -nodes -days 2 -newkey {key} {files} {more}")

    def openssl(self, command, given=None):
        command = ["openssl", *command.split()]
        return subprocess.run(
            command, cwd=self.folder, input=given, check=True, capture_output=True
        ).stdout

    def answer(self, query):
        with self.lock:
            (self.folder / "query").write_bytes(query)
            return self.openssl("ts -reply -config settings -queryfile query")

    def stamp(self, file):
        query = self.openssl("ts -query -sha256 -cert", file.read_bytes())
        file.with_suffix(".tsr").write_bytes(self.answer(query))

    @contextlib.contextmanager
    def serving(self):
        """Gives the lines for a manager's configuration."""
        authority = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                query = self.rfile.read(int(self.headers["content-length"]))
                is_down = authority.is_down
                authority.refusals += is_down
                self.send_response(503 if is_down else 200)
                self.end_headers()
                self.wfile.write(b"" if is_down else authority.answer(query))

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                url = f"http://127.0.0.1:{server.server_port}"
                yield f"timestamps = {{ url = '{url}', certificate = '{self.certificate}' }}\n"
            finally:
                server.shutdown()
