//! Each vendor's calls as actions. `tests/agents` checks the results against the vendors' own types.

use deskgate_api::{Action, Point, ScreenshotSettings, Size, Vendor};
use deskgate_dialects::{ScreenState, Turn};
use serde_json::{Value, json};

/// Screenshots are half the size of the 1280x800 screen, so (10, 20) in one is (21, 41) on the screen.
fn read(vendor: Vendor, emitted: Value) -> Result<Turn, String> {
    let settings = ScreenshotSettings { max_width: Some(640), ..Default::default() };
    Turn::read(
        vendor,
        emitted,
        ScreenState {
            scale: settings.scale(Size { width: 1280, height: 800 }),
            pointer: Point { x: 5, y: 6 },
        },
    )
}

/// `expected` is a list of actions, or a part of the error.
fn check(vendor: Vendor, emitted: Value, expected: &Value) {
    let actions = read(vendor, emitted.clone()).unwrap().calls.pop().unwrap().actions;
    match expected.as_str() {
        Some(cause) => {
            assert!(actions.as_ref().is_err_and(|error| error.contains(cause)), "{emitted}: {actions:?}")
        }
        None => assert_eq!(
            actions,
            Ok(serde_json::from_value::<Vec<Action>>(expected.clone()).unwrap()),
            "{emitted}"
        ),
    }
}

#[test]
fn anthropic_actions_read_the_same_from_the_tool_and_the_toolset() {
    let cases = json!([
        ["left_click", {}, [{"type": "click", "x": 5, "y": 6}]],
        ["right_click", {"coordinate": [10, 20], "text": "ctrl+shift"}, [{"type": "click", "x": 21, "y": 41, "button": "right", "modifiers": ["ctrl+shift"]}]],
        ["middle_click", {"coordinate": null, "key": "alt"}, [{"type": "click", "x": 5, "y": 6, "button": "middle", "modifiers": ["alt"]}]],
        ["double_click", {}, [{"type": "click", "x": 5, "y": 6, "count": 2}]],
        ["triple_click", {}, [{"type": "click", "x": 5, "y": 6, "count": 3}]],
        ["mouse_move", {"coordinate": [10, 20]}, [{"type": "move", "x": 21, "y": 41}]],
        ["mouse_move", {"coordinate": "[10, 20]"}, [{"type": "move", "x": 21, "y": 41}]],
        ["mouse_move", {"coordinate": "(10.0, 20.4)"}, [{"type": "move", "x": 21, "y": 41}]],
        ["left_click", {"text": "[\"ctrl\"]"}, [{"type": "click", "x": 5, "y": 6, "modifiers": ["ctrl"]}]],
        ["wait", {"duration": "2"}, [{"type": "wait", "seconds": 2}]],
        ["type", {"text": "[1]"}, [{"type": "type", "text": "[1]"}]],
        ["key", {"text": "["}, [{"type": "key", "keys": "["}]],
        ["left_click_drag", {"coordinate": [10, 20]}, [{"type": "drag", "path": [{"x": 5, "y": 6}, {"x": 21, "y": 41}]}]],
        ["left_click_drag", {"start_coordinate": [0, 0], "coordinate": [10, 20]}, [{"type": "drag", "path": [{"x": 1, "y": 1}, {"x": 21, "y": 41}]}]],
        ["left_mouse_down", {}, [{"type": "mouse_down", "x": 5, "y": 6}]],
        ["left_mouse_up", {}, [{"type": "mouse_up", "x": 5, "y": 6}]],
        ["scroll", {"scroll_direction": "up", "scroll_amount": 3}, [{"type": "scroll", "x": 5, "y": 6, "dy": -3}]],
        ["type", {"text": "-5"}, [{"type": "type", "text": "-5"}]],
        ["key", {"text": "Tab", "repeat": 2}, [{"type": "key", "keys": "Tab"}, {"type": "key", "keys": "Tab"}]],
        ["hold_key", {"text": "shift", "duration": 1}, [{"type": "hold_key", "keys": "shift", "seconds": 1}]],
        ["wait", {"duration": 0.5}, [{"type": "wait", "seconds": 0.5}]],
        ["screenshot", {}, []],
        ["cursor_position", {}, []],
        ["zoom", {"region": [0, 0, 9, 9]}, []],
        ["zoom", {"region": [0, 0]}, "a list of 4 numbers"],
        ["left_click", {"coordinate": [640, 0]}, "outside the 640x400 screen"],
        ["mouse_move", {}, "`coordinate` is missing"],
        ["key", {"text": "a", "repeat": 1e9}, "from 1 to 100"],
        ["bash", {}, "not an action"],
    ]);
    for case in cases.as_array().unwrap() {
        let mut input = case[1].clone();
        check(
            Vendor::Anthropic,
            json!({"type": "tool_use", "id": "t", "toolset_name": "computer", "name": case[0], "input": input}),
            &case[2],
        );
        input["action"] = case[0].clone();
        check(
            Vendor::Anthropic,
            json!({"type": "tool_use", "id": "t", "name": "computer", "input": input}),
            &case[2],
        );
    }
}

#[test]
fn a_turn_follows_the_pointer_and_passes_over_other_blocks() {
    let block = |toolset, name, input| json!({"type": "tool_use", "id": "t", "toolset_name": toolset, "name": name, "input": input});
    let browser = block("browser", "left_click", json!({"coordinate": [1, 1]}));
    let blocks = json!([
        {"type": "text", "text": "I will click."},
        block("computer", "mouse_move", json!({"coordinate": [10, 20]})),
        browser,
        block("computer", "left_click", json!({})),
    ]);
    assert_eq!(read(Vendor::Anthropic, blocks.clone()).unwrap().calls.len(), 2);
    check(Vendor::Anthropic, blocks, &json!([{"type": "click", "x": 21, "y": 41}]));
    assert!(read(Vendor::Anthropic, browser).is_err());
    assert!(read(Vendor::Openai, json!({"type": "computer_call"})).is_err());
}

#[test]
fn openai_actions_read_the_same_alone_and_in_a_batch() {
    let cases = json!([
        [{"type": "click", "button": "wheel", "x": 10, "y": 20, "keys": null}, [{"type": "click", "x": 21, "y": 41, "button": "middle"}]],
        [{"type": "click", "button": "forward", "x": 10, "y": 20, "keys": ["CTRL"]}, [{"type": "click", "x": 21, "y": 41, "button": "forward", "modifiers": ["CTRL"]}]],
        [{"type": "double_click", "x": 10, "y": 20}, [{"type": "click", "x": 21, "y": 41, "count": 2}]],
        [{"type": "move", "x": 10, "y": 20, "keys": ["ALT"]}, [{"type": "move", "x": 21, "y": 41, "modifiers": ["ALT"]}]],
        [{"type": "drag", "path": [[0, 0], {"x": 10, "y": 20}]}, [{"type": "drag", "path": [{"x": 1, "y": 1}, {"x": 21, "y": 41}]}]],
        [{"type": "scroll", "x": 10, "y": 20, "scroll_x": -3, "scroll_y": 260}, [{"type": "scroll", "x": 21, "y": 41, "dx": -1, "dy": 3}]],
        [{"type": "keypress", "keys": ["CTRL", "+"]}, [{"type": "key", "keys": "CTRL+plus"}]],
        [{"type": "type", "text": "a"}, [{"type": "type", "text": "a"}]],
        [{"type": "wait"}, [{"type": "wait", "seconds": 2}]],
        [{"type": "screenshot"}, [{"type": "wait", "seconds": 0}]],
        [{"type": "click", "x": "ten", "y": 20}, "action 1: `x` must be a number"],
        [{"type": "keypress", "keys": []}, "`keys` is missing"],
    ]);
    for case in cases.as_array().unwrap() {
        check(Vendor::Openai, json!({"type": "computer_call", "call_id": "c", "action": case[0]}), &case[1]);
        check(
            Vendor::Openai,
            json!({"type": "computer_call", "call_id": "c", "action": null, "actions": [case[0]]}),
            &case[1],
        );
    }
    let unfinished =
        json!({"type": "computer_call", "call_id": "c", "status": "in_progress", "action": {"type": "wait"}});
    check(Vendor::Openai, unfinished, &"not completed".into());
}

#[test]
fn gemini_functions_read_the_same_in_every_envelope() {
    let cases = json!([
        ["click", {"x": 500, "y": 1000}, [{"type": "click", "x": 640, "y": 799}]],
        ["click_at", {"x": 999, "y": 0.5}, [{"type": "click", "x": 1278, "y": 0}]],
        ["double_click", {"x": 0, "y": 0}, [{"type": "click", "x": 0, "y": 0, "count": 2}]],
        ["triple_click", {"x": 0, "y": 0}, [{"type": "click", "x": 0, "y": 0, "count": 3}]],
        ["middle_click", {"x": 0, "y": 0}, [{"type": "click", "x": 0, "y": 0, "button": "middle"}]],
        ["right_click", {"x": 0, "y": 0}, [{"type": "click", "x": 0, "y": 0, "button": "right"}]],
        ["hover_at", {"x": 100, "y": 100}, [{"type": "move", "x": 128, "y": 80}]],
        ["mouse_down", {"x": 100, "y": 100}, [{"type": "mouse_down", "x": 128, "y": 80}]],
        ["mouse_up", {}, [{"type": "mouse_up", "x": 5, "y": 6}]],
        ["type", {"text": "a"}, [{"type": "type", "text": "a"}]],
        ["type", {"text": "a", "press_enter": true}, [{"type": "type", "text": "a"}, {"type": "key", "keys": "Enter"}]],
        ["type_text_at", {"x": 0, "y": 0, "text": "a"}, [
            {"type": "click", "x": 0, "y": 0}, {"type": "key", "keys": "ctrl+a"}, {"type": "key", "keys": "Delete"},
            {"type": "type", "text": "a"}, {"type": "key", "keys": "Enter"},
        ]],
        ["drag_and_drop", {"start_x": 0, "start_y": 0, "end_x": 100, "end_y": 100}, [{"type": "drag", "path": [{"x": 0, "y": 0}, {"x": 128, "y": 80}]}]],
        ["drag_and_drop", {"x": 0, "y": 0, "destination_x": 100, "destination_y": 100}, [{"type": "drag", "path": [{"x": 0, "y": 0}, {"x": 128, "y": 80}]}]],
        ["scroll", {"x": 0, "y": 0, "direction": "down"}, [{"type": "scroll", "x": 0, "y": 0, "dy": 3}]],
        ["scroll_at", {"x": 0, "y": 0, "direction": "left"}, [{"type": "scroll", "x": 0, "y": 0, "dx": -10}]],
        ["scroll_document", {"direction": "up"}, [{"type": "scroll", "x": 640, "y": 400, "dy": -6}]],
        ["press_key", {"key": "enter"}, [{"type": "key", "keys": "enter"}]],
        ["key_down", {"key": "shift"}, [{"type": "key_down", "keys": "shift"}]],
        ["key_up", {"key": "shift"}, [{"type": "key_up", "keys": "shift"}]],
        ["hotkey", {"keys": ["Control", "s"]}, [{"type": "key", "keys": "Control+s"}]],
        ["key_combination", {"keys": "Control+S"}, [{"type": "key", "keys": "Control+S"}]],
        ["go_back", null, [{"type": "key", "keys": "alt+Left"}]],
        ["wait", {}, [{"type": "wait", "seconds": 1}]],
        ["wait_5_seconds", {}, [{"type": "wait", "seconds": 5}]],
        ["open_web_browser", {}, []],
        ["navigate", {"url": "x"}, "not a browser"],
        ["click", {"x": 1001, "y": 0}, "from 0 to 999"],
    ]);
    for case in cases.as_array().unwrap() {
        let call = json!({"name": case[0], "args": case[1]});
        let step = json!({"type": "function_call", "id": "g", "name": case[0], "arguments": case[1]});
        for emitted in [
            json!([step]),
            json!({"functionCall": call}),
            json!([{"function_call": call, "text": null}]),
            call,
        ] {
            check(Vendor::Gemini, emitted, &case[2]);
        }
    }
}

#[test]
fn only_anthropic_gets_a_large_screen_shrunk_and_its_clicks_land_where_it_saw_the_target() {
    use deskgate_api::{Action, Point, ScreenshotSettings, Size, Vendor};
    let scale = |vendor, max_width, [width, height]: [u32; 2]| {
        let (settings, screen) =
            (ScreenshotSettings { max_width, ..Default::default() }, Size { width, height });
        deskgate_dialects::screenshots_for(vendor, settings, screen).scale(screen)
    };
    let shown = |vendor, max_width, screen| scale(vendor, max_width, screen).shown.width;
    assert_eq!(shown(Vendor::Anthropic, None, [1280, 800]), 1280);
    assert_eq!(shown(Vendor::Openai, None, [1920, 1080]), 1920);
    assert_eq!(shown(Vendor::Anthropic, Some(1920), [1920, 1080]), 1920);

    let scale = scale(Vendor::Anthropic, None, [1920, 1080]);
    assert_eq!(scale.shown, Size { width: 1430, height: 804 });
    let click = json!({"type": "tool_use", "id": "a", "name": "computer", "input": {"action": "left_click", "coordinate": [715, 402]}});
    let turn =
        Turn::read(Vendor::Anthropic, click, ScreenState { scale, pointer: Point { x: 0, y: 0 } }).unwrap();
    assert_eq!(turn.calls[0].actions, Ok(vec![Action::click(Point { x: 960, y: 540 }, 1)]));
}
