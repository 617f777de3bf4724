//! The evidence for a held step.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use deskgate_api::{Evidence, FieldChange, Rect};
use deskgate_gate::diff::{diff, merge_later};
use deskgate_gate::profile::EvidenceSettings;
use deskgate_helper_protocol::Form;
use deskgate_recordings::{Frame, Player};
use tokio::task::{block_in_place, spawn_blocking};

use super::baselines::{Baseline, KnownForm, Reading};
use super::desk::What;
use super::{Session, ocr};
use crate::recorder::Snapshot;

/// Longer than one blink of any usual caret.
const BLINK: Duration = Duration::from_millis(2500);
const CARET_WIDTH: usize = 2;

/// `None` if no field has changed.
pub fn digest_of_changes(evidence: &Evidence) -> Option<blake3::Hash> {
    let changed = evidence.fields.iter().filter(|field| field.is_changed());
    let changes: Vec<_> = changed.map(|field| (&field.section, &field.label, &field.after)).collect();
    (!changes.is_empty()).then(|| blake3::hash(format!("{changes:?}").as_bytes()))
}

impl Session<'_> {
    /// A profile that names no `record` fields treats everything as one record.
    async fn open_record(&mut self) -> Result<Option<Vec<String>>> {
        let labels = self.desk.profile.evidence.record.0.clone();
        if let Some((name, _)) = self.known_screen(&self.guest.screen.frame()).await? {
            return Ok(Some(vec![name]));
        } else if labels.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let record = self.desk.serving(self.guest.helper.identify(labels)).await?;
        self.baselines.has_gap |= record.is_err();
        Ok(record.ok().flatten())
    }

    /// Its name and its fields.
    async fn known_screen(&mut self, frame: &Frame) -> Result<Option<(String, Vec<(String, Rect)>)>> {
        let Some(recogniser) = &self.guest.view.recogniser else { return Ok(None) };
        let screen = self.desk.serving(recogniser.recognise(frame)).await?;
        Ok(screen.map(|(name, screen)| (name.to_owned(), screen.field_areas())))
    }

    async fn read(&mut self, record: Option<Vec<String>>) -> Result<Reading> {
        let labels = self.desk.profile.evidence.record.0.clone();
        // First, since a tooltip may appear under the pointer while the form is read.
        let snapshot = self.desk.recorder.snapshot(&self.guest.screen).await?;
        if let Some((name, fields)) = self.known_screen(&snapshot.frame).await? {
            return Ok(Reading {
                record: Some(vec![name]),
                known_fields: Some(fields),
                form: Ok(Form::default()),
                snapshot,
            });
        }
        let form =
            self.desk.serving(self.guest.helper.form(labels)).await?.map_err(|error| error.to_string());
        Ok(Reading { record, known_fields: None, form, snapshot })
    }

    /// Call before input is delivered. Only the first input to a record costs a walk of its form.
    pub(super) async fn note_baseline(&mut self) -> Result<()> {
        let (record, frame) = (self.open_record().await?, self.guest.screen.frame());
        if let Some((name, fields)) =
            self.known_screen(&frame).await?.filter(|(_, fields)| !fields.is_empty())
        {
            self.baselines.last_form = Some(KnownForm { name, fields, frame });
        }
        self.baselines.note_posted(self.desk.postings.posted.take());
        record.iter().for_each(|record| self.baselines.note_input(record));
        if record.as_ref().is_some_and(|record| self.baselines.of(record).is_none())
            && !self.baselines.is_full()
        {
            // A reading that failed is kept too: a later one would pass off edits as the baseline.
            let reading = self.read(record).await?;
            self.baselines.keep(reading);
        }
        Ok(())
    }

    async fn read_now(&mut self) -> Result<Reading> {
        self.desk
            .serving(self.guest.screen.still(Duration::from_millis(100), Duration::from_secs(1)))
            .await?;
        let record = self.open_record().await?;
        self.read(record).await
    }

    /// It gives way to a person's command, and begins again afterwards.
    pub(super) async fn gather_missing_evidence(&mut self) -> Result<()> {
        while let Some(id) =
            self.desk.inbox.unpublished().filter(|_| !self.desk.hurry.is_overdue()).map(str::to_owned)
        {
            self.gather(&id).await?;
        }
        Ok(())
    }

    async fn frame_of(&mut self, baseline: &Baseline) -> Result<Snapshot> {
        let (number, path) = (baseline.frame, self.desk.manager.archive.path(&self.desk.info.id));
        if let Some(snapshot) = self.baselines.frame(number) {
            return Ok(snapshot);
        }
        let play = move || anyhow::Ok(Arc::new(Player::open(&path)?.frame(number)?.clone()));
        Ok(Snapshot { number, frame: self.desk.serving(spawn_blocking(play)).await??? })
    }

    async fn gather(&mut self, id: &str) -> Result<()> {
        let (profile, now) = (self.desk.profile.clone(), self.read_now().await?);
        let Some(held) = self.desk.inbox.held_mut(id) else { return Ok(()) };
        let What::Step(step) = &mut held.what else { anyhow::bail!("a held request has no evidence") };
        step.reading = Some(now.clone());
        let (mut evidence, judgement, origin) =
            (held.approval.evidence.clone(), step.judgement.clone(), step.origin.clone());

        self.baselines.note_posted(self.desk.postings.posted.take());
        let baseline = now.record.as_ref().and_then(|record| self.baselines.of(record)).cloned();
        let before = match (&baseline, now.fields()) {
            (Some(baseline), fields) if fields.is_some() || now.known_fields.is_some() => {
                self.frame_of(baseline).await?
            }
            (None, Some(_)) if now.record.is_some() => now.snapshot.clone(),
            _ => self.baselines.screen.as_ref().unwrap_or(&now.snapshot).clone(),
        };
        evidence.changed_regions = now.snapshot.frame.changed_regions(&before.frame);
        (evidence.before, evidence.now) = (Some(before.reference()), Some(now.snapshot.reference()));
        evidence.warnings =
            warnings(&now, baseline.as_ref(), self.baselines.is_full() || !self.gate.has_rules());
        if self.baselines.has_gap {
            evidence.warnings.push(
                "The open record could not always be identified, so some edits may look unchanged".into(),
            );
        }
        if let Some(form) = now.fields() {
            let (first, approved) =
                baseline.map_or((None, None), |baseline| (baseline.form, baseline.approved));
            block_in_place(|| {
                evidence.fields = diff(first.as_ref().unwrap_or(form), form);
                approved
                    .into_iter()
                    .for_each(|approved| merge_later(&mut evidence.fields, diff(&approved, form)));
            });
        } else {
            let read = ocr::read(
                &before.frame,
                &now.snapshot.frame,
                &profile.evidence,
                now.known_fields.clone().unwrap_or_default(),
                &evidence.changed_regions,
            );
            let Some((fields, warnings)) = self.desk.serving(self.guest.helper.hurry().limit(read)).await?
            else {
                return Ok(());
            };
            evidence.fields = fields;
            evidence.warnings.extend(warnings);
            if now.known_fields.as_ref().is_none_or(Vec::is_empty) {
                self.add_form_underneath(&mut evidence).await?;
            }
        }
        if let Some(reviewer) = digest_of_changes(&evidence).and_then(|digest| self.rejected.get(&digest)) {
            evidence.warnings.push(format!("{reviewer} rejected a step with these same changes"));
        }
        self.desk.compare_with_reference(&mut evidence, unread_rows(&now));
        if let Some(record) =
            now.record.as_ref().filter(|record| now.known_fields.is_none() && !record.concat().is_empty())
        {
            evidence.summary = format!("{}: {}", record.join(" "), evidence.summary);
        }
        evidence.reviewers = judgement.reviewers(profile.screen.as_ref(), &evidence.fields);
        let shown = profile.wire.as_ref().filter(|_| now.record.is_some());
        let records =
            shown.map(|wire| self.desk.records.shown_in(wire, &evidence.fields)).unwrap_or_default();
        self.show_coming_text(&mut evidence, &origin).await?;
        self.desk.show_stored(&mut evidence, &records).await?;
        self.desk.add_history(&mut evidence, &records).await?;
        if self.desk.hurry.is_overdue() {
            return Ok(());
        }
        self.desk.publish(id, evidence, records).await
    }

    /// A dialog that is only pixels may cover the form that it asks about.
    async fn add_form_underneath(&mut self, evidence: &mut Evidence) -> Result<()> {
        let Some(KnownForm { name, fields, frame }) = self.baselines.last_form.clone() else { return Ok(()) };
        let before = match self.baselines.of(std::slice::from_ref(&name)).cloned() {
            Some(baseline) => self.frame_of(&baseline).await?.frame,
            None => frame.clone(),
        };
        let settings = EvidenceSettings::default();
        let read = self.guest.helper.hurry().limit(ocr::read(&before, &frame, &settings, fields, &[]));
        let (fields, _) = self.desk.serving(read).await?.unwrap_or_default();
        // Their places are on no screenshot of this evidence.
        evidence.fields.extend(fields.into_iter().map(|field| FieldChange {
            section: name.clone(),
            bounds: None,
            ..field
        }));
        evidence
            .warnings
            .push(format!("The fields of “{name}” are as they were before the last input to that screen"));
        Ok(())
    }

    /// Whether the fields, or the pixels where there are no fields, are still those of `then`.
    pub(super) async fn still_reads_as(&mut self, then: &Reading) -> Result<bool> {
        let (profile, now) = (self.desk.profile.clone(), self.read_now().await?);
        match (then.fields(), now.fields()) {
            (Some(old), Some(new)) => {
                let is_volatile = |field: &FieldChange| {
                    profile.evidence.volatile.0.iter().any(|label| label.matches(&field.label))
                };
                Ok(then.record == now.record
                    && block_in_place(|| diff(old, new))
                        .iter()
                        .all(|field| !field.is_changed() || is_volatile(field)))
            }
            // A block caret is as wide as a letter, but it comes back to where it was.
            (None, None) => {
                let mut screen = self.guest.screen.clone();
                let comes_back = async {
                    while !looks_alike(&then.snapshot.frame, &screen.frame(), &profile.evidence) {
                        screen.changed().await?;
                    }
                    Some(())
                };
                Ok(matches!(self.desk.serving(tokio::time::timeout(BLINK, comes_back)).await?, Ok(Some(()))))
            }
            _ => Ok(false),
        }
    }
}

fn unread_rows(reading: &Reading) -> u64 {
    reading.fields().iter().flat_map(|form| &form.tables).map(|table| u64::from(table.unread_rows)).sum()
}

fn warnings(now: &Reading, baseline: Option<&Baseline>, may_have_missed_edits: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    match &now.form {
        Err(error) => warnings.push(format!("The fields could not be read: {error}")),
        Ok(_) if now.record.is_none() => {
            warnings.push("No record is open, so the fields are simply all that is showing".to_owned())
        }
        Ok(_) => {}
    }
    if now.fields().is_some() && baseline.map_or(may_have_missed_edits, |baseline| baseline.form.is_none()) {
        warnings.push("The earlier values are not known, so changed fields may look unchanged".to_owned());
    }
    let unread = unread_rows(now);
    if unread > 0 {
        warnings.push(format!("{unread} table rows were not read"));
    }
    warnings
}

/// Equal outside the volatile regions, but for one upright line as thin as a caret.
fn looks_alike(then: &Frame, now: &Frame, settings: &EvidenceSettings) -> bool {
    let size = now.size();
    if then.size() != size {
        return false;
    }
    let volatile: Vec<Rect> = settings.volatile_regions.iter().map(|region| region.rect()).collect();
    let mut columns = std::collections::BTreeSet::new();
    for area in now.changed_regions(then) {
        for (y, (old, new)) in (area.y..).zip(then.rows(area).zip(now.rows(area))) {
            let changed = (area.x..)
                .zip(old.chunks(3).zip(new.chunks(3)))
                .filter(|(_, (old, new))| old != new)
                .map(|(x, _)| x);
            columns.extend(changed.filter(|x| {
                !volatile.iter().any(|region| region.contains(deskgate_api::Point { x: *x, y }))
            }));
        }
    }
    columns.first().zip(columns.last()).is_none_or(|(left, right)| ((right - left) as usize) < CARET_WIDTH)
}

#[cfg(test)]
mod tests {
    use deskgate_api::Size;
    use deskgate_gate::profile::Profile;

    use super::*;

    #[test]
    fn a_caret_and_a_clock_change_nothing_but_a_digit_does() {
        let profile = Profile::parse(
            b"image = 'x'\n[evidence]\nvolatile_regions = [{ x = 100, y = 0, width = 50, height = 20 }]",
        )
        .unwrap();
        let then = Frame::black(Size { width: 200, height: 100 }).unwrap();
        let is_alike_with = |x, y, width| {
            let mut now = then.clone();
            now.rows_mut(Rect { x, y, width, height: 14 }).for_each(|row| row.fill(255));
            looks_alike(&then, &now, &profile.evidence)
        };
        assert!(is_alike_with(30, 50, 2));
        assert!(is_alike_with(105, 3, 40));
        assert!(!is_alike_with(30, 50, 5));
    }
}
