"""What the manager answers with."""

import base64
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, TypeVar

Json = Mapping[str, Any]
Vendor = Literal["anthropic", "openai", "gemini"]
Format = Literal["png", "jpeg"]
JobState = Literal[
    "queued", "running", "parked", "needs_help", "posted", "rejected", "failed", "unknown"
]
Unrest = Literal["network", "application", "screen"]
T = TypeVar("T")


def _build(kind: type[T], json: Json, **converted: object) -> T:
    """Passes over keys that a later manager has added."""
    known = {part.name for part in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in json.items() if name in known} | converted)


class DeskgateError(Exception):
    """The manager refused a call or, with no `status`, could not be reached."""

    session: str | None = None
    """The session that has the business key."""
    job: str | None = None
    """The job that has the business key."""
    retry_after: int | None = None
    """In seconds, if the refusal is only for now."""

    def __init__(self, detail: str, status: int | None = None, approval: str | None = None):
        super().__init__(detail)
        self.status = status
        self.approval = approval


class Rect(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def centre(self) -> tuple[int, int]:
        return self.x + self.width // 2, self.y + self.height // 2


@dataclass(frozen=True)
class Posting:
    """What the application made of an approved step."""

    state: Literal["awaited", "posted", "failed", "unknown"]
    document: str | None = None
    message: str | None = None


def _posting(json: Json) -> Posting | None:
    return _build(Posting, json["posting"]) if json.get("posting") else None


@dataclass(frozen=True)
class SessionInfo:
    id: str
    state: str
    profile: str
    task: str
    width: int
    height: int
    key: str | None = None
    end_reason: str | None = None
    labels: dict[str, str] = field(default_factory=dict, hash=False)
    posting: Posting | None = None
    accelerator: str | None = None

    @classmethod
    def parse(cls, json: Json) -> Self:
        return _build(cls, json, **json["screen"], posting=_posting(json))


@dataclass(frozen=True)
class Screenshot:
    data: bytes = field(repr=False)
    media_type: str
    unsettled: Unrest | None = None


@dataclass(frozen=True)
class ActionResult:
    status: Literal["done", "held", "denied", "failed", "skipped"]
    approval: str | None = None
    error: str | None = None
    delivered: bool = False
    temporary: bool = False
    """It was refused only for now, as during a takeover."""
    unfinished: bool = False
    """An action by name was held before its last input. Send it again after the approval."""
    missing: bool = False
    """It failed because its target does not show. Nothing was pressed."""
    value: str | None = None
    """What `read` has read, or `set_value` has read back."""


@dataclass(frozen=True)
class Acted:
    results: list[ActionResult]
    settled: bool
    unsettled: Unrest | None = None
    screenshot: Screenshot | None = None
    posting: Posting | None = None
    outline: str | None = None

    @property
    def done(self) -> bool:
        return all(result.status == "done" for result in self.results)

    @property
    def approval(self) -> str | None:
        """The approval that the session now waits for."""
        return next((result.approval for result in self.results if result.approval), None)

    @classmethod
    def parse(cls, json: Json) -> Self:
        screenshot = None
        if picture := json.get("screenshot"):
            screenshot = Screenshot(
                base64.b64decode(picture["data"]), picture["media_type"], json.get("unsettled")
            )
        results = [_build(ActionResult, result) for result in json["results"]]
        return _build(cls, json, results=results, screenshot=screenshot, posting=_posting(json))


@dataclass(frozen=True)
class Element:
    role: str
    name: str
    value: str | None
    bounds: Rect

    @classmethod
    def parse(cls, json: Json) -> Self:
        return _build(cls, json, bounds=Rect(*(json["bounds"][side] for side in Rect._fields)))


@dataclass(frozen=True)
class Procedure:
    name: str
    description: str
    values: dict[str, str] = field(hash=False)
    line_values: dict[str, str] = field(hash=False)

    @classmethod
    def parse(cls, json: Json) -> Self:
        return _build(cls, json)


@dataclass(frozen=True)
class ProcedureStep:
    line: int
    text: str
    document_line: int | None = None


@dataclass(frozen=True)
class ProcedureRun:
    name: str
    state: Literal["running", "held", "stopped", "done"]
    step: ProcedureStep | None = None
    approval: str | None = None
    error: str | None = None
    """Why it has stopped: what was expected, and what was seen."""
    results: dict[str, str] = field(default_factory=dict, hash=False)

    @property
    def is_under_way(self) -> bool:
        return self.state in ("running", "held")

    @classmethod
    def parse(cls, json: Json) -> Self:
        step = _build(ProcedureStep, json["step"]) if json.get("step") else None
        return _build(cls, json, step=step)


@dataclass(frozen=True)
class Field:
    label: str
    before: str | None
    after: str | None
    source: str


@dataclass(frozen=True)
class Approval:
    id: str
    session: str
    state: Literal["preparing", "pending", "approved", "rejected", "expired", "stale", "withdrawn"]
    summary: str
    evidence_digest: str
    fields: list[Field]
    reason: str | None
    outcome: Literal["done", "unknown"] | None
    replaced_by: str | None
    rest: ActionResult | None
    """Why the action did not simply finish after its approved step."""
    raw: Json = field(repr=False)
    """All of the evidence."""
    posting: Posting | None = None

    @property
    def is_settled(self) -> bool:
        if self.state == "approved":
            return self.outcome is not None
        return self.state not in ("preparing", "pending")

    @property
    def has_run(self) -> bool:
        return self.state == "approved" and self.outcome == "done"

    @classmethod
    def parse(cls, json: Json) -> Self:
        fields = [_build(Field, one) for one in json["fields"]]
        rest = _build(ActionResult, json["rest"]) if json.get("rest") else None
        return _build(cls, json, fields=fields, rest=rest, raw=json, posting=_posting(json))


@dataclass(frozen=True)
class File:
    name: str
    bytes: int
    blake3: str | None = None

    @classmethod
    def parse(cls, json: Json) -> Self:
        return _build(cls, json)


@dataclass(frozen=True)
class Files:
    inputs: list[File]
    inputs_blake3: str
    results: list[File]

    @classmethod
    def parse(cls, json: Json) -> Self:
        lists = {name: [File.parse(one) for one in json[name]] for name in ("inputs", "results")}
        return _build(cls, json, **lists)


@dataclass(frozen=True)
class Job:
    """One document in a queue."""

    id: str
    state: JobState
    profile: str
    key: str
    task: str
    values: dict[str, Any] = field(hash=False)
    sessions: list[str] = field(hash=False)
    drafts: list[str] = field(hash=False)
    results: dict[str, str] = field(hash=False)
    document: str | None = None
    """The ERP's number for what was posted."""
    reason: str | None = None
    approval: str | None = None

    @classmethod
    def parse(cls, json: Json) -> Self:
        return _build(cls, json)


@dataclass(frozen=True)
class Queue:
    profile: str
    counts: dict[JobState, int] = field(hash=False)
    overdue: int
    paused_by: str | None
    waits: str | None
    """Why no job starts now."""
    seconds_left: int | None

    @classmethod
    def parse(cls, json: Json) -> Self:
        return _build(cls, json)
