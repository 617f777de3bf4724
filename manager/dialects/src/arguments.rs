//! Reading a model's arguments, with errors that it can act on. A null counts as absent.

use deskgate_api::{Action, Point, unquoted};
use serde_json::Value;

use crate::ScreenState;

const PIXELS_PER_WHEEL_CLICK: f64 = 100.0;

#[derive(Clone, Copy)]
pub struct Arguments<'a>(pub &'a Value);

impl<'a> Arguments<'a> {
    /// The first of these spellings that is given.
    pub fn get(self, names: &[&str]) -> Option<&'a Value> {
        names.iter().find_map(|name| self.0.get(name).filter(|value| !value.is_null()))
    }

    fn typed<T>(
        self,
        names: &[&str],
        kind: &str,
        read: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, String> {
        self.get(names)
            .map(|value| read(value).ok_or_else(|| format!("`{}` must be {kind}", names[0])))
            .transpose()
    }

    pub fn maybe_text(self, names: &[&str]) -> Result<Option<&'a str>, String> {
        self.typed(names, "a string", Value::as_str)
    }

    pub fn text(self, name: &str) -> Result<&'a str, String> {
        required(name, self.maybe_text(&[name]))
    }

    pub fn maybe_number(self, names: &[&str]) -> Result<Option<f64>, String> {
        self.typed(names, "a number", number)
    }

    pub fn number(self, names: &[&str]) -> Result<f64, String> {
        required(names[0], self.maybe_number(names))
    }

    pub fn flag(self, name: &str, default: bool) -> Result<bool, String> {
        Ok(self.typed(&[name], "true or false", |flag| unquoted(flag.clone()).as_bool())?.unwrap_or(default))
    }

    pub fn numbers<const N: usize>(self, name: &str) -> Result<Option<[f64; N]>, String> {
        self.typed(&[name], &format!("a list of {N} numbers"), numbers)
    }

    /// A list of key names, or one string of them joined by `+`.
    pub fn keys(self, name: &str) -> Result<Vec<String>, String> {
        let spelled =
            |key: &Value| Some(key.as_str().map(|key| if key == "+" { "plus" } else { key })?.to_owned());
        let read = |keys: &Value| match list(keys) {
            Some(keys) => keys.iter().map(spelled).collect(),
            None => Some(vec![spelled(keys)?]),
        };
        Ok(self.typed(&[name], "a list of key names", read)?.unwrap_or_default())
    }

    pub fn chord(self, name: &str) -> Result<String, String> {
        required(name, self.keys(name).map(|keys| (!keys.is_empty()).then(|| keys.join("+"))))
    }
}

pub fn required<T>(name: &str, value: Result<Option<T>, String>) -> Result<T, String> {
    value?.ok_or_else(|| format!("`{name}` is missing"))
}

fn number(given: &Value) -> Option<f64> {
    unquoted(given.clone()).as_f64()
}

/// A list, also if it was sent as a string.
pub fn list(given: &Value) -> Option<Vec<Value>> {
    if let Value::Array(items) = unquoted(given.clone()) { Some(items) } else { None }
}

pub fn numbers<const N: usize>(given: &Value) -> Option<[f64; N]> {
    // Models also write a point as "(300, 200)" and "300,200".
    let bare =
        given.as_str().map(|text| format!("[{}]", text.trim().trim_matches(['(', ')', '[', ']'])).into());
    list(bare.as_ref().unwrap_or(given))?.iter().map(number).collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// Any distance at all is at least one click.
pub fn wheel_clicks(pixels: f64) -> i32 {
    if pixels == 0.0 {
        0
    } else {
        (pixels.abs() / PIXELS_PER_WHEEL_CLICK).round().max(1.0).copysign(pixels) as i32
    }
}

pub fn scroll(at: Point, direction: &str, clicks: i32, modifiers: Vec<String>) -> Result<Action, String> {
    let (dx, dy) = match direction.trim().to_lowercase().as_str() {
        _ if clicks < 0 => return Err("the distance to scroll cannot be negative".into()),
        "up" => (0, -clicks),
        "down" => (0, clicks),
        "left" => (-clicks, 0),
        "right" => (clicks, 0),
        _ => return Err("the direction must be up, down, left or right".into()),
    };
    Ok(Action::scroll(at, dx, dy, modifiers))
}

impl ScreenState {
    /// From a screenshot's pixels. The pointer will be there afterwards.
    pub(crate) fn go_to(&mut self, [x, y]: [f64; 2]) -> Result<Point, String> {
        self.pointer = self.scale.native_point(Point { x: x.round() as i32, y: y.round() as i32 })?;
        Ok(self.pointer)
    }
}
