//! Colours, type and the few widgets that every view shares.

use std::sync::Arc;

use deskgate_api::visible;
use eframe::egui::{
    self, Color32, Context, FontData, FontDefinitions, FontFamily, FontId, Frame, Label, RichText, Stroke,
    TextStyle, Ui, vec2,
};

pub const CANVAS: Color32 = Color32::from_rgb(14, 15, 17);
pub const PANEL: Color32 = Color32::from_rgb(22, 23, 26);
pub const RAISED: Color32 = Color32::from_rgb(34, 36, 41);
pub const LINE: Color32 = Color32::from_rgb(46, 48, 54);
pub const QUIET: Color32 = Color32::from_rgb(150, 154, 163);
pub const TEXT: Color32 = Color32::from_rgb(212, 215, 221);
pub const BRIGHT: Color32 = Color32::WHITE;
pub const ACCENT: Color32 = Color32::from_rgb(37, 99, 214);
pub const CHANGED: Color32 = Color32::from_rgb(245, 166, 35);
pub const GOOD: Color32 = Color32::from_rgb(74, 196, 120);
pub const BAD: Color32 = Color32::from_rgb(245, 95, 105);
pub const TARGET: Color32 = Color32::from_rgb(229, 40, 60);

pub const BARE: Frame = Frame { fill: CANVAS, ..Frame::NONE };

pub fn padded(fill: Color32) -> Frame {
    Frame::NONE.fill(fill).inner_margin(14)
}

pub fn apply(context: &Context) {
    let mut fonts = FontDefinitions::default();
    fonts.font_data.insert(
        "Inter".into(),
        Arc::new(FontData::from_static(include_bytes!("../assets/Inter-Medium.otf"))),
    );
    fonts.families.entry(FontFamily::Proportional).or_default().insert(0, "Inter".into());
    context.set_fonts(fonts);
    context.set_theme(egui::Theme::Dark);
    context.all_styles_mut(|style| {
        for (role, size) in [
            (TextStyle::Body, 13.0),
            (TextStyle::Button, 13.0),
            (TextStyle::Small, 11.5),
            (TextStyle::Heading, 19.0),
        ] {
            style.text_styles.insert(role, FontId::proportional(size));
        }
        style.spacing.item_spacing = vec2(8.0, 6.0);
        style.spacing.button_padding = vec2(10.0, 4.0);
        style.spacing.scroll = egui::style::ScrollStyle::solid();
        let visuals = &mut style.visuals;
        (visuals.panel_fill, visuals.extreme_bg_color, visuals.selection.bg_fill) = (PANEL, CANVAS, ACCENT);
        visuals.selection.stroke = Stroke::new(1.0, BRIGHT);
        visuals.slider_trailing_fill = true;
        visuals.widgets.noninteractive.bg_stroke = Stroke::new(1.0, LINE);
        visuals.widgets.noninteractive.fg_stroke.color = TEXT;
        visuals.widgets.inactive.fg_stroke.color = TEXT;
        visuals.widgets.inactive.weak_bg_fill = RAISED;
    });
}

/// Untrusted text, in a colour.
pub fn text(text: &str, colour: Color32) -> RichText {
    RichText::new(visible(text)).color(colour)
}

pub fn section_ui(ui: &mut Ui, title: &str) {
    ui.add_space(8.0);
    ui.label(text(title, QUIET).small());
}

pub fn notice_ui(ui: &mut Ui, message: &str, colour: Color32) {
    Frame::NONE.fill(colour.gamma_multiply(0.14)).corner_radius(4).inner_margin(vec2(10.0, 6.0)).show(
        ui,
        |ui| {
            ui.set_width(ui.available_width());
            ui.add(Label::new(text(message, colour)).wrap());
        },
    );
}

pub fn empty_ui(ui: &mut Ui, message: &str) {
    ui.centered_and_justified(|ui| ui.label(text(message, QUIET)));
}

/// As `m:ss`.
pub fn clock(seconds: f64) -> String {
    let whole = seconds.max(0.0) as u64;
    format!("{}:{:02}", whole / 60, whole % 60)
}
