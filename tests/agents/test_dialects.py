"""Results in each vendor's shape, for calls that are done, held, refused or wrong."""

import base64
import json
import struct

import anthropic.types
import httpx
from harness import PATIENCE_SECONDS, eventually
from vendors import (
    check_result,
    computer_call,
    fits,
    gemini_part,
    gemini_step,
    tool_call,
    toolset_call,
)

SKIPPED = "Not executed: an earlier computer action in this turn failed."
CHECK = {"id": "s1", "code": "sensitive_domain", "message": "Careful"}
HELD_REQUEST = "curl -s -d '{}' erp.test:8000/post\n"


def run(desktop, vendor, *calls, wait=PATIENCE_SECONDS):
    return [check_result(result) for result in desktop.tool_calls(vendor, calls, wait=wait)]


def size_of(block):
    return struct.unpack(">II", base64.b64decode(block["source"]["data"])[16:24])


def written(desktop, name):
    eventually(lambda: name in [file.name for file in desktop.files().results])
    return desktop.get_file(name).decode()


def test_the_type_check_refuses_an_unknown_key_deep_inside():
    result = {"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "txt": ""}]}
    assert not fits(result, anthropic.types.ToolResultBlockParam)


def test_anthropic_runs_every_member_of_the_toolset(demo):
    at, text = {"coordinate": [90, 40]}, {"text": "shift"}
    calls = {
        **{f"{kind}_click": at for kind in ("left", "right", "middle", "double", "triple")},
        "left_click_drag": at | {"start_coordinate": [9, 9]},
        "left_mouse_down": {},
        "left_mouse_up": {},
        "scroll": {"scroll_direction": "down", "scroll_amount": 1},
        "type": {"text": "a"},
        "key": text | {"repeat": 2},
        "hold_key": text | {"duration": 0},
        "wait": {"duration": 0},
        "mouse_move": {"coordinate": [333, 222]},
        "cursor_position": {},
        "zoom": {"region": [600, 0, 640, 40]},
        "screenshot": {},
    }
    assert calls.keys() == set(anthropic.types.computer_member_name.COMPUTER_MEMBER_NAME_VALUES)
    with demo.operator.session("workbench", max_width=640) as desktop:
        results = run(
            desktop, "anthropic", *(toolset_call(name, **given) for name, given in calls.items())
        )
    assert all(one["toolset_name"] == "computer" and "is_error" not in one for one in results)
    position, zoom, screenshot = (one["content"][-1] for one in results[-3:])
    assert (position["text"], size_of(zoom), size_of(screenshot)) == (
        "X=333,Y=222",
        (400, 400),
        (640, 400),
    )


def test_anthropic_checks_a_turn_whole_and_tells_of_a_hold_and_its_end(demo, workbench):
    first, wrong = run(
        workbench, "anthropic", tool_call("type", text="x"), tool_call("key", text="bogus")
    )
    assert first == {
        "type": "tool_result",
        "tool_use_id": "t",
        "is_error": True,
        "content": SKIPPED,
    }
    assert wrong["is_error"] and "not a known key name" in wrong["content"]

    calls = (
        tool_call("type", text=HELD_REQUEST),
        tool_call("wait", duration=100),
        tool_call("screenshot"),
    )
    *typed, skipped = run(workbench, "anthropic", *calls, wait=0)
    (approval,) = demo.reviewer.approvals()
    assert f"Held for approval {approval.id}" in json.dumps(typed) and skipped["content"] == SKIPPED
    (refused,) = run(workbench, "anthropic", tool_call("key", text="Enter"), wait=0)
    assert refused["is_error"] and approval.id in refused["content"]
    (seen,) = run(workbench, "anthropic", tool_call("screenshot"), wait=0)
    assert "still waiting" in seen["content"][0]["text"] and size_of(seen["content"][1]) == (
        1280,
        800,
    )
    with demo.reviewing():
        (waited,) = run(workbench, "anthropic", tool_call("wait", duration=100), wait=0)
    assert f"{approval.id} was approved" in waited["content"][0]["text"]
    (later,) = run(workbench, "anthropic", tool_call("screenshot"))
    assert [block["type"] for block in later["content"]] == ["image"], "it is told once"


def test_openai_acknowledges_a_check_only_after_a_person_approved(demo, workbench):
    actions = [
        {"type": "type", "text": "echo a >>outbox/a"},
        {"type": "keypress", "keys": ["ENTER"]},
    ]
    with demo.reviewing(approve=False):
        output, message = run(workbench, "openai", computer_call([CHECK], actions=actions))
    assert "acknowledged_safety_checks" not in output
    assert demo.reviewer.approvals("rejected")[-1].raw["later_actions"] == [
        {"type": "key", "keys": "ENTER"}
    ]
    assert "stopped at step 1 of 2" in str(message) and "the count is wrong" in str(message)

    for call in (
        computer_call([CHECK], actions=actions),
        computer_call([CHECK], action={"type": "screenshot"}),
    ):
        with demo.reviewing(
            check=lambda approval: approval.raw["agent_note"].index("sensitive_domain")
        ):
            (output,) = run(workbench, "openai", call)
        assert output["acknowledged_safety_checks"] == [CHECK]
        assert output["output"]["image_url"].startswith("data:image/png;base64,")
    assert written(workbench, "a") == "a\n"


def test_a_single_call_gets_a_single_result_and_a_resent_one_goes_on_from_its_hold(demo, workbench):
    actions = [
        {"type": "type", "text": "echo b >>outbox/b"},
        {"type": "keypress", "keys": ["ENTER"]},
    ]

    def send():
        return httpx.post(
            f"{demo.url}/v1/sessions/{workbench.id}/tool-calls/openai",
            json=computer_call([CHECK], actions=actions).model_dump(),
            headers={"authorization": f"Bearer {workbench.agent_token}", "idempotency-key": "k"},
            timeout=PATIENCE_SECONDS,
            trust_env=False,
        )

    held = send()
    assert (held.headers["deskgate-status"], check_result(held.json())["status"]) == (
        "held",
        "incomplete",
    )
    assert demo.decide_next().id == held.headers["deskgate-approval"]
    for done in send(), send():
        assert done.headers["deskgate-status"] == "done"
        assert check_result(done.json())["acknowledged_safety_checks"] == [CHECK]
    assert written(workbench, "b") == "b\n"


def test_gemini_answers_both_sets_in_both_apis(demo, workbench):
    flag = {"safety_decision": {"decision": "require_confirmation", "explanation": "It writes."}}
    with demo.reviewing():
        (step,) = run(
            workbench,
            "gemini",
            gemini_step("type", text="echo a >outbox/a", press_enter=True, **flag),
        )
    assert json.loads(step["result"][0]["text"])["safety_acknowledgement"] is True
    assert (step["call_id"], step["result"][1]["mime_type"], written(workbench, "a")) == (
        "g",
        "image/png",
        "a\n",
    )

    legacy = gemini_part("type_text_at", x=500, y=500, text="echo b >outbox/b")
    parts = [
        one["functionResponse"]
        for one in run(workbench, "gemini", gemini_part("open_web_browser"), legacy)
    ]
    assert all(one["response"]["url"] and one["parts"][0]["inlineData"]["data"] for one in parts)
    assert written(workbench, "b") == "b\n"

    held, skipped = run(
        workbench, "gemini", gemini_step("click", x=1, y=1, **flag), gemini_step("wait"), wait=0
    )
    response = json.loads(held["result"][0]["text"])
    assert held["is_error"] and skipped["is_error"] and "safety_acknowledgement" not in response
    assert f"approval {demo.decide_next(approve=False).id}" in response["error"]
    (wrong,) = run(workbench, "gemini", gemini_part("navigate", url="x"))
    assert "not a browser" in wrong["functionResponse"]["response"]["error"]
