//! The windows that input went to: how each looked when it opened, and before another covered it.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use deskgate_helper_protocol::{Form, Target, role};
use deskgate_recordings::Frame;

const MAX_WINDOWS: usize = 8;

/// A form and the screen at that moment.
#[derive(Clone)]
pub struct Look {
    pub form: Form,
    pub frame: Arc<Frame>,
}

#[derive(Default)]
pub struct Windows {
    /// Titles, each after the window that it was opened from, with the screen before the last input there.
    trail: Vec<(String, Arc<Frame>)>,
    /// Each window that opened after the baseline, before any input to it.
    first_looks: VecDeque<Look>,
}

impl Windows {
    /// Gives whether the window is new, and so needs a first look.
    pub fn note_input(&mut self, target: &Target, frame: Arc<Frame>) -> bool {
        let known = self.trail.iter().position(|(title, _)| *title == target.window);
        if let Some(index) = known {
            self.trail.truncate(index + 1);
            // An open menu covers the window.
            if ![role::MENU, role::MENU_ITEM].contains(&target.control.role.as_str()) {
                self.trail[index].1 = frame;
            }
            return false;
        }
        self.trail.truncate(MAX_WINDOWS - 1);
        self.trail.push((target.window.clone(), frame));
        self.trail.len() > 1
    }

    /// `known` are the controls of the baselines. A window that has only changed its title may have been edited, so
    /// of such a one only a tab that the title has just come to name is kept.
    pub fn keep_first_look(&mut self, mut look: Look, mut known: HashSet<u64>) {
        known.extend(self.first_looks.iter().flat_map(|look| ids(&look.form)));
        let is_new_window = !ids(&look.form).any(|id| known.contains(&id));
        let Some(((title, _), earlier)) = self.trail.split_last() else { return };
        let is_new_tab = |section: &str| {
            section != title
                && title.contains(section)
                && !earlier.iter().any(|(title, _)| title.contains(section))
        };
        retain(&mut look.form, |id, section| !known.contains(&id) && (is_new_window || is_new_tab(section)));
        if ids(&look.form).next().is_some() {
            self.first_looks.truncate(MAX_WINDOWS - 1);
            self.first_looks.push_front(look);
        }
    }

    /// What has been posted has a new baseline.
    pub fn forget_first_looks(&mut self) {
        self.first_looks.clear();
    }

    pub fn before_last_input(&self, title: &str) -> Option<&Arc<Frame>> {
        self.trail.iter().find(|(known, _)| known == title).map(|(_, frame)| frame)
    }

    /// The first looks at those controls of `now` that `baseline` has nothing for. A control that was made anew under
    /// the same label is left to the baseline, or its edits would be lost.
    pub fn first_looks(&self, baseline: &Form, now: &Form) -> Vec<Look> {
        let (old, present): (HashSet<_>, HashSet<_>) = (ids(baseline).collect(), ids(now).collect());
        let labels: HashSet<_> = baseline.fields.iter().map(|field| (&field.section, &field.label)).collect();
        let grids: HashSet<_> =
            baseline.tables.iter().map(|table| (&table.section, &table.columns)).collect();
        let mut looks = Vec::from(self.first_looks.clone());
        for Look { form, .. } in &mut looks {
            retain(form, |id, _| present.contains(&id) && !old.contains(&id));
            form.fields.retain(|field| !labels.contains(&(&field.section, &field.label)));
            form.tables.retain(|table| !grids.contains(&(&table.section, &table.columns)));
        }
        looks
    }
}

pub fn ids(form: &Form) -> impl Iterator<Item = u64> {
    let (fields, tables) =
        (form.fields.iter().map(|field| field.value.id), form.tables.iter().map(|table| table.id));
    fields.chain(tables).chain(form.drawn_parts.iter().map(|part| part.id)).filter(|id| *id != 0)
}

fn retain(form: &mut Form, is_kept: impl Fn(u64, &str) -> bool) {
    let is_kept = |id, section: &str| id != 0 && is_kept(id, section);
    form.fields.retain(|field| is_kept(field.value.id, &field.section));
    form.tables.retain(|table| is_kept(table.id, &table.section));
    form.drawn_parts.retain(|part| is_kept(part.id, &part.section));
}

#[cfg(test)]
mod tests {
    use deskgate_helper_protocol::{Field, Value};

    use super::*;

    fn form(id: u64, section: &str, text: &str) -> Form {
        let value = Value { text: text.into(), id, ..Value::default() };
        Form {
            fields: vec![Field { section: section.into(), label: "Amount".into(), value }],
            ..Form::default()
        }
    }

    #[test]
    fn a_first_look_never_hides_an_edit() {
        let mut windows = Windows::default();
        let mut with_old_field = form(3, "Bill 7 *", "96");
        with_old_field.fields.extend(form(1, "Bill 7 *", "96").fields);
        for form in [form(1, "Bill", ""), form(1, "Bill 7", "96"), with_old_field, form(2, "Order", "96")] {
            let target = Target { window: form.fields[0].section.clone(), ..Target::default() };
            windows.note_input(&target, Arc::default());
            windows.keep_first_look(Look { form, frame: Arc::default() }, HashSet::new());
        }
        let earlier = |baseline: &Form, now: &Form| -> Vec<_> {
            let fields = windows.first_looks(baseline, now).into_iter().flat_map(|look| look.form.fields);
            fields.map(|field| field.value.text).collect()
        };
        assert_eq!(earlier(&Form::default(), &form(1, "Bill 7", "96")), [""], "the title changed");
        assert_eq!(
            earlier(&Form::default(), &form(3, "Bill 7 *", "96")),
            [""; 0],
            "the field came before the title changed"
        );
        assert_eq!(
            earlier(&form(9, "Order", "100"), &form(2, "Order", "96")),
            [""; 0],
            "the field was made anew"
        );
    }
}
