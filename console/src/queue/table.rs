//! The parked jobs, as a table of what each changes. It knows which of them have been wholly in view.

use std::collections::{HashMap, HashSet};

use deskgate_api::{Job, JobState, Review};
use eframe::egui::accesskit::Role;
use eframe::egui::style::ScrollAnimation;
use eframe::egui::{Align, Checkbox, Key, Layout, Rect, ScrollArea, Sense, Ui, UiBuilder, WidgetInfo, vec2};

use crate::evidence::lines;
use crate::theme::palette;
use crate::widgets::{Widgets, named, stepped};
use crate::{icon, scroll, text};

const TITLE_HEIGHT: f32 = 28.0;
const KEY_WIDTH: f32 = 190.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shelf {
    OneByOne,
    Together,
    ForOthers,
}

struct Row {
    key: String,
    task: String,
    has_draft: bool,
    review: Review,
    shelf: Shelf,
    /// Why it cannot be approved with the others.
    remarks: Vec<String>,
    /// A guess until it has been drawn.
    height: f32,
    /// How far down it has been in view, with no gap.
    seen_to: f32,
    was_seen: bool,
    is_left_out: bool,
}

#[derive(Default)]
pub struct Table {
    rows: Vec<Row>,
    /// An approval's id, since rows come and go.
    selected: Option<String>,
    /// The approvals that were decided here, which a list from just before may still have.
    decided: HashSet<String>,
    /// Keeps the reviewer's place when the opened one is decided and leaves the table.
    next: Option<String>,
}

impl Table {
    pub fn fill(&mut self, jobs: &[Job], reviewer: &str) {
        let mut old: HashMap<_, _> =
            self.rows.drain(..).map(|row| (row.review.evidence_digest.clone(), row)).collect();
        for job in jobs.iter().filter(|job| job.state == JobState::Parked) {
            let Some(review) = job.review.clone().filter(|review| !self.decided.contains(&review.approval))
            else {
                continue;
            };
            let (shelf, remarks) = match job.why_not_for(reviewer) {
                Some(why) => (Shelf::ForOthers, vec![why]),
                None if review.concerns.is_empty() => (Shelf::Together, Vec::new()),
                None => (Shelf::OneByOne, review.concerns.clone()),
            };
            let (height, seen_to, was_seen, is_left_out) = match old.remove(&review.evidence_digest) {
                Some(row) if row.shelf == shelf => (row.height, row.seen_to, row.was_seen, row.is_left_out),
                row => (40.0, 0.0, false, row.is_some_and(|row| row.is_left_out)),
            };
            let (key, task) = (job.key.clone(), job.task.clone());
            self.rows.push(Row {
                key,
                task,
                has_draft: !job.drafts.is_empty(),
                review,
                shelf,
                remarks,
                height,
                seen_to,
                was_seen,
                is_left_out,
            });
        }
        self.rows.sort_by_key(|row| (row.shelf, !row.review.escalated));
    }

    pub fn remove(&mut self, approvals: impl Iterator<Item = String>) {
        self.decided.extend(approvals);
        self.rows.retain(|row| !self.decided.contains(&row.review.approval));
    }

    fn position(&self, approval: Option<&String>) -> Option<usize> {
        self.rows.iter().position(|row| Some(&row.review.approval) == approval)
    }

    pub fn selected(&self) -> Option<(&str, &Review)> {
        self.rows
            .get(self.position(self.selected.as_ref()).unwrap_or(0))
            .map(|row| (row.key.as_str(), &row.review))
    }

    /// The next one that has to be opened, or that was left out to be.
    pub fn next_after(&mut self, approval: Option<&String>) -> Option<String> {
        let kept_place = || self.position(approval.and(self.next.as_ref()));
        let start = self.position(approval).map(|index| index + 1).or_else(kept_place);
        let (before, after) = self.rows.split_at(start.unwrap_or(0));
        let is_wanted = |row: &&Row| {
            (row.shelf == Shelf::OneByOne || (row.shelf == Shelf::Together && row.is_left_out))
                && Some(&row.review.approval) != approval
        };
        self.next = after.iter().chain(before).find(is_wanted).map(|row| row.review.approval.clone());
        self.next.clone()
    }

    /// Each with its key: those that may be approved together now.
    pub fn ready(&self) -> impl Iterator<Item = (&str, &Review)> {
        let is_ready = |row: &&Row| row.shelf == Shelf::Together && row.was_seen && !row.is_left_out;
        self.rows.iter().filter(is_ready).map(|row| (row.key.as_str(), &row.review))
    }

    pub fn unseen(&self) -> usize {
        self.rows.iter().filter(|row| row.shelf == Shelf::Together && !row.was_seen).count()
    }

    /// Gives the approval to open.
    pub fn ui(&mut self, ui: &mut Ui) -> Option<String> {
        if self.rows.is_empty() {
            ui.empty_state(icon::GOOD, "Nothing to decide", "A job shows here once it is prepared.", |_| {});
            return None;
        }
        let current = self.position(self.selected.as_ref()).unwrap_or(0);
        let by_key = if ui.input(|input| input.modifiers.shift) {
            None
        } else {
            stepped(ui, Some(current), self.rows.len())
        };
        let (current, mut chosen) = (by_key.unwrap_or(current), by_key);
        self.rows[current].is_left_out ^= ui.shortcut(Key::X);
        let mut opened =
            (ui.memory(|memory| memory.focused().is_none()) && ui.shortcut(Key::Enter)).then_some(current);
        let is_uncovered = ui.memory(|memory| memory.top_modal_layer().is_none());
        ScrollArea::vertical().id_salt("parked").auto_shrink(false).show_viewport(ui, |ui, view| {
            scroll::by_keys(ui);
            let (origin, width, mut top, mut index) = (ui.max_rect().min, ui.available_width(), 0.0, 0);
            let place = |top, height| Rect::from_min_size(origin + vec2(0.0, top), vec2(width, height));
            for shelf in self.rows.chunk_by_mut(|one, other| one.shelf == other.shelf) {
                let title = match shelf[0].shelf {
                    Shelf::OneByOne => "to open one by one",
                    Shelf::Together => "with nothing unusual",
                    Shelf::ForOthers => "for other reviewers",
                };
                let mut heading =
                    ui.new_child(UiBuilder::new().id_salt(title).max_rect(place(top + 6.0, TITLE_HEIGHT)));
                heading.say(&format!("{} {title}", shelf.len()), 13.0, palette(ui).strong);
                top += TITLE_HEIGHT;
                for row in shelf {
                    if by_key == Some(index) {
                        let start = place(top, row.height.min(view.height()));
                        ui.scroll_to_rect_animation(start, None, ScrollAnimation::none());
                    }
                    if top + row.height >= view.top() && top <= view.bottom() {
                        let area =
                            UiBuilder::new().id_salt(&row.review.approval).max_rect(place(top, row.height));
                        let mut inner = ui.new_child(area.sense(Sense::CLICK));
                        row.ui(&mut inner, index == current);
                        let (response, before) = (inner.response(), (row.height, row.was_seen));
                        row.height = inner.min_rect().height();
                        if is_uncovered && view.top() <= top + row.seen_to + 1.0 {
                            row.seen_to = row.seen_to.max(view.bottom() - top).min(row.height);
                            row.was_seen |= row.seen_to + 1.0 >= row.height;
                        }
                        if (before.0 - row.height).abs() > 0.5 || before.1 != row.was_seen {
                            ui.ctx().request_repaint();
                        }
                        response.widget_info(|| {
                            WidgetInfo::labeled(
                                Role::Button,
                                true,
                                format!("Job {}", deskgate_api::visible(&row.key)),
                            )
                        });
                        chosen = response.clicked().then_some(index).or(chosen);
                        let opens =
                            response.double_clicked() || (response.clicked() && row.shelf == Shelf::OneByOne);
                        opened = opens.then_some(index).or(opened);
                    }
                    (top, index) = (top + row.height, index + 1);
                }
            }
            ui.set_min_size(vec2(width, top));
        });
        let id = |index: usize| self.rows[index].review.approval.clone();
        let (opened, chosen) = (opened.map(id), chosen.map(id));
        let opened = opened.or_else(|| ui.shortcut(Key::N).then(|| self.next_after(None))?);
        if let Some(chosen) = chosen {
            self.selected = Some(chosen);
            ui.ctx().request_repaint();
        }
        opened
    }
}

impl Row {
    fn ui(&mut self, ui: &mut Ui, is_selected: bool) {
        let (colours, area) = (palette(ui), ui.max_rect());
        if is_selected {
            ui.painter().rect_filled(area, 4, colours.link.gamma_multiply(0.14));
        }
        ui.painter().hline(area.x_range(), area.top(), (1.0, colours.line));
        (ui.spacing_mut().item_spacing.y, ui.spacing_mut().interact_size.y) = (1.0, 0.0);
        ui.style_mut().interaction.selectable_labels = false;
        ui.set_width(area.width());
        ui.add_space(4.0);
        ui.horizontal_top(|ui| {
            ui.add_space(4.0);
            match self.shelf {
                Shelf::Together => {
                    let mut is_included = self.was_seen && !self.is_left_out;
                    let mark = ui.add_enabled(self.was_seen, Checkbox::without_text(&mut is_included));
                    self.is_left_out ^=
                        named(ui, mark, &format!("Include {}", deskgate_api::visible(&self.key))).changed();
                }
                Shelf::OneByOne => ui.icon(icon::WARNING, 14.0, colours.caution),
                Shelf::ForOthers => ui.icon(icon::LOCK, 14.0, colours.quiet),
            }
            ui.allocate_ui_with_layout(vec2(KEY_WIDTH, 0.0), Layout::top_down(Align::Min), |ui| {
                ui.set_width(KEY_WIDTH);
                ui.say(&self.key, 13.0, colours.strong);
                ui.say_briefly(&self.task, 11.5, colours.quiet);
                if self.review.escalated {
                    ui.say("Overdue", 11.5, colours.bad);
                }
            });
            ui.vertical(|ui| self.changes_ui(ui));
        });
        ui.add_space(4.0);
    }

    fn changes_ui(&self, ui: &mut Ui) {
        let (colours, Review { changes, unlabelled, reviewers, approved_by, summary, .. }) =
            (palette(ui), &self.review);
        let colour = if self.shelf == Shelf::OneByOne { colours.caution } else { colours.quiet };
        self.remarks.iter().for_each(|remark| _ = ui.say(remark, 12.5, colour));
        if self.shelf != Shelf::Together {
            return;
        }
        let others = (*unlabelled > 0)
            .then(|| format!("{} as stored, in its approval", text::counted(*unlabelled, "more column")));
        let votes = (*reviewers > 1).then(|| format!("{} of {reviewers} approvals", approved_by.len()));
        ui.say(
            &Vec::from_iter(
                [Some(summary.clone()), self.has_draft.then(|| "saved as a draft".into()), others, votes]
                    .into_iter()
                    .flatten(),
            )
            .join("  ·  "),
            12.0,
            colours.quiet,
        );
        for line in lines::grouped(changes, 0..changes.len()) {
            lines::line_ui(ui, &Vec::from_iter(line.iter().map(|index| &changes[*index])));
        }
    }
}
