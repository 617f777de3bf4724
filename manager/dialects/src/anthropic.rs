//! `computer_20241022`, `computer_20250124`, `computer_20251124` and `computer_toolset_20260801`.

use deskgate_api::{Action, ActionStatus, Button, ButtonChange, Point, Rect, Size, unquoted};
use serde_json::{Value, json};

use crate::arguments::{Arguments, required, scroll};
use crate::{Answer, Call, ScreenState, Wants};

const TOOL: &str = "computer";
const MAX_REPEAT: f64 = 100.0;
/// The API demands these very words.
const SKIPPED: &str = "Not executed: an earlier computer action in this turn failed.";

/// Whether every model gets a picture of this size as it is. It sees one as tiles of 28 pixels a side.
pub fn is_seen_unscaled(Size { width, height }: Size) -> bool {
    width.max(height) <= 1568
        && width.div_ceil(28) * height.div_ceil(28) <= 1568
        && width * height <= 1_150_000
}

pub fn read(block: Value, screen_state: &mut ScreenState) -> Result<Option<Call>, String> {
    let in_toolset = !block["toolset_name"].is_null();
    let is_tool_use = block["type"] == "tool_use";
    if !is_tool_use || block[if in_toolset { "toolset_name" } else { "name" }] != TOOL {
        return Ok(None);
    }
    Arguments(&block).text("id")?;
    let input = unquoted(block["input"].clone());
    let input = Arguments(&input);
    let name = if in_toolset { Arguments(&block).text("name") } else { input.text("action") };
    let mut wants = Wants::ScreenshotIfLast;
    let actions = name.and_then(|name| {
        wants = match name {
            "screenshot" => Wants::Screenshot,
            "cursor_position" => Wants::PointerPosition,
            "zoom" => {
                let [x, y, right, bottom] = required("region", input.numbers("region"))?.map(f64::round);
                Wants::Zoom(Rect {
                    x: x as i32,
                    y: y as i32,
                    width: (right - x) as i32,
                    height: (bottom - y) as i32,
                })
            }
            _ => return actions(name, input, screen_state),
        };
        Ok(Vec::new())
    });
    Ok(Some(Call { actions, wants, flags: Vec::new(), note: None, emitted: block }))
}

fn actions(name: &str, input: Arguments, screen_state: &mut ScreenState) -> Result<Vec<Action>, String> {
    // Anthropic's own demo sends a click's modifiers as `key`.
    let modifiers = || {
        let names = input.keys(if input.get(&["text"]).is_some() { "text" } else { "key" })?;
        Ok::<_, String>(names.into_iter().filter(|name| !name.is_empty()).collect())
    };
    let mut place = |name| input.numbers(name)?.map_or(Ok(screen_state.pointer), |at| screen_state.go_to(at));
    let button = |Point { x, y }| ButtonChange { x: Some(x), y: Some(y), ..ButtonChange::default() };
    if matches!(name, "mouse_move" | "left_click_drag") {
        required("coordinate", input.numbers::<2>("coordinate"))?;
    }
    Ok(vec![match name {
        "left_click" => Action::click_with(place("coordinate")?, Button::Left, 1, modifiers()?),
        "right_click" => Action::click_with(place("coordinate")?, Button::Right, 1, modifiers()?),
        "middle_click" => Action::click_with(place("coordinate")?, Button::Middle, 1, modifiers()?),
        "double_click" => Action::click_with(place("coordinate")?, Button::Left, 2, modifiers()?),
        "triple_click" => Action::click_with(place("coordinate")?, Button::Left, 3, modifiers()?),
        "mouse_move" => place("coordinate").map(|at| Action::move_to(at, Vec::new()))?,
        "left_click_drag" => {
            Action::drag(vec![place("start_coordinate")?, place("coordinate")?], Button::Left, modifiers()?)
        }
        "left_mouse_down" => Action::MouseDown(button(place("coordinate")?)),
        "left_mouse_up" => Action::MouseUp(button(place("coordinate")?)),
        "scroll" => scroll(
            place("coordinate")?,
            input.text("scroll_direction")?,
            input.number(&["scroll_amount"])?.round() as i32,
            modifiers()?,
        )?,
        "type" => Action::type_text(input.text("text")?),
        "key" => {
            let repeat = input.maybe_number(&["repeat"])?.unwrap_or(1.0);
            if !(1.0..=MAX_REPEAT).contains(&repeat) {
                return Err(format!("`repeat` is from 1 to {MAX_REPEAT}"));
            }
            return Ok(vec![Action::key(&input.chord("text")?); repeat as usize]);
        }
        "hold_key" => Action::HoldKey { keys: input.chord("text")?, seconds: input.number(&["duration"])? },
        "wait" => Action::Wait { seconds: input.number(&["duration"])? },
        _ => return Err(format!("{name:?} is not an action of the computer tool")),
    }])
}

pub fn write((call, answer): (&Call, &Answer)) -> Value {
    let mut result = json!({"type": "tool_result", "tool_use_id": call.emitted["id"]});
    if !call.emitted["toolset_name"].is_null() {
        result["toolset_name"] = TOOL.into();
    }
    if answer.status == ActionStatus::Done {
        let text = if answer.remarks.is_empty() {
            answer.picture.is_none().then(|| "Done.".to_owned())
        } else {
            Some(answer.text())
        };
        let image = answer.picture.iter().map(|picture| {
            json!({"type": "image", "source": {"type": "base64", "media_type": picture.media_type, "data": picture.data}})
        });
        result["content"] =
            text.map(|text| json!({"type": "text", "text": text})).into_iter().chain(image).collect();
    } else {
        // The API refuses an error that holds an image.
        result["is_error"] = true.into();
        result["content"] =
            if answer.status == ActionStatus::Skipped { SKIPPED.into() } else { answer.text().into() };
    }
    result
}
