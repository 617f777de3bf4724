//! The operator's source document, page by page.

use deskgate_recordings::Frame;
use eframe::egui::{Key, Sense, Ui};

use crate::icon;
use crate::picture::{PanZoom, Picture};
use crate::theme::palette;
use crate::widgets::Widgets;

#[derive(Default)]
pub struct DocumentView {
    page: usize,
    shown: Option<Picture>,
    pan_zoom: PanZoom,
}

impl DocumentView {
    pub fn ui(&mut self, ui: &mut Ui, name: &str, pages: &[Frame]) {
        let mut step = usize::from(ui.shortcut(Key::P));
        let turning = |ui: &mut Ui| {
            if pages.len() > 1 {
                step += usize::from(ui.tool(icon::NEXT, "Next page (P)").clicked());
                ui.say_briefly(&format!("{} of {}", self.page + 1, pages.len()), 12.0, palette(ui).quiet);
                step += usize::from(ui.tool(icon::PREVIOUS, "Previous page").clicked()) * (pages.len() - 1);
            }
        };
        ui.split(26.0, turning, |ui| {
            _ = ui.say_briefly(&format!("{name}, from the operator"), 12.0, palette(ui).quiet)
        });
        if step > 0 {
            *self = Self { page: (self.page + step) % pages.len(), ..Self::default() };
        }
        let picture = self.shown.get_or_insert_with(|| Picture::new(ui.ctx(), &pages[self.page]));
        let placed = self.pan_zoom.show(
            ui,
            ui.available_rect_before_wrap(),
            picture,
            "The source document",
            Sense::click_and_drag(),
        );
        self.pan_zoom.follow_pointer(ui, &placed);
    }
}
