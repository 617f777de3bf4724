//! From a frame to the picture that an agent is given.

use deskgate_api::{Point, Rendering};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{Rgb, RgbImage, imageops};

use crate::Frame;

const ARROW: [&str; 17] = [
    "#",
    "##",
    "#.#",
    "#..#",
    "#...#",
    "#....#",
    "#.....#",
    "#......#",
    "#.......#",
    "#........#",
    "#.....#####",
    "#..#..#",
    "#.# #..#",
    "##  #..#",
    "#    #..#",
    "     #..#",
    "      ##",
];

/// Gives a PNG or a JPEG. The rendering must have been made for a frame of this size.
pub fn render(frame: &Frame, rendering: &Rendering) -> Vec<u8> {
    if *rendering == Rendering::plain(frame.size()) {
        return frame.to_png();
    }
    let Rendering { area, size, jpeg_quality, pointer } = *rendering;
    let pixels = frame.rows(area).collect::<Vec<_>>().concat();
    let mut picture = RgbImage::from_raw(area.width as u32, area.height as u32, pixels)
        .expect("the area lies inside the frame");
    if picture.dimensions() != (size.width, size.height) {
        picture = imageops::resize(&picture, size.width, size.height, imageops::FilterType::CatmullRom);
    }
    if let Some(Point { x, y }) = pointer.filter(|pointer| area.contains(*pointer)) {
        let place = |offset: i32, from: i32, to: u32| (2 * offset + 1) as u32 * to / (2 * from as u32);
        draw_pointer(
            &mut picture,
            place(x - area.x, area.width, size.width),
            place(y - area.y, area.height, size.height),
        );
    }
    let mut bytes = Vec::new();
    match jpeg_quality {
        Some(quality) => JpegEncoder::new_with_quality(&mut bytes, quality).encode_image(&picture),
        None => picture.write_with_encoder(PngEncoder::new_with_quality(
            &mut bytes,
            CompressionType::Fast,
            FilterType::Up,
        )),
    }
    .expect("a picture's bytes match its size");
    bytes
}

pub fn draw_pointer(picture: &mut RgbImage, left: u32, top: u32) {
    for (y, row) in (top..).zip(ARROW) {
        for (x, mark) in (left..).zip(row.chars()).filter(|(_, mark)| *mark != ' ') {
            if let Some(pixel) = picture.get_pixel_mut_checked(x, y) {
                *pixel = Rgb([if mark == '#' { 0 } else { 255 }; 3]);
            }
        }
    }
}
