"""The host's disk fills. Runs in a mount namespace, with the home on a small disk of its own."""

import contextlib
import subprocess
import sys
from pathlib import Path

import pytest
from harness import Manager, eventually

from deskgate import DeskgateError, actions

site = Path(sys.argv[1])
home = site / "host"
home.mkdir()
subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=512m,mode=755", "small", home])


def ended(desktop):
    reason = eventually(lambda: desktop.info().end_reason)
    eventually(lambda: not manager.leftovers(desktop.id))
    return reason, manager.verdict(desktop.id)


with Manager(site, home.name) as manager:
    with manager.admin.session("test") as desktop, manager.admin.session("test") as neighbour:
        with contextlib.suppress(DeskgateError):
            desktop.act(actions.type_text("dd if=/dev/zero of=big bs=1M oflag=sync\n"))
        reason, verdict = ended(desktop)
        assert reason == "the host's disk is full" and verdict.startswith("whole"), (
            reason,
            verdict,
        )
        assert neighbour.act(actions.key("a")).done

    # Another program takes every last byte at once.
    with manager.admin.session("test") as desktop:
        subprocess.run(
            ["dd", "if=/dev/zero", f"of={home}/filler", "bs=1M"], capture_output=True, check=False
        )
        with (
            pytest.raises(DeskgateError, match="disk is full") as refusal,
            manager.admin.session("test"),
        ):
            pass
        assert refusal.value.status == 503
        eventually(lambda: not manager.leftovers(desktop.id))
        (home / "filler").unlink()
        reason, verdict = ended(desktop)
        assert verdict.startswith("whole") or "interrupted" in verdict, (reason, verdict)

    with manager.admin.session("test") as desktop:
        assert desktop.act(actions.key("a")).done
