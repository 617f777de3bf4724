//! Every release must open what earlier ones wrote. A sample is never changed.

use std::path::Path;

use deskgate_api::EventKind;
use deskgate_recordings::{PublicKey, Recording, verify};

#[test]
fn version_1_verifies_and_plays() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples");
    let key = PublicKey::from_argument(samples.join("v1.pub").to_str().unwrap()).unwrap();
    let whole = verify(std::fs::File::open(samples.join("v1.dgrec")).unwrap(), &[key]).unwrap();
    assert_eq!((whole.events, whole.frames), (112, 41));

    let mut recording = Recording::open(&samples.join("v1.dgrec")).unwrap();
    assert!(recording.events().iter().all(|event| event.kind != EventKind::Unknown));
    let held = recording.events().iter().find_map(|event| match event.kind.clone() {
        EventKind::ApprovalRequested { approval, evidence_digest, evidence } => {
            Some((approval, evidence_digest, evidence))
        }
        _ => None,
    });
    let (approval, digest, evidence) = held.unwrap();
    assert_eq!(evidence.digest(&approval), digest, "new fields of the evidence must be left out when empty");
    let now = evidence.now.unwrap();
    assert_eq!(recording.frame(now.frame).unwrap().digest(), now.blake3);
}
