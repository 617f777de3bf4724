"""The actions that `Session.act` takes. Coordinates are a screenshot's pixels."""

from collections.abc import Mapping, Sequence
from typing import Literal

Action = Mapping[str, object]
Button = Literal["left", "middle", "right", "back", "forward"]


def _held(modifiers: Sequence[str]) -> list[str]:
    # A string is a sequence of strings too, and "ctrl" is not four keys.
    return [modifiers] if isinstance(modifiers, str) else list(modifiers)


def click(
    x: int, y: int, *, button: Button = "left", count: int = 1, modifiers: Sequence[str] = ()
) -> Action:
    return {
        "type": "click",
        "x": x,
        "y": y,
        "button": button,
        "count": count,
        "modifiers": _held(modifiers),
    }


def move(x: int, y: int) -> Action:
    return {"type": "move", "x": x, "y": y}


def mouse_down(x: int | None = None, y: int | None = None, *, button: Button = "left") -> Action:
    return {"type": "mouse_down", "x": x, "y": y, "button": button}


def mouse_up(x: int | None = None, y: int | None = None, *, button: Button = "left") -> Action:
    return {"type": "mouse_up", "x": x, "y": y, "button": button}


def drag(*path: tuple[int, int], button: Button = "left", modifiers: Sequence[str] = ()) -> Action:
    points = [{"x": x, "y": y} for x, y in path]
    return {"type": "drag", "path": points, "button": button, "modifiers": _held(modifiers)}


def scroll(x: int, y: int, *, dx: int = 0, dy: int = 0, modifiers: Sequence[str] = ()) -> Action:
    """In wheel clicks; positive is right and down."""
    return {"type": "scroll", "x": x, "y": y, "dx": dx, "dy": dy, "modifiers": _held(modifiers)}


def type_text(text: str) -> Action:
    return {"type": "type", "text": text}


def key(keys: str) -> Action:
    """One key or chord, such as "ctrl+s"."""
    return {"type": "key", "keys": keys}


def key_down(keys: str) -> Action:
    return {"type": "key_down", "keys": keys}


def key_up(keys: str) -> Action:
    return {"type": "key_up", "keys": keys}


def hold_key(keys: str, seconds: float) -> Action:
    return {"type": "hold_key", "keys": keys, "seconds": seconds}


def wait(seconds: float) -> Action:
    return {"type": "wait", "seconds": seconds}
