//! Screenshots: how they are asked for, and how their coordinates map to the screen's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Point, Rect, Size, named_enum};

const MIN_SIDE: u32 = 200;
const MAX_SIDE: u32 = 8192;
const DEFAULT_QUALITY: u8 = 85;

named_enum! {
    #[derive(Default)]
    Format {
        #[default]
        Png = "png",
        Jpeg = "jpeg",
    }
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
        }
    }
}

/// Set once for a session, so that its screenshots and its coordinates cannot disagree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScreenshotSettings {
    /// A larger screen is shrunk to fit, keeping its shape.
    #[schemars(range(min = MIN_SIDE, max = MAX_SIDE))]
    pub max_width: Option<u32>,
    #[schemars(range(min = MIN_SIDE, max = MAX_SIDE))]
    pub max_height: Option<u32>,
    pub format: Format,
    /// Of a JPEG.
    #[schemars(range(min = 1, max = 100))]
    pub quality: Option<u8>,
    /// Whether the pointer is drawn in.
    pub pointer: bool,
}

/// For one screenshot, in place of the session's settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PictureOptions {
    pub format: Option<Format>,
    #[schemars(range(min = 1, max = 100))]
    pub quality: Option<u8>,
    pub pointer: Option<bool>,
    /// This part alone, taken from the unscaled screen and enlarged to a screenshot's size.
    pub zoom: Option<Rect>,
}

/// How a frame becomes a picture. Places are in the frame's own pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rendering {
    pub area: Rect,
    pub size: Size,
    /// `None` for PNG.
    pub jpeg_quality: Option<u8>,
    pub pointer: Option<Point>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Picture {
    pub media_type: String,
    /// In base64.
    pub data: String,
    pub width: u32,
    pub height: u32,
    /// Its number in the recording.
    pub frame: u64,
}

impl Rendering {
    pub fn plain(size: Size) -> Self {
        Self { area: size.into(), size, jpeg_quality: None, pointer: None }
    }

    pub fn format(&self) -> Format {
        if self.jpeg_quality.is_some() { Format::Jpeg } else { Format::Png }
    }
}

impl ScreenshotSettings {
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    pub fn check(&self) -> Result<(), String> {
        if self.max_width.iter().chain(&self.max_height).any(|side| !(MIN_SIDE..=MAX_SIDE).contains(side)) {
            return Err(format!("`max_width` and `max_height` are from {MIN_SIDE} to {MAX_SIDE}"));
        }
        quality(self.quality).map(drop)
    }

    pub fn scale(&self, native: Size) -> Scale {
        let within = |limit: Option<u32>, side: u32| limit.unwrap_or(side).min(side);
        let limit = Size {
            width: within(self.max_width, native.width),
            height: within(self.max_height, native.height),
        };
        Scale { native, shown: fit(native, limit) }
    }

    pub fn rendering(
        &self,
        options: &PictureOptions,
        native: Size,
        pointer: Point,
    ) -> Result<Rendering, String> {
        let (scale, quality) = (self.scale(native), quality(options.quality.or(self.quality))?);
        let (area, size) = match options.zoom {
            None => (native.into(), scale.shown),
            Some(zoom) => {
                let area = scale.native_area(zoom)?;
                (area, fit(Size { width: area.width as u32, height: area.height as u32 }, scale.shown))
            }
        };
        Ok(Rendering {
            area,
            size,
            jpeg_quality: (options.format.unwrap_or(self.format) == Format::Jpeg).then_some(quality),
            pointer: options.pointer.unwrap_or(self.pointer).then_some(pointer),
        })
    }
}

fn quality(given: Option<u8>) -> Result<u8, String> {
    Some(given.unwrap_or(DEFAULT_QUALITY))
        .filter(|quality| (1..=100).contains(quality))
        .ok_or_else(|| "`quality` is from 1 to 100".into())
}

/// The largest size of this shape within `limit`.
fn fit(shape: Size, limit: Size) -> Size {
    let ratio = |limit: u32, side: u32| f64::from(limit) / f64::from(side);
    let factor = ratio(limit.width, shape.width).min(ratio(limit.height, shape.height));
    let side = |side: u32| ((f64::from(side) * factor).round() as u32).max(1);
    Size { width: side(shape.width), height: side(shape.height) }
}

/// Between the screen's pixels and those that the agent is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    pub native: Size,
    pub shown: Size,
}

/// The pixel of `to` that holds the middle of this pixel of `from`.
fn map_pixel(Point { x, y }: Point, from: Size, to: Size) -> Point {
    let map = |at: i32, from: u32, to: u32| {
        ((f64::from(at) + 0.5) * f64::from(to) / f64::from(from)).floor() as i32
    };
    Point { x: map(x, from.width, to.width), y: map(y, from.height, to.height) }
}

/// The pixels of `to` that this area of `from` touches.
fn map_area(area: Rect, from: Size, to: Size) -> Rect {
    let map = |at: i32, from: u32, to: u32| f64::from(at) * f64::from(to) / f64::from(from);
    let (x, y) = (map(area.x, from.width, to.width).floor(), map(area.y, from.height, to.height).floor());
    let (right, bottom) =
        (map(area.right(), from.width, to.width).ceil(), map(area.bottom(), from.height, to.height).ceil());
    Rect { x: x as i32, y: y as i32, width: (right - x) as i32, height: (bottom - y) as i32 }
}

impl Scale {
    pub fn native_point(self, shown: Point) -> Result<Point, String> {
        if !self.shown.contains(shown) {
            return Err(format!("({}, {}) is outside the {} screen", shown.x, shown.y, self.shown));
        }
        Ok(map_pixel(shown, self.shown, self.native))
    }

    pub fn shown_point(self, native: Point) -> Point {
        map_pixel(native, self.native, self.shown)
    }

    pub fn native_area(self, shown: Rect) -> Result<Rect, String> {
        let whole = Rect::from(self.shown);
        if shown.width < 1 || shown.height < 1 || whole.union(shown) != whole {
            return Err(format!("a zoom needs an area inside the {} screen", self.shown));
        }
        Ok(map_area(shown, self.shown, self.native))
    }

    pub fn shown_area(self, native: Rect) -> Rect {
        map_area(native, self.native, self.shown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NATIVE: Size = Size { width: 1280, height: 800 };

    fn within(width: u32, height: u32) -> ScreenshotSettings {
        ScreenshotSettings { max_width: Some(width), max_height: Some(height), ..Default::default() }
    }

    #[test]
    fn every_shown_pixel_maps_to_the_screen_and_back() {
        for (settings, shown) in
            [(within(1024, 768), "1024x640"), (within(999, 333), "533x333"), (within(4000, 4000), "1280x800")]
        {
            let scale = settings.scale(NATIVE);
            assert_eq!(scale.shown.to_string(), shown);
            for x in 0..scale.shown.width as i32 {
                let point = Point { x, y: x % scale.shown.height as i32 };
                let native = scale.native_point(point).unwrap();
                assert!(NATIVE.contains(native) && scale.shown_point(native) == point, "{point:?}");
            }
            assert!(scale.native_point(Point { x: scale.shown.width as i32, y: 0 }).is_err());
        }
    }

    #[test]
    fn a_zoom_is_cut_from_the_native_frame_and_keeps_its_shape() {
        let zoom = |x, width| PictureOptions {
            zoom: Some(Rect { x, y: 0, width, height: 100 }),
            ..Default::default()
        };
        let render = |options| within(640, 640).rendering(&options, NATIVE, Point::default());
        let Rendering { area, size, .. } = render(zoom(540, 100)).unwrap();
        assert_eq!(
            (area, size.to_string()),
            (Rect { x: 1080, y: 0, width: 200, height: 200 }, "400x400".into())
        );
        for (x, width) in [(541, 100), (-1, 5), (5, 0), (i32::MAX, i32::MAX)] {
            assert!(render(zoom(x, width)).is_err());
        }
    }
}
