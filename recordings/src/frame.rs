//! One picture of the screen.

use std::fmt;

use deskgate_api::{Rect, Size};

/// Rows of RGB bytes, top to bottom.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Frame {
    size: Size,
    rgb: Vec<u8>,
}

impl Frame {
    /// The longest side that a frame can have.
    pub const MAX_SIDE: u32 = 8192;

    /// A black frame, or `None` if a side is 0 or above [`Self::MAX_SIDE`].
    pub fn black(size: Size) -> Option<Self> {
        let fits = [size.width, size.height].iter().all(|side| (1..=Self::MAX_SIDE).contains(side));
        fits.then(|| Self { size, rgb: vec![0; size.width as usize * size.height as usize * 3] })
    }

    pub fn from_png(png: &[u8]) -> image::ImageResult<Self> {
        let picture = image::load_from_memory_with_format(png, image::ImageFormat::Png)?.into_rgb8();
        Ok(Self { size: Size { width: picture.width(), height: picture.height() }, rgb: picture.into_raw() })
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn rgb(&self) -> &[u8] {
        &self.rgb
    }

    pub fn digest(&self) -> String {
        blake3::hash(&self.rgb).to_string()
    }

    /// Each pixel is the mean of a square with this side.
    pub fn shrunk(&self, side: u32) -> Self {
        let size = Size { width: self.size.width.div_ceil(side), height: self.size.height.div_ceil(side) };
        let (side, stride) = (side as usize, self.size.width as usize * 3);
        let mut rgb = Vec::with_capacity(size.width as usize * size.height as usize * 3);
        for band in self.rgb.chunks(stride * side) {
            let mut columns = vec![0_u32; stride];
            for row in band.chunks(stride) {
                columns.iter_mut().zip(row).for_each(|(sum, part)| *sum = sum.wrapping_add(u32::from(*part)));
            }
            for square in columns.as_chunks::<3>().0.chunks(side) {
                let count = (square.len() * (band.len() / stride)) as u32;
                rgb.extend(
                    [0, 1, 2].map(|part| (square.iter().map(|sums| sums[part]).sum::<u32>() / count) as u8),
                );
            }
        }
        Self { size, rgb }
    }

    /// The part of `area` that lies inside the frame.
    pub fn clip(&self, area: Rect) -> Option<Rect> {
        let (x, y) = (area.x.max(0), area.y.max(0));
        let (right, bottom) =
            (area.right().min(self.size.width as i32), area.bottom().min(self.size.height as i32));
        (x < right && y < bottom).then(|| Rect { x, y, width: right - x, height: bottom - y })
    }

    /// `None` if `area` is off the frame.
    pub fn cropped(&self, area: Rect) -> Option<Self> {
        let area = self.clip(area)?;
        let size = Size { width: area.width as u32, height: area.height as u32 };
        Some(Self { size, rgb: Vec::from_iter(self.rows(area)).concat() })
    }

    /// The rows of `area`, which must lie inside the frame.
    pub fn rows(&self, area: Rect) -> impl Iterator<Item = &[u8]> {
        let (stride, columns) = self.layout(area);
        self.rgb
            .chunks_exact(stride)
            .skip(area.y as usize)
            .take(area.height as usize)
            .map(move |row| &row[columns.clone()])
    }

    /// The rows of `area`, which must lie inside the frame.
    pub fn rows_mut(&mut self, area: Rect) -> impl Iterator<Item = &mut [u8]> {
        let (stride, columns) = self.layout(area);
        let rows = self.rgb.chunks_exact_mut(stride).skip(area.y as usize).take(area.height as usize);
        rows.map(move |row| &mut row[columns.clone()])
    }

    fn layout(&self, area: Rect) -> (usize, std::ops::Range<usize>) {
        (self.size.width as usize * 3, area.x as usize * 3..area.right() as usize * 3)
    }

    /// The squares of `side` pixels that cover the frame, row by row, cut at its edges.
    pub fn grid(&self, side: i32) -> impl Iterator<Item = Rect> + use<> {
        let (width, height) = (self.size.width as i32, self.size.height as i32);
        (0..height).step_by(side as usize).flat_map(move |y| {
            (0..width).step_by(side as usize).map(move |x| Rect {
                x,
                y,
                width: side.min(width - x),
                height: side.min(height - y),
            })
        })
    }

    /// Whether `area`, which must lie inside this frame, looks different in `other`.
    pub fn differs(&self, other: &Self, area: Rect) -> bool {
        self.size != other.size || !self.rows(area).eq(other.rows(area))
    }

    /// Boxes around what differs from `earlier`, with near neighbours joined.
    pub fn changed_regions(&self, earlier: &Self) -> Vec<Rect> {
        const CELL: i32 = 8;
        let mut regions: Vec<Rect> = Vec::new();
        for mut region in self.grid(CELL).filter(|cell| self.differs(earlier, *cell)) {
            while let Some(index) = regions.iter().position(|other| other.grown(CELL + 1).intersects(region))
            {
                region = region.union(regions.swap_remove(index));
            }
            regions.push(region);
        }
        regions.sort_by_key(|region| (region.y, region.x));
        regions
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Frame({}x{}, {})", self.size.width, self.size.height, &self.digest()[..8])
    }
}
