//! A real recording's size against x264's, the size of an idle hour, and seeking in eight hours
//! against five minutes. Takes the recording's path.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use deskgate_api::{EventKind, Rect, Timestamp};
use deskgate_recordings::{Frame, Player, Recording, SigningKey, Writer};
use deskgate_reports::export::write_text;

const SEEKS: u32 = 300;

fn main() {
    let path =
        std::env::args().skip(1).find(|argument| !argument.starts_with("--")).expect("give a recording");
    let (mut real, folder) = (Recording::open(path.as_ref()).unwrap(), tempfile::tempdir().unwrap());
    let (ours, seconds) = (bytes(path.as_ref()), real.start().duration_until(real.end()).as_secs_f64());
    println!(
        "{seconds:.0} s, {} frames, {} events: {ours} bytes",
        real.frame_times().len(),
        real.events().len()
    );
    // A faster guest would show the same frames in less time, which costs x264 less.
    for speed in [1, 3] {
        let theirs = x264_bytes(&mut real, speed, folder.path());
        println!(
            "  x264 at its defaults, 30 frames/s, at {speed}× the speed: {theirs} bytes; ratio {:.3}",
            ours as f64 / theirs as f64
        );
    }

    let count = real.frame_times().len() as u64;
    let screens: Vec<_> = (0..count).map(|number| real.frame(number).unwrap()).collect();
    let (idle, last) = (folder.path().join("idle"), &screens[screens.len() - 1]);
    let mut with_caret = last.clone();
    with_caret.rows_mut(Rect { x: 255, y: 184, width: 2, height: 16 }).for_each(|row| row.fill(0));
    let blinks = [last.clone(), with_caret].map(Arc::new);
    simulate(&idle, 3600, |tick, _| blinks[tick % 2].clone());
    println!("An idle hour, with a caret that blinks across four tiles: {} bytes", bytes(&idle));

    let [short, long] = [300, 8 * 3600].map(|seconds| {
        let path = folder.path().join(seconds.to_string());
        simulate(&path, seconds, |tick, writer| {
            writer.event(real.events()[tick % real.events().len()].kind.clone()).unwrap();
            with_new_text(&screens[tick % screens.len()], tick).into()
        });
        path
    });
    let mut times = [Vec::new(), Vec::new()];
    for step in 0..SEEKS {
        for (path, times) in [&short, &long].into_iter().zip(&mut times) {
            times.push(seek(path, (f64::from(step) * 0.618_034).fract()));
        }
    }
    times.iter_mut().for_each(|times| times.sort());
    println!(
        "Opening and seeking, in five minutes ({} bytes) and in eight hours ({} bytes):",
        bytes(&short),
        bytes(&long)
    );
    for (name, share) in [("median", 50), ("95th percentile", 95)] {
        let [short, long] = times.each_ref().map(|times| times[SEEKS as usize * share / 100]);
        println!("  {name}: {short:.1?} and {long:.1?}; ratio {:.2}", long.div_duration_f64(short));
    }
}

fn bytes(path: &Path) -> u64 {
    path.metadata().unwrap().len()
}

fn x264_bytes(recording: &mut Recording, speed: u64, folder: &Path) -> u64 {
    let output = folder.join(format!("{speed}.mp4"));
    let mut ffmpeg = Command::new("ffmpeg")
        .args(["-v", "error", "-f", "rawvideo", "-pix_fmt", "rgb24", "-r", "30", "-s"])
        .args([&recording.largest_size().to_string(), "-i", "-", "-c:v", "libx264", "-pix_fmt", "yuv420p"])
        .arg(&output)
        .stdin(Stdio::piped())
        .spawn()
        .expect("ffmpeg is installed");
    let (mut pipe, mut time) = (ffmpeg.stdin.take().unwrap(), recording.frame_times().next().unwrap());
    while time <= recording.end() {
        pipe.write_all(recording.frame(recording.frame_number_at(time).unwrap()).unwrap().rgb()).unwrap();
        time += Duration::from_secs(speed) / 30;
    }
    drop(pipe);
    assert!(ffmpeg.wait().unwrap().success());
    bytes(&output)
}

/// Two frames a second, with the manager's checkpoints.
fn simulate(path: &Path, seconds: usize, mut frame: impl FnMut(usize, &mut Writer) -> Arc<Frame>) {
    let (identity, recipient) = deskgate_recordings::keyring::new_identity();
    std::fs::write(path.with_added_extension("key"), identity).unwrap();
    let (mut writer, key, start) = (
        Writer::create(path, "bench", &[recipient]).unwrap(),
        SigningKey::from_bytes(&[7; 32]),
        Timestamp::now(),
    );
    for tick in 0..2 * seconds {
        writer.advance_to(start + Duration::from_millis(500 * tick as u64));
        let frame = frame(tick, &mut writer);
        writer.frame(frame).unwrap();
        if tick % 20 == 0 {
            writer.checkpoint(&key).unwrap();
        }
    }
    writer.event(EventKind::SessionEnded { reason: "done".into() }).unwrap();
    writer.seal(&key).unwrap();
}

/// Five fields get values that never came before, at paces from each frame to about once an hour,
/// so that a screen's tiles lie all over the file.
fn with_new_text(screen: &Frame, tick: usize) -> Frame {
    let mut frame = screen.clone();
    for (row, pace) in (0..).zip([1, 9, 80, 700, 6000]) {
        let mut field = image::RgbImage::from_pixel(160, 20, image::Rgb([255; 3]));
        let value = blake3::hash(&[row as usize, tick / pace].map(usize::to_le_bytes).concat());
        write_text(&mut field, (0, 0), 15.0, &value.to_hex()[..16], image::Rgb([0; 3]));
        let area = Rect { x: 300, y: 200 + 64 * row, width: 160, height: 20 };
        frame.rows_mut(area).zip(field.chunks(160 * 3)).for_each(|(row, pixels)| row.copy_from_slice(pixels));
    }
    frame
}

/// With nothing unpacked beforehand.
fn seek(path: &Path, share: f64) -> Duration {
    let began = Instant::now();
    let mut player = Player::open(path).unwrap();
    let time = player.start() + player.start().duration_until(player.end()).mul_f64(share);
    let number = player.frame_number_at(time).unwrap().unwrap_or(0);
    std::hint::black_box(player.frame(number).unwrap());
    began.elapsed()
}
