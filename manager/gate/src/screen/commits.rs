//! Which input may commit something, going by the kind of control alone. Names are of no help: the
//! button that books may say OK, Buchen or nothing.

use deskgate_helper_protocol::{Control, role};

use super::{Intent, Touch};
use crate::keys::{Chord, Key};

fn is(control: &Control, roles: &[&str]) -> bool {
    roles.contains(&control.role.as_str())
}

pub fn is_field(control: &Control) -> bool {
    is(control, &[role::TEXT, role::PASSWORD])
}

pub fn is_grid(control: &Control) -> bool {
    is(control, &[role::TABLE, role::CELL])
}

/// A part that the application draws itself, and whose insides it does not report.
pub fn is_self_drawn(control: &Control) -> bool {
    is(control, &[role::PANEL, role::OTHER])
}

pub fn takes_text(control: &Control) -> bool {
    is_field(control) || is_grid(control)
}

fn is_ctrl_with(chord: &Chord, letters: &str) -> bool {
    chord.modifiers.iter().eq([&Key::CTRL])
        && chord.key.and_then(Key::character).is_some_and(|c| letters.contains(c))
}

/// Select all, copy, paste, cut and undo.
pub fn is_text_command(chord: &Chord) -> bool {
    is_ctrl_with(chord, "acvxz")
}

pub fn selects_all(chord: &Chord) -> bool {
    is_ctrl_with(chord, "a")
}

pub fn changes_text(chord: &Chord) -> bool {
    chord.is_character() || chord.key.is_some_and(Key::deletes_or_inserts) || is_ctrl_with(chord, "vxz")
}

/// `None` for input that only looks, focuses, types, scrolls, or opens a menu or a tab.
pub fn why_it_may_commit(intent: &Intent, control: &Control, is_editing: bool) -> Option<&'static str> {
    let only_shows = [role::TAB, role::TAB_LIST, role::SCROLL_BAR, role::MENU, role::COLUMN_HEADER];
    let is_check_box_cell = is_grid(control) && ["checked", "unchecked"].contains(&control.name.as_str());
    match intent {
        Intent::Inert | Intent::Checkpoint => None,
        Intent::Pointer { touch: Touch::Wheel, .. } => {
            is(control, &[role::CHOICE]).then_some("a choice may take effect at once")
        }
        Intent::Pointer { .. }
            if is_field(control) || is(control, &only_shows) || is(control, &[role::CHOICE]) =>
        {
            None
        }
        Intent::Pointer { touch: Touch::DoubleClick, .. } => Some("a double click may commit"),
        Intent::Pointer { .. } if is_grid(control) && !is_check_box_cell => None,
        Intent::Pointer { touch: Touch::Release, .. }
            if is(control, &[role::WINDOW, role::PANEL, role::LABEL]) =>
        {
            None
        }
        Intent::Pointer { .. } => Some("this control may commit"),
        Intent::Keys(Chord { key: Some(Key::ENTER), .. }) => {
            (!is(control, &[role::MENU])).then_some("Enter may commit")
        }
        Intent::Keys(_) if is_field(control) || is(control, &only_shows) => None,
        Intent::Keys(Chord { key: Some(key), .. }) if is_grid(control) || is_self_drawn(control) => {
            let acts_on_the_row = *key == Key::SPACE || key.deletes_or_inserts();
            (acts_on_the_row && !is_editing).then_some("this key may tick, add or delete a row")
        }
        Intent::Keys(_) => Some("this control may commit"),
    }
}
