//! What is read is what was written.

use std::io::{Cursor, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use deskgate_api::{EventKind, Rect, Size, Timestamp};
use deskgate_recordings::*;
use proptest::prelude::*;

use crate::{frames, key, record, recorded, seeded, split};

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn replayed_and_streamed_frames_equal_the_originals(
        strokes in prop::collection::vec(any::<(u8, u8, u8)>(), 1..20),
        jumps in prop::collection::vec(any::<prop::sample::Index>(), 20),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let (path, frames) = (folder.path().join("r"), frames(&strokes));
        let numbers = record(&path, "s", &frames);
        let mut recording = Recording::open(&path).unwrap();
        for index in jumps.iter().map(|jump| jump.index(frames.len())).chain(0..frames.len()) {
            prop_assert_eq!(&recording.frame(numbers[index]).unwrap(), &*frames[index]);
        }
        let mut streamed = Frame::default();
        for frame in &frames {
            if let Some(update) = encode_update(&streamed, frame) {
                apply_update(&mut streamed, &update).unwrap();
            }
            prop_assert_eq!(&streamed, &**frame);
        }
    }
}

#[test]
fn noise_that_fills_several_streams_and_events_of_any_size_come_back() {
    let mut noise = Frame::black(Size { width: 900, height: 700 }).unwrap();
    let mut source = blake3::Hasher::new().finalize_xof();
    noise.rows_mut(noise.size().into()).for_each(|row| source.fill(row));
    let folder = tempfile::tempdir().unwrap();
    let (path, texts) =
        (folder.path().join("r"), [5, 100_000, 7, 3 << 20, 9].map(|length| "a".repeat(length)));
    let mut writer = Writer::create(&path, "s", &[]).unwrap();
    writer.frame(noise.clone().into()).unwrap();
    texts.iter().for_each(|text| writer.event(EventKind::Typed { text: text.clone(), focus: None }).unwrap());

    let mut open = Recording::open(&path).unwrap();
    assert_eq!(open.frame(0).unwrap(), noise);
    assert!(
        open.events()
            .iter()
            .map(|event| event.kind.clone())
            .eq(texts.map(|text| EventKind::Typed { text, focus: None }))
    );
    assert!(matches!(
        verify(std::fs::File::open(&path).unwrap(), &[key().public()]),
        Err(Fault::Unsealed { .. })
    ));
}

#[test]
fn a_tile_is_stored_once() {
    let two = frames(&[(1, 2, 5), (9, 9, 8)]);
    let tile_records =
        |frames: &[Arc<Frame>]| split(&recorded("s", frames)).iter().filter(|record| record[4] == 8).count();
    assert_eq!([tile_records(&two), tile_records(&[two.as_slice(); 9].concat())], [2, 2]);
}

struct Counted(Cursor<Vec<u8>>, Arc<AtomicUsize>);

impl Read for Counted {
    fn read(&mut self, bytes: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(bytes).inspect(|count| _ = self.1.fetch_add(*count, Relaxed))
    }
}

impl Seek for Counted {
    fn seek(&mut self, to: SeekFrom) -> std::io::Result<u64> {
        self.0.seek(to)
    }
}

#[test]
fn an_hour_of_blinking_is_under_a_megabyte_and_a_seek_reads_little_of_it() {
    let folder = tempfile::tempdir().unwrap();
    let (path, start) = (folder.path().join("r"), Timestamp::now() + Duration::from_secs(600));
    let (mut writer, blinks) =
        (Writer::create(&path, "s", &[]).unwrap(), frames(&[(59, 59, 3), (59, 59, 6)]));
    for tick in 0..7200 {
        writer.advance_to(start + Duration::from_millis(500 * tick));
        writer.frame(blinks[tick as usize % 2].clone()).unwrap();
        if tick % 20 == 0 {
            writer.checkpoint(&key()).unwrap();
        }
    }
    let open = std::fs::read(&path).unwrap();
    writer.seal(&key()).unwrap();
    let closed = std::fs::read(&path).unwrap();
    assert!(closed.len() < 1_000_000, "{}", closed.len());

    for (bytes, most) in [(closed, 80_000), (open, usize::MAX)] {
        for number in [0, 255, 256, 4001, 7199] {
            let count = Arc::default();
            let mut player = Player::new(Counted(Cursor::new(bytes.clone()), Arc::clone(&count))).unwrap();
            let time = start + Duration::from_millis(500 * number + 1);
            assert_eq!(player.frame_number_at(time).unwrap(), Some(number));
            assert_eq!(player.frame(number).unwrap(), &*blinks[number as usize % 2]);
            assert!(count.load(Relaxed) < most, "{count:?}");
        }
    }
}

#[test]
fn the_installation_keeps_one_key_and_reads_it_however_it_was_saved() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join("keys");
    std::fs::create_dir(&folder).unwrap();
    let public = SigningKey::load_or_create(&folder).unwrap().public();
    assert_eq!(SigningKey::load_or_create(&folder).unwrap().public(), public);
    assert_eq!(installation_keys(home.path()).unwrap(), [public]);

    let copy = home.path().join("copy.txt");
    std::fs::write(&copy, format!("\u{feff} {} \r\n", public.to_string().to_uppercase())).unwrap();
    assert_eq!(PublicKey::from_argument(copy.to_str().unwrap()).unwrap(), public);
    assert_eq!(PublicKey::from_argument(&public.to_string()).unwrap(), public);
}

#[test]
fn near_changes_are_joined_and_far_ones_kept_apart() {
    let before = Frame::black(Size { width: 200, height: 100 }).unwrap();
    let mut after = before.clone();
    for (x, y) in [(9, 9), (25, 9), (190, 97)] {
        after.rows_mut(Rect { x, y, width: 1, height: 1 }).for_each(|row| row.fill(255));
    }
    let expected = [Rect { x: 8, y: 8, width: 24, height: 8 }, Rect { x: 184, y: 96, width: 8, height: 4 }];
    assert_eq!(after.changed_regions(&before), expected);
    assert_eq!(before.changed_regions(&before), []);
}

#[test]
fn a_shrunk_pixel_is_the_mean_of_its_square_even_at_the_edge() {
    let mut frame = Frame::black(Size { width: 3, height: 2 }).unwrap();
    frame.rows_mut(Rect { x: 1, y: 0, width: 2, height: 1 }).for_each(|row| row.fill(200));
    assert_eq!(Frame::from_png(&frame.to_png()).unwrap().shrunk(2).rgb(), [50, 50, 50, 100, 100, 100]);
}

#[test]
fn a_png_is_exact_and_the_same_whatever_was_encoded_before() {
    let strokes: Vec<_> =
        (0..60_u8).map(|step| (step.wrapping_mul(37), step.wrapping_mul(91), step)).collect();
    let mut encoder = deskgate_recordings::PngEncoder::default();
    for frame in crate::frames(&strokes) {
        let png = encoder.encode(frame.clone());
        assert!(png == frame.to_png() && deskgate_recordings::Frame::from_png(&png).unwrap() == *frame);
    }
}
