"""The asyncio client."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping
from contextlib import asynccontextmanager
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


async def _despite_cancellation(work: Awaitable[object]) -> None:
    task, cancelled = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    task.result()
    if cancelled:
        raise cancelled


class AsyncDeskgate:
    """A manager. The address and the token default to DESKGATE_URL and DESKGATE_TOKEN."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._http = httpx.AsyncClient(**calls.client_settings(url, token))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def _send(self, call: calls.Call[T], token: str | None = None) -> T:
        failure = None
        for pause in call.pauses:
            await asyncio.sleep(pause)
            try:
                return call.result(await self._http.request(**call.request(token)))
            except httpx.TransportError as error:
                failure = error
        raise DeskgateError(f"cannot talk to the manager: {failure!r}") from failure

    @asynccontextmanager
    async def session(
        self, profile: str, task: str = "", **options: Unpack[calls.SessionOptions]
    ) -> AsyncIterator["AsyncSession"]:
        """Starts a session, and ends it however the block is left."""
        info, agent_token = await self._send(calls.start(profile, task, options))
        try:
            yield AsyncSession(self, info, agent_token)
        finally:
            await _despite_cancellation(self._send(calls.end(info.id)))

    async def attach(self, session: str) -> "AsyncSession":
        """A session that someone else starts and ends."""
        return AsyncSession(self, await self._send(calls.info(session)), None)

    async def sessions(self) -> list[SessionInfo]:
        return await self._send(calls.sessions())

    async def approvals(self, state: str | None = "pending") -> list[Approval]:
        return await self._send(calls.approvals(state))

    async def approval(self, id: str) -> Approval:
        return await self._send(calls.approval(id))

    async def decide(self, seen: Approval, approve: bool, reason: str | None = None) -> Approval:
        """For a reviewer's token. It covers the evidence in `seen` and nothing else."""
        return await self._send(calls.decide(seen, approve, reason))

    async def add_job(
        self, profile: str, key: str, task: str = "", **options: Unpack[calls.JobOptions]
    ) -> Job:
        """With no `procedure`, it waits to be claimed."""
        return await self._send(calls.add_job(profile, key, task, options))

    async def jobs(self, profile: str | None = None, state: JobState | None = None) -> list[Job]:
        """All of them, oldest first."""
        found: list[Job] = []
        while page := await self._send(calls.jobs(profile, state, found)):
            found += page
        return found

    async def job(self, id: str, wait: float = 0) -> Job:
        """Waits up to `wait` seconds until it is neither queued nor running."""
        deadline = time.monotonic() + wait
        while True:
            job = await self._send(calls.job(id, deadline - time.monotonic()))
            if job.state not in ("queued", "running") or deadline - time.monotonic() < 1:
                return job

    async def retry_job(self, id: str, **options: Unpack[calls.RetryOptions]) -> Job:
        return await self._send(calls.retry_job(id, options))

    async def cancel_job(self, id: str) -> Job:
        return await self._send(calls.cancel_job(id))

    async def queues(self) -> list[Queue]:
        return await self._send(calls.queues())

    async def pause_queue(self, profile: str, paused: bool = True) -> Queue:
        return await self._send(calls.pause_queue(profile, paused))

    @asynccontextmanager
    async def claim(self, profile: str) -> AsyncIterator[tuple[Job, "AsyncSession"]]:
        """Starts the next job that waits for an agent. With none, the error's status is 404.

        Parking ends the session. The first call to find that out ends the block, with no error.
        """
        job, (info, agent_token) = await self._send(calls.claim(profile))
        try:
            yield job, AsyncSession(self, info, agent_token)
        except DeskgateError as error:
            if not calls.was_parked(error):
                raise
        finally:
            await _despite_cancellation(self._send(calls.end(info.id)))


class AsyncSession:
    """One desktop. `width` and `height` are those of its screenshots when it started."""

    def __init__(self, manager: AsyncDeskgate, info: SessionInfo, agent_token: str | None) -> None:
        self._manager = manager
        self.agent_token = agent_token
        self.id, self.width, self.height = info.id, info.width, info.height

    async def _send(self, call: calls.Call[T]) -> T:
        return await self._manager._send(call, self.agent_token)

    async def info(self) -> SessionInfo:
        return await self._send(calls.info(self.id))

    async def tool_calls(
        self, vendor: Vendor, emitted: Iterable[object], *, wait: int = calls.DEFAULT_WAIT_SECONDS
    ) -> list[Any]:
        """Runs the computer calls in a model's output, and gives the results to send back to it.

        A held step is waited for, up to `wait` seconds. The model is told of any refusal.
        """
        return await self._send(calls.tool_calls(self.id, vendor, emitted, wait))

    async def act(self, *actions: Action, **options: Unpack[calls.ActOptions]) -> Acted:
        """Stops at the first action that is not done. A hold or a denial is a result, not an error."""
        return await self._send(calls.act(self.id, actions, options))

    async def screenshot(
        self, *, settle: bool = True, **options: Unpack[calls.PictureOptions]
    ) -> Screenshot:
        return await self._send(calls.screenshot(self.id, settle, options))

    async def elements(self) -> list[Element]:
        return await self._send(calls.elements(self.id))

    async def outline(self, *, changes: bool = False) -> str:
        """The front window in a few lines, or what has changed since the last outline."""
        return await self._send(calls.outline(self.id, changes))

    async def procedures(self) -> list[Procedure]:
        return await self._send(calls.procedures(self.id))

    async def start_procedure(self, name: str, values: Mapping[str, object]) -> ProcedureRun:
        """`values` has a text for each name, and the document's lines as a list in `lines`."""
        return await self._send(calls.start_procedure(self.id, name, values))

    async def resume_procedure(self, *, skip: bool = False) -> ProcedureRun:
        """Lets one that has stopped go on: at the same step or, with `skip`, after it."""
        return await self._send(calls.resume_procedure(self.id, skip))

    async def wait_for_procedure(
        self, timeout: float = calls.DEFAULT_WAIT_SECONDS, *, until_held: bool = False
    ) -> ProcedureRun:
        """Until it is done or has stopped. At the timeout it is given as it stands."""
        deadline, seen = time.monotonic() + timeout, None
        while True:
            run = await self._send(calls.procedure(self.id, deadline - time.monotonic(), seen))
            is_held = until_held and run.state == "held"
            if not run.is_under_way or is_held or deadline - time.monotonic() < 1:
                return run
            seen = run.approval

    async def wait_for_approval(
        self, id: str, timeout: float = calls.DEFAULT_WAIT_SECONDS
    ) -> Approval:
        """Follows a stale approval to its replacement. At the timeout it is given as it stands."""
        deadline = time.monotonic() + timeout
        while True:
            approval = await self._send(calls.approval(id, deadline - time.monotonic()))
            if approval.replaced_by:
                id = approval.replaced_by
            elif approval.is_settled or deadline - time.monotonic() < 1:
                return approval

    async def ask(
        self, text: str, *, hand_over: bool = False, wait: float = calls.DEFAULT_WAIT_SECONDS
    ) -> Approval:
        """Asks a person, or hands the task to one. The `reason` is their answer."""
        asked = await self._send(calls.ask(self.id, text, hand_over))
        return await self.wait_for_approval(asked.id, wait)

    async def files(self) -> Files:
        return await self._send(calls.files(self.id))

    async def put_file(self, name: str, content: bytes) -> File:
        return await self._send(calls.put_file(self.id, name, content))

    async def get_file(self, name: str, *, wait: float = calls.DEFAULT_WAIT_SECONDS) -> bytes:
        """Where a file needs an approval, it is waited for, up to `wait` seconds."""
        try:
            return await self._send(calls.get_file(self.id, name))
        except DeskgateError as held:
            if not held.approval:
                raise
            approval = await self.wait_for_approval(held.approval, wait)
            if approval.state not in ("approved", "rejected"):
                raise
        return await self._send(calls.get_file(self.id, name))
