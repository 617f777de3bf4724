//! The request or the file that would leave the guest.

use deskgate_api::{Evidence, visible};
use eframe::egui::text::{LayoutJob, TextFormat};
use eframe::egui::{Key, Label, Modifiers, ScrollArea, TextStyle, Ui, vec2};

use crate::text;
use crate::theme::{self, palette};
use crate::widgets::Widgets;

/// A longer line goes on in the next, so that nothing lies out of sight to the right.
const LINE_CHARACTERS: usize = 72;

pub struct Payload {
    title: &'static str,
    lines: Vec<String>,
}

impl Payload {
    pub fn of(evidence: &Evidence, file_start: Option<&str>) -> Option<Self> {
        let (title, parts) = match (&evidence.request, &evidence.file, file_start) {
            (Some(request), ..) => {
                let call = |call: &deskgate_api::RpcCall| match call.params.as_array() {
                    Some(params) => {
                        params.iter().fold(visible(&call.method), |text, param| format!("{text}\n  {param}"))
                    }
                    None => format!("{}\n  {}", visible(&call.method), call.params),
                };
                let head = visible(&format!("{} {}", request.method, request.path));
                (
                    "The request. Source: the wire",
                    [head]
                        .into_iter()
                        .chain(request.calls.iter().map(call))
                        .chain(request.body.clone())
                        .collect(),
                )
            }
            (_, Some(file), Some(start)) if start.len() as u64 == file.bytes => {
                ("The file", vec![start.to_owned()])
            }
            (_, Some(_), Some(start)) => (
                "Part of the file, as text. Save all of it with deskgate approval --save-file",
                vec![start.to_owned()],
            ),
            (_, Some(_), None) => ("The file shows only to a reviewer, while it waits", Vec::new()),
            _ => return None,
        };
        let broken = |line: &str| {
            visible(line)
                .chars()
                .collect::<Vec<_>>()
                .chunks(LINE_CHARACTERS)
                .map(String::from_iter)
                .collect::<Vec<_>>()
        };
        Some(Self { title, lines: parts.iter().flat_map(|part| part.lines()).flat_map(broken).collect() })
    }

    pub fn ui(&self, ui: &mut Ui) {
        ui.note(self.title);
        theme::panel(ui).corner_radius(6).inner_margin(8).show(ui, |ui| {
            ui.spacing_mut().item_spacing.y = 2.0;
            let height = ui.text_style_height(&TextStyle::Monospace);
            ScrollArea::both().id_salt("payload").auto_shrink(false).show_rows(
                ui,
                height,
                self.lines.len(),
                |ui, rows| {
                    for (key, pages) in [(Key::PageDown, -0.8), (Key::PageUp, 0.8)] {
                        if ui.input_mut(|input| input.consume_key(Modifiers::SHIFT, key)) {
                            ui.scroll_with_delta(vec2(0.0, pages * ui.clip_rect().height()));
                        }
                    }
                    for line in &self.lines[rows] {
                        let (mut job, font) =
                            (LayoutJob::default(), TextStyle::Monospace.resolve(ui.style()));
                        text::append(
                            &mut job,
                            &text::drawable(ui, line),
                            TextFormat::simple(font, palette(ui).text),
                            &[],
                        );
                        ui.add(Label::new(job).extend());
                    }
                },
            );
        });
    }
}
