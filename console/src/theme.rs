//! Colours by their role, and type.

use std::sync::Arc;

use eframe::egui::{
    Color32, Context, FontData, FontDefinitions, FontFamily, FontId, Frame, Shadow, Stroke, TextStyle, Theme,
    Ui, style, vec2,
};

pub struct Palette {
    pub canvas: Color32,
    pub panel: Color32,
    pub raised: Color32,
    pub hover: Color32,
    pub line: Color32,
    pub quiet: Color32,
    pub text: Color32,
    pub strong: Color32,
    pub link: Color32,
    pub caution: Color32,
    pub good: Color32,
    pub bad: Color32,
}

const fn rgb(hex: u32) -> Color32 {
    let [_, red, green, blue] = hex.to_be_bytes();
    Color32::from_rgb(red, green, blue)
}

const DARK: Palette = Palette {
    canvas: rgb(0x0c0d0f),
    panel: rgb(0x141518),
    raised: rgb(0x212328),
    hover: rgb(0x2c2f35),
    line: rgb(0x2a2c31),
    quiet: rgb(0x989ca5),
    text: rgb(0xd2d5db),
    strong: rgb(0xffffff),
    link: rgb(0x74a9ff),
    caution: rgb(0xf7b241),
    good: rgb(0x55cc85),
    bad: rgb(0xff7a84),
};

const LIGHT: Palette = Palette {
    canvas: rgb(0xf1f2f5),
    panel: rgb(0xffffff),
    raised: rgb(0xe8eaee),
    hover: rgb(0xdcdfe5),
    line: rgb(0xdadde3),
    quiet: rgb(0x5a606b),
    text: rgb(0x2a2e36),
    strong: rgb(0x07090d),
    link: rgb(0x1757c2),
    caution: rgb(0x8a5000),
    good: rgb(0x146c39),
    bad: rgb(0xb81c2c),
};

pub const ACCENT: Color32 = rgb(0x1f66dd);
/// These lie on a guest's screen, and so do not follow the theme.
pub const CHANGE_MARK: Color32 = rgb(0xf29400);
pub const TARGET_MARK: Color32 = rgb(0xe5283c);

pub fn palette(ui: &Ui) -> &'static Palette {
    if ui.visuals().dark_mode { &DARK } else { &LIGHT }
}

/// Apart from the text's family, so that no field value can draw an icon.
pub fn icon_font(size: f32) -> FontId {
    FontId::new(size, FontFamily::Name("icons".into()))
}

pub fn panel(ui: &Ui) -> Frame {
    Frame::NONE.fill(palette(ui).panel).inner_margin(12)
}

pub fn canvas(ui: &Ui) -> Frame {
    Frame::NONE.fill(palette(ui).canvas).inner_margin(12)
}

pub fn apply(context: &Context) {
    let mut fonts = FontDefinitions::default();
    let files: [(_, &[u8], _); 2] = [
        ("Inter", include_bytes!("../assets/Inter-Medium.otf"), FontFamily::Proportional),
        ("Phosphor", include_bytes!("../assets/Phosphor-Bold.ttf"), icon_font(0.0).family),
    ];
    for (name, bytes, family) in files {
        fonts.font_data.insert(name.into(), Arc::new(FontData::from_static(bytes)));
        fonts.families.entry(family).or_default().insert(0, name.into());
    }
    context.set_fonts(fonts);
    for (theme, colours) in [(Theme::Dark, DARK), (Theme::Light, LIGHT)] {
        context.style_mut_of(theme, |style| restyle(style, &colours));
    }
}

fn restyle(style: &mut style::Style, colours: &Palette) {
    for (role, size) in [
        (TextStyle::Body, 13.0),
        (TextStyle::Button, 13.0),
        (TextStyle::Small, 11.5),
        (TextStyle::Heading, 19.0),
    ] {
        style.text_styles.insert(role, FontId::proportional(size));
    }
    style.text_styles.insert(TextStyle::Monospace, FontId::monospace(12.0));
    let spacing = &mut style.spacing;
    (spacing.item_spacing, spacing.button_padding, spacing.interact_size.y) =
        (vec2(8.0, 6.0), vec2(10.0, 5.0), 26.0);
    spacing.scroll = style::ScrollStyle { bar_width: 6.0, ..style::ScrollStyle::solid() };
    style.animation_time = 0.0;

    let visuals = &mut style.visuals;
    (visuals.panel_fill, visuals.window_fill, visuals.extreme_bg_color) =
        (colours.panel, colours.panel, colours.canvas);
    (visuals.window_stroke, visuals.window_corner_radius) = (Stroke::new(1.0, colours.line), 8.into());
    visuals.popup_shadow =
        Shadow { offset: [0, 10], blur: 36, spread: 0, color: Color32::from_black_alpha(70) };
    visuals.selection = style::Selection {
        bg_fill: colours.link.gamma_multiply(0.25),
        stroke: Stroke::new(1.0, colours.link),
    };
    (visuals.weak_text_color, visuals.slider_trailing_fill) =
        (Some(colours.quiet.gamma_multiply(0.7)), false);
    // A blinking caret would repaint the window for as long as a field has the focus.
    visuals.text_cursor.blink = false;
    let widgets = &mut visuals.widgets;
    for (widget, fill, text, edge) in [
        (&mut widgets.noninteractive, colours.panel, colours.text, colours.line),
        (&mut widgets.inactive, colours.raised, colours.text, colours.line),
        (&mut widgets.hovered, colours.hover, colours.strong, colours.hover),
        (&mut widgets.open, colours.hover, colours.strong, colours.hover),
        (&mut widgets.active, colours.hover, colours.strong, colours.link),
    ] {
        (widget.bg_fill, widget.weak_bg_fill, widget.fg_stroke.color) = (fill, fill, text);
        (widget.bg_stroke, widget.corner_radius, widget.expansion) = (Stroke::new(1.0, edge), 5.into(), 0.0);
    }
}
