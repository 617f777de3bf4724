//! Every change to a recording is caught, and told for what it is.

use std::io::Cursor;

use deskgate_recordings::*;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::{frames, key, rechained, recorded, seeded, split};

fn small(session: &str) -> Vec<u8> {
    recorded(session, &frames(&[(1, 2, 3), (50, 50, 9), (7, 7, 6)]))
}

fn check(bytes: &[u8]) -> Verification {
    Verification::of(bytes, &[key().public()])
}

#[test]
fn a_whole_recording_verifies_only_against_its_own_key() {
    let bytes = small("s1");
    assert_eq!(
        check(&bytes).result.unwrap(),
        Verified { session: "s1".into(), events: 3, frames: 3, key: key().public() }
    );
    let by_stranger = Verification::of(bytes.as_slice(), &[SigningKey::from_bytes(&[8; 32]).public()]);
    assert_eq!(
        (by_stranger.status(), by_stranger.place.record, by_stranger.checkpoint),
        ("unknown_key", 8, None)
    );
}

#[test]
fn every_flipped_byte_is_altered_and_every_cut_truncated_at_its_own_record() {
    let (bytes, mut offset) = (small("s1"), 12);
    for (record, part) in (1..).zip(&split(&bytes)[1..]) {
        let place = Place { record, offset: offset as u64 };
        for index in offset..offset + part.len() {
            let mut flipped = bytes.clone();
            flipped[index] ^= 1 << (index % 8);
            let (altered, cut) = (check(&flipped), check(&bytes[..index]));
            // A seal that claims to be longer cannot be told from one that was cut.
            let is_seals_length = part[4] == 4 && index < offset + 4;
            assert!(
                altered.status() == "altered" || (is_seals_length && altered.status() == "truncated"),
                "{index}: {altered}"
            );
            assert_eq!((altered.place, cut.place, cut.status()), (place, place, "truncated"), "{index}");
            assert_eq!(
                cut.checkpoint.map(|signed| (signed.events, signed.frames)),
                (record > 8).then_some((2, 2))
            );
            let _ = Player::new(Cursor::new(flipped))
                .and_then(Recording::load)
                .and_then(|mut read| read.frame(2));
        }
        offset += part.len();
    }
    assert_eq!(check(&[bytes.as_slice(), &[0]].concat()).status(), "altered");
    for index in 0..12 {
        let mut flipped = bytes.clone();
        flipped[index] ^= 3;
        assert!(check(&flipped).result.is_err());
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn records_that_are_moved_dropped_repeated_or_spliced_in_are_caught_even_with_new_hashes(
        way in 0..6, first in any::<Index>(), second in any::<Index>(),
    ) {
        static TWO: std::sync::LazyLock<[Vec<Vec<u8>>; 2]> = std::sync::LazyLock::new(|| ["s1", "s2"].map(|id| split(&small(id))));
        let [whole, other] = &*TWO;
        let (mut parts, [first, second]) = (whole.clone(), [first, second].map(|index| 1 + index.index(whole.len() - 1)));
        match way {
            0 => parts.swap(first, second),
            1 => drop(parts.drain(first.min(second)..=first.max(second))),
            2 => parts.insert(first, whole[second].clone()),
            3 => parts.insert(first, other[second].clone()),
            4 => drop(parts.splice(first.., other[second..].to_vec())),
            _ => parts[first][13] ^= 1,
        }
        prop_assume!(parts != *whole && parts != *other);
        for bytes in [parts.concat(), rechained(&parts)] {
            let found = check(&bytes);
            prop_assert!(found.closed().is_none(), "{found}");
        }
    }
}

#[test]
fn a_rewritten_event_is_placed_between_two_signatures_and_the_rest_still_plays() {
    let mut parts = split(&small("s1"));
    assert_eq!(parts[11][4], 7);
    parts[11][14] ^= 1;
    let (forged, last) = (rechained(&parts), parts.len() as u64 - 1);
    let found = check(&forged);
    assert!(matches!(found.result, Err(Fault::Rewritten { record, .. }) if record == last));
    assert!(found.to_string().contains("signed and untouched up to record 8"), "{found}");
    let mut recording = Recording::load(Player::new(Cursor::new(forged)).unwrap()).unwrap();
    assert_eq!((recording.events().len(), recording.damaged_events()), (2, 1));
    assert!(recording.frame(2).is_ok());
}

#[test]
fn oversized_claims_are_refused_before_anything_is_allocated() {
    let parts = split(&small("s1"));
    let record = |kind: u8, payload: &[u8]| {
        [&(payload.len() as u32).to_le_bytes(), &[kind][..], &[0; 8], payload, &[0; 32]].concat()
    };
    let after_header =
        |records: &[Vec<u8>]| Player::new(Cursor::new([&parts[..2], records].concat().concat())).unwrap();
    let (huge, a_million) = ([0xff, 0xff, 0xff, 0xff, 0x7f], [0xc0, 0x84, 0x3d]);

    for claim in [&huge[..], &a_million] {
        let mut player = after_header(&[record(7, &[&[0], claim].concat())]);
        let error = player.events().unwrap().next().unwrap().unwrap_err().to_string();
        assert!(error.contains("above the limit") || error.contains("claims 1000000 bytes"), "{error}");
    }
    let tiles = record(8, &[&[0][..], &huge].concat());
    let error =
        after_header(&[tiles.clone(), record(10, &[1, 1, 0, tiles.len() as u8, 0])]).frame(0).unwrap_err();
    assert!(error.to_string().contains("above the limit"), "{error}");
    for frame in
        [record(10, &[huge, huge].concat()), record(10, &[0x80, 0x40, 0x80, 0x40]), record(3, &[0xff; 12])]
    {
        assert!(after_header(&[frame]).frame(0).is_err());
    }
    assert_eq!(check(&[&parts[..2], &[vec![0xff; 13]]].concat().concat()).status(), "altered");
}
