//! The dialog that sends a job round again, with its values corrected or as they are.

use deskgate_api::{Job, Retry};
use eframe::egui::{Grid, TextEdit, Ui, vec2};
use serde_json::Value;

use crate::background::{Work, finished};
use crate::link::Link;
use crate::theme::palette;
use crate::widgets::Widgets;
use crate::{scroll, text};

const ADVICE: &str = "It is prepared again with these values. What the operator expects stays as it is. \
    If you change a value, someone else must approve.";

pub struct Correction {
    fetching: Option<Work<Job>>,
    sending: Option<Work<Job>>,
    job: Option<Job>,
    wish: Retry,
    error: Option<String>,
}

fn value_ui(ui: &mut Ui, name: &str, value: &mut Value) {
    if let Value::Array(lines) = value {
        for (line, number) in lines.iter_mut().filter_map(Value::as_object_mut).zip(1..) {
            line.iter_mut()
                .for_each(|(name, value)| value_ui(ui, &format!("{name} of line {number}"), value));
        }
        return;
    }
    let mut typed = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    ui.say_briefly(name, 13.0, palette(ui).quiet);
    if ui
        .field(&text::drawable(ui, name), TextEdit::singleline(&mut typed).min_size(vec2(280.0, 0.0)))
        .changed()
    {
        *value = typed.into();
    }
    ui.end_row();
}

impl Correction {
    pub fn new(link: &Link, job: &str) -> Self {
        let id = job.to_owned();
        let fetching = Some(link.call(async move |client| Ok(client.job(&id, 0).await?)));
        Self { fetching, sending: None, job: None, wish: Retry::default(), error: None }
    }

    /// Gives the job once it is queued again, and is then closed.
    pub fn show(slot: &mut Option<Self>, ui: &mut Ui, link: &Link) -> Option<Job> {
        let this = slot.as_mut()?;
        match finished(&mut this.fetching) {
            Some(Ok(job)) => (this.wish.values, this.job) = (job.values.clone(), Some(job)),
            Some(Err(error)) => this.error = Some(error),
            None => {}
        }
        let sent =
            finished(&mut this.sending).and_then(|sent| sent.map_err(|error| this.error = Some(error)).ok());
        let stays = ui.dialog("Send the job round again", |ui| this.form_ui(ui, link));
        slot.take_if(|_| sent.is_some() || !stays);
        sent
    }

    fn form_ui(&mut self, ui: &mut Ui, link: &Link) {
        ui.note(ADVICE);
        if let Some(job) = &self.job {
            scroll::bounded(ui, "values", ui.ctx().content_rect().height() - 380.0, |ui| {
                Grid::new("values").min_col_width(150.0).show(ui, |ui| {
                    self.wish.values.iter_mut().for_each(|(name, value)| value_ui(ui, name, value));
                });
            });
            let reason = TextEdit::singleline(&mut self.wish.reason).hint_text("Reason").char_limit(2000);
            ui.field("Reason", reason.desired_width(f32::INFINITY));
            ui.checkbox(&mut self.wish.attended, "If it stops, keep its VM for a takeover");
            ui.checkbox(&mut self.wish.afresh, "I have removed its drafts from the ERP");
            if !job.drafts.is_empty() {
                ui.note(&format!("It has written to {:.300}", job.drafts.join(", ")));
            }
        }
        self.error.iter().for_each(|error| ui.error(error));
        if ui.confirm("Send round", self.job.is_some() && self.sending.is_none())
            && let Some(job) = &self.job
        {
            let (id, wish) = (job.id.clone(), self.wish.clone());
            self.sending =
                Some(link.call(async move |client| Ok(client.retry_job(&id, &wish).await?)).detached());
        }
    }
}
