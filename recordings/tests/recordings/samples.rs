//! Every release must open what earlier ones wrote. A sample is never changed.

use std::path::{Path, PathBuf};

use deskgate_api::EventKind;
use deskgate_recordings::ledger::{Standing, audit};
use deskgate_recordings::{PublicKey, Recording, Verification, verify};

/// The demo's goods receipt, and the key that signed it.
pub fn sample(version: &str) -> (PathBuf, PublicKey) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("samples/{version}.dgrec"));
    let key = PublicKey::from_argument(path.with_extension("pub").to_str().unwrap()).unwrap();
    (path, key)
}

#[test]
fn every_version_verifies_and_plays() {
    for (version, counts) in [("v1", (112, 41)), ("v2", (122, 40)), ("v3", (230, 36))] {
        let (path, key) = sample(version);
        let whole = verify(std::fs::File::open(&path).unwrap(), &[key]).unwrap();
        assert_eq!((whole.events, whole.frames), counts);

        let mut recording = Recording::open(&path).unwrap();
        assert_eq!((recording.events().len() as u64, recording.frame_times().len() as u64), counts);
        assert!(recording.events().iter().all(|event| event.kind != EventKind::Unknown));
        let held = recording.events().iter().find_map(|event| match event.kind.clone() {
            EventKind::ApprovalRequested { approval, evidence_digest, evidence } => {
                Some((approval, evidence_digest, evidence))
            }
            _ => None,
        });
        let (approval, digest, evidence) = held.unwrap();
        assert_eq!(
            evidence.digest(&approval),
            digest,
            "new fields of the evidence must be left out when empty"
        );
        for shot in [evidence.now.unwrap(), evidence.before.unwrap()] {
            assert_eq!(recording.frame(shot.frame).unwrap().digest(), shot.blake3);
        }
    }
}

#[test]
fn the_sample_ledger_lists_its_recording() {
    let (path, key) = sample("v2");
    let ledger = audit(std::fs::File::open(path.with_file_name("v2-ledger.txt")).unwrap(), &[key]).unwrap();
    let found = Verification::of(std::fs::File::open(&path).unwrap(), &[key]);
    assert_eq!(ledger.standing(&found.closed().unwrap().session, &found), Standing::Whole);
}
