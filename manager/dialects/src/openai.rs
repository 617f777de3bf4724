//! The Responses API's `computer` tool, with `actions`, and `computer_use_preview`, with `action`.

use deskgate_api::{Action, ActionStatus, Button, unquoted};
use serde_json::{Value, json};

use crate::arguments::{Arguments, list, numbers, wheel_clicks};
use crate::{Answer, Call, ScreenState, Wants};

/// The call names no time. This is what OpenAI's guide waits.
const WAIT_SECONDS: f64 = 2.0;

pub fn read(item: Value, screen_state: &mut ScreenState) -> Result<Option<Call>, String> {
    if item["type"] != "computer_call" {
        return Ok(None);
    }
    Arguments(&item).text("call_id")?;
    let flags = match &item["pending_safety_checks"] {
        Value::Null => Vec::new(),
        Value::Array(checks) => checks.clone(),
        _ => return Err("`pending_safety_checks` must be a list".into()),
    };
    Ok(Some(Call {
        actions: actions(&item, screen_state),
        wants: Wants::ScreenshotAlways,
        flags,
        note: None,
        emitted: item,
    }))
}

fn actions(item: &Value, screen_state: &mut ScreenState) -> Result<Vec<Action>, String> {
    if Arguments(item).get(&["status"]).is_some_and(|status| status != "completed") {
        return Err("the call is not completed".into());
    }
    let batch = list(&item["actions"]).filter(|batch| !batch.is_empty());
    let emitted = match (Arguments(item).get(&["action"]), batch) {
        (Some(one), None) => vec![one.clone()],
        (None, Some(batch)) => batch,
        _ => return Err("a call needs either `action` or `actions`".into()),
    };
    let numbered = (1..).zip(emitted);
    numbered
        .map(|(number, one)| {
            action(Arguments(&unquoted(one)), screen_state)
                .map_err(|error| format!("action {number}: {error}"))
        })
        .collect()
}

fn position(point: &Value) -> Result<[f64; 2], String> {
    numbers(point)
        .map_or_else(|| Ok([Arguments(point).number(&["x"])?, Arguments(point).number(&["y"])?]), Ok)
}

fn action(fields: Arguments, screen_state: &mut ScreenState) -> Result<Action, String> {
    let (mut place, modifiers) = (|point: &Value| screen_state.go_to(position(point)?), fields.keys("keys")?);
    let distance =
        |names: &[&str]| fields.maybe_number(names).map(|pixels| wheel_clicks(pixels.unwrap_or(0.0)));
    Ok(match fields.text("type")? {
        "click" => {
            let button = match fields.maybe_text(&["button"])?.unwrap_or("left") {
                "wheel" => Button::Middle,
                other => other.parse()?,
            };
            Action::click_with(place(fields.0)?, button, 1, modifiers)
        }
        "double_click" => Action::click_with(place(fields.0)?, Button::Left, 2, modifiers),
        "move" => place(fields.0).map(|at| Action::move_to(at, modifiers))?,
        "drag" => {
            let path = list(&fields.0["path"]).ok_or("`path` must be a list of points")?;
            Action::drag(path.iter().map(place).collect::<Result<_, _>>()?, Button::Left, modifiers)
        }
        "scroll" => Action::scroll(
            place(fields.0)?,
            distance(&["scroll_x", "scrollX"])?,
            distance(&["scroll_y", "scrollY"])?,
            modifiers,
        ),
        "keypress" => Action::key(&fields.chord("keys")?),
        "type" => Action::type_text(fields.text("text")?),
        "wait" => Action::Wait { seconds: WAIT_SECONDS },
        // The screenshot comes after the whole call. This keeps the actions' numbers.
        "screenshot" => Action::Wait { seconds: 0.0 },
        other => return Err(format!("{other:?} is not an action of the computer tool")),
    })
}

pub fn write((call, answer): (&Call, &Answer)) -> Value {
    let url =
        answer.picture.as_ref().map(|picture| format!("data:{};base64,{}", picture.media_type, picture.data));
    let mut output = json!({
        "type": "computer_call_output",
        "call_id": call.emitted["call_id"],
        "output": {"type": "computer_screenshot", "image_url": url},
    });
    // Or the picture may be shrunk on its way to the model. The preview tool has no such setting.
    if list(&call.emitted["actions"]).is_some_and(|batch| !batch.is_empty()) {
        output["output"]["detail"] = "original".into();
    }
    if answer.acknowledged {
        output["acknowledged_safety_checks"] = call.flags.clone().into();
    }
    output
}

/// With no list to put a message in, the status is all that can show a call that was not done.
pub fn write_alone((call, answer): (&Call, &Answer)) -> Value {
    let mut output = write((call, answer));
    if answer.status != ActionStatus::Done {
        output["status"] = "incomplete".into();
    }
    output
}

/// An output has no place for words, so they follow it as a message.
pub fn message(answers: &[Answer]) -> Option<Value> {
    let remarks: Vec<_> = answers.iter().map(Answer::text).filter(|text| !text.is_empty()).collect();
    let text = format!("From the desktop, about your last computer call: {}", remarks.join(" "));
    (!remarks.is_empty()).then(
        || json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}),
    )
}
