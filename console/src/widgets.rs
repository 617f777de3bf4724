//! The widgets that every view shares. Each state has an icon and words as well as a colour.

use deskgate_api::{Session, SessionState};
use eframe::egui::accesskit::Role;
use eframe::egui::text::LayoutJob;
use eframe::egui::{
    Align, Align2, Button, Color32, Frame, Id, Key, Label, Layout, Modal, Modifiers, Rect, Response, Sense,
    Stroke, StrokeKind, TextEdit, Ui, UiBuilder, Vec2, WidgetInfo, WidgetText, vec2,
};

use crate::theme::{ACCENT, icon_font, palette};
use crate::{icon, text};

pub trait Widgets {
    fn this(&mut self) -> &mut Ui;

    /// Wraps.
    fn say(&mut self, words: &str, size: f32, colour: Color32) -> Response {
        let ui = self.this();
        ui.add(Label::new(text::job(ui, words, size, colour)).wrap())
    }

    /// Is cut short if it does not fit.
    fn say_briefly(&mut self, words: &str, size: f32, colour: Color32) -> Response {
        let (ui, start) = (self.this(), words.chars().take(300).collect::<String>());
        ui.add(Label::new(text::job(ui, &start, size, colour)).truncate().selectable(false))
    }

    fn note(&mut self, words: &str) -> Response {
        let colour = palette(self.this()).quiet;
        self.say(words, 12.0, colour)
    }

    fn section(&mut self, title: &str) {
        self.this().add_space(8.0);
        self.note(title);
    }

    fn fact(&mut self, name: &str, value: &str) {
        let ui = self.this();
        ui.scope(|ui| {
            ui.spacing_mut().item_spacing.y = 1.0;
            ui.note(name);
            ui.say(value, 13.0, palette(ui).text);
        });
    }

    /// Painted, so a screen reader passes over it.
    fn icon(&mut self, icon: &str, size: f32, colour: Color32) {
        let ui = self.this();
        let (area, _) = ui.allocate_exact_size(Vec2::splat(size + 2.0), Sense::hover());
        ui.painter().text(area.center(), Align2::CENTER_CENTER, icon, icon_font(size), colour);
    }

    fn chip(&mut self, icon: &str, words: &str, colour: Color32) -> Response {
        let ui = self.this();
        let galley = ui.painter().layout_job(text::job(ui, words, 12.0, colour));
        let (area, response) = ui.allocate_exact_size(vec2(galley.size().x + 31.0, 21.0), Sense::hover());
        ui.painter().rect_filled(area, 10, colour.gamma_multiply(0.14));
        ui.painter().text(
            area.left_center() + vec2(13.0, 0.0),
            Align2::CENTER_CENTER,
            icon,
            icon_font(12.0),
            colour,
        );
        ui.painter().galley(area.left_center() + vec2(23.0, -galley.size().y / 2.0), galley, colour);
        response.widget_info(|| WidgetInfo::labeled(Role::Label, true, words));
        response
    }

    fn notice(&mut self, icon: &str, words: &str, colour: Color32) {
        Frame::NONE.fill(colour.gamma_multiply(0.12)).corner_radius(5).inner_margin(vec2(10.0, 7.0)).show(
            self.this(),
            |ui| {
                ui.set_width(ui.available_width());
                ui.spacing_mut().interact_size.y = 0.0;
                ui.horizontal_top(|ui| {
                    ui.icon(icon, 14.0, colour);
                    ui.say(words, 13.0, colour);
                });
            },
        );
    }

    fn error(&mut self, words: &str) {
        let colour = palette(self.this()).bad;
        self.notice(icon::BAD, &text::sentence(words), colour);
    }

    /// Fills the space. `more` adds buttons below.
    fn empty_state(&mut self, icon: &str, title: &str, advice: &str, more: impl FnOnce(&mut Ui)) {
        self.this().vertical_centered(|ui| {
            ui.add_space((ui.available_height() / 2.0 - 70.0).max(0.0));
            ui.set_max_width(ui.available_width().min(440.0));
            ui.icon(icon, 34.0, palette(ui).quiet);
            ui.say(title, 16.0, palette(ui).strong);
            ui.say(&text::sentence(advice), 13.0, palette(ui).quiet);
            ui.add_space(4.0);
            more(ui);
        });
    }

    /// A button with an icon and words.
    fn action(&mut self, icon: &str, words: &str) -> Response {
        let ui = self.this();
        let response = ui.add(Button::new((icon_text(icon), words)));
        named(ui, response, words)
    }

    /// A button with only an icon. Its name shows when it is pointed at.
    fn tool(&mut self, icon: &str, name: &str) -> Response {
        let ui = self.this();
        let response = ui.add(Button::new(icon_text(icon)).frame_when_inactive(false));
        named(ui, response, name).on_hover_text(name)
    }

    fn primary(&mut self, words: &str, is_enabled: bool) -> Response {
        let ui = self.this();
        let (fill, colour) =
            if is_enabled { (ACCENT, Color32::WHITE) } else { (palette(ui).raised, palette(ui).text) };
        ui.add_enabled(
            is_enabled,
            Button::new(text::job(ui, words, 13.0, colour)).fill(fill).min_size(vec2(104.0, 30.0)),
        )
    }

    fn choice<T: PartialEq>(&mut self, chosen: &mut T, value: T, words: &str) -> Response {
        self.this().selectable_value(chosen, value, words)
    }

    fn field(&mut self, name: &str, edit: TextEdit) -> Response {
        let ui = self.this();
        let response = ui.add(edit.margin(vec2(8.0, 6.0)));
        named(ui, response, name)
    }

    /// A row of a list, as wide as the list. `name` is what a screen reader says.
    fn row(&mut self, name: &str, height: f32, is_selected: bool, content: impl FnOnce(&mut Ui)) -> Response {
        let ui = self.this();
        let (area, response) = ui.allocate_exact_size(vec2(ui.available_width(), height), Sense::click());
        let colours = palette(ui);
        if is_selected || response.contains_pointer() {
            ui.painter().rect_filled(
                area,
                6,
                if is_selected { colours.link.gamma_multiply(0.16) } else { colours.raised },
            );
        }
        if is_selected {
            ui.painter().rect_filled(
                Rect::from_center_size(area.left_center() + vec2(1.5, 0.0), vec2(3.0, height - 14.0)),
                2,
                colours.link,
            );
        }
        if response.has_focus() {
            ui.painter().rect_stroke(area, 6, Stroke::new(1.5, colours.link), StrokeKind::Inside);
        }
        let mut inner = ui.new_child(
            UiBuilder::new().max_rect(area.shrink2(vec2(10.0, 6.0))).layout(Layout::top_down(Align::Min)),
        );
        (inner.spacing_mut().item_spacing.y, inner.spacing_mut().interact_size.y) = (3.0, 0.0);
        content(&mut inner);
        response.widget_info(|| {
            WidgetInfo::selected(Role::Button, true, is_selected, deskgate_api::visible(name))
        });
        response
    }

    /// One line, with `right` laid out first from the right end.
    fn split(&mut self, height: f32, right: impl FnOnce(&mut Ui), left: impl FnOnce(&mut Ui)) {
        let ui = self.this();
        ui.allocate_ui_with_layout(
            vec2(ui.available_width(), height),
            Layout::right_to_left(Align::Center),
            |ui| {
                right(ui);
                ui.with_layout(Layout::left_to_right(Align::Center), left);
            },
        );
    }

    /// A key with no modifier, while nobody is writing and no dialog is open.
    fn shortcut(&mut self, key: Key) -> bool {
        let ui = self.this();
        let is_free = !ui.ctx().text_edit_focused() && ui.memory(|memory| memory.top_modal_layer().is_none());
        is_free && ui.input_mut(|input| !input.modifiers.command && input.consume_key(Modifiers::NONE, key))
    }

    /// False once it is dismissed.
    fn dialog(&mut self, title: &str, content: impl FnOnce(&mut Ui)) -> bool {
        let ui = self.this();
        let dialog =
            Modal::new(Id::unique(title)).frame(Frame::popup(ui.style()).inner_margin(20).corner_radius(10));
        let shown = dialog.show(ui.ctx(), |ui| {
            ui.set_width(460.0);
            ui.spacing_mut().item_spacing.y = 10.0;
            ui.say(title, 17.0, palette(ui).strong);
            content(ui);
        });
        !shown.should_close()
    }

    /// A dialog's last line. True if `words` was pressed.
    fn confirm(&mut self, words: &str, is_enabled: bool) -> bool {
        let mut is_confirmed = false;
        let buttons = |ui: &mut Ui| {
            is_confirmed = ui.primary(words, is_enabled).clicked();
            if ui.add(Button::new("Cancel").min_size(vec2(84.0, 30.0))).clicked() {
                ui.close();
            }
        };
        self.split(30.0, buttons, |_| {});
        is_confirmed
    }

    /// A dialog that asks for one line of text. It gives the text once, and is then closed.
    fn ask(&mut self, draft: &mut Option<String>, [title, advice, name, verb]: [&str; 4]) -> Option<String> {
        let (line, mut is_sent) = (draft.as_mut()?, false);
        let stays = self.dialog(title, |ui| {
            ui.note(advice);
            let field = ui.field(
                name,
                TextEdit::singleline(line).hint_text(name).char_limit(2000).desired_width(f32::INFINITY),
            );
            let was_entered = field.lost_focus() && ui.input(|input| input.key_pressed(Key::Enter));
            if ui.memory(|memory| memory.focused().is_none()) {
                field.request_focus();
            }
            let is_given = !line.trim().is_empty();
            is_sent = ui.confirm(verb, is_given) || (was_entered && is_given);
        });
        draft.take_if(|_| is_sent || !stays).filter(|_| is_sent).map(|line| line.trim().to_owned())
    }

    fn state_chip(&mut self, session: &Session) -> Response {
        let colours = palette(self.this());
        let (icon, colour) = match session.state {
            SessionState::Starting => (icon::WAITING, colours.quiet),
            SessionState::Running => (icon::PLAY, colours.good),
            SessionState::Held => (icon::INBOX, colours.caution),
            SessionState::Frozen => (icon::FROZEN, colours.bad),
            SessionState::TakenOver => (icon::HAND, colours.link),
            SessionState::Ended => (icon::STOP, colours.quiet),
        };
        self.chip(icon, &text::sentence(&session.state.as_str().replace('_', " ")), colour)
    }
}

impl Widgets for Ui {
    fn this(&mut self) -> &mut Ui {
        self
    }
}

pub fn icon_text(icon: &str) -> WidgetText {
    LayoutJob::simple_singleline(icon.into(), icon_font(14.0), Color32::PLACEHOLDER).into()
}

pub fn named(ui: &Ui, response: Response, name: &str) -> Response {
    ui.ctx().accesskit_node_builder(response.id, |node| node.set_label(name));
    response
}

/// What a person knows a session by.
pub fn title_of(session: &Session) -> &str {
    session.key.as_deref().or(session.labels.values().next().map(String::as_str)).unwrap_or(&session.id)
}

/// The row that the arrow keys lead to from `current`.
pub fn stepped(ui: &mut Ui, current: Option<usize>, count: usize) -> Option<usize> {
    let step = [(Key::ArrowDown, 1), (Key::ArrowUp, -1)].into_iter().find(|(key, _)| ui.shortcut(*key))?.1;
    ui.memory_mut(|memory| memory.move_focus(eframe::egui::FocusDirection::None));
    Some(current.map_or(0, |row| row.saturating_add_signed(step)).min(count.checked_sub(1)?))
}

/// Where an arrow key with Shift points.
pub fn shifted_arrow(ui: &Ui) -> Vec2 {
    let arrows = [
        (Key::ArrowLeft, Vec2::LEFT),
        (Key::ArrowRight, Vec2::RIGHT),
        (Key::ArrowUp, Vec2::UP),
        (Key::ArrowDown, Vec2::DOWN),
    ];
    let is_pressed =
        |key| !ui.ctx().text_edit_focused() && ui.input_mut(|input| input.consume_key(Modifiers::SHIFT, key));
    arrows.into_iter().find(|(key, _)| is_pressed(*key)).map_or(Vec2::ZERO, |(_, way)| way)
}
