//! What the gate can and cannot see in an image's application, judged by its first screen.

use anyhow::Result;
use deskgate_api::{Action, visible};
use deskgate_gate::rect;
use deskgate_helper_protocol::{Control, Form, role};

use super::trial::Trial;

const MAX_POINTED_AT: usize = 6;

#[derive(Default)]
struct Verdict {
    can: Vec<String>,
    cannot: Vec<String>,
}

impl Verdict {
    fn note(&mut self, works: bool, what: &str, otherwise: &str) {
        match works {
            true => self.can.push(what.to_owned()),
            false => self.cannot.push(format!("{what}: {otherwise}")),
        }
    }

    fn note_form(&mut self, form: &Form) {
        let unlabelled = form.fields.iter().filter(|field| field.label.is_empty()).count();
        if !form.fields.is_empty() {
            self.can.push("the values of fields".into());
            let advice = format!(
                "{unlabelled} of {} have none; name them in the profile's evidence.labels",
                form.fields.len()
            );
            self.note(unlabelled == 0, "the labels of fields", &advice);
        }
        let cells: Vec<_> = form.tables.iter().flat_map(|table| table.rows.iter().flatten()).collect();
        if !cells.is_empty() {
            self.note(
                cells.iter().any(|cell| !cell.text.is_empty()),
                "the cells of tables",
                "all are reported as empty",
            );
        }
        if !form.drawn_parts.is_empty() {
            self.cannot.push(format!(
                "inside {} parts that the application draws itself: they are read by OCR",
                form.drawn_parts.len()
            ));
        }
        self.cannot.extend(form.unseen.iter().map(|name| format!("what is out of view in “{name}”")));
    }
}

/// Whether the helper names a control under the pointer wherever it has listed one.
async fn finds_controls(trial: &mut Trial, controls: &[&Control]) -> Result<bool> {
    for control in controls.iter().step_by(controls.len().div_ceil(MAX_POINTED_AT).max(1)) {
        let at = rect(control.bounds).centre();
        trial.send(Action::move_to(at, Vec::new())).await?;
        let found = trial.helper.hit_test().await.ok().flatten().map(|target| target.control);
        // Another window may lie over it, so any control there will do.
        let is_whole_window = |found: &Control| [role::OPAQUE, role::WINDOW].contains(&found.role.as_str());
        if !found.is_some_and(|found| rect(found.bounds).contains(at) && !is_whole_window(&found)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The lines of the verdict.
pub async fn verdict(trial: &mut Trial) -> Result<Vec<String>> {
    let mut verdict = Verdict::default();
    verdict.note(
        trial.helper.settle().await.is_ok(),
        "when the application has handled its input",
        "each step is held",
    );
    let (controls, screen) = (trial.helper.elements().await?, trial.screen.frame());
    let front =
        controls.iter().rfind(|control| control.role == role::WINDOW).map(|window| rect(window.bounds));
    let can_be_clicked = |control: &&Control| {
        let place = rect(control.bounds);
        [role::BUTTON, role::TEXT, role::CHECK_BOX, role::CHOICE, role::CELL, role::MENU]
            .contains(&control.role.as_str())
            && screen.clip(place) == Some(place)
            && front.is_none_or(|front| front.contains(place.centre()))
    };
    let clickable: Vec<_> = controls.iter().filter(can_be_clicked).collect();
    verdict.note(
        !clickable.is_empty(),
        "its controls",
        "each step is held, unless the profile describes its screens as known screens",
    );
    if !clickable.is_empty() {
        let focus = trial.helper.focus().await.ok().flatten();
        let has_focus = focus.is_some_and(|focus| focus.control.role != role::OPAQUE);
        verdict.note(
            has_focus,
            "which control has the focus",
            "none has it on this screen, and until one has, each key is held",
        );
        verdict.note(
            finds_controls(trial, &clickable).await?,
            "which control is under the pointer",
            "such clicks are held",
        );
        verdict.note_form(&trial.helper.form(Vec::new()).await?);
    }
    let can = verdict.can.iter().map(|what| format!("sees        {what}"));
    let cannot = verdict.cannot.iter().map(|what| format!("cannot see  {what}"));
    Ok(can.chain(cannot).map(|line| visible(&line)).collect())
}
