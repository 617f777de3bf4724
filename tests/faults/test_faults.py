"""Sessions while things are killed at random, and while the disk fills."""

import contextlib
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Manager, eventually, processes, run_unshared

from deskgate import DeskgateError, actions

pytestmark = pytest.mark.full
SESSIONS, AT_ONCE = 200, 4
VICTIMS = ["manager", "qemu", "libvirt", "manager libvirt", "manager supervisor", "sigterm"]


def work(manager, acknowledged, seed):
    """Acts until something breaks. Each acknowledged text must be in the recording."""
    chance = random.Random(seed)
    with contextlib.suppress(DeskgateError), manager.admin.session("test") as desktop:
        texts = acknowledged.setdefault(desktop.id, [])
        for step in range(chance.randint(1, 30)):
            text = f"{seed}-{step} "
            if not desktop.act(actions.type_text(text), settle_seconds=0).done:
                return
            texts.append(text)
        desktop.wait_for_approval(desktop.act(actions.key("a"), review=True).approval or "none", 2)


def strike(manager, victims, chance):
    (supervisor,) = processes("supervise", manager.process.pid)
    ids = {
        "manager": [manager.process.pid],
        "supervisor": [supervisor],
        "libvirt": processes("--timeout", supervisor),
        "qemu": processes("guest=", supervisor)[: chance.randint(1, AT_ONCE)],
    }
    if victims == "sigterm":
        return manager.process.terminate()
    for victim in [one for name in victims.split() for one in ids[name]]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(victim, signal.SIGKILL)
    return None


def test_two_hundred_sessions_with_random_kills_leak_nothing_and_lose_nothing(site):
    chance, acknowledged, sessions, rounds = random.Random(1), {}, [], 0
    manager = Manager(site)
    while len(sessions) < SESSIONS:
        with manager, ThreadPoolExecutor(AT_ONCE) as pool:
            sessions = manager.admin.sessions()
            assert all(
                one.state == "ended" and not manager.leftovers(one.id)
                for one in sessions[: 2 * AT_ONCE]
            )
            workers = [
                pool.submit(work, manager, acknowledged, rounds * AT_ONCE + one)
                for one in range(AT_ONCE)
            ]
            # This picks the moment of the fault: during the cloning, the typing or a hold.
            time.sleep(chance.uniform(0.1, 4))
            strike(manager, VICTIMS[rounds % len(VICTIMS)], chance)
            for worker in workers:
                worker.result()
        # No VM waits for the next manager.
        eventually(lambda: not processes(f"{manager.home}/run/"))
        rounds += 1

    with manager:
        sessions, verdicts = manager.admin.sessions(), []
        for session in sessions:
            assert session.state == "ended" and not manager.leftovers(session.id)
            verdicts.append(manager.verdict(session.id))
            events = manager.get(f"sessions/{session.id}/events")
            recorded = [
                event["action"].get("text") for event in events if event["kind"] == "action"
            ]
            texts = acknowledged.pop(session.id, [])
            assert recorded[: len(texts)] == texts
        assert acknowledged == {}
        assert all(approval.is_settled for approval in manager.admin.approvals(None))
    whole, interrupted = (
        sum(word in verdict for verdict in verdicts) for word in ("whole and", "interrupted")
    )
    assert whole and interrupted and whole + interrupted == len(sessions)
    assert not list(manager.home.glob("run/*/"))
    print(f"{len(sessions)} sessions, {rounds} faults: {whole} whole, {interrupted} interrupted")


def test_a_full_disk_ends_sessions_closes_their_recordings_and_passes(site):
    run_unshared("--mount", "tests/faults/full_disk.py", site)
