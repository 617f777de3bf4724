//! Reading the form and the screen: baselines before input, and what a held step's reviewer is shown.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use deskgate_api::{Evidence, FieldChange, Rect};
use deskgate_gate::diff::diff;
use deskgate_gate::profile::{EvidenceSettings, Profile};
use deskgate_gate::screen::TypedText;
use deskgate_helper_protocol::{Form, Target};
use deskgate_recordings::{Frame, Player};
use deskgate_session::guest::Observation;
use tokio::task::{block_in_place, spawn_blocking};

use super::baselines::{Baseline, Baselines, KnownForm, Reading, Record};
use super::form_evidence::{FormEvidence, stray_texts};
use super::view::View;
use super::windows::Look;
use super::{drawn_fields, ocr};
use crate::recorder::Snapshot;

/// It is longer than one blink of any usual caret.
const BLINK: Duration = Duration::from_millis(2500);
/// Three of QEMU's scans of the screen.
const STILL: Duration = Duration::from_millis(100);
const STILL_LIMIT: Duration = Duration::from_secs(1);
const CARET_WIDTH: usize = 2;

pub struct Observer {
    view: View,
    profile: Arc<Profile>,
    recording: PathBuf,
    baselines: Baselines,
    /// The reading behind an approval's evidence. A held step blocks all input, so there is one at most.
    held: Option<(String, Reading)>,
}

impl Observer {
    pub fn new(view: View, profile: Arc<Profile>, recording: PathBuf) -> Self {
        Self { view, profile, recording, baselines: Baselines::default(), held: None }
    }

    pub async fn keep_first_screen(&mut self) -> Result<()> {
        self.baselines.screen = Some(self.view.recorder.snapshot(&self.view.screen).await?);
        Ok(())
    }

    /// A profile that names no `record` fields treats everything as one record.
    async fn open_record(&mut self) -> Option<Record> {
        let labels = self.profile.evidence.record.0.clone();
        if let Some((name, _)) = self.known_screen(&self.view.screen.frame()).await {
            return Some(vec![name]);
        } else if labels.is_empty() {
            return Some(Vec::new());
        }
        let record = self.view.helper.identify(labels).await;
        self.baselines.has_gap |= record.is_err();
        record.ok().flatten()
    }

    /// Gives the screen's name and its fields.
    async fn known_screen(&self, frame: &Frame) -> Option<(String, Vec<(String, Rect)>)> {
        let (name, screen) = self.view.recogniser.as_ref()?.recognise(frame).await?;
        Some((name.to_owned(), screen.field_areas()))
    }

    async fn read(&self, record: Option<Record>) -> Result<Reading> {
        // The screenshot comes first, since a tooltip may appear under the pointer while the form is read.
        let snapshot = self.view.recorder.snapshot(&self.view.screen).await?;
        if let Some((name, fields)) = self.known_screen(&snapshot.frame).await {
            return Ok(Reading {
                record: Some(vec![name]),
                known_fields: Some(fields),
                form: Ok(Form::default()),
                snapshot,
            });
        }
        let form = self.view.helper.form(self.profile.evidence.record.0.clone()).await;
        Ok(Reading { record, known_fields: None, form: form.map_err(|error| error.to_string()), snapshot })
    }

    async fn read_fields(&mut self) -> (Option<Record>, Result<Form, String>) {
        let record = self.open_record().await;
        (
            record,
            self.view
                .helper
                .form(self.profile.evidence.record.0.clone())
                .await
                .map_err(|error| error.to_string()),
        )
    }

    /// The form is read while the screen shows that it is still. If it was not, the form is read again afterwards.
    async fn read_now(&mut self) -> Result<Reading> {
        let view = self.view.clone();
        if view.recogniser.is_none() {
            let first = view.screen.frame();
            let (_, _, (record, form)) =
                tokio::join!(view.await_picture(), view.screen.still(STILL, STILL), self.read_fields());
            let snapshot = view.recorder.snapshot(&view.screen).await?;
            if Arc::ptr_eq(&first, &snapshot.frame) {
                return Ok(Reading { record, known_fields: None, form, snapshot });
            }
        }
        view.screen.still(STILL, STILL_LIMIT).await;
        let record = self.open_record().await;
        self.read(record).await
    }

    /// Call it before input is delivered. Only the first input to a record costs a walk of its form.
    pub async fn note_baseline(&mut self, last_posted: Option<String>) -> Result<()> {
        let (record, frame) = (self.open_record().await, self.view.screen.frame());
        if let Some((name, fields)) = self.known_screen(&frame).await.filter(|(_, fields)| !fields.is_empty())
        {
            self.baselines.last_form = Some(KnownForm { name, fields, frame });
        }
        self.baselines.note_posted(last_posted);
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

    /// Call it before input is delivered. Gives whether it has taken the time to read a window that is new.
    pub async fn note_window(&mut self, target: &Target) -> bool {
        let is_new = self.baselines.windows.note_input(target, self.view.screen.frame());
        if is_new {
            let View { screen, helper, .. } = &self.view;
            let first = screen.frame();
            let ((), mut form) = tokio::join!(screen.still(STILL, STILL), helper.active_form());
            let mut frame = screen.frame();
            if !Arc::ptr_eq(&first, &frame) {
                screen.still(STILL, STILL_LIMIT).await;
                frame = screen.frame();
                form = helper.active_form().await;
            }
            // Without a first look, all its fields count as added.
            if let Ok(form) = form {
                self.baselines.keep_first_look(Look { form, frame });
            }
        }
        is_new
    }

    pub fn note_approved(&mut self, approval: &str) {
        if let Some((_, reading)) = self.held.take_if(|(id, _)| id == approval) {
            self.baselines.note_approved(approval, reading);
        }
    }

    async fn frame_of(&self, baseline: &Baseline) -> Result<Snapshot> {
        let (number, path) = (baseline.frame, self.recording.clone());
        if let Some(snapshot) = self.baselines.frame(number) {
            return Ok(snapshot);
        }
        let play = move || anyhow::Ok(Arc::new(Player::open(&path)?.frame(number)?.clone()));
        Ok(Snapshot { number, frame: spawn_blocking(play).await?? })
    }

    /// It is incomplete if the grace that a waiting person gives has run out meanwhile.
    pub async fn observe(
        &mut self,
        approval: String,
        last_posted: Option<String>,
        typed: &[TypedText],
    ) -> Result<Observation> {
        let _engine = self.view.reader.start_ahead();
        let now = self.read_now().await?;
        self.baselines.note_posted(last_posted);
        let baseline = now.record.as_ref().and_then(|record| self.baselines.of(record));
        let before = match (baseline, now.fields()) {
            (Some(baseline), fields) if fields.is_some() || now.known_fields.is_some() => {
                self.frame_of(baseline).await?
            }
            (None, Some(_)) if now.record.is_some() => now.snapshot.clone(),
            _ => self.baselines.screen.as_ref().unwrap_or(&now.snapshot).clone(),
        };
        let mut evidence = Evidence {
            changed_regions: now.snapshot.frame.changed_regions(&before.frame),
            before: Some(before.reference()),
            now: Some(now.snapshot.reference()),
            warnings: warnings(&now, baseline, self.baselines.is_full() || self.profile.screen.is_none()),
            ..Evidence::default()
        };
        if self.baselines.has_gap {
            evidence.warnings.push(
                "The open record could not always be identified, so some edits may look unchanged".into(),
            );
        }
        let read = async {
            let Some(look) = now.look() else { return self.read_pixels(&before, &now, &mut evidence).await };
            let form =
                baseline.and_then(|baseline| baseline.form.clone()).unwrap_or_else(|| look.form.clone());
            let has_baseline = baseline.is_some_and(|baseline| baseline.form.is_some());
            let frame = if has_baseline { &before.frame } else { &look.frame }.clone();
            let (reader, windows) = (&*self.view.reader, &self.baselines.windows);
            let approved = baseline.and_then(|baseline| baseline.approved.as_ref());
            FormEvidence { reader, windows, baseline: Look { form, frame }, approved, now: look, typed }
                .add_to(&mut evidence)
                .await;
            if !self.profile.evidence.regions.is_empty() {
                let (fields, warnings) =
                    ocr::read(&before.frame, &now.snapshot.frame, &self.profile.evidence, Vec::new(), &[])
                        .await;
                evidence.fields.extend(fields);
                evidence.warnings.extend(warnings);
            }
            Ok(())
        };
        self.view.helper.grace().limit(read).await.transpose()?;
        for field in &mut evidence.fields {
            if let Some(label) = field.bounds.and_then(|place| self.profile.evidence.label_at(place)) {
                field.label = label.clone();
            }
        }
        let stray_texts = stray_texts(typed, &evidence.fields);
        let title =
            now.record.as_ref().filter(|record| now.known_fields.is_none() && !record.concat().is_empty());
        let (record_title, is_record_open, unread_rows) =
            (title.map(|record| record.join(" ")), now.record.is_some(), unread_rows(&now));
        self.held = Some((approval, now));
        Ok(Observation {
            evidence,
            is_record_open,
            record_title,
            unread_rows,
            stray_texts,
            shows_no_password: false,
        })
    }

    async fn read_pixels(&self, before: &Snapshot, now: &Reading, evidence: &mut Evidence) -> Result<()> {
        let named = now.known_fields.clone().unwrap_or_default();
        // A dialog that is only pixels may cover the form that it asks about.
        let underneath = self.baselines.last_form.clone().filter(|_| named.is_empty());
        let (fields, warnings) = ocr::read(
            &before.frame,
            &now.snapshot.frame,
            &self.profile.evidence,
            named,
            &evidence.changed_regions,
        )
        .await;
        evidence.fields = fields;
        evidence.warnings.extend(warnings);

        let Some(KnownForm { name, fields, frame }) = underneath else { return Ok(()) };
        let before = match self.baselines.of(std::slice::from_ref(&name)) {
            Some(baseline) => self.frame_of(baseline).await?.frame,
            None => frame.clone(),
        };
        let (fields, _) = ocr::read(&before, &frame, &EvidenceSettings::default(), fields, &[]).await;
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

    /// Whether the fields, or the pixels where there are no fields, are still those of this approval's evidence.
    pub async fn is_unchanged(&mut self, approval: &str) -> Result<bool> {
        // Where only reported values are compared, the picture need not be waited for.
        let is_reported = |then: &Reading| then.fields().is_some_and(|form| form.drawn_parts.is_empty());
        let now = if self.view.recogniser.is_none()
            && self.held.as_ref().is_some_and(|(_, then)| is_reported(then))
        {
            let record = self.open_record().await;
            self.read(record).await?
        } else {
            self.read_now().await?
        };
        let (Some((_, then)), settings) =
            (self.held.as_ref().filter(|(id, _)| id == approval), &self.profile.evidence)
        else {
            return Ok(false);
        };
        Ok(match (then.fields(), now.fields()) {
            (Some(old), Some(new)) => {
                let is_volatile =
                    |field: &FieldChange| settings.volatile.0.iter().any(|label| label.matches(&field.label));
                then.record == now.record
                    && then
                        .look()
                        .zip(now.look())
                        .is_none_or(|(then, now)| drawn_fields::are_unchanged(&then, &now))
                    && block_in_place(|| diff(old, new))
                        .iter()
                        .all(|field| !field.is_changed() || is_volatile(field))
            }
            // A block caret is as wide as a letter, but it comes back to where it was.
            (None, None) => {
                let mut screen = self.view.screen.clone();
                let comes_back = async {
                    while !looks_alike(&then.snapshot.frame, &screen.frame(), settings) {
                        screen.changed().await?;
                    }
                    Some(())
                };
                matches!(tokio::time::timeout(BLINK, comes_back).await, Ok(Some(())))
            }
            _ => false,
        })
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
