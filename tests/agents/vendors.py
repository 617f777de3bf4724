"""Each vendor's calls and results, checked against the types in its own SDK."""

import collections.abc
import copy
import json
import types
import typing

import anthropic.types
import google.genai.interactions
import google.genai.types
import pydantic
import typing_extensions
from openai.types import responses
from openai.types.responses.response_input_param import ComputerCallOutput, Message


def fits(value, kind):
    """Stricter than pydantic, which leaves iterables unread and passes over unknown keys."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if typing_extensions.is_typeddict(kind):
        fields = typing_extensions.get_type_hints(kind, include_extras=True)
        required = {
            name for name, hint in fields.items() if typing.get_origin(hint) is typing.Required
        }
        return (
            isinstance(value, dict)
            and required <= value.keys() <= fields.keys()
            and all(fits(part, fields[name]) for name, part in value.items())
        )
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return fits(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, choice) for choice in arguments)
    if origin in (list, collections.abc.Iterable):
        return isinstance(value, list) and all(fits(part, arguments[0]) for part in value)
    if origin is typing.Literal:
        return value in arguments
    return isinstance(kind, type) and isinstance(value, kind)


def check_result(result):
    if "functionResponse" in result:
        google.genai.types.Part.model_validate_json(json.dumps(result))
    elif result["type"] == "function_result":
        step = google.genai.interactions.FunctionResultStep.model_validate(result)
        assert step.model_dump(mode="json", exclude_none=True) == result
        assert all(type(part).__name__ in ("TextContent", "ImageContent") for part in step.result)
    else:
        kinds = {
            "tool_result": anthropic.types.ToolResultBlockParam,
            "computer_call_output": ComputerCallOutput,
            "message": Message,
        }
        typed = copy.deepcopy(result)
        # OpenAI's guide asks for this key, which its SDK's type lacks.
        assert typed.get("output", {}).pop("detail", "original") == "original"
        assert fits(typed, kinds[result["type"]]), result
    return result


def toolset_call(name, **given):
    block = {
        "type": "tool_use",
        "id": "t",
        "toolset_name": "computer",
        "name": name,
        "input": given,
    }
    kind = pydantic.TypeAdapter(anthropic.types.ComputerToolUseBlock)
    return kind.validate_python(block | {"caller": {"type": "direct"}})


def tool_call(action, **given):
    return anthropic.types.ToolUseBlock(
        type="tool_use", id="t", name="computer", input={"action": action, **given}
    )


def computer_call(checks=(), **action_or_actions):
    call = {"type": "computer_call", "id": "cu", "call_id": "c", "status": "completed"}
    return responses.ResponseComputerToolCall.model_validate(
        call | {"pending_safety_checks": checks} | action_or_actions
    )


def gemini_part(name, **given):
    return google.genai.types.Part.from_function_call(name=name, args=given)


def gemini_step(name, **given):
    return google.genai.interactions.FunctionCallStep(id="g", name=name, arguments=given)
