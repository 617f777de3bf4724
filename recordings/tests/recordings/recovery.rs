//! Closing a recording whose writer was cut off.

use std::fs;

use deskgate_api::EventKind;
use deskgate_recordings::{Fault, Recording, Writer, verify};

#[test]
fn a_cut_at_any_byte_closes_as_interrupted_with_every_whole_event_and_an_edit_is_never_signed() {
    let (folder, key) = (tempfile::tempdir().unwrap(), crate::key());
    let path = folder.path().join("a.dgrec");
    let mut writer = Writer::create(&path, "a", &[]).unwrap();
    writer.event(EventKind::SessionReady).unwrap();
    let after_event = writer.file_bytes().unwrap() as usize;
    writer.seal(&key).unwrap();
    let whole = fs::read(&path).unwrap();
    let recover = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        Writer::recover(&path, "a", "crash", &key)
            .map(|()| verify(fs::File::open(&path).unwrap(), &[key.public()]))
    };

    for length in (0..whole.len()).step_by(7).chain([after_event - 1, after_event]) {
        assert!(matches!(recover(&whole[..length]), Ok(Err(Fault::Interrupted(_)))), "{length}");
        let events = Recording::open(&path).unwrap().events().to_vec();
        assert_eq!(events.len(), 1 + usize::from(length >= after_event));
        assert_eq!(events[events.len() - 1].seq, events.len() as u64);
    }
    let interrupted = fs::read(&path).unwrap();
    assert!(
        matches!(recover(&interrupted), Ok(Err(Fault::Interrupted(_))))
            && fs::read(&path).unwrap() == interrupted
    );
    assert!(matches!(recover(&whole), Ok(Ok(_))));
    let mut edited = whole[..after_event].to_vec();
    edited[after_event - 40] ^= 1;
    assert!(recover(&edited).is_err() && fs::read(&path).unwrap() == edited);
}

#[test]
fn a_recording_of_either_version_that_lost_its_end_is_closed_and_plays() {
    let (folder, key) = (tempfile::tempdir().unwrap(), crate::key());
    for version in ["v1", "v2"] {
        let (sample, signer) = crate::samples::sample(version);
        let (path, whole) = (folder.path().join(version), fs::read(&sample).unwrap());
        fs::write(&path, &whole[..whole.len() * 3 / 4]).unwrap();
        Writer::recover(&path, "a", "crash", &key).unwrap();
        let Err(Fault::Interrupted(kept)) = verify(fs::File::open(&path).unwrap(), &[signer, key.public()])
        else {
            panic!("{version} is not interrupted")
        };
        let [recovered, original] =
            [&path, &sample].map(|path| Recording::open(path).unwrap().frame(kept.frames - 1).unwrap());
        assert_eq!(recovered, original);
    }
}
