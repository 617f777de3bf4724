//! Both sets of functions, as steps of the Interactions API or as parts of generateContent.

use deskgate_api::{Action, ActionStatus, Button, ButtonChange, Point, Rect, unquoted};
use serde_json::{Value, json};

use crate::arguments::{Arguments, scroll, wheel_clicks};
use crate::{Answer, Call, ScreenState, Wants};

/// Coordinates are thousandths of the screen.
const GRID: f64 = 1000.0;
const CURRENT: &str = "click double_click triple_click middle_click right_click move mouse_down mouse_up type \
    drag_and_drop scroll press_key key_down key_up hotkey wait take_screenshot open_app list_apps long_press";
/// Their model refuses a result that has no `url`.
const LEGACY: &str = "click_at hover_at type_text_at key_combination scroll_at scroll_document drag_and_drop \
    navigate open_web_browser search go_back go_forward wait_5_seconds";

fn is_in(set: &str, name: &str) -> bool {
    set.split(' ').any(|known| known == name)
}

/// Python's SDK spells a part's key in its own way, and also hands out the bare call.
fn function_of(item: &Value) -> &Value {
    Arguments(item).get(&["functionCall", "function_call"]).unwrap_or(item)
}

fn is_step(item: &Value) -> bool {
    item["type"] == "function_call"
}

pub fn read(
    item: Value,
    screen_state: &mut ScreenState,
    is_among_others: bool,
) -> Result<Option<Call>, String> {
    let function = Arguments(function_of(&item));
    let name = function.0["name"].as_str().filter(|_| is_step(&item) || item["type"].is_null());
    let Some(name) = name.filter(|name| !is_among_others || is_in(CURRENT, name) || is_in(LEGACY, name))
    else {
        return Ok(None);
    };
    if is_step(&item) {
        function.text("id")?;
    }
    let arguments = function.get(&["arguments", "args"]).cloned().map(unquoted).unwrap_or_default();
    let arguments = Arguments(&arguments);
    Ok(Some(Call {
        actions: actions(name, arguments, screen_state),
        wants: Wants::Screenshot,
        flags: arguments.get(&["safety_decision"]).cloned().into_iter().collect(),
        note: arguments.0["intent"].as_str().map(str::to_owned),
        emitted: item,
    }))
}

fn actions(name: &str, arguments: Arguments, screen_state: &mut ScreenState) -> Result<Vec<Action>, String> {
    let (screen, pointer) = (Rect::from(screen_state.scale.native), screen_state.pointer);
    let pixel = |names: &[&str], side: i32| match arguments.number(names)? {
        at @ 0.0..=GRID => Ok(((at * f64::from(side) / GRID) as i32).min(side - 1)),
        _ => Err(format!("`{}` must be from 0 to 999", names[0])),
    };
    let mut place_at = |x: &[&str], y: &[&str]| {
        screen_state.pointer = Point { x: pixel(x, screen.width)?, y: pixel(y, screen.height)? };
        Ok::<_, String>(screen_state.pointer)
    };
    let has_place = arguments.get(&["x", "y"]).is_some();
    let mut place = || place_at(&["x"], &["y"]);
    let button = |Point { x, y }| ButtonChange { x: Some(x), y: Some(y), ..ButtonChange::default() };
    let enter = |by_default| {
        Ok::<_, String>(arguments.flag("press_enter", by_default)?.then(|| Action::key("Enter")))
    };
    let wheel = |at, pixels: f64| scroll(at, arguments.text("direction")?, wheel_clicks(pixels), Vec::new());
    let thousandths = |magnitude: f64| {
        let is_sideways =
            arguments.text("direction").is_ok_and(|to| is_in("left right", &to.trim().to_lowercase()));
        magnitude * f64::from(if is_sideways { screen.width } else { screen.height }) / GRID
    };
    Ok(vec![match name {
        "click" | "click_at" => Action::click(place()?, 1),
        "double_click" => Action::click(place()?, 2),
        "triple_click" => Action::click(place()?, 3),
        "middle_click" => Action::click_with(place()?, Button::Middle, 1, Vec::new()),
        "right_click" => Action::click_with(place()?, Button::Right, 1, Vec::new()),
        "move" | "hover_at" => place().map(|at| Action::move_to(at, Vec::new()))?,
        "mouse_down" => Action::MouseDown(button(if has_place { place()? } else { pointer })),
        "mouse_up" => Action::MouseUp(button(if has_place { place()? } else { pointer })),
        "drag_and_drop" => Action::drag(
            vec![
                place_at(&["start_x", "x"], &["start_y", "y"])?,
                place_at(&["end_x", "destination_x"], &["end_y", "destination_y"])?,
            ],
            Button::Left,
            Vec::new(),
        ),
        "scroll" => {
            wheel(place()?, arguments.maybe_number(&["magnitude_in_pixels", "magnitude"])?.unwrap_or(300.0))?
        }
        "scroll_at" => {
            wheel(place()?, thousandths(arguments.maybe_number(&["magnitude"])?.unwrap_or(800.0)))?
        }
        "scroll_document" => {
            screen_state.pointer = screen.centre();
            wheel(screen_state.pointer, thousandths(800.0))?
        }
        "type" => {
            return Ok([Action::type_text(arguments.text("text")?)]
                .into_iter()
                .chain(enter(false)?)
                .collect());
        }
        "type_text_at" => {
            let mut actions = vec![Action::click(place()?, 1)];
            if arguments.flag("clear_before_typing", true)? {
                actions.extend(["ctrl+a", "Delete"].map(Action::key));
            }
            actions.push(Action::type_text(arguments.text("text")?));
            actions.extend(enter(true)?);
            return Ok(actions);
        }
        "press_key" => Action::key(&arguments.chord("key")?),
        "key_down" => Action::KeyDown { keys: arguments.chord("key")? },
        "key_up" => Action::KeyUp { keys: arguments.chord("key")? },
        "hotkey" | "key_combination" => Action::key(&arguments.chord("keys")?),
        "go_back" => Action::key("alt+Left"),
        "go_forward" => Action::key("alt+Right"),
        "wait" => Action::Wait { seconds: arguments.maybe_number(&["seconds"])?.unwrap_or(1.0) },
        "wait_5_seconds" => Action::Wait { seconds: 5.0 },
        // The older model begins every task by opening its browser. The application is open already.
        "take_screenshot" | "open_web_browser" => return Ok(Vec::new()),
        _ => {
            return Err(format!(
                "{name:?} cannot be used here: this is one desktop application, not a browser or a phone"
            ));
        }
    }])
}

pub fn write((call, answer): (&Call, &Answer)) -> Value {
    let function = function_of(&call.emitted);
    let is_error = answer.status != ActionStatus::Done;
    let mut response = json!({});
    response[if is_error { "error" } else { "output" }] =
        if answer.remarks.is_empty() { "Done.".into() } else { answer.text().into() };
    if function["name"].as_str().is_some_and(|name| is_in(LEGACY, name)) {
        response["url"] = "about:blank".into();
    }
    if answer.acknowledged {
        response["safety_acknowledgement"] = true.into();
    }
    if is_step(&call.emitted) {
        let image = answer
            .picture
            .iter()
            .map(|picture| json!({"type": "image", "mime_type": picture.media_type, "data": picture.data}));
        let result: Value =
            [json!({"type": "text", "text": response.to_string()})].into_iter().chain(image).collect();
        let mut step = json!({"type": "function_result", "call_id": function["id"], "name": function["name"], "result": result});
        if is_error {
            step["is_error"] = true.into();
        }
        return step;
    }
    let mut part = json!({"name": function["name"], "response": response});
    if let Some(picture) = &answer.picture {
        part["parts"] = json!([{"inlineData": {"mimeType": picture.media_type, "data": picture.data}}]);
    }
    if function["id"].is_string() {
        part["id"] = function["id"].clone();
    }
    json!({"functionResponse": part})
}
