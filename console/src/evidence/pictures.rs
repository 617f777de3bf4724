//! What is fetched to go with the evidence.

use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::{Evidence, FaintText};
use deskgate_recordings::Frame;
use eframe::egui::Context;

use crate::picture::Picture;

pub struct Pictures {
    pub before: Option<Picture>,
    pub now: Option<Picture>,
    /// The start of a file that waits to leave.
    pub file: Option<String>,
    /// The pages of the source document.
    pub pages: Vec<Frame>,
    /// Each of the evidence's faint texts, enhanced.
    pub faint: Vec<Option<Picture>>,
}

impl Pictures {
    pub fn new(
        context: &Context,
        evidence: &Evidence,
        screens: [Option<Frame>; 2],
        file: Option<String>,
        pages: Vec<Frame>,
    ) -> Self {
        let [before, now] = screens.map(|screen| Some(Picture::new(context, &screen?)));
        let enhanced = |faint: &FaintText| {
            Some(Picture::new(
                context,
                &Frame::from_png(&BASE64_STANDARD.decode(&faint.enhanced).ok()?).ok()?,
            ))
        };
        Self { before, now, file, pages, faint: evidence.faint_texts.iter().map(enhanced).collect() }
    }
}
