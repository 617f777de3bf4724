use std::path::Path;
use std::sync::Arc;

use deskgate_api::{EventKind, Rect, Size};
use deskgate_recordings::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn key() -> SigningKey {
    SigningKey::from_bytes(&[7; 32])
}

/// Each stroke paints a band on the last frame, or starts a frame of another size.
fn frames(strokes: &[(u8, u8, u8)]) -> Vec<Arc<Frame>> {
    let mut frame = Frame::black(Size { width: 150, height: 100 }).unwrap();
    let paint = |&(x, y, shade): &(u8, u8, u8)| {
        if shade % 8 == 0 {
            frame = Frame::black(Size { width: 70 + u32::from(x), height: 70 + u32::from(y) }).unwrap();
        }
        let band = Rect { x: i32::from(x % 60), y: i32::from(y % 60), width: 10, height: 10 };
        frame.rows_mut(band).for_each(|row| row.fill(shade));
        Arc::new(frame.clone())
    };
    strokes.iter().map(paint).collect()
}

fn record(path: &Path, frames: &[Arc<Frame>]) -> Vec<u64> {
    let mut writer = Writer::create(path, "s1").unwrap();
    let numbers = frames.iter().map(|frame| writer.frame(frame.clone()).unwrap()).collect();
    writer.event(EventKind::SessionEnded { reason: "done".into() }).unwrap();
    writer.seal(&key()).unwrap();
    numbers
}

fn small_recording() -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    record(&folder.path().join("r"), &frames(&[(1, 2, 3), (50, 50, 9)]));
    std::fs::read(folder.path().join("r")).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn replayed_and_streamed_frames_equal_the_originals(strokes in prop::collection::vec(any::<(u8, u8, u8)>(), 1..20)) {
        let folder = tempfile::tempdir().unwrap();
        let (path, frames) = (folder.path().join("r"), frames(&strokes));
        let numbers = record(&path, &frames);
        let mut recording = Recording::open(&path).unwrap();
        for (frame, number) in frames.iter().zip(numbers).rev() {
            prop_assert_eq!(&recording.frame(number).unwrap(), &**frame);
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
fn a_whole_recording_verifies_only_against_its_own_key() {
    let bytes = small_recording();
    let expected = Verified { session: "s1".into(), events: 1, frames: 2, key: key().public() };
    assert_eq!(verify(bytes.as_slice(), &[key().public()]).unwrap(), expected);
    let stranger = SigningKey::from_bytes(&[8; 32]).public();
    assert!(matches!(verify(bytes.as_slice(), &[stranger]), Err(Fault::UnknownKey(_))));
}

#[test]
fn every_flipped_byte_cut_and_addition_is_caught_and_none_crashes_the_reader() {
    let (bytes, trusted) = (small_recording(), [key().public()]);
    let file = tempfile::NamedTempFile::new().unwrap();
    for index in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[index] ^= 0x10;
        assert!(verify(flipped.as_slice(), &trusted).is_err(), "byte {index}");
        assert!(verify(&bytes[..index], &trusted).is_err(), "cut at {index}");
        std::fs::write(&file, flipped).unwrap();
        let _ = Recording::open(file.path()).and_then(|mut recording| recording.frame(1));
    }
    let longer = [bytes.as_slice(), &[0]].concat();
    assert!(matches!(verify(longer.as_slice(), &trusted), Err(Fault::Altered { record: 6, .. })));
}

#[test]
fn an_alteration_is_located() {
    let mut bytes = small_recording();
    bytes[30] ^= 1;
    assert!(matches!(
        verify(bytes.as_slice(), &[key().public()]),
        Err(Fault::Altered { record: 1, offset: 12 })
    ));
}

#[test]
fn a_recording_in_progress_can_be_read_but_does_not_verify() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("r");
    let mut writer = Writer::create(&path, "s1").unwrap();
    writer.event(EventKind::SessionReady).unwrap();
    assert_eq!(Recording::open(&path).unwrap().events()[0].kind, EventKind::SessionReady);
    let fault = verify(std::fs::File::open(&path).unwrap(), &[key().public()]);
    assert!(matches!(fault, Err(Fault::Unsealed { record: 2, .. })));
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
