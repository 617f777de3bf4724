//! Frames on the page. Each is embedded once, however often it is shown.

use std::collections::BTreeSet;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::Rect;
use deskgate_recordings::Recording;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageEncoder};
use maud::{Markup, html};

use crate::export::ExportError;

const MAX_PICTURES: usize = 2000;

pub fn mark(class: &str, area: Rect) -> Markup {
    html! { rect.(class) x=(area.x) y=(area.y) width=(area.width) height=(area.height) {} }
}

#[derive(Default)]
pub struct Screens(BTreeSet<u64>);

impl Screens {
    /// `marks` are SVG shapes in the frame's pixels. With a `crop`, only that shows until it is clicked.
    pub fn show(
        &mut self,
        recording: &mut Recording,
        number: u64,
        crop: Option<Rect>,
        marks: Markup,
    ) -> Markup {
        if self.0.len() >= MAX_PICTURES && !self.0.contains(&number) {
            return html! { p.quiet { "Frame " (number) " is left out: the page is limited to " (MAX_PICTURES) " pictures." } };
        }
        let (size, crop) = match recording.frame(number) {
            Ok(frame) => (frame.size(), crop.and_then(|crop| frame.clip(crop))),
            Err(error) => return html! { p.bad { "Frame " (number) " cannot be read: " (error) } },
        };
        self.0.insert(number);
        html! {
            label {
                input type="checkbox" aria-label={ "Enlarge frame " (number) };
                svg.whole[crop.is_some()] viewBox={ "0 0 " (size.width) " " (size.height) } role="img" aria-label={ "Frame " (number) } {
                    use href={ "#frame" (number) } {}
                    (marks)
                }
                @if let Some(Rect { x, y, width, height }) = crop {
                    svg.crop viewBox={ (x) " " (y) " " (width) " " (height) } width=(width) aria-hidden="true" {
                        use href={ "#frame" (number) } {}
                        (marks)
                    }
                }
            }
        }
    }

    pub fn write_pictures(
        self,
        recording: &mut Recording,
        output: &mut impl Write,
    ) -> Result<(), ExportError> {
        output.write_all(b"<svg class=\"pictures\" aria-hidden=\"true\"><defs>")?;
        for number in self.0 {
            let (frame, mut png) = (recording.frame(number)?, Vec::new());
            let size = frame.size();
            PngEncoder::new_with_quality(&mut png, CompressionType::Default, FilterType::NoFilter)
                .write_image(frame.rgb(), size.width, size.height, ExtendedColorType::Rgb8)
                .map_err(std::io::Error::other)?;
            let picture = html! {
                image id={ "frame" (number) } width=(size.width) height=(size.height) href={ "data:image/png;base64," (BASE64_STANDARD.encode(png)) } {}
            };
            output.write_all(picture.0.as_bytes())?;
        }
        Ok(output.write_all(b"</defs></svg>\n")?)
    }
}
