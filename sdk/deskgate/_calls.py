"""Each route as a request and a way to read its answer. Both clients only send them."""

import base64
import os
import ssl
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Generic, Literal, TypedDict, TypeVar
from urllib.parse import quote

import httpx

from ._types import (
    Acted,
    Approval,
    DeskgateError,
    Element,
    File,
    Files,
    Format,
    Job,
    JobState,
    Procedure,
    ProcedureRun,
    Queue,
    Rect,
    Screenshot,
    SessionInfo,
    Vendor,
)
from .actions import Action

T = TypeVar("T")
DEFAULT_URL = "http://127.0.0.1:8470"
LONG_POLL_SECONDS = 60
DEFAULT_WAIT_SECONDS = 900
JOBS_IN_A_PAGE = 1000
PAUSES_BEFORE_SENDING = (0.0, 0.5, 2.0)


class Terms(TypedDict, total=False):
    """What a session and a job can both be given."""

    labels: dict[str, str]
    """Names and values to find the session by, such as a purchase order's number."""
    expected: Mapping[str | tuple[str, str], str | float]
    """What fields should hold, by label or by (label, any cell of the row)."""
    document: str | os.PathLike[str]
    """The path of a PDF, PNG or JPEG for reviewers to check against."""
    procedure: str
    """One of the profile's procedures, which runs by itself once the session is ready."""
    values: Mapping[str, object]
    on_stop: Literal["agent", "person"]
    max_width: int
    """Screenshots, and with them all coordinates, are shrunk to fit."""
    max_height: int
    format: Format
    quality: int
    pointer: bool


class SessionOptions(Terms, total=False):
    key: str
    """A business key, such as a delivery note's number, which cannot be used twice."""


class JobOptions(Terms, total=False):
    priority: int
    """A higher one runs first."""
    due: datetime
    """In this machine's time zone, unless it has one."""


class RetryOptions(TypedDict, total=False):
    values: Mapping[str, object]
    """Corrected values. Someone else must then approve."""
    reason: str
    afresh: bool
    """Its drafts have been removed from the ERP."""
    attended: bool


class PictureOptions(TypedDict, total=False):
    format: Format
    quality: int
    pointer: bool
    zoom: Rect | tuple[int, int, int, int]
    """x, y, width and height."""


class ActOptions(TypedDict, total=False):
    screenshot: bool
    outline: bool
    note: str
    review: bool
    settle_seconds: float


def client_settings(url: str | None, token: str | None) -> dict[str, Any]:
    token = (token or os.environ.get("DESKGATE_TOKEN", "")).strip()
    if not token:
        raise DeskgateError("give a token, or set DESKGATE_TOKEN")
    trusted = ssl.create_default_context()
    if authority := os.environ.get("DESKGATE_CA_FILE"):
        trusted.load_verify_locations(authority)
    return {
        "verify": trusted,
        "base_url": (url or os.environ.get("DESKGATE_URL") or DEFAULT_URL).strip(),
        "headers": {"authorization": f"Bearer {token}"},
        # The manager bounds every wait itself, and some last minutes.
        "timeout": httpx.Timeout(None, connect=10),
        # A proxy would see the token in plain text.
        "trust_env": False,
    }


@dataclass
class Call(Generic[T]):
    method: str
    path: tuple[str, ...]
    read: Callable[[httpx.Response], T]
    json: object = None
    content: bytes | None = None
    query: Mapping[str, Any] = field(default_factory=dict)
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    can_be_resent: bool = True

    @property
    def pauses(self) -> tuple[float, ...]:
        """One for each attempt. The key keeps a resent call from running twice."""
        return PAUSES_BEFORE_SENDING if self.can_be_resent else PAUSES_BEFORE_SENDING[:1]

    def request(self, token: str | None) -> dict[str, Any]:
        # With its dots quoted, a name such as ".." cannot lead to another route.
        path = "/".join(quote(part, safe="").replace(".", "%2E") for part in self.path)
        headers = {"idempotency-key": self.key}
        if token:
            headers["authorization"] = f"Bearer {token}"
        return {
            "method": self.method,
            "url": f"/v1/{path}",
            "params": self.query,
            "headers": headers,
            "json": self.json,
            "content": self.content,
        }

    def result(self, answer: httpx.Response) -> T:
        if answer.is_success:
            return self.read(answer)
        if answer.headers.get("content-type") != "application/problem+json":
            raise DeskgateError(
                f"the server answered {answer.status_code}, and not as deskgate does",
                answer.status_code,
            )
        problem = answer.json()
        error = DeskgateError(problem["detail"], answer.status_code, problem.get("approval"))
        error.session, error.job = problem.get("session"), problem.get("job")
        error.retry_after = int(answer.headers.get("retry-after", 0)) or None
        raise error


def _one(parse: Callable[[Any], T]) -> Callable[[httpx.Response], T]:
    return lambda answer: parse(answer.json())


def _each(parse: Callable[[Any], T]) -> Callable[[httpx.Response], list[T]]:
    return lambda answer: [parse(item) for item in answer.json()]


def _poll_seconds(wait: float) -> int:
    return max(0, min(LONG_POLL_SECONDS, round(wait)))


def _body(profile: str, task: str, options: Terms) -> dict[str, object]:
    screenshots = dict(options)
    body: dict[str, object] = {
        "profile": profile,
        "task": task,
        "key": screenshots.pop("key", None),
        **{
            name: screenshots.pop(name)
            for name in ("labels", "procedure", "values", "on_stop", "priority", "due")
            if name in screenshots
        },
        "screenshots": screenshots,
    }
    if screenshots.pop("expected", None):
        body["expected"] = [
            {"label": at, "value": value}
            if isinstance(at, str)
            else {"label": at[0], "row": at[1], "value": value}
            for at, value in options["expected"].items()
        ]
    if screenshots.pop("document", None):
        path = Path(options["document"])
        body["document"] = {
            "name": path.name,
            "base64": base64.b64encode(path.read_bytes()).decode(),
        }
    return body


def _started(json: Any) -> tuple[SessionInfo, str]:
    return SessionInfo.parse(json), str(json["agent_token"])


def start(profile: str, task: str, options: SessionOptions) -> Call[tuple[SessionInfo, str]]:
    body = _body(profile, task, options)
    return Call("POST", ("sessions",), _one(_started), body, can_be_resent=False)


def sessions() -> Call[list[SessionInfo]]:
    return Call("GET", ("sessions",), _each(SessionInfo.parse))


def info(session: str) -> Call[SessionInfo]:
    return Call("GET", ("sessions", session), _one(SessionInfo.parse))


def end(session: str) -> Call[SessionInfo]:
    return Call("DELETE", ("sessions", session), _one(SessionInfo.parse))


def screenshot(session: str, settle: bool, options: PictureOptions) -> Call[Screenshot]:
    query: dict[str, object] = {**options, "settle": settle}
    if "zoom" in options:
        query["zoom"] = ",".join(map(str, options["zoom"]))

    def read(answer: httpx.Response) -> Screenshot:
        return Screenshot(
            answer.content, answer.headers["content-type"], answer.headers.get("deskgate-unsettled")
        )

    return Call("GET", ("sessions", session, "screenshot"), read, query=query)


def act(session: str, actions: Iterable[Action], options: ActOptions) -> Call[Acted]:
    body = {"actions": [dict(action) for action in actions], **options}
    return Call("POST", ("sessions", session, "actions"), _one(Acted.parse), body)


def elements(session: str) -> Call[list[Element]]:
    return Call("GET", ("sessions", session, "elements"), _each(Element.parse))


def outline(session: str, changes: bool) -> Call[str]:
    read = _one(lambda json: str(json["outline"]))
    return Call("GET", ("sessions", session, "outline"), read, query={"changes": changes})


def procedures(session: str) -> Call[list[Procedure]]:
    return Call("GET", ("sessions", session, "procedures"), _each(Procedure.parse))


def start_procedure(session: str, name: str, values: Mapping[str, object]) -> Call[ProcedureRun]:
    path, body = ("sessions", session, "procedure"), {"name": name, "values": dict(values)}
    return Call("POST", path, _one(ProcedureRun.parse), body, can_be_resent=False)


def resume_procedure(session: str, skip: bool) -> Call[ProcedureRun]:
    path = ("sessions", session, "procedure", "resume")
    return Call("POST", path, _one(ProcedureRun.parse), {"skip": skip}, can_be_resent=False)


def procedure(session: str, wait: float, seen: str | None) -> Call[ProcedureRun]:
    query = {"wait": _poll_seconds(wait), **({"seen": seen} if seen else {})}
    return Call("GET", ("sessions", session, "procedure"), _one(ProcedureRun.parse), query=query)


def tool_calls(
    session: str, vendor: Vendor, emitted: Iterable[object], wait: int
) -> Call[list[Any]]:
    if isinstance(emitted, Mapping | str) or hasattr(emitted, "model_dump"):
        raise TypeError("give a list: the model's content, output, steps or parts")
    items = [
        item.model_dump(mode="json", exclude_none=True) if hasattr(item, "model_dump") else item
        for item in emitted
    ]
    return Call(
        "POST", ("sessions", session, "tool-calls", vendor), _one(list), items, query={"wait": wait}
    )


def ask(session: str, text: str, hand_over: bool) -> Call[Approval]:
    path, body = ("sessions", session, "questions"), {"text": text, "hand_over": hand_over}
    return Call("POST", path, _one(Approval.parse), body, can_be_resent=False)


def files(session: str) -> Call[Files]:
    return Call("GET", ("sessions", session, "files"), _one(Files.parse))


def put_file(session: str, name: str, content: bytes) -> Call[File]:
    return Call("PUT", ("sessions", session, "files", name), _one(File.parse), content=content)


def get_file(session: str, name: str) -> Call[bytes]:
    return Call("GET", ("sessions", session, "files", name), lambda answer: answer.content)


def approvals(state: str | None) -> Call[list[Approval]]:
    return Call(
        "GET", ("approvals",), _each(Approval.parse), query={"state": state} if state else {}
    )


def approval(id: str, wait: float | None = None) -> Call[Approval]:
    query = {} if wait is None else {"wait": _poll_seconds(wait)}
    return Call("GET", ("approvals", id), _one(Approval.parse), query=query)


def decide(seen: Approval, approve: bool, reason: str | None) -> Call[Approval]:
    body = {"approve": approve, "evidence_digest": seen.evidence_digest, "reason": reason}
    return Call("POST", ("approvals", seen.id, "decision"), _one(Approval.parse), body)


def add_job(profile: str, key: str, task: str, options: JobOptions) -> Call[Job]:
    body = _body(profile, task, options) | {"key": key}
    if "due" in options:
        body["due"] = options["due"].astimezone().isoformat()
    return Call("POST", ("jobs",), _one(Job.parse), body, can_be_resent=False)


def jobs(profile: str | None, state: JobState | None, known: list[Job]) -> Call[list[Job]]:
    """The page after those that are `known`."""
    given = {"profile": profile, "state": state, "after": known and known[-1].id}
    query = {name: value for name, value in given.items() if value} | {"limit": JOBS_IN_A_PAGE}
    return Call("GET", ("jobs",), _each(Job.parse), query=query)


def job(id: str, wait: float) -> Call[Job]:
    return Call("GET", ("jobs", id), _one(Job.parse), query={"wait": _poll_seconds(wait)})


def retry_job(id: str, options: RetryOptions) -> Call[Job]:
    return Call("POST", ("jobs", id, "retry"), _one(Job.parse), options, can_be_resent=False)


def cancel_job(id: str) -> Call[Job]:
    return Call("DELETE", ("jobs", id), _one(Job.parse), can_be_resent=False)


def queues() -> Call[list[Queue]]:
    return Call("GET", ("queues",), _each(Queue.parse))


def pause_queue(profile: str, paused: bool) -> Call[Queue]:
    return Call("PUT" if paused else "DELETE", ("queues", profile, "pause"), _one(Queue.parse))


def claim(profile: str) -> Call[tuple[Job, tuple[SessionInfo, str]]]:
    read = _one(lambda json: (Job.parse(json["job"]), _started(json["session"])))
    return Call("POST", ("queues", profile, "claim"), read, can_be_resent=False)


def was_parked(error: DeskgateError) -> bool:
    return str(error).startswith("the session has ended: its approval is parked")
