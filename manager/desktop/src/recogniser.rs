//! Tells which of a profile's known screens a frame shows.

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use deskgate_api::{Point, Rect};
use deskgate_gate::profile::{Anchor, KnownScreen, Pattern, ScreenRules, bounds, seen_target};
use deskgate_helper_protocol::{Control, Target, role};
use deskgate_recordings::Frame;

use crate::ocr;

const MAX_REMEMBERED_TEXTS: usize = 1000;
const MAX_PICTURE_SIDE: u32 = 2048;
/// For each colour of each pixel, since a picture may have passed through an editor.
const TOLERANCE: u8 = 12;

enum Sign {
    Picture(Frame),
    Text(Pattern),
}

struct Candidate {
    name: String,
    screen: KnownScreen,
    /// Pictures first, since they cost less.
    signs: Vec<(Rect, Sign)>,
}

pub struct Recogniser {
    candidates: Vec<Candidate>,
    /// By the hash of the pixels, so that OCR runs only when an anchor's place changes.
    texts: Mutex<HashMap<blake3::Hash, String>>,
}

pub fn anchor_picture(png: &[u8]) -> Result<Frame> {
    let reader = image::ImageReader::with_format(std::io::Cursor::new(png), image::ImageFormat::Png);
    let (width, height) = reader.into_dimensions().context("it is not a PNG")?;
    ensure!(
        width.max(height) <= MAX_PICTURE_SIDE,
        "a picture is limited to {MAX_PICTURE_SIDE} pixels a side"
    );
    let picture = Frame::from_png(png)?;
    ensure!(
        picture.rgb().chunks(3).any(|pixel| pixel != &picture.rgb()[..3]),
        "it is all one colour, which many screens have"
    );
    Ok(picture)
}

fn whole(frame: &Frame) -> Rect {
    Rect { x: 0, y: 0, width: frame.size().width as i32, height: frame.size().height as i32 }
}

impl Recogniser {
    /// `None` if the rules know no screen.
    pub fn new(rules: Option<&ScreenRules>) -> Result<Option<Self>> {
        let mut candidates = Vec::new();
        for (name, screen) in rules.iter().flat_map(|rules| &rules.known) {
            let sign = |anchor: &Anchor| match anchor {
                Anchor::Text { text, region } => Ok((region.rect(), Sign::Text(text.0.clone()))),
                Anchor::Picture { x, y, png, .. } => anchor_picture(png).map(|picture| {
                    (Rect { x: x.0 as i32, y: y.0 as i32, ..whole(&picture) }, Sign::Picture(picture))
                }),
            };
            let mut signs = screen.get_ref().anchors.iter().map(sign).collect::<Result<Vec<_>>>()?;
            signs.sort_by_key(|(_, sign)| matches!(sign, Sign::Text(_)));
            candidates.push(Candidate { name: name.clone(), screen: screen.get_ref().clone(), signs });
        }
        Ok((!candidates.is_empty()).then(|| Self { candidates, texts: Mutex::default() }))
    }

    /// A frame that two screens fit is neither.
    pub async fn recognise(&self, frame: &Frame) -> Option<(&str, &KnownScreen)> {
        let mut fitting = Vec::new();
        'screens: for candidate in &self.candidates {
            for (area, sign) in &candidate.signs {
                let shows = match sign {
                    Sign::Text(pattern) => pattern.matches(&self.text_in(frame, *area).await?),
                    Sign::Picture(picture) => {
                        let mut colours = frame.rows(*area).flatten().zip(picture.rgb());
                        frame.clip(*area) == Some(*area) && colours.all(|(a, b)| a.abs_diff(*b) <= TOLERANCE)
                    }
                };
                if !shows {
                    continue 'screens;
                }
            }
            fitting.push((candidate.name.as_str(), &candidate.screen));
        }
        fitting.pop().filter(|_| fitting.is_empty())
    }

    /// `None` if OCR fails.
    async fn text_in(&self, frame: &Frame, area: Rect) -> Option<String> {
        let Some(area) = frame.clip(area) else { return Some(String::new()) };
        let mut hasher = blake3::Hasher::new();
        frame.rows(area).for_each(|row| _ = hasher.update(row));
        let key = hasher.update(&area.width.to_le_bytes()).finalize();
        if let Some(text) = self.texts.lock().expect("no holder panics").get(&key) {
            return Some(text.clone());
        }
        let text =
            ocr::text_in(frame, area).await.inspect_err(|error| tracing::warn!("OCR: {error:#}")).ok()??;
        let mut texts = self.texts.lock().expect("no holder panics");
        if texts.len() >= MAX_REMEMBERED_TEXTS {
            texts.clear();
        }
        Some(texts.entry(key).or_insert(text).clone())
    }

    pub async fn target(&self, frame: &Frame, pointer: Option<Point>) -> Target {
        seen_target(self.recognise(frame).await, whole(frame), pointer)
    }

    /// The screen and its regions.
    pub async fn controls(&self, frame: &Frame) -> Vec<Control> {
        let Some((name, screen)) = self.recognise(frame).await else { return Vec::new() };
        [screen.itself(name, whole(frame))].into_iter().chain(screen.region_controls()).collect()
    }

    pub async fn fields(&self, frame: &Frame) -> Vec<Control> {
        let mut fields = Vec::new();
        for (name, area) in
            self.recognise(frame).await.map(|(_, screen)| screen.field_areas()).unwrap_or_default()
        {
            let value = self.text_in(frame, area).await;
            fields.push(Control { role: role::TEXT.into(), name, value, bounds: bounds(area) });
        }
        fields
    }
}

#[cfg(test)]
mod tests {
    use deskgate_api::Size;
    use deskgate_gate::profile::Profile;

    use super::*;

    #[tokio::test]
    async fn a_screen_is_known_by_its_picture_in_its_place_unless_another_fits_too() {
        let with_dots = |width, dots: &[(i32, u8)]| {
            let mut frame = Frame::black(Size { width, height: 8 }).unwrap();
            for (x, shade) in dots {
                frame.rows_mut(Rect { x: *x, y: 2, width: 2, height: 2 }).for_each(|row| row.fill(*shade));
            }
            frame
        };
        let profile = b"image = 'x'\n[screen]\ndefault = 'hold'
            known.left.anchors = [{ picture = 'a', x = 0, y = 0 }]\nknown.right.anchors = [{ picture = 'a', x = 20, y = 0 }]";
        let mut rules = Profile::parse(profile).unwrap().screen.unwrap();
        for anchor in rules.known.values_mut().flat_map(|screen| &mut screen.get_mut().anchors) {
            let Anchor::Picture { png, .. } = anchor else { unreachable!() };
            *png = with_dots(8, &[(2, 250)]).to_png();
        }
        let recogniser = Recogniser::new(Some(&rules)).unwrap().unwrap();
        for (frame, name) in [
            (with_dots(32, &[(2, 255)]), Some("left")),
            (with_dots(32, &[(22, 250)]), Some("right")),
            (with_dots(26, &[(22, 250)]), None),
            (with_dots(32, &[(3, 250)]), None),
            (with_dots(32, &[(2, 200)]), None),
            (with_dots(32, &[(2, 250), (22, 250)]), None),
        ] {
            assert_eq!(recogniser.recognise(&frame).await.map(|(name, _)| name), name);
        }
    }
}
