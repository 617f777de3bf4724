"""TLS, tokens and signing in."""

import re
import signal
import subprocess

import httpx
import pytest
from harness import DESKGATE, PROFILE, Manager, eventually, make_certificate
from harness.services import identity_provider, status
from websockets.exceptions import ConnectionClosed

from deskgate import DeskgateError, actions


def test_tls_is_required_beyond_loopback_and_a_new_certificate_needs_no_restart(site):
    host = Manager(site)
    flags = "--listen", "0.0.0.0:0", "--profiles", site / "profiles"
    refused = host.attempt("serve", *flags, DESKGATE_CONFIG="")
    assert refused.returncode == 1 and "--insecure-no-tls" in refused.stderr
    token = host.token("auditor")
    with host:
        assert status("GET", f"http://127.0.0.1:{host.port}/healthz") is None
        host.run("list", DESKGATE_TOKEN=token)
        make_certificate(site)
        assert "certificate" in host.attempt("list", DESKGATE_TOKEN=token).stderr
        host.process.send_signal(signal.SIGUSR1)
        eventually(lambda: host.attempt("list", DESKGATE_TOKEN=token).returncode == 0)


def test_a_token_that_expires_or_is_revoked_loses_its_streams(site):
    with Manager(site) as host:
        admin, reviewer = host.token("admin"), host.token("reviewer")
        brief = host.token("auditor", "--expires", "5s")
        with host.stream("/v1/changes", brief) as one, host.stream("/v1/changes", reviewer) as two:
            listed = host.call("GET", "/v1/tokens", admin).json()
            (id,) = [token["id"] for token in listed if token["role"] == "reviewer"]
            assert id in host.run("token", "list")
            assert host.call("DELETE", f"/v1/tokens/{id}", admin).is_success
            for stream, token in (one, brief), (two, reviewer):
                with pytest.raises(ConnectionClosed):
                    while True:
                        stream.recv(180)
                assert host.call("GET", "/v1/me", token).status_code == 401
        host.run("token", "revoke", " Admin ")
        assert host.run("token", "list") == ""


def sign_in(host, address):
    """`deskgate login`, while a person fills in the provider's pages."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([DESKGATE, "login"], env=host.environment, **pipes) as login,
        httpx.Client(follow_redirects=True, trust_env=False) as browser,
    ):
        said = login.stderr.readline()
        page = browser.get(re.search(r"http://127\.0\.0\.1:\d+/device", said)[0])
        code = re.search(r"[A-Z]{4}-[A-Z]{4}", said)[0]
        typed = {"user_code": code, "login": address, "password": "any"}
        while form := re.search(r'<form[^>]* action="([^"]+)"', page.text):
            hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))
            page = browser.post(page.url.join(form[1]), data=typed | hidden)
        return "".join(login.communicate()).strip()


def test_a_decision_names_the_person_who_signed_in_and_teams_stay_apart(site):
    (site / "profiles/test.toml").write_text(f"team = 'Stores'\n{PROFILE}")
    (site / "secret").write_text("provider-secret\r\n")
    host = Manager(site)
    with identity_provider() as issuer:
        host.configure(f"""
            [oidc]
            issuer = '{issuer}'
            client_id = 'deskgate'
            client_secret = {{ file = 'secret' }}
            groups = [{{ name = 'warehouse', role = 'reviewer', team = 'stores' }}]
        """)
        operator, stranger = host.token("operator", "--team", "stores"), host.token("admin")
        with host, host.client(operator).session("test") as desktop:
            assert "is in no group" in sign_in(host, "guest@canteen.test")
            assert "is not verified" in sign_in(host, "unverified@warehouse.test")
            reviewer = host.client(sign_in(host, "Reviewer@warehouse.test").split()[0])
            held = desktop.act(actions.key("Enter"), review=True).approval
            assert reviewer.decide(reviewer.approval(held), True).state == "approved"
            events = host.call("GET", f"/v1/sessions/{desktop.id}/events", operator)
            assert '"reviewer@warehouse.test"' in events.text

            assert host.client(stranger).sessions() == host.client(stranger).approvals(None) == []
            with pytest.raises(DeskgateError) as refusal, host.client(stranger).session("test"):
                pass
            assert refusal.value.status == 404
