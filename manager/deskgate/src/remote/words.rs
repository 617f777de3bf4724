//! Actions as a person gives them: words on the command line, or JSON.

use deskgate_api::{Action, ActionBatch, Button, Point};

pub const HELP: &str = "click X Y, double-click X Y, right-click X Y, move X Y, drag X Y X Y, scroll X Y DX DY, \
    type TEXT, key CHORD or wait SECONDS, one after another. Or JSON: an action, a list or a whole batch";

/// An action, a list of them or a whole batch, in UTF-8 or, as PowerShell saves it, UTF-16.
pub fn from_json(bytes: &[u8]) -> Result<ActionBatch, String> {
    let text =
        &deskgate_gate::profile::decode_text(bytes).map_err(|mistake| format!("the actions, {mistake}"))?;
    let batch = |actions| ActionBatch { actions, ..Default::default() };
    let read = serde_json::from_str(text).and_then(|value: serde_json::Value| match value {
        _ if value.is_array() => serde_json::from_str(text).map(batch),
        _ if value.get("actions").is_some() => serde_json::from_str(text),
        _ => serde_json::from_str(text).map(|action| batch(vec![action])),
    });
    read.map_err(|error| format!("the actions: {error}"))
}

pub fn from_words(words: &[String]) -> Result<ActionBatch, String> {
    if let [json] = words
        && json.trim_start().starts_with(['{', '['])
    {
        return from_json(json.as_bytes());
    }
    let (mut words, mut actions) = (words.iter(), Vec::new());
    while let Some(verb) = words.next() {
        let mut word = || words.next().cloned().ok_or_else(|| format!("{verb} lacks an argument"));
        let not_a_number = |word: &str| format!("{verb} takes a number, not {word:?}");
        let mut number = || word().and_then(|word| word.parse().map_err(|_| not_a_number(&word)));
        let mut point = || Ok::<_, String>(Point { x: number()?, y: number()? });
        let modifiers = Vec::new();
        actions.push(match verb.to_lowercase().replace('_', "-").as_str() {
            "click" => Action::click(point()?, 1),
            "double-click" => Action::click(point()?, 2),
            "right-click" => point().map(|Point { x, y }| Action::Click {
                x,
                y,
                button: Button::Right,
                count: 1,
                modifiers,
            })?,
            "move" => point().map(|Point { x, y }| Action::Move { x, y, modifiers })?,
            "drag" => Action::Drag { path: vec![point()?, point()?], button: Button::Left, modifiers },
            "scroll" => {
                Action::Scroll { x: number()?, y: number()?, dx: number()?, dy: number()?, modifiers }
            }
            "type" => Action::Type { text: word()? },
            "key" => Action::Key { keys: word()? },
            "wait" => Action::Wait {
                seconds: word().and_then(|word| word.parse().map_err(|_| not_a_number(&word)))?,
            },
            _ => return Err(format!("{verb:?} is not an action. Give {HELP}")),
        });
    }
    Ok(ActionBatch { actions, ..Default::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_and_each_form_of_json_give_the_same_batch() {
        let words = from_words(&["Click", "9", "4", "type", "click"].map(String::from)).unwrap();
        let list = r#"[{"type": "click", "x": 9, "y": 4}, {"type": "type", "text": "click"}]"#;
        let utf16: Vec<_> = format!("\u{feff}{list}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for json in [list.into(), format!("\u{feff}{{\"actions\": {list}}}\r\n").into(), utf16] {
            assert_eq!(from_json(&json).unwrap(), words);
        }
        assert_eq!(from_words(&["click", "9"].map(String::from)).unwrap_err(), "click lacks an argument");
    }
}
