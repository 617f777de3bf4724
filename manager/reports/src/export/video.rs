//! The screen as an MP4, with the pointer and captions. ffmpeg is sent only the pictures that
//! differ, each with its time, so an idle hour costs little.

use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use deskgate_api::Timestamp;
use deskgate_recordings::{PointerTrack, Recording, Verification, draw_pointer};
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{Rgb, RgbImage, imageops};

use super::clock::elapsed;
use super::{ExportError, write_text};
use crate::story::{self, Line};

const TICKS_PER_SECOND: u64 = 20;
const MAX_SECONDS: u64 = 48 * 60 * 60;
/// The end stays in view this long.
const LINGER_TICKS: u64 = 2 * TICKS_PER_SECOND;
const MIN_WIDTH: u32 = 800;
const BAR_HEIGHT: u32 = 84;
const BAR: Rgb<u8> = Rgb([16, 17, 20]);
const QUIET: Rgb<u8> = Rgb([165, 169, 177]);
const BRIGHT: Rgb<u8> = Rgb([255, 255, 255]);
const NOTABLE: Rgb<u8> = Rgb([250, 180, 60]);

pub fn write(recording: &mut Recording, verification: &Verification, path: &Path) -> Result<(), ExportError> {
    if recording.frame_times().len() == 0 {
        return Err(ExportError::Absent("the recording has no frame".into()));
    } else if recording.start().duration_until(recording.end()).as_secs() as u64 > MAX_SECONDS {
        return Err(ExportError::Absent("a video is limited to 48 hours".into()));
    }
    let failed = |error: io::Error| {
        ExportError::Ffmpeg(format!("cannot run ffmpeg, which MP4 needs (apt install ffmpeg): {error}"))
    };
    let mut error_output = tempfile::tempfile()?;
    let mut ffmpeg = Command::new("ffmpeg")
        .args(["-v", "error", "-f", "ivf", "-i", "-", "-fps_mode", "passthrough", "-enc_time_base"])
        .arg(format!("1/{TICKS_PER_SECOND}"))
        .args(["-c:v", "libx264", "-preset", "veryfast", "-crf", "18", "-g", "60", "-bf", "0"])
        .args(["-pix_fmt", "yuv420p", "-movflags", "+faststart"])
        .arg(path)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(error_output.try_clone()?)
        .spawn()
        .map_err(failed)?;
    let sent = send_pictures(recording, verification, &mut ffmpeg.stdin.take().expect("it was piped"));
    match (ffmpeg.wait()?.success(), sent) {
        (true, sent) | (_, sent @ Err(ExportError::Recording(_))) => sent,
        (false, _) => {
            let mut said = String::new();
            error_output.rewind().and_then(|()| error_output.take(2000).read_to_string(&mut said))?;
            Err(ExportError::Ffmpeg(format!("ffmpeg failed: {}", said.trim())))
        }
    }
}

/// Sends PNGs in IVF, the simplest container that gives each picture a time.
fn send_pictures(
    recording: &mut Recording,
    verification: &Verification,
    pipe: &mut impl Write,
) -> Result<(), ExportError> {
    let screen = recording.largest_size();
    let [width, top] = [screen.width.max(MIN_WIDTH), screen.height].map(|side| side.next_multiple_of(2));
    let sides = [width, top + BAR_HEIGHT].map(|side| (side as u16).to_le_bytes()).concat();
    let rate = [TICKS_PER_SECOND as u32, 1, 0, 0].map(u32::to_le_bytes).concat();
    pipe.write_all(&[b"DKIF\0\0\x20\0MPNG".as_slice(), &sides, &rate].concat())?;

    let (start, end, pointer) = (recording.start(), recording.end(), PointerTrack::of(recording.events()));
    let caption = |line: Line| {
        let time = recording.events()[line.event].time;
        (time, format!("{:>7}  {}", elapsed(start, time), line.words))
    };
    let (steps, others): (Vec<_>, Vec<_>) = story::lines(recording.events(), |kind| !kind.is_routine())
        .into_iter()
        .partition(|line| line.is_step);
    let captions =
        [steps, others].map(|lines| lines.into_iter().map(caption).collect::<Vec<(Timestamp, _)>>());
    let standing = format!(
        "session {}, recording {}",
        deskgate_api::visible(recording.session()),
        verification.status().replace('_', " ")
    );

    let (last_tick, mut shown) =
        ((start.duration_until(end).as_secs_f64() * TICKS_PER_SECOND as f64) as u64, None);
    for tick in 0..=last_tick + LINGER_TICKS {
        let time =
            start.checked_add(Duration::from_millis(tick * 1000 / TICKS_PER_SECOND)).unwrap_or(end).min(end);
        let lines =
            captions.each_ref().map(|all| all[..all.partition_point(|(since, _)| *since <= time)].last());
        let (number, pointer) = (recording.frame_number_at(time), pointer.at(time));
        let state = Some((number, pointer, lines, tick / TICKS_PER_SECOND));
        if std::mem::replace(&mut shown, state) == state {
            continue;
        }
        let mut picture = RgbImage::new(width, top + BAR_HEIGHT);
        if let Some(frame) = number.map(|number| recording.frame(number)).transpose()? {
            let (size, rows) =
                (frame.size(), picture.chunks_exact_mut(width as usize * 3).take(top as usize));
            for (row, pixels) in rows.zip(frame.rows(size.into())) {
                row.iter_mut().zip(pixels).for_each(|(target, byte)| *target = *byte);
            }
        }
        if let Some((_, point)) = pointer.filter(|(_, point)| screen.contains(*point)) {
            draw_pointer(&mut picture, point.x as u32, point.y as u32);
        }
        imageops::replace(&mut picture, &RgbImage::from_pixel(width, BAR_HEIGHT, BAR), 0, top.into());
        for (line, (y, colour)) in lines.into_iter().zip([(6, BRIGHT), (32, NOTABLE)]) {
            write_text(&mut picture, (8, top + y), 19.0, line.map_or("", |(_, text)| text), colour);
        }
        write_text(
            &mut picture,
            (8, top + 60),
            16.0,
            &format!("{:>8}  {time:.0}  {standing}", elapsed(start, time)),
            QUIET,
        );

        let mut png = Vec::new();
        let encoder = PngEncoder::new_with_quality(&mut png, CompressionType::Fast, FilterType::Up);
        picture.write_with_encoder(encoder).map_err(io::Error::other)?;
        pipe.write_all(&[(png.len() as u32).to_le_bytes().as_slice(), &tick.to_le_bytes(), &png].concat())?;
    }
    Ok(())
}
