"""The blocking client."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, TypeVar, Unpack

import httpx

from . import _calls as calls
from ._types import (
    Acted,
    Approval,
    DeskgateError,
    Element,
    File,
    Files,
    Job,
    JobState,
    Procedure,
    ProcedureRun,
    Queue,
    Screenshot,
    SessionInfo,
    Vendor,
)
from .actions import Action

T = TypeVar("T")


class Deskgate:
    """A manager. The address and the token default to DESKGATE_URL and DESKGATE_TOKEN."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._http = httpx.Client(**calls.client_settings(url, token))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def _send(self, call: calls.Call[T], token: str | None = None) -> T:
        failure = None
        for pause in call.pauses:
            time.sleep(pause)
            try:
                return call.result(self._http.request(**call.request(token)))
            except httpx.TransportError as error:
                failure = error
        raise DeskgateError(f"cannot talk to the manager: {failure!r}") from failure

    @contextmanager
    def session(
        self, profile: str, task: str = "", **options: Unpack[calls.SessionOptions]
    ) -> Iterator["Session"]:
        """Starts a session, and ends it however the block is left."""
        info, agent_token = self._send(calls.start(profile, task, options))
        try:
            yield Session(self, info, agent_token)
        finally:
            self._send(calls.end(info.id))

    def attach(self, session: str) -> "Session":
        """A session that someone else starts and ends."""
        return Session(self, self._send(calls.info(session)), None)

    def sessions(self) -> list[SessionInfo]:
        return self._send(calls.sessions())

    def approvals(self, state: str | None = "pending") -> list[Approval]:
        return self._send(calls.approvals(state))

    def approval(self, id: str) -> Approval:
        return self._send(calls.approval(id))

    def decide(self, seen: Approval, approve: bool, reason: str | None = None) -> Approval:
        """For a reviewer's token. It covers the evidence in `seen` and nothing else."""
        return self._send(calls.decide(seen, approve, reason))

    def add_job(
        self, profile: str, key: str, task: str = "", **options: Unpack[calls.JobOptions]
    ) -> Job:
        """With no `procedure`, it waits to be claimed."""
        return self._send(calls.add_job(profile, key, task, options))

    def jobs(self, profile: str | None = None, state: JobState | None = None) -> list[Job]:
        """All of them, oldest first."""
        found: list[Job] = []
        while page := self._send(calls.jobs(profile, state, found)):
            found += page
        return found

    def job(self, id: str, wait: float = 0) -> Job:
        """Waits up to `wait` seconds until it is neither queued nor running."""
        deadline = time.monotonic() + wait
        while True:
            job = self._send(calls.job(id, deadline - time.monotonic()))
            if job.state not in ("queued", "running") or deadline - time.monotonic() < 1:
                return job

    def retry_job(self, id: str, **options: Unpack[calls.RetryOptions]) -> Job:
        return self._send(calls.retry_job(id, options))

    def cancel_job(self, id: str) -> Job:
        return self._send(calls.cancel_job(id))

    def queues(self) -> list[Queue]:
        return self._send(calls.queues())

    def pause_queue(self, profile: str, paused: bool = True) -> Queue:
        return self._send(calls.pause_queue(profile, paused))

    @contextmanager
    def claim(self, profile: str) -> Iterator[tuple[Job, "Session"]]:
        """Starts the next job that waits for an agent. With none, the error's status is 404.

        Parking ends the session. The first call to find that out ends the block, with no error.
        """
        job, (info, agent_token) = self._send(calls.claim(profile))
        try:
            yield job, Session(self, info, agent_token)
        except DeskgateError as error:
            if not calls.was_parked(error):
                raise
        finally:
            self._send(calls.end(info.id))


class Session:
    """One desktop. `width` and `height` are those of its screenshots when it started."""

    def __init__(self, manager: Deskgate, info: SessionInfo, agent_token: str | None) -> None:
        self._manager = manager
        self.agent_token = agent_token
        self.id, self.width, self.height = info.id, info.width, info.height

    def _send(self, call: calls.Call[T]) -> T:
        return self._manager._send(call, self.agent_token)

    def info(self) -> SessionInfo:
        return self._send(calls.info(self.id))

    def tool_calls(
        self, vendor: Vendor, emitted: Iterable[object], *, wait: int = calls.DEFAULT_WAIT_SECONDS
    ) -> list[Any]:
        """Runs the computer calls in a model's output, and gives the results to send back to it.

        A held step is waited for, up to `wait` seconds. The model is told of any refusal.
        """
        return self._send(calls.tool_calls(self.id, vendor, emitted, wait))

    def act(self, *actions: Action, **options: Unpack[calls.ActOptions]) -> Acted:
        """Stops at the first action that is not done. A hold or a denial is a result, not an error."""
        return self._send(calls.act(self.id, actions, options))

    def screenshot(
        self, *, settle: bool = True, **options: Unpack[calls.PictureOptions]
    ) -> Screenshot:
        return self._send(calls.screenshot(self.id, settle, options))

    def elements(self) -> list[Element]:
        return self._send(calls.elements(self.id))

    def outline(self, *, changes: bool = False) -> str:
        """The front window in a few lines, or what has changed since the last outline."""
        return self._send(calls.outline(self.id, changes))

    def procedures(self) -> list[Procedure]:
        return self._send(calls.procedures(self.id))

    def start_procedure(self, name: str, values: Mapping[str, object]) -> ProcedureRun:
        """`values` has a text for each name, and the document's lines as a list in `lines`."""
        return self._send(calls.start_procedure(self.id, name, values))

    def resume_procedure(self, *, skip: bool = False) -> ProcedureRun:
        """Lets one that has stopped go on: at the same step or, with `skip`, after it."""
        return self._send(calls.resume_procedure(self.id, skip))

    def wait_for_procedure(
        self, timeout: float = calls.DEFAULT_WAIT_SECONDS, *, until_held: bool = False
    ) -> ProcedureRun:
        """Until it is done or has stopped. At the timeout it is given as it stands."""
        deadline, seen = time.monotonic() + timeout, None
        while True:
            run = self._send(calls.procedure(self.id, deadline - time.monotonic(), seen))
            is_held = until_held and run.state == "held"
            if not run.is_under_way or is_held or deadline - time.monotonic() < 1:
                return run
            seen = run.approval

    def wait_for_approval(self, id: str, timeout: float = calls.DEFAULT_WAIT_SECONDS) -> Approval:
        """Follows a stale approval to its replacement. At the timeout it is given as it stands."""
        deadline = time.monotonic() + timeout
        while True:
            approval = self._send(calls.approval(id, deadline - time.monotonic()))
            if approval.replaced_by:
                id = approval.replaced_by
            elif approval.is_settled or deadline - time.monotonic() < 1:
                return approval

    def ask(
        self, text: str, *, hand_over: bool = False, wait: float = calls.DEFAULT_WAIT_SECONDS
    ) -> Approval:
        """Asks a person, or hands the task to one. The `reason` is their answer."""
        asked = self._send(calls.ask(self.id, text, hand_over))
        return self.wait_for_approval(asked.id, wait)

    def files(self) -> Files:
        return self._send(calls.files(self.id))

    def put_file(self, name: str, content: bytes) -> File:
        return self._send(calls.put_file(self.id, name, content))

    def get_file(self, name: str, *, wait: float = calls.DEFAULT_WAIT_SECONDS) -> bytes:
        """Where a file needs an approval, it is waited for, up to `wait` seconds."""
        try:
            return self._send(calls.get_file(self.id, name))
        except DeskgateError as held:
            if not held.approval:
                raise
            approval = self.wait_for_approval(held.approval, wait)
            if approval.state not in ("approved", "rejected"):
                raise
        return self._send(calls.get_file(self.id, name))
