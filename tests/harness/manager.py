"""A manager as a company runs it: with a configuration file, a home of its own, and TLS."""

import os
import ssl
import subprocess
from contextlib import ExitStack
from functools import cached_property
from glob import glob

import httpx
from websockets.sync.client import connect

from deskgate import Deskgate

from .machine import DESKGATE, HOME, free_ports, processes, serving

FILES = "files = { put = true, get = true }\n"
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


class Manager:
    """Serves while it is entered. `site` is the fixture's folder, which managers may share."""

    def __init__(self, site, name="host", profile=None, has_images=True):
        self.site, self.name, self.process = site, name, None
        self.home, self.config = site / name, site / f"{name}.toml"
        (self.port,) = free_ports(1)
        self.url = f"https://127.0.0.1:{self.port}"
        self.home.mkdir(exist_ok=True)
        if profile:
            (site / "profiles/test.toml").write_text(profile)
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

    def use_bucket(self, seaweed, bucket, more=""):
        self.configure(f"""
            {more}
            [store]
            bucket = '{bucket}'
            endpoint = '{seaweed.endpoint}'
            access_key_id = 'deskgate'
            secret_access_key = {{ env = 'STORE_SECRET' }}
        """)
        return self

    def join_cluster(self, database, seaweed, bucket):
        cluster = f"""
            database = '{database}'
            max_sessions = 4
            cluster = {{ name = '{self.name}', url = '{self.url}', lost_after_seconds = 10 }}
        """
        return self.use_bucket(seaweed, bucket, cluster)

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
        with ExitStack() as stack:
            stack.callback(self.print_troubles)
            log = stack.enter_context((self.site / f"{self.name}.log").open("a"))
            arguments = "serve", "--profiles", self.site / "profiles"
            self.process, ready = stack.enter_context(
                serving(*arguments, env=self.environment, stderr=log)
            )
            assert self.url in ready
            self.stop = stack.pop_all().close
        return self

    def __exit__(self, *_):
        self.stop()

    def log(self):
        return (self.site / f"{self.name}.log").read_text().splitlines()

    def print_troubles(self):
        print(*(line for line in self.log() if '"INFO"' not in line), sep="\n")

    @cached_property
    def admin_token(self):
        return self.token("admin")

    @cached_property
    def admin(self):
        return self.client(self.admin_token)

    def client(self, token):
        return Deskgate(self.url, token)

    def trust(self):
        return ssl.create_default_context(cafile=self.site / "ca.pem")

    def call(self, method, path, token="none", **options):
        options |= {"verify": self.trust(), "trust_env": False, "timeout": None}
        headers = {"authorization": f"Bearer {token}"}
        return httpx.request(method, self.url + path, headers=headers, **options)

    def get(self, path):
        return self.call("GET", f"/v1/{path}", self.admin_token).raise_for_status().json()

    def start(self, token, profile="test"):
        answer = self.call("POST", "/v1/sessions", token, json={"profile": profile, "task": ""})
        assert answer.status_code == 201, answer.text
        return answer.json()["id"]

    def has(self, session):
        return (self.home / f"recordings/{session}.dgrec").exists()

    def verdict(self, session):
        said = self.attempt("verify", self.home / f"recordings/{session}.dgrec")
        return said.stdout + said.stderr

    def leftovers(self, session):
        sockets = glob(f"/tmp/deskgate-vm.*/{session}.*")
        return [*self.home.glob(f"run/*/{session}.*"), *sockets, *processes(f"guest={session}")]

    def stream(self, path, token):
        headers = {"authorization": f"Bearer {token}"}
        url = self.url.replace("https", "wss") + path
        return connect(url, ssl=self.trust(), additional_headers=headers, proxy=None, max_size=None)
