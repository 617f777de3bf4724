//! What has been typed, so that evidence can show the text that no field accounts for.

use std::collections::VecDeque;

use deskgate_helper_protocol::{Bounds, Target, role};

use super::Intent;
use super::commits::{is_self_drawn, selects_all, takes_text};
use crate::keys::Key;
use crate::layout::Layout;

const MAX_TEXTS: usize = 200;
const MAX_TEXT_BYTES: usize = 200;

/// Characters in a row, up to a click or another key.
#[derive(Clone, Debug, PartialEq)]
pub struct TypedText {
    pub text: String,
    /// A step has been approved since.
    pub is_reviewed: bool,
    place: Bounds,
}

#[derive(Default)]
pub struct TypedTexts {
    texts: VecDeque<TypedText>,
    /// The next character continues the last text.
    is_open: bool,
    /// The next character replaces all that its field holds.
    is_selected: bool,
}

impl TypedTexts {
    pub fn all(&self) -> Vec<TypedText> {
        self.texts.iter().filter(|typed| !typed.text.trim().is_empty()).cloned().collect()
    }

    pub fn note_approval(&mut self) {
        self.texts.iter_mut().for_each(|typed| typed.is_reviewed = true);
        self.is_open = false;
    }

    /// Text for a password field or an unknown one is not kept.
    pub fn note(&mut self, layout: Layout, intent: &Intent, target: Option<&Target>) {
        let control = target.map(|target| &target.control);
        let field = control.filter(|control| {
            control.role != role::PASSWORD && (takes_text(control) || is_self_drawn(control))
        });
        let (chord, place) = match (intent, field) {
            (Intent::Inert | Intent::Checkpoint, _) => return,
            (Intent::Keys(chord), Some(field)) => (chord, field.bounds),
            _ => return (self.is_open, self.is_selected) = (false, false),
        };
        let (character, erases) = (layout.character(chord), chord.key == Some(Key::BACKSPACE));
        if std::mem::replace(&mut self.is_selected, selects_all(chord)) && (character.is_some() || erases) {
            self.texts.pop_back_if(|typed| typed.place == place);
        }
        match (character, self.texts.back_mut().filter(|_| self.is_open)) {
            (Some(character), Some(last)) => {
                last.text.extend((last.text.len() < MAX_TEXT_BYTES).then_some(character))
            }
            (Some(character), None) => {
                self.texts.drain(..self.texts.len().saturating_sub(MAX_TEXTS - 1));
                self.texts.push_back(TypedText { text: character.into(), is_reviewed: false, place });
                self.is_open = true;
            }
            (None, Some(last)) if erases => drop(last.text.pop()),
            (None, _) => self.is_open = false,
        }
    }
}
