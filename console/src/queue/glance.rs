//! Each queue's counts, its progress and its estimate.

use deskgate_api::{JobState, Queue, Role};
use eframe::egui::{Sense, Ui, vec2};

use crate::background::{Work, finished};
use crate::link::{Link, Lists};
use crate::status::job_look;
use crate::theme::palette;
use crate::widgets::Widgets;
use crate::{icon, scroll, text};

#[derive(Default)]
pub struct Glance {
    pausing: Option<Work<Queue>>,
    error: Option<String>,
}

fn progress_ui(ui: &mut Ui, queue: &Queue) {
    let (mut rest, _) = ui.allocate_exact_size(vec2(ui.available_width(), 5.0), Sense::hover());
    let each = rest.width() / queue.progress().1.max(1) as f32;
    for state in JobState::ALL.into_iter().rev() {
        let (own, others) = rest.split_left_right_at_x(rest.left() + each * queue.count(state) as f32);
        ui.painter().rect_filled(
            own,
            0,
            if state == JobState::Queued { palette(ui).line } else { job_look(state, palette(ui)).1 },
        );
        rest = others;
    }
}

impl Glance {
    pub fn ui(&mut self, ui: &mut Ui, link: &Link, lists: &Lists) {
        finished(&mut self.pausing).into_iter().for_each(|paused| self.error = paused.err());
        scroll::bounded(ui, "queues", 140.0, |ui| {
            for queue in &lists.queues {
                ui.push_id(&queue.profile, |ui| self.queue_ui(ui, link, lists, queue));
            }
        });
        self.error.iter().for_each(|error| ui.error(error));
    }

    fn queue_ui(&mut self, ui: &mut Ui, link: &Link, lists: &Lists, queue: &Queue) {
        let (colours, is_paused) = (palette(ui), queue.paused_by.is_some());
        let counts = |ui: &mut Ui| {
            let (icon, verb) = if is_paused { (icon::PLAY, "Resume") } else { (icon::PAUSE, "Pause") };
            if lists.may(&[Role::Operator, Role::Reviewer]) && ui.action(icon, verb).clicked() {
                let name = queue.profile.clone();
                self.pausing = Some(
                    link.call(async move |client| Ok(client.pause_queue(&name, !is_paused).await?))
                        .detached(),
                );
            }
            for state in JobState::ALL.into_iter().rev().filter(|state| queue.count(*state) > 0) {
                let (icon, colour) = job_look(state, colours);
                ui.chip(icon, &format!("{} {}", queue.count(state), state.in_words()), colour);
            }
        };
        ui.split(26.0, counts, |ui| {
            ui.say_briefly(&queue.profile, 15.0, colours.strong);
            let colour =
                if queue.waits.is_some() || queue.overdue > 0 { colours.caution } else { colours.quiet };
            ui.say_briefly(&text::sentence(&queue.outlook()), 12.5, colour);
        });
        progress_ui(ui, queue);
    }
}
