//! The operator's source document, page by page. It opens as wide as its print allows.

use deskgate_client::Client;
use deskgate_recordings::Frame;
use eframe::egui::{Key, Modifiers, Pos2, Rect, Sense, Ui, Vec2, pos2};

use crate::icon;
use crate::picture::{PanZoom, Picture, rect_of};
use crate::theme::palette;
use crate::widgets::{Widgets, named, shifted_arrow};

const ZOOM_STEP: f32 = 1.25;
const MARGIN_PIXELS: f32 = 24.0;
/// A pixel that is darker than this in any colour is print.
const PAPER: u8 = 200;
/// At first, a page is at most this many points high: about its size on paper.
const FIRST_HEIGHT: f32 = 1100.0;

pub async fn fetch_pages(client: &Client, session: &str, count: u32) -> anyhow::Result<Vec<Frame>> {
    let mut pages = Vec::new();
    for page in 1..=count {
        pages.push(Frame::from_png(&client.document_page(session, page).await?)?);
    }
    Ok(pages)
}

/// The page without its empty margins.
fn print_area(page: &Frame) -> Rect {
    let (whole, mut area) = (rect_of(page.size().into()), Rect::NOTHING);
    for (y, row) in page.rgb().chunks(3 * page.size().width as usize).enumerate() {
        let ends =
            [row.iter().position(|value| *value < PAPER), row.iter().rposition(|value| *value < PAPER)];
        ends.into_iter().flatten().for_each(|x| area.extend_with(pos2((x / 3) as f32, y as f32)));
    }
    if area.is_positive() { area.expand(MARGIN_PIXELS).intersect(whole) } else { whole }
}

#[derive(Default)]
pub struct DocumentView {
    page: usize,
    /// The page, and its print.
    shown: Option<(Picture, Rect)>,
    /// Points for each of its pixels, and the pixel in the middle. `None` fits the print's width.
    view: Option<(f32, Pos2)>,
}

impl DocumentView {
    pub fn ui(&mut self, ui: &mut Ui, name: &str, pages: &[Frame]) {
        let mut step = usize::from(ui.shortcut(Key::P));
        let (mut larger, mut smaller) =
            (ui.shortcut(Key::Plus) || ui.shortcut(Key::Equals), ui.shortcut(Key::Minus));
        let (mut whole, mut wide) =
            if ui.shortcut(Key::Z) { (self.view.is_none(), self.view.is_some()) } else { (false, false) };
        let tools = |ui: &mut Ui| {
            for (pressed, words, name) in [
                (&mut larger, "+", "Larger (plus)"),
                (&mut smaller, "−", "Smaller (minus)"),
                (&mut whole, "Page", "Fit the page (Z)"),
                (&mut wide, "Width", "Fit the width (Z)"),
            ] {
                let button = ui.button(words).on_hover_text(name);
                *pressed |= named(ui, button, name).clicked();
            }
            if pages.len() > 1 {
                step += usize::from(ui.tool(icon::NEXT, "Next page (P)").clicked());
                ui.say_briefly(&format!("{} of {}", self.page + 1, pages.len()), 12.0, palette(ui).quiet);
                step += usize::from(ui.tool(icon::PREVIOUS, "Previous page").clicked()) * (pages.len() - 1);
            }
        };
        ui.split(26.0, tools, |ui| {
            _ = ui.say_briefly(&format!("{name}, from the operator"), 12.0, palette(ui).quiet)
        });
        if step > 0 {
            *self = Self { page: (self.page + step) % pages.len(), ..Self::default() };
        }
        let (page, room) = (&pages[self.page], ui.available_rect_before_wrap());
        let (picture, print) =
            self.shown.get_or_insert_with(|| (Picture::new(ui.ctx(), page), print_area(page)));
        let size = rect_of(page.size().into()).size();
        let least = (room.size() / size).min_elem().max(0.01);
        self.view = if whole { Some((least, Pos2::ZERO)) } else { self.view.filter(|_| !wide) };
        let (scale, centre) = self.view.unwrap_or_else(|| {
            let scale = (room.width() / print.width()).min(FIRST_HEIGHT / size.y).max(least);
            // A slightly smaller page is better than a last line that is cut off.
            let scale = Some(room.height() / print.height())
                .filter(|all| (0.7 * scale..scale).contains(all))
                .unwrap_or(scale);
            (scale, pos2(print.center().x, print.top() + room.height() / scale / 2.0))
        });
        let pan_zoom = PanZoom { zoom: Some(scale * ui.pixels_per_point()), centre };
        let placed = pan_zoom.show(ui, room, picture, "The source document", Sense::click_and_drag());

        let (wheel, pinch) = match placed.response.contains_pointer() {
            true => ui.input(|input| (input.smooth_scroll_delta, input.zoom_delta())),
            false => (Vec2::ZERO, 1.0),
        };
        let mut moved = shifted_arrow(ui) * room.height() / 4.0 - wheel - placed.response.drag_delta();
        for (key, pages) in [(Key::PageDown, 0.8), (Key::PageUp, -0.8)] {
            moved.y += f32::from(ui.input_mut(|input| input.consume_key(Modifiers::SHIFT, key)))
                * pages
                * room.height();
        }
        let factor = pinch * ZOOM_STEP.powi(i32::from(larger) - i32::from(smaller));
        if moved != Vec2::ZERO || factor != 1.0 {
            let middle = (room.center() + moved - placed.area.min) / scale;
            self.view = Some(((scale * factor).clamp(least, least.max(4.0)), middle.to_pos2()));
            ui.ctx().request_repaint();
        }
    }
}
