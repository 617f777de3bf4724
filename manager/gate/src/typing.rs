//! What may be recorded of typed text. Only the guest knows which field has the focus, and a Tab
//! or an Enter can move it, so text is recorded a field at a time.

use deskgate_api::Action;
use deskgate_helper_protocol::{Control, MASK, role};

use crate::keys::Chord;
use crate::profile::seen;

const FIELD_ENDS: [char; 3] = ['\t', '\n', '\r'];

/// Each is some characters, and the Tabs and Enters that follow them.
pub fn runs(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let rest = text.trim_start_matches(|c| !FIELD_ENDS.contains(&c)).trim_start_matches(FIELD_ENDS);
        let run = &text[..text.len() - rest.len()];
        text = rest;
        Some(run).filter(|run| !run.is_empty())
    })
}

/// Likewise for keys: each is some characters, and the other keys that follow them and may move the focus.
pub fn key_runs(chords: &[Chord]) -> impl Iterator<Item = &[Chord]> {
    chords.chunk_by(|earlier, later| earlier.is_character() || !later.is_character())
}

/// A focus that is not known may be a password field.
pub fn is_secret(focus: Option<&Control>) -> bool {
    focus.is_none_or(is_password)
}

pub fn is_password(control: &Control) -> bool {
    [role::PASSWORD, seen::PASSWORD_SCREEN].contains(&control.role.as_str())
}

pub fn characters_of(run: &str) -> &str {
    run.trim_end_matches(FIELD_ENDS)
}

/// The mask does not give away the length.
pub fn masked(run: &str) -> String {
    match characters_of(run) {
        "" => run.to_owned(),
        characters => format!("{MASK}{}", &run[characters.len()..]),
    }
}

/// The characters that an action enters first, if it enters any at all.
pub fn first_characters(action: &Action) -> Option<String> {
    match action {
        Action::Type { text } if !characters_of(text).is_empty() => {
            runs(text).next().map(|run| characters_of(run).to_owned())
        }
        Action::Key { keys }
        | Action::KeyDown { keys }
        | Action::KeyUp { keys }
        | Action::HoldKey { keys, .. } => {
            let chords =
                Chord::sequence(keys).ok().filter(|chords| chords.iter().any(Chord::is_character))?;
            Some(chords.iter().map_while(Chord::character).collect())
        }
        _ => None,
    }
}

/// Whether other keys follow an action's first characters.
pub fn leaves_field(action: &Action) -> bool {
    match action {
        Action::Type { text } => characters_of(text) != text,
        Action::Key { keys } => {
            Chord::sequence(keys).is_ok_and(|chords| !chords.iter().all(Chord::is_character))
        }
        _ => false,
    }
}

/// The action as it may be recorded, and whether its text goes on in later runs.
pub fn recordable(action: &Action, focus: Option<&Control>) -> (Action, bool) {
    // In a window without controls, no later look would know more.
    if first_characters(action).is_none() || focus.is_some_and(|control| control.role == role::OPAQUE) {
        return (action.clone(), false);
    }
    let (mut shown, mut continues) = (action.clone(), false);
    match &mut shown {
        Action::Type { text } => {
            let first = runs(text).next().unwrap_or_default();
            (continues, *text) =
                (first.len() < text.len(), if is_secret(focus) { masked(first) } else { first.to_owned() });
        }
        Action::Key { keys }
        | Action::KeyDown { keys }
        | Action::KeyUp { keys }
        | Action::HoldKey { keys, .. } => {
            let (chords, mut words) = (Chord::sequence(keys).unwrap_or_default(), Vec::new());
            for (index, run) in key_runs(&chords).enumerate() {
                let stand_in = if index > 0 { Some("…") } else { is_secret(focus).then_some(MASK) };
                let stand_in = stand_in.filter(|_| run[0].is_character());
                words.extend(stand_in.map(str::to_owned));
                words.extend(
                    run.iter()
                        .filter(|chord| stand_in.is_none() || !chord.is_character())
                        .map(Chord::to_string),
                );
                continues = index > 0;
            }
            if continues || is_secret(focus) {
                *keys = words.join(" ");
            }
        }
        _ => {}
    }
    (shown, continues)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_recorded_only_as_far_as_its_field_is_known() {
        let focus = |role: &str| Some(Control { role: role.into(), ..Control::default() });
        let login = Action::type_text("ann\t\tsecret\r\n");
        for (action, focus, shown, continues) in [
            (&login, focus(role::TEXT), Action::type_text("ann\t\t"), true),
            (&login, focus(role::PASSWORD), Action::type_text("••••••\t\t"), true),
            (&login, None, Action::type_text("••••••\t\t"), true),
            (&login, focus(role::OPAQUE), login.clone(), false),
            (&Action::type_text("\tsecret"), focus(role::TEXT), Action::type_text("\t"), true),
            (&Action::key("shift+x"), focus(role::PASSWORD), Action::key(MASK), false),
            (&Action::key("KP_7"), focus(role::PASSWORD), Action::key(MASK), false),
            (&Action::key("x"), focus(role::TEXT), Action::key("x"), false),
            (&Action::key("a Tab s e c F5"), focus(role::TEXT), Action::key("a Tab … F5"), true),
            (&Action::key("s e c Enter"), focus(role::PASSWORD), Action::key("•••••• Enter"), false),
            (&Action::key("Down Down Enter"), None, Action::key("Down Down Enter"), false),
            (&Action::key("ctrl+a"), None, Action::key("ctrl+a"), false),
        ] {
            assert_eq!(recordable(action, focus.as_ref()), (shown, continues));
        }
    }
}
