"""Webhooks, metrics, logs, reloads and backups."""

import json
import signal

from harness import PROFILE, Manager, eventually
from harness.services import webhook_receiver
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from standardwebhooks import Webhook

from deskgate import actions

SECRET = "whsec_c2lnbnMgdGhlIHdlYmhvb2tzIG9mIGEgdGVzdA=="


def metric(host, token, name, **labels):
    families = text_string_to_metric_families(host.call("GET", "/metrics", token).text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def test_webhooks_are_signed_and_retried_and_the_host_can_be_watched(site):
    host = Manager(site)
    (site / "secret").write_text(SECRET)
    (site / "profiles/test.toml").write_text(f"{PROFILE}limits.escalate_seconds = 1")
    with webhook_receiver() as (url, received):
        host.configure(f"webhooks = [{{ url = '{url}', secret = {{ file = 'secret' }} }}]")
        operator, reviewer = host.token("operator"), host.token("reviewer")
        with host:
            with host.client(operator).session("test") as desktop:
                held = desktop.act(actions.key("Enter"), review=True).approval
                approval = host.client(reviewer).approval(held)
                assert metric(host, reviewer, "deskgate_sessions") == 1
                assert metric(host, reviewer, "deskgate_approvals_waiting") == 1
                eventually(lambda: host.call("GET", "/v1/alerts", reviewer).json())
                host.client(reviewer).decide(approval, False, "no")
            eventually(lambda: len(received) == 5)
            assert metric(host, reviewer, "deskgate_events_total", kind="webhook", what="failed")
            assert host.call("GET", "/metrics").status_code == 401
            assert host.call("GET", "/healthz?ready").is_success
    events = [Webhook(SECRET).verify(body, dict(headers)) for headers, body in received]
    kinds = ["alert", "approval.closed", "approval.pending", "session.ended"]
    assert sorted(event["type"] for event in events[1:]) == kinds
    ids = [headers["webhook-id"] for headers, _ in received]
    assert ids.count(ids[0]) == 2
    lines = [json.loads(line) for line in host.log()]
    assert any(line.get("route") == "POST /v1/sessions" and line["status"] == 201 for line in lines)
    assert operator not in str(lines)


def test_a_reload_changes_new_sessions_only_and_a_backup_restores_them(site):
    profile, host, new = site / "profiles/test.toml", Manager(site), Manager(site, "new")
    admin = host.token("admin")

    def reload(text, outcome):
        profile.write_text(text)
        host.process.send_signal(signal.SIGUSR1)
        labels = {"kind": "reload of the profiles", "what": outcome}
        eventually(lambda: metric(host, admin, "deskgate_events_total", **labels))

    with host, host.client(admin).session("test") as earlier:
        reload("image = ", "failed")
        rule = "[[screen.rules]]\nname = 'no F9'\nverdict = 'deny'\nkeys = 'F9'"
        reload(f"{PROFILE}screen.default = 'allow'\n{rule}", "done")
        with host.client(admin).session("test") as later:
            assert [one.act(actions.key("F9")).done for one in (earlier, later)] == [True, False]
        host.run("backup", site / "backup")

    assert "is in use" in host.attempt("restore", site / "backup").stderr
    recording = site / f"backup/recordings/{later.id}.dgrec"
    whole = recording.read_bytes()
    recording.write_bytes(whole[:-1])
    assert "is damaged" in new.attempt("restore", site / "backup").stderr
    recording.write_bytes(whole)
    new.run("restore", site / "backup")
    admin = new.token("admin")
    with new:
        states = {session.id: session.state for session in new.client(admin).sessions()}
        assert states == {earlier.id: "ended", later.id: "ended"}
        assert "whole and" in new.run("verify", new.home / f"recordings/{later.id}.dgrec")
        said = new.attempt("verify", new.home / f"recordings/{earlier.id}.dgrec")
        assert "interrupted" in said.stdout + said.stderr
