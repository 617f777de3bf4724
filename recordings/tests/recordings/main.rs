mod encryption;
mod ledger;
mod recovery;
mod round_trip;
mod samples;
mod tampering;

use std::path::Path;
use std::sync::Arc;

use deskgate_api::{EventKind, Rect, Size};
use deskgate_recordings::{Frame, SigningKey, Writer};

fn key() -> SigningKey {
    SigningKey::from_bytes(&[7; 32])
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

/// Each stroke paints a patch on the last frame: of one shade, of near greys or of noise. Some
/// first start a frame of another size.
fn frames(strokes: &[(u8, u8, u8)]) -> Vec<Arc<Frame>> {
    let mut frame = Frame::black(Size { width: 150, height: 100 }).unwrap();
    let paint = |&(x, y, shade): &(u8, u8, u8)| {
        if shade % 16 == 0 {
            frame = Frame::black(Size { width: 70 + u32::from(x), height: 70 + u32::from(y) }).unwrap();
        }
        let mut noise = blake3::Hasher::new().update(&[x, y, shade]).finalize_xof();
        for row in frame.rows_mut(Rect { x: i32::from(x % 60), y: i32::from(y % 60), width: 10, height: 10 })
        {
            noise.fill(row);
            row.iter_mut()
                .for_each(|byte| *byte = shade.wrapping_add(*byte & [0, 15, 255][usize::from(shade % 3)]));
        }
        Arc::new(frame.clone())
    };
    strokes.iter().map(paint).collect()
}

/// Each frame is followed by an event, and every other one by a checkpoint.
fn record(path: &Path, session: &str, frames: &[Arc<Frame>]) -> Vec<u64> {
    let mut writer = Writer::create(path, session, &[]).unwrap();
    let mut numbers = Vec::new();
    for frame in frames {
        let frame = *numbers.push_mut(writer.frame(frame.clone()).unwrap());
        writer.event(EventKind::Screenshot { actor: "agent".into(), frame, rendering: None }).unwrap();
        if numbers.len() % 2 == 0 {
            assert!(writer.checkpoint(&key()).unwrap() && !writer.checkpoint(&key()).unwrap());
        }
    }
    writer.seal(&key()).unwrap();
    numbers
}

fn recorded(session: &str, frames: &[Arc<Frame>]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    record(&folder.path().join("r"), session, frames);
    std::fs::read(folder.path().join("r")).unwrap()
}

/// The preamble, and then each record.
fn split(mut bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut parts = vec![bytes.split_off(..12).unwrap().to_vec()];
    while let Some(length) = bytes.first_chunk() {
        parts.push(bytes.split_off(..45 + u32::from_le_bytes(*length) as usize).unwrap().to_vec());
    }
    parts
}

/// Joins the parts with good hashes, as a forger without the key would.
fn rechained(parts: &[Vec<u8>]) -> Vec<u8> {
    let (mut bytes, mut chain) = (parts[0].clone(), blake3::hash(&parts[0]));
    for record in parts[1..].iter().map(|record| &record[..record.len() - 32]) {
        chain = blake3::hash(&[chain.as_bytes(), record].concat());
        bytes.extend([record, chain.as_bytes()].concat());
    }
    bytes
}
