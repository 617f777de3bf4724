"""Two managers on PostgreSQL and SeaweedFS."""

import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Manager, eventually, processes
from harness.services import Cable

from deskgate import DeskgateError, actions


def hold(client, session, script="true"):
    desktop = client.attach(session)
    assert desktop.act(actions.type_text(script)).done
    id = desktop.act(actions.key("Enter"), review=True).approval
    return eventually(lambda: [one for one in client.approvals() if one.id == id])[0]


def attempt_approval(client, approval):
    try:
        return client.decide(approval, True).state
    except DeskgateError as refusal:
        return refusal.status


def test_either_manager_serves_any_session_and_recordings_outlive_a_killed_one(
    site, postgres, seaweed
):
    database, bucket = postgres.url(postgres.new_database()), seaweed.new_bucket()
    one, two = (
        Manager(site, name).join_cluster(database, seaweed, bucket) for name in ("one", "two")
    )
    operator, reviewer = one.token("operator"), two.token("reviewer")
    with one, two, two.stream("/v1/changes", reviewer) as changes:
        first, second = one.start(operator), one.start(operator)
        assert one.has(first) and two.has(second)
        assert changes.recv() is not None
        with two.stream(f"/v1/sessions/{first}/live", reviewer) as screen:
            assert screen.recv()

        approval = hold(two.client(operator), first, "echo ran >> ~/outbox/count")
        rival = one.token("admin")
        with ThreadPoolExecutor() as pool:
            clients = [host.client(token) for token in (reviewer, rival) for host in (one, two)]
            answers = list(pool.map(lambda client: attempt_approval(client, approval), clients))
        # One of the two wins, and hears the same from both managers.
        assert answers in (["approved", "approved", 409, 409], [409, 409, "approved", "approved"])
        desktop = two.client(operator).attach(first)
        eventually(lambda: desktop.files().results)
        assert desktop.get_file("count") == b"ran\n"
        assert two.call("DELETE", f"/v1/sessions/{first}", operator).is_success

        two.run("host", "drain", "two")
        assert two.call("GET", "/healthz?ready").status_code == 503
        doomed = two.start(operator)
        assert one.has(doomed)
        two.run("host", "admit", "two")
        orphan = hold(two.client(operator), doomed)
        one.process.kill()

        eventually(lambda: two.client(operator).attach(doomed).info().state == "ended")
        assert "lost" in two.call("GET", f"/v1/sessions/{doomed}", operator).json()["end_reason"]
        assert two.client(reviewer).approval(orphan.id).state == "expired"
        assert attempt_approval(two.client(reviewer), orphan) == 409
        assert [line.split()[1] for line in two.run("host", "list").splitlines()] == [
            "lost",
            "ready",
        ]
        assert not processes(f"guest={doomed}")
        assert two.client(operator).attach(second).act(actions.key("a")).done
        assert two.call("DELETE", f"/v1/sessions/{second}", operator).is_success

        for session, host in (first, one), (second, two):
            served = two.call("GET", f"/v1/sessions/{session}/recording", reviewer).content
            assert served == seaweed.read(bucket, f"recordings/{session}.dgrec")
            (site / "copy.dgrec").write_bytes(served)
            verdict = two.run("verify", site / "copy.dgrec", "--key", host.home / "keys")
            assert "whole and untouched" in verdict
            # Only a host can open what the bucket has, and any host can.
            assert b'"encryption"' in served[:99]
            assert two.call("GET", f"/v1/sessions/{session}/events", reviewer).json()

        shutil.copy(one.home / "keys/signing.pub", two.home / "keys/one.pub")
        period = "--since", "2020-01-01", "--until", "2099-01-01", "-o", site / "all"
        two.attempt("report", "--bundle", *period[:-1], site / "early", DESKGATE_TOKEN=reviewer)
        early = two.attempt("verify", site / "early.zip")
        assert early.returncode == 1 and f"{doomed}: it has ended, but is left out" in early.stdout

        with one:
            assert eventually(lambda: seaweed.read(bucket, f"recordings/{doomed}.dgrec"))
            assert "lost" not in two.run("host", "list")
            closed = f'"session_closed","session":"{doomed}"'.encode()
            eventually(lambda: closed in (seaweed.read(bucket, "ledgers/one.txt") or b""))
            two.run("report", "--bundle", *period, DESKGATE_TOKEN=reviewer)
            assert "2 whole, 1 interrupted" in two.run("verify", site / "all.zip")

            shutil.copy(two.home / "keys/signing.pub", one.home / "keys/two.pub")
            two.run("recording", "delete", first, "--reason", "old", DESKGATE_TOKEN=rival)
            for host in one, two:
                host.run("report", *period[:-1], site / host.name, DESKGATE_TOKEN=reviewer)
                assert "the ledger keeps its approval" in (site / f"{host.name}.csv").read_text()


def test_a_host_that_is_cut_off_stops_its_sessions_and_comes_back(site, postgres, seaweed):
    name, bucket, cable = postgres.new_database(), seaweed.new_bucket(), Cable(postgres.port)
    one = Manager(site, "one").join_cluster(postgres.url(name, cable.port), seaweed, bucket)
    two = Manager(site, "two").join_cluster(postgres.url(name), seaweed, bucket)
    operator, reviewer = one.token("operator"), two.token("reviewer")
    with one, two:
        session = one.start(operator)
        approval = hold(one.client(operator), session)
        assert processes(f"guest={session}")
        cable.plugged.clear()
        try:
            eventually(lambda: not processes(f"guest={session}"))
            eventually(lambda: two.client(reviewer).approval(approval.id).state == "expired")
            assert one.call("GET", "/healthz?ready").status_code == 503
        finally:
            cable.plugged.set()
        eventually(lambda: one.call("GET", "/healthz?ready").is_success)
        assert attempt_approval(one.client(reviewer), approval) == 409
        assert one.client(reviewer).approval(approval.id).state == "expired"
        assert one.has(one.start(operator))


def test_a_restore_keeps_the_whole_recording_of_a_session_that_outlasted_the_backup(site, seaweed):
    bucket = seaweed.new_bucket()
    lost, new = (Manager(site, name).use_bucket(seaweed, bucket) for name in ("lost", "new"))
    with lost:
        session = lost.start(lost.admin_token)
        lost.run("backup", site / "backup")
        assert lost.admin.attach(session).act(actions.key("a")).done
    ledger = (lost.home / "recordings/ledger.txt").read_bytes()
    assert seaweed.read(bucket, f"ledgers/{socket.gethostname()}.txt") == ledger
    whole = (lost.home / f"recordings/{session}.dgrec").read_bytes()

    new.run("restore", site / "backup")
    stump, aside = new.home / f"recordings/{session}.dgrec", f"recordings/replaced/{session}.dgrec"
    with new:
        eventually(
            lambda: seaweed.read(bucket, f"recordings/{session}.dgrec") == stump.read_bytes()
        )
        assert seaweed.read(bucket, aside) == whole != stump.read_bytes()
        new.run("recording", "delete", session, "--reason", "old", DESKGATE_TOKEN=new.admin_token)
        assert seaweed.read(bucket, aside) is None


@pytest.mark.full
def test_an_image_travels_through_the_store_and_postgresql_is_backed_up(site, postgres, seaweed):
    database, bucket = postgres.url(postgres.new_database()), seaweed.new_bucket()
    builder = Manager(site, "builder").join_cluster(database, seaweed, bucket)
    bare = Manager(site, "bare", has_images=False).join_cluster(database, seaweed, bucket)
    builder.run("image", "push", "workbench")
    operator = bare.token("operator")
    with bare, bare.client(operator).session("test") as desktop:
        assert desktop.act(actions.key("a")).done
    bare.run("backup", site / "backup")

    new = Manager(site, "new").join_cluster(postgres.url(postgres.new_database()), seaweed, bucket)
    new.run("restore", site / "backup")
    with new:
        assert new.call("GET", "/v1/me", operator).status_code == 401
        operator = new.token("operator")
        assert [session.id for session in new.client(operator).sessions()] == [desktop.id]
        assert new.call(
            "DELETE",
            f"/v1/sessions/{desktop.id}/recording",
            new.token("admin"),
            json={"reason": "old"},
        ).is_success
        assert not new.has(desktop.id)
