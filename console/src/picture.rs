//! Screens as textures, and a window onto one that can be zoomed and moved.

use deskgate_api::{Point, Rect as Pixels, Size};
use deskgate_recordings::Frame;
use eframe::egui::accesskit::Role;
use eframe::egui::{
    Align2, Color32, ColorImage, Context, FontId, Image, Painter, Pos2, Rect, Response, Sense, Shape, Stroke,
    StrokeKind, TextureFilter, TextureHandle, TextureOptions, Ui, Vec2, WidgetInfo, pos2, vec2,
};

const SHARP: TextureOptions =
    TextureOptions { magnification: TextureFilter::Nearest, ..TextureOptions::LINEAR };
/// A narrower picture has been shrunk already.
const SMALL_WIDTH: u32 = 640;
const MAX_ZOOM: f32 = 8.0;

pub fn rect_of(area: Pixels) -> Rect {
    Rect::from_min_size(pos2(area.x as f32, area.y as f32), vec2(area.width as f32, area.height as f32))
}

#[derive(Clone)]
pub struct Picture {
    size: Vec2,
    full: TextureHandle,
    /// For drawing small: not every renderer has mipmaps, and skipped pixels make digits unreadable.
    half: TextureHandle,
}

impl Picture {
    pub fn new(context: &Context, frame: &Frame) -> Self {
        let Size { width, height } = frame.size();
        let shrink = width.max(height).div_ceil(context.input(|input| input.max_texture_side) as u32);
        let load = |frame: &Frame, options| {
            let size = [frame.size().width as usize, frame.size().height as usize];
            context.load_texture("screen", ColorImage::from_rgb(size, frame.rgb()), options)
        };
        let full = if shrink > 1 { load(&frame.shrunk(shrink), SHARP) } else { load(frame, SHARP) };
        let half = if width < SMALL_WIDTH {
            full.clone()
        } else {
            load(&frame.shrunk(2 * shrink), TextureOptions::LINEAR)
        };
        Self { size: vec2(width as f32, height as f32), full, half }
    }

    pub fn aspect_ratio(&self) -> f32 {
        self.size.x / self.size.y
    }

    pub fn crop_ui(&self, ui: &mut Ui, area: Pixels, name: &str) {
        let area = rect_of(area).intersect(Rect::from_min_size(Pos2::ZERO, self.size));
        if area.is_positive() {
            let part = Rect::from_min_max(
                (area.min.to_vec2() / self.size).to_pos2(),
                (area.max.to_vec2() / self.size).to_pos2(),
            );
            let scale = (ui.available_width() / area.width()).min(120.0 / area.height()).min(1.0);
            ui.add(Image::new((self.full.id(), area.size() * scale)).uv(part).alt_text(name));
        }
    }
}

/// Which part of a screen is on view. Several pictures can share one.
#[derive(Default)]
pub struct PanZoom {
    /// The monitor's pixels for each of the screen's; `None` fits the whole screen.
    pub zoom: Option<f32>,
    /// The middle of the view, in the screen's pixels.
    pub centre: Pos2,
}

/// Where a picture was drawn.
pub struct Placed {
    pub response: Response,
    /// The whole picture, of which only the painter's part shows.
    pub area: Rect,
    pub painter: Painter,
    scale: f32,
}

impl PanZoom {
    pub fn show(&self, ui: &mut Ui, room: Rect, picture: &Picture, name: &str, sense: Sense) -> Placed {
        let density = ui.pixels_per_point();
        // Enlarged by a fraction, the pixels would come out uneven.
        let fitted = (room.size() / picture.size).min_elem().max(0.01) * density;
        let scale = self.zoom.unwrap_or(if fitted > 1.0 { fitted.floor() } else { fitted }) / density;
        let slack = ((picture.size * scale - room.size()) / 2.0).max(Vec2::ZERO);
        let shift = ((picture.size / 2.0 - self.centre.to_vec2()) * scale).clamp(-slack, slack);
        let corner = ((room.center() + shift - picture.size * scale / 2.0) * density).round() / density;
        let area = Rect::from_min_size(corner, picture.size * scale);

        let response = ui.interact(area.intersect(room), ui.scope_id().with(name), sense);
        response.widget_info(|| WidgetInfo::labeled(Role::Image, true, name));
        let placed = Placed { painter: ui.painter_at(response.rect), response, area, scale };
        placed.paint(picture, Rect::EVERYTHING);
        ui.painter().rect_stroke(
            placed.response.rect,
            0,
            (1.0, crate::theme::palette(ui).line),
            StrokeKind::Outside,
        );
        placed
    }

    /// Dragging moves the picture, the wheel zooms, and a double click goes to real pixels and back.
    pub fn follow_pointer(&mut self, ui: &Ui, placed: &Placed) {
        let (response, in_pixels) =
            (&placed.response, |at: Pos2| ((at - placed.area.min) / placed.scale).to_pos2());
        let Some(at) = response.hover_pos().or(response.interact_pointer_pos()) else { return };
        let factor = ui.input(|input| input.zoom_delta() * (input.smooth_scroll_delta.y / 300.0).exp());
        if response.double_clicked() {
            *self = Self { zoom: self.zoom.is_none().then_some(1.0), centre: in_pixels(at) };
        } else if factor != 1.0 {
            let zoom = (placed.scale * ui.pixels_per_point() * factor).min(MAX_ZOOM);
            let centre = in_pixels(at) + (response.rect.center() - at) * ui.pixels_per_point() / zoom;
            *self = Self {
                zoom: (factor > 1.0 || !response.rect.expand(1.0).contains_rect(placed.area)).then_some(zoom),
                centre,
            };
        } else if response.dragged() {
            self.centre = in_pixels(response.rect.center() - response.drag_delta());
        }
    }
}

impl Placed {
    /// Draws `picture` in the same place, within `part`.
    pub fn paint(&self, picture: &Picture, part: Rect) {
        let texture =
            if self.scale * self.painter.pixels_per_point() < 0.55 { &picture.half } else { &picture.full };
        let area = Rect::from_min_size(self.area.min, picture.size * self.scale);
        self.painter.with_clip_rect(part).image(
            texture.id(),
            area,
            Rect::from_min_max(Pos2::ZERO, pos2(1.0, 1.0)),
            Color32::WHITE,
        );
    }

    pub fn on_monitor(&self, area: Pixels) -> Rect {
        (rect_of(area) * self.scale).translate(self.area.min.to_vec2())
    }

    pub fn pixel_at(&self, at: Pos2) -> Point {
        let Vec2 { x, y } = ((at - self.area.min) / self.scale)
            .clamp(Vec2::ZERO, self.area.size() / self.scale - Vec2::splat(0.5));
        Point { x: x as i32, y: y as i32 }
    }

    pub fn mark(&self, area: Pixels, colour: Color32, width: f32) {
        self.painter.rect(
            self.on_monitor(area),
            2,
            colour.gamma_multiply(0.1),
            Stroke::new(width, colour),
            StrokeKind::Outside,
        );
    }

    /// Above the area, where there is room.
    pub fn tag(&self, area: Pixels, words: &str, fill: Color32, colour: Color32) {
        let (area, galley) = (
            self.on_monitor(area),
            self.painter.layout_no_wrap(words.into(), FontId::proportional(12.0), colour),
        );
        let size = galley.size() + vec2(10.0, 2.0);
        let tag = match area.top() - size.y > self.area.top() {
            true => Align2::LEFT_BOTTOM.anchor_size(area.left_top() - vec2(2.0, 1.0), size),
            false => Align2::LEFT_TOP.anchor_size(area.left_bottom() + vec2(-2.0, 1.0), size),
        };
        let tag = tag.translate(vec2((self.area.right() - tag.right()).min(0.0), 0.0));
        self.painter.rect_filled(tag, 3, fill);
        self.painter.galley(tag.min + vec2(5.0, 1.0), galley, colour);
    }

    pub fn pointer(&self, Point { x, y }: Point) {
        let tip = self.on_monitor(Pixels { x, y, width: 1, height: 1 }).center();
        self.painter.circle(
            tip,
            11.0,
            crate::theme::ACCENT.gamma_multiply(0.25),
            (1.5, crate::theme::ACCENT),
        );
        let arrow = [vec2(0.0, 0.0), vec2(11.0, 11.0), vec2(0.0, 15.5)].map(|corner| tip + corner);
        self.painter.add(Shape::convex_polygon(arrow.into(), Color32::WHITE, (1.2, Color32::BLACK)));
    }

    /// Dims the picture, and writes across it.
    pub fn veil(&self, words: &str) {
        let area = self.response.rect;
        self.painter.rect_filled(area, 0, Color32::from_black_alpha(170));
        self.painter.text(
            area.center(),
            Align2::CENTER_CENTER,
            words,
            FontId::proportional((area.width() / 24.0).clamp(12.0, 22.0)),
            Color32::WHITE,
        );
    }
}
