"""A manager as a company runs it: with a configuration file, a home of its own, and TLS."""

import os
import ssl
import subprocess

import httpx
from rig import FILES, HOME
from services import free_ports
from websockets.sync.client import connect
from world import DESKGATE

from deskgate import Deskgate

PROFILE = f"image = 'workbench'\n{FILES}"


def make_certificate(folder):
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    uses = "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    for command in (
        f"{key} -subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        f"{key} -subj /CN=manager -keyout tls.key -out tls.pem -CA ca.pem -CAkey ca.key {uses}",
    ):
        command = ["openssl", "req", "-x509", *command.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)


class Host:
    def __init__(self, site, name, has_images=True):
        self.site, self.name, self.process = site, name, None
        self.home, self.config = site / name, site / f"{name}.toml"
        (self.port,) = free_ports(1)
        self.url = f"https://127.0.0.1:{self.port}"
        self.home.mkdir()
        if has_images:
            (self.home / "images").symlink_to(HOME / "images")
        self.environment = os.environ | {
            "DESKGATE_HOME": str(self.home),
            "DESKGATE_CONFIG": str(self.config),
            "DESKGATE_URL": self.url,
            "DESKGATE_LOG": "deskgate=info",
            "DESKGATE_LOG_FORMAT": "json",
            "STORE_SECRET": "store-secret",
        }
        self.configure("")

    def configure(self, more):
        tls = "tls = { certificate = 'tls.pem', key = 'tls.key' }"
        self.config.write_text(f"listen = '127.0.0.1:{self.port}'\n{tls}\n{more}")

    def attempt(self, *arguments, **environment):
        command, environment = [DESKGATE, *arguments], self.environment | environment
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    def run(self, *arguments, **environment):
        done = self.attempt(*arguments, **environment)
        assert done.returncode == 0, done
        return done.stdout.strip()

    def token(self, role, *flags):
        return self.run("token", "create", "--role", role, "--principal", role, *flags)

    def __enter__(self):
        command = [DESKGATE, "serve", "--profiles", self.site / "profiles"]
        with (self.home / "log").open("a") as log:
            self.process = subprocess.Popen(
                command, env=self.environment, stdout=subprocess.PIPE, stderr=log, text=True
            )
        assert self.url in self.process.stdout.readline(), self.log()
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        self.process.stdout.close()
        print(*(line for line in self.log() if '"INFO"' not in line), sep="\n")

    def log(self):
        return (self.home / "log").read_text().splitlines()

    def client(self, token):
        return Deskgate(self.url, token)

    def trust(self):
        return ssl.create_default_context(cafile=self.site / "ca.pem")

    def call(self, method, path, token="none", **options):
        options |= {"verify": self.trust(), "trust_env": False, "timeout": None}
        headers = {"authorization": f"Bearer {token}"}
        return httpx.request(method, self.url + path, headers=headers, **options)

    def start(self, token, profile="test"):
        answer = self.call("POST", "/v1/sessions", token, json={"profile": profile, "task": ""})
        assert answer.status_code == 201, answer.text
        return answer.json()["id"]

    def has(self, session):
        return (self.home / f"recordings/{session}.dgrec").exists()

    def stream(self, path, token):
        headers = {"authorization": f"Bearer {token}"}
        url = self.url.replace("https", "wss") + path
        return connect(url, ssl=self.trust(), additional_headers=headers, proxy=None, max_size=None)
