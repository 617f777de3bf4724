"""The actions that `Session.act` takes. A place is a screenshot's pixel, or a `target`."""

from collections.abc import Mapping, Sequence
from typing import Literal

Action = Mapping[str, object]
Target = Mapping[str, object]
Button = Literal["left", "middle", "right", "back", "forward"]


def _held(modifiers: Sequence[str]) -> list[str]:
    # A string is a sequence of strings too, and "ctrl" is not four keys.
    return [modifiers] if isinstance(modifiers, str) else list(modifiers)


def target(
    name: str | None = None,
    *,
    role: str | None = None,
    row: str | None = None,
    window: str | None = None,
    nth: int | None = None,
) -> Target:
    """A control. With `row`, the text of any cell in a table's row, `name` is a column."""
    given = {"name": name, "role": role, "row": row, "window": window, "nth": nth}
    return {key: value for key, value in given.items() if value is not None}


def _place(x: int | Target | None, y: int | None) -> dict[str, object]:
    return {"target": dict(x)} if isinstance(x, Mapping) else {"x": x, "y": y}


def click(
    x: int | Target,
    y: int | None = None,
    *,
    button: Button = "left",
    count: int = 1,
    modifiers: Sequence[str] = (),
) -> Action:
    return {
        "type": "click",
        **_place(x, y),
        "button": button,
        "count": count,
        "modifiers": _held(modifiers),
    }


def move(x: int | Target, y: int | None = None) -> Action:
    return {"type": "move", **_place(x, y)}


def mouse_down(
    x: int | Target | None = None, y: int | None = None, *, button: Button = "left"
) -> Action:
    return {"type": "mouse_down", **_place(x, y), "button": button}


def mouse_up(
    x: int | Target | None = None, y: int | None = None, *, button: Button = "left"
) -> Action:
    return {"type": "mouse_up", **_place(x, y), "button": button}


def drag(*path: tuple[int, int], button: Button = "left", modifiers: Sequence[str] = ()) -> Action:
    points = [{"x": x, "y": y} for x, y in path]
    return {"type": "drag", "path": points, "button": button, "modifiers": _held(modifiers)}


def drag_onto(target: Target, to: Target) -> Action:
    return {"type": "drag", "target": dict(target), "to": dict(to)}


def scroll(
    x: int | Target,
    y: int | None = None,
    *,
    dx: int = 0,
    dy: int = 0,
    modifiers: Sequence[str] = (),
) -> Action:
    """In wheel clicks; positive is right and down."""
    return {"type": "scroll", **_place(x, y), "dx": dx, "dy": dy, "modifiers": _held(modifiers)}


def set_value(target: Target, value: str, *, leave: bool = False) -> Action:
    """It is done only once the value reads back. `leave` then presses Tab, and reads it again."""
    return {"type": "set", "target": dict(target), "value": value, "leave": leave}


def wait_for(target: Target, value: str | None = None, *, seconds: float | None = None) -> Action:
    return {"type": "wait_for", "target": dict(target), "value": value, "seconds": seconds}


def read(target: Target) -> Action:
    """Its result has the `value`."""
    return {"type": "read", "target": dict(target)}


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
