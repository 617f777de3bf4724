"""Client for deskgate.

with Deskgate() as manager, manager.session("goods-receipt", "Receive IN-1041") as desktop:
    results = desktop.tool_calls("anthropic", message.content)
"""

from . import actions
from ._async import AsyncDeskgate, AsyncSession
from ._sync import Deskgate, Session
from ._types import (
    Acted,
    ActionResult,
    Approval,
    DeskgateError,
    Element,
    Field,
    File,
    Files,
    Job,
    Posting,
    Procedure,
    ProcedureRun,
    ProcedureStep,
    Queue,
    Rect,
    Screenshot,
    SessionInfo,
)

__all__ = [
    "Acted",
    "ActionResult",
    "Approval",
    "AsyncDeskgate",
    "AsyncSession",
    "Deskgate",
    "DeskgateError",
    "Element",
    "Field",
    "File",
    "Files",
    "Job",
    "Posting",
    "Procedure",
    "ProcedureRun",
    "ProcedureStep",
    "Queue",
    "Rect",
    "Screenshot",
    "Session",
    "SessionInfo",
    "actions",
]
