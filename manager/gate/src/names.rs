//! The patterns in a selector, and what makes an action by name invalid.

use deskgate_api::{Action, Alternatives, Selector};
use wildmatch::WildMatch;

use crate::profile::RoleName;

const MAX_TEXT_CHARACTERS: usize = 1000;
const MAX_ALTERNATIVES: usize = 20;
pub const MAX_VALUE_CHARACTERS: usize = 10_000;
pub const MAX_WAIT_SECONDS: f64 = 300.0;
/// The matcher has no escapes, so a wildcard that is meant literally is swapped for a private character.
const LITERALS: [(&str, &str, &str); 2] = [("*", "[*]", "\u{f02a}"), ("?", "[?]", "\u{f03f}")];

/// In lower case, and with one space between its words.
pub fn folded(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// The pattern that matches only this text.
pub fn literal(text: &str) -> String {
    LITERALS.iter().fold(text.to_owned(), |text, (wildcard, escaped, _)| text.replace(wildcard, escaped))
}

/// Any of some patterns. With none, it matches everything.
pub struct Patterns(Vec<WildMatch>);

impl Patterns {
    pub fn new(given: &Alternatives) -> Self {
        let unescape =
            |text| LITERALS.iter().fold(text, |text: String, (_, escaped, own)| text.replace(escaped, own));
        Self(given.0.iter().map(|pattern| WildMatch::new(&unescape(folded(pattern)))).collect())
    }

    pub fn admit(&self, text: &str) -> bool {
        let text =
            || LITERALS.iter().fold(folded(text), |text, (wildcard, _, own)| text.replace(wildcard, own));
        self.0.is_empty()
            || Some(text()).is_some_and(|text| self.0.iter().any(|pattern| pattern.matches(&text)))
    }
}

fn check_selector(Selector { role, name, window, row, nth }: &Selector) -> Result<(), String> {
    role.0.iter().try_for_each(|role| role.trim().parse::<RoleName>().map(drop))?;
    let mut texts = name.0.iter().chain(&window.0).chain(row);
    Err(match row {
        None if role.is_empty() && name.is_empty() => "give the control's `role` or `name`".into(),
        Some(row) if row.trim().is_empty() => "`row` is empty".into(),
        _ if *nth == Some(0) => "`nth` counts from 1".into(),
        _ if [role, name, window].iter().any(|given| given.0.len() > MAX_ALTERNATIVES) => {
            format!("a list of names is limited to {MAX_ALTERNATIVES}")
        }
        _ if texts.any(|text| text.chars().count() > MAX_TEXT_CHARACTERS) => {
            format!("a name, a window or a row is limited to {MAX_TEXT_CHARACTERS} characters")
        }
        _ => return Ok(()),
    })
}

/// A value is typed, and none of its characters may act as a key.
pub fn check_value(value: &str) -> Result<(), String> {
    match value.chars().find(|c| c.is_control() || ['\u{2028}', '\u{2029}'].contains(c)) {
        Some('\t') => Err("a value cannot hold a tab, since that would be pressed as a key".into()),
        Some('\n' | '\r' | '\u{2028}' | '\u{2029}') => {
            Err("a value cannot hold a line break, since that would be pressed as a key".into())
        }
        Some(other) => Err(format!("a value cannot hold the control character {other:?}")),
        None if value.chars().count() > MAX_VALUE_CHARACTERS => {
            Err(format!("a value is limited to {MAX_VALUE_CHARACTERS} characters"))
        }
        None => Ok(()),
    }
}

/// For an action that has a target.
pub(crate) fn check(action: &Action) -> Result<(), String> {
    action.target().into_iter().try_for_each(check_selector)?;
    let has_place = match action {
        Action::Click { x, y, .. } | Action::Move { x, y, .. } | Action::Scroll { x, y, .. } => {
            x.or(*y).is_some()
        }
        Action::MouseDown(change) | Action::MouseUp(change) => change.x.or(change.y).is_some(),
        Action::Drag { path, .. } => !path.is_empty(),
        _ => false,
    };
    match action {
        _ if has_place => Err("give either coordinates or a `target`".into()),
        Action::Drag { to, .. } => check_selector(to.as_ref().ok_or("a drag from a `target` needs a `to`")?),
        Action::WaitFor { seconds: Some(seconds), .. } if !(0.0..=MAX_WAIT_SECONDS).contains(seconds) => {
            Err(format!("a wait lasts from 0 to {MAX_WAIT_SECONDS} seconds"))
        }
        Action::Set { value, .. } | Action::WaitFor { value: Some(value), .. } => check_value(value),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_matches_only_itself() {
        for text in ["M8*40", "Sure?", "[*]", "a [?] b*"] {
            let pattern = Patterns::new(&literal(text).into());
            assert!(pattern.admit(text) && !pattern.admit(&text.replace(['*', '?'], "x")), "{text}");
        }
        assert!(Patterns::new(&" edit * - Books?".into()).admit("Edit  B-77 - books*"));
    }
}
