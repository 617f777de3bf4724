//! Screens as textures, with marks on them.

use deskgate_api::Rect;
use deskgate_recordings::Frame;
use eframe::egui::{
    self, Color32, ColorImage, Context, Image, Stroke, StrokeKind, TextureHandle, TextureOptions, Ui, Vec2,
    pos2, vec2,
};

pub fn image_of(frame: &Frame) -> ColorImage {
    ColorImage::from_rgb([frame.size().width as usize, frame.size().height as usize], frame.rgb())
}

pub struct Picture {
    full: TextureHandle,
    /// For drawing small: the renderer has no mipmaps, and skipped pixels make digits unreadable.
    half: TextureHandle,
}

fn halved(image: &ColorImage) -> ColorImage {
    let [width, height] = [image.width(), image.height()].map(|side| side.div_ceil(2));
    let average = |index: usize| {
        let (x, y) = (index % width * 2, index / width * 2);
        let pixel = |x: usize, y: usize| image[(x.min(image.width() - 1), y.min(image.height() - 1))];
        let square = [pixel(x, y), pixel(x + 1, y), pixel(x, y + 1), pixel(x + 1, y + 1)];
        let [red, green, blue] = [0, 1, 2]
            .map(|part| (square.iter().map(|colour| u16::from(colour[part])).sum::<u16>() / 4) as u8);
        Color32::from_rgb(red, green, blue)
    };
    ColorImage::new([width, height], (0..width * height).map(average).collect())
}

/// Where a picture was drawn.
pub struct Placed {
    area: egui::Rect,
    scale: f32,
}

fn points(area: Rect) -> egui::Rect {
    egui::Rect::from_min_size(pos2(area.x as f32, area.y as f32), vec2(area.width as f32, area.height as f32))
}

impl Picture {
    pub fn new(context: &Context, image: ColorImage) -> Self {
        let load = |image| context.load_texture("screen", image, TextureOptions::LINEAR);
        Self { half: load(halved(&image)), full: load(image) }
    }

    /// As large as fits in `space`, but never above one point for each pixel.
    pub fn fitted_ui(&self, ui: &mut Ui, space: Vec2, name: &str) -> Placed {
        let size = self.full.resolution_vec2();
        let scale = (space / size).min_elem().clamp(0.01, 1.0);
        let texture = if scale * ui.pixels_per_point() < 0.55 { &self.half } else { &self.full };
        Placed {
            area: ui.add(Image::new((texture.id(), size * scale)).corner_radius(3).alt_text(name)).rect,
            scale,
        }
    }

    pub fn crop_ui(&self, ui: &mut Ui, area: Rect) {
        let whole = self.full.resolution_vec2();
        let area = points(area).intersect(egui::Rect::from_min_size(pos2(0.0, 0.0), whole));
        if area.is_positive() {
            let part = egui::Rect::from_min_max(
                (area.min.to_vec2() / whole).to_pos2(),
                (area.max.to_vec2() / whole).to_pos2(),
            );
            let scale = (ui.available_width() / area.width()).min(1.0);
            ui.add(
                Image::new((self.full.id(), area.size() * scale))
                    .uv(part)
                    .alt_text("The pixels that were read"),
            );
        }
    }
}

impl Placed {
    pub fn mark(&self, ui: &Ui, area: Rect, colour: Color32, width: f32) {
        let area = (points(area) * self.scale).translate(self.area.min.to_vec2());
        ui.painter_at(self.area.expand(width + 1.0)).rect(
            area,
            2,
            colour.gamma_multiply(0.12),
            Stroke::new(width, colour),
            StrokeKind::Outside,
        );
    }
}
