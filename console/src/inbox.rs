//! The approvals that wait, oldest first, and those that were closed.

use deskgate_api::{Approval, Posting};
use eframe::egui::{CentralPanel, Key, Panel, ScrollArea, Ui};

use crate::approval::ApprovalView;
use crate::link::{Link, Lists};
use crate::navigation::Navigate;
use crate::status::{closing_words, time_left_ui};
use crate::theme::{self, palette};
use crate::widgets::{Widgets, stepped, title_of};
use crate::{icon, text};

const ROW_HEIGHT: f32 = 86.0;
/// In a narrower window, the list makes room for a source document.
const ROOMY_WIDTH: f32 = 1700.0;

#[derive(Default)]
pub struct Inbox {
    view: Option<ApprovalView>,
    /// The list stays beside a source document.
    keeps_list: bool,
}

impl Inbox {
    pub fn on_view(&self) -> Option<&str> {
        self.view.as_ref().map(|view| view.id.as_str())
    }

    pub fn open(&mut self, link: &Link, id: String) {
        if self.on_view() != Some(&id) {
            self.view = Some(ApprovalView::new(link, id));
        }
    }

    /// An approval on view is never swapped for another: the reviewer may be about to click.
    pub fn ui(&mut self, ui: &mut Ui, link: &Link, lists: &Lists) -> Option<Navigate> {
        let wants_next = self.view.is_none() || ui.shortcut(Key::N);
        let next = lists.next_pending(self.on_view()).filter(|_| wants_next);
        let all: Vec<_> = lists.pending.iter().chain(&lists.closed).collect();
        let current = all.iter().position(|approval| Some(approval.id.as_str()) == self.on_view());
        let by_key =
            if ui.input(|input| input.modifiers.shift) { None } else { stepped(ui, current, all.len()) };
        let is_crowded =
            ui.available_width() < ROOMY_WIDTH && self.view.as_ref().is_some_and(ApprovalView::has_document);
        self.keeps_list ^= ui.shortcut(Key::L);
        let clicked = if is_crowded && !self.keeps_list {
            Panel::left("rail")
                .resizable(false)
                .default_size(40.0)
                .frame(theme::panel(ui).inner_margin(2))
                .show(ui, |ui| {
                    self.keeps_list |= ui.tool(icon::INBOX, "Show the list (L)").clicked();
                });
            None
        } else {
            let list = Panel::left("approvals")
                .default_size(264.0)
                .size_range(200.0..=480.0)
                .frame(theme::panel(ui).inner_margin(8));
            list.show(ui, |ui| list_ui(ui, lists, &all, current, by_key)).inner
        };
        if let Some(approval) = clicked.or(by_key).map(|index| all[index]).or(next) {
            self.open(link, approval.id.clone());
        }
        let Some(view) = &mut self.view else {
            let advice = format!(
                "{} at work. A step that needs a decision opens here.",
                text::counted(lists.sessions.len(), "session")
            );
            CentralPanel::default()
                .frame(theme::canvas(ui))
                .show(ui, |ui| ui.empty_state(icon::INBOX, "Nothing needs you", &advice, |_| {}));
            return None;
        };
        let next = lists.pending.iter().map(|approval| &approval.id).find(|id| **id != view.id);
        view.ui(ui, link, lists, next)
    }
}

/// Gives the row that was clicked.
fn list_ui(
    ui: &mut Ui,
    lists: &Lists,
    all: &[&Approval],
    current: Option<usize>,
    by_key: Option<usize>,
) -> Option<usize> {
    let mut chosen = None;
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        ui.spacing_mut().item_spacing.y = 2.0;
        let title = |ui: &mut Ui, words: &str| ui.horizontal(|ui| (ui.add_space(10.0), ui.note(words)));
        title(
            ui,
            &if lists.pending.is_empty() {
                "None is waiting".into()
            } else {
                format!("{} waiting, oldest first", lists.pending.len())
            },
        );
        for (index, approval) in all.iter().enumerate() {
            if index == lists.pending.len() {
                ui.add_space(10.0);
                title(ui, "History");
            }
            let (is_open, name) = (
                index < lists.pending.len(),
                format!(
                    "{}, {}. {}",
                    approval.evidence.summary,
                    approval.state,
                    key_and_task(approval, lists)
                ),
            );
            // By its id, so that a press and a release on two rows are no click.
            let row = ui.push_id(&approval.id, |ui| {
                ui.row(&name, ROW_HEIGHT, current == Some(index), |ui| {
                    if ui.is_rect_visible(ui.max_rect()) {
                        row_ui(ui, approval, is_open, lists);
                    }
                })
            });
            if by_key == Some(index) {
                row.inner.scroll_to_me(None);
            }
            chosen = row.inner.clicked().then_some(index).or(chosen);
        }
    });
    chosen
}

fn key_and_task(approval: &Approval, lists: &Lists) -> String {
    let name = approval
        .key
        .as_deref()
        .or(lists.session(&approval.session).map(title_of))
        .unwrap_or(&approval.session);
    if approval.task.is_empty() { name.to_owned() } else { format!("{name}  ·  {}", approval.task) }
}

fn row_ui(ui: &mut Ui, approval: &Approval, is_open: bool, lists: &Lists) {
    let colours = palette(ui);
    ui.say_briefly(&key_and_task(approval, lists), 13.0, if is_open { colours.strong } else { colours.text });
    ui.say_briefly(&approval.evidence.summary, 12.5, colours.text);
    let changes = approval.evidence.fields.iter().map(|field| match field.is_mismatch() {
        true => format!("{} is not as expected", field.label),
        false => format!("{} → {}", field.label, field.after.as_deref().unwrap_or("removed")),
    });
    let changes = changes.reduce(|all, one| format!("{all}, {one}"));
    let second = if is_open {
        changes
    } else {
        approval.posting.as_ref().map(Posting::describe).or(approval.reason.clone()).or(changes)
    };
    ui.say_briefly(second.as_ref().unwrap_or(&approval.evidence.rule), 12.0, colours.quiet);
    ui.horizontal(|ui| {
        if !is_open {
            let (icon, words, colour) = closing_words(approval, colours);
            ui.icon(icon, 12.0, colour);
            let time = approval.closing_time().map(text::when);
            let time = time.unwrap_or_else(|| format!("held {}", text::when(approval.created)));
            ui.say_briefly(&format!("{words}, {time}"), 12.0, colour);
            return;
        }
        time_left_ui(ui, approval);
        if let Some(viewers) = lists.viewers.get(&approval.id) {
            ui.icon(icon::EYE, 13.0, colours.link);
            ui.say_briefly(&viewers.join(", "), 12.0, colours.link);
        }
    });
}
