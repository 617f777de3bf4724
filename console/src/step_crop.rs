//! The place where a step acted, with its control marked.

use deskgate_api::Rect;
use deskgate_recordings::Frame;
use deskgate_reports::story::Place;
use eframe::egui::{Context, Sense, Ui, vec2};

use crate::picture::{PanZoom, Picture};
use crate::theme::TARGET_MARK;

pub struct StepCrop {
    picture: Picture,
    /// In the picture's own pixels.
    control: Rect,
    height: f32,
}

impl StepCrop {
    pub fn new(context: &Context, screen: &Frame, Place { control, crop, .. }: Place) -> Option<Self> {
        let Rect { x, y, height, .. } = screen.clip(crop)?;
        let control = Rect { x: control.x.saturating_sub(x), y: control.y.saturating_sub(y), ..control };
        Some(Self { picture: Picture::new(context, &screen.cropped(crop)?), control, height: height as f32 })
    }

    pub fn ui(&self, ui: &mut Ui, words: &str) {
        let width = (self.height * self.picture.aspect_ratio()).min(ui.available_width());
        let (room, _) =
            ui.allocate_exact_size(vec2(width, width / self.picture.aspect_ratio()), Sense::hover());
        let placed = PanZoom::default().show(
            ui,
            room,
            &self.picture,
            &format!("The place of: {words:.100}"),
            Sense::hover(),
        );
        placed.mark(self.control, TARGET_MARK, 2.0);
    }
}
