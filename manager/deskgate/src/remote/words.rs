//! Actions as a person gives them: words on the command line, or JSON.

use deskgate_api::{Action, ActionBatch, Button, Point, Selector};
use deskgate_gate::profile::RoleName;

/// Either x and y, or a target.
type Place = (Option<i32>, Option<i32>, Option<Selector>);

pub const HELP: &str = "click PLACE, double-click PLACE, right-click PLACE, move PLACE, drag PLACE PLACE, \
    scroll PLACE DX DY, set TARGET VALUE, wait-for TARGET, read TARGET, type TEXT, key CHORD or wait SECONDS, one after \
    another. A PLACE is X Y or a TARGET, and a TARGET is NAME, ROLE:NAME, \"COLUMN[ROW]\" or JSON. Or JSON alone: an \
    action, a list or a whole batch";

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
    let (mut rest, mut actions) = (words.iter(), Vec::new());
    while let Some(verb) = rest.next() {
        actions.push(action(verb, &mut Arguments { verb, rest: &mut rest })?);
    }
    Ok(ActionBatch { actions, ..Default::default() })
}

struct Arguments<'a, 'words> {
    verb: &'a str,
    rest: &'a mut std::slice::Iter<'words, String>,
}

impl Arguments<'_, '_> {
    fn word(&mut self) -> Result<String, String> {
        self.rest.next().cloned().ok_or_else(|| format!("{} lacks an argument", self.verb))
    }

    fn number<T: std::str::FromStr>(&mut self) -> Result<T, String> {
        self.word()
            .and_then(|word| word.parse().map_err(|_| format!("{} takes a number, not {word:?}", self.verb)))
    }

    fn target(&mut self) -> Result<Selector, String> {
        let word = self.word()?;
        if word.starts_with('{') {
            return serde_json::from_str(&word)
                .map_err(|error| format!("the target of {}: {error}", self.verb));
        }
        let with_role = word.split_once(':').filter(|(role, _)| role.parse::<RoleName>().is_ok());
        let (role, name) = with_role.unwrap_or(("", &word));
        Ok(match name.strip_suffix(']').and_then(|name| name.split_once('[')) {
            Some((column, row)) => Selector::cell(column, row),
            None => Selector::new(role, name),
        })
    }

    /// `x`, `y` and `target`, of which a number as the next word gives the first two.
    fn place(&mut self) -> Result<Place, String> {
        match self.rest.as_slice().first().is_some_and(|word| word.parse::<f64>().is_ok()) {
            true => Ok((Some(self.number()?), Some(self.number()?), None)),
            false => Ok((None, None, Some(self.target()?))),
        }
    }
}

fn action(verb: &str, given: &mut Arguments) -> Result<Action, String> {
    let modifiers = Vec::new();
    let mut click = |button, count| {
        given.place().map(|(x, y, target)| Action::Click {
            x,
            y,
            target,
            button,
            count,
            modifiers: Vec::new(),
        })
    };
    Ok(match verb.to_lowercase().replace('_', "-").as_str() {
        "click" => click(Button::Left, 1)?,
        "double-click" => click(Button::Left, 2)?,
        "right-click" => click(Button::Right, 1)?,
        "move" => given.place().map(|(x, y, target)| Action::Move { x, y, target, modifiers })?,
        "drag" => {
            let ((x, y, target), (to_x, to_y, to)) = (given.place()?, given.place()?);
            let path =
                [x.zip(y), to_x.zip(to_y)].into_iter().flatten().map(|(x, y)| Point { x, y }).collect();
            Action::Drag { path, target, to: to.map(Box::new), button: Button::Left, modifiers }
        }
        "scroll" => {
            let (x, y, target) = given.place()?;
            Action::Scroll { x, y, target, dx: given.number()?, dy: given.number()?, modifiers }
        }
        "set" => Action::set(given.target()?, &given.word()?),
        "wait-for" => Action::wait_for(given.target()?),
        "read" => Action::Read { target: given.target()? },
        "type" => Action::Type { text: given.word()? },
        "key" => Action::Key { keys: given.word()? },
        "wait" => Action::Wait { seconds: given.number()? },
        _ => return Err(format!("{verb:?} is not an action. Give {HELP}")),
    })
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

    #[test]
    fn a_target_is_a_name_with_any_role_or_row() {
        let words = ["click", "menu item:Find: all", "set", "Quantity[Bolt [M8]]", "96", "read", "Note: 1"];
        let list = r#"[{"type": "click", "target": {"role": "menu item", "name": "Find: all"}},
            {"type": "set", "target": {"role": "cell", "name": "Quantity", "row": "Bolt [M8]"}, "value": "96"},
            {"type": "read", "target": {"name": "Note: 1"}}]"#;
        assert_eq!(from_words(&words.map(String::from)), from_json(list.as_bytes()));
    }
}
