//! Commits that depend on earlier input. Many grids save a row when the focus leaves it, so after typing
//! in one, a harmless Tab or click is as good as Enter. Dropping a dragged row is much the same.

use deskgate_api::{Rect, Verdict};
use deskgate_helper_protocol::{Control, Target, role};

use super::commits::{changes_text, is_field, is_grid, is_self_drawn, is_text_command};
use super::judge::{Judgement, judge};
use super::{Intent, Touch};
use crate::keys::Key;
use crate::layout::Layout;
use crate::profile::{ScreenDefault, ScreenRules};
use crate::rect;

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    /// No reviewer has let it be committed.
    Typed,
    /// A step was stopped since, and none approved. No rule lets the focus leave now.
    Contested,
    /// A reviewer let the focus move on, but it may still be in the same row.
    Moved,
    /// Enter was let through on it, by a reviewer or a rule.
    Approved,
}

fn is_key(intent: &Intent, key: Key) -> bool {
    matches!(intent, Intent::Keys(chord) if chord.key == Some(key))
}

/// The last control that was typed into.
struct Edit {
    window: String,
    control: Control,
    /// Whether leaving it can commit. `None` for a text field that has not been looked for in a table.
    is_row: Option<bool>,
    standing: Standing,
}

impl Edit {
    fn has_focus(&self, target: &Target) -> bool {
        let (own, other) = (&self.control, &target.control);
        target.window == self.window
            && (is_field(own), is_grid(own)) == (is_field(other), is_grid(other))
            && (rect(own.bounds).contains(rect(other.bounds).centre()) || own.bounds == other.bounds)
    }

    /// Whether the step keeps the focus in the same row, given that the focus is still here.
    fn is_kept_by(&self, intent: &Intent) -> bool {
        match intent {
            Intent::Inert | Intent::Checkpoint | Intent::Pointer { touch: Touch::Wheel, .. } => true,
            Intent::Pointer { at, .. } => is_field(&self.control) && rect(self.control.bounds).contains(*at),
            Intent::Keys(chord) => {
                let moves_the_caret = |key: Key| {
                    key.moves_along_a_line() && !chord.has_command_modifier() && is_field(&self.control)
                };
                changes_text(chord)
                    || is_text_command(chord)
                    || chord.key.is_none_or(|key| key == Key::ESCAPE || key.is_lock() || moves_the_caret(key))
            }
        }
    }

    fn is_guarded(&self, rules: &ScreenRules) -> bool {
        match self.standing {
            Standing::Typed | Standing::Moved => rules.default != ScreenDefault::Allow,
            Standing::Contested => true,
            Standing::Approved => false,
        }
    }
}

#[derive(Default)]
pub struct Edits {
    last: Option<Edit>,
    /// The control that the mouse button went down on, if dragging from it can move something.
    dragged: Option<Rect>,
}

impl Edits {
    /// The rules' verdict, made stricter where earlier input lets the step commit.
    pub fn judge(
        &self,
        rules: Option<&ScreenRules>,
        layout: Layout,
        intent: &Intent,
        target: Option<&Target>,
    ) -> Judgement {
        let open = self.last.as_ref().filter(|edit| edit.standing != Standing::Approved);
        let is_editing = open.zip(target).is_some_and(|(edit, target)| edit.has_focus(target));
        let judgement = judge(rules, layout, intent, target, is_editing);
        let Some(rules) = rules.filter(|_| judgement.verdict == Verdict::Allow) else { return judgement };
        let stop =
            |why| Judgement::possible_commit(rules.in_doubt(), why, target.map(|target| &target.control));

        let is_dropped_elsewhere = matches!(intent, Intent::Pointer { touch: Touch::Release, at } if self.dragged.is_some_and(|from| !from.contains(*at)));
        if is_dropped_elsewhere && rules.default == ScreenDefault::HoldCommits && judgement.rule.is_none() {
            return stop("dropping what was dragged may commit, and no rule names it");
        }
        let left = open
            .filter(|edit| edit.is_row == Some(true) && edit.is_guarded(rules) && !edit.is_kept_by(intent));
        let names_the_key = judgement.rule.as_ref().is_some_and(|rule| rule.keys.is_given());
        let is_elsewhere = matches!(intent, Intent::Keys(_)) && !is_editing;
        match left.map(|edit| edit.standing) {
            Some(Standing::Contested) => {
                stop("leaving the edited row may commit what was not approved before")
            }
            Some(Standing::Moved) if is_elsewhere => judgement,
            Some(_) if !names_the_key => stop("leaving an edited row may commit it"),
            _ => judgement,
        }
    }

    pub fn needs_place(&self, rules: &ScreenRules, intent: &Intent) -> bool {
        self.last.as_ref().is_some_and(|edit| {
            edit.is_row.is_none()
                && edit.is_guarded(rules)
                && (!edit.is_kept_by(intent) || is_key(intent, Key::ESCAPE))
        })
    }

    /// Finds out whether the edited text field is a table's cell editor.
    pub fn place(&mut self, showing: Option<&[Control]>) {
        let Some(edit) = &mut self.last else { return };
        let centre = rect(edit.control.bounds).centre();
        edit.is_row = Some(showing.is_none_or(|showing| {
            let around = |role: &'static str| {
                let controls = showing.iter().filter(move |control| control.role == role);
                controls.map(|control| rect(control.bounds)).filter(|area| area.contains(centre))
            };
            // A dialog's field can lie over a table of the window behind it.
            let window =
                around(role::WINDOW).min_by_key(|area| i64::from(area.width) * i64::from(area.height));
            around(role::TABLE).any(|table| {
                window.is_none_or(|window| {
                    table.x >= window.x && table.x + table.width <= window.x + window.width
                })
            })
        }));
    }

    /// For a step that was held or denied.
    pub fn note_stopped(&mut self, intent: &Intent) {
        if let Some(edit) = self.last.as_mut().filter(|_| *intent != Intent::Checkpoint) {
            edit.standing = Standing::Contested;
        }
    }

    pub fn note_delivered(
        &mut self,
        rules: Option<&ScreenRules>,
        intent: &Intent,
        target: Option<&Target>,
        is_approved: bool,
    ) {
        let Some(rules) = rules else { return };
        if let Intent::Pointer { touch, .. } = intent {
            let control = target.map(|target| &target.control);
            let can_be_dragged = |control: &&Control| {
                !is_field(control) && control.role != role::SCROLL_BAR && control.role != role::MENU
            };
            self.dragged = control
                .filter(|_| *touch == Touch::Press)
                .filter(can_be_dragged)
                .map(|control| rect(control.bounds));
        }
        match (intent, target) {
            (Intent::Keys(chord), Some(target)) if changes_text(chord) => self.note_typing(target),
            _ => self.note_move(rules, intent, target, is_approved),
        }
    }

    fn note_typing(&mut self, target: &Target) {
        let control = &target.control;
        let is_row = is_grid(control) || is_self_drawn(control);
        match &mut self.last {
            Some(edit) if edit.has_focus(target) && edit.standing == Standing::Contested => {}
            Some(edit) if edit.has_focus(target) => edit.standing = Standing::Typed,
            // The focus got here with no approval, so the row may not have been left: this may be its editor.
            Some(edit)
                if edit.is_row == Some(true)
                    && matches!(edit.standing, Standing::Typed | Standing::Contested) =>
            {
                (edit.window, edit.control) = (target.window.clone(), control.clone());
            }
            _ if is_row || is_field(control) => {
                let (window, control) = (target.window.clone(), control.clone());
                self.last =
                    Some(Edit { window, control, is_row: is_row.then_some(true), standing: Standing::Typed });
            }
            _ => {}
        }
    }

    fn note_move(
        &mut self,
        rules: &ScreenRules,
        intent: &Intent,
        target: Option<&Target>,
        is_approved: bool,
    ) {
        // Escape may have closed the field's dialog.
        self.last.take_if(|edit| {
            edit.is_row != Some(true) && (!edit.is_kept_by(intent) || is_key(intent, Key::ESCAPE))
        });
        let Some(edit) = self.last.as_mut().filter(|edit| !edit.is_kept_by(intent)) else { return };
        let is_here = target.is_none_or(|target| edit.has_focus(target));
        let may_leave = is_approved || !edit.is_guarded(rules);
        if is_key(intent, Key::ENTER) && is_here {
            edit.standing = Standing::Approved;
        } else if !is_here && (may_leave || edit.standing == Standing::Moved) {
            self.last = None;
        } else if is_approved && edit.standing != Standing::Approved {
            edit.standing = Standing::Moved;
        }
    }

    /// The button is let go in a corner, where nothing takes a drop.
    pub fn abandon_drag(&mut self) {
        self.dragged = None;
    }
}
