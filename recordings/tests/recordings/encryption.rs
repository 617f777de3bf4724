//! An encrypted recording verifies for anyone, and opens only with its keys.

use std::fs::{self, File};
use std::path::Path;

use deskgate_api::EventKind;
use deskgate_recordings::keyring::{Keyring, new_identity};
use deskgate_recordings::ledger::Ledger;
use deskgate_recordings::{Error, Fault, Player, Recipient, Recording, Writer, verify};

use crate::{frames, key};

const SECRET: &str = "4,100.00 to Nordic Fasteners";

/// Each kind of content. Gives the writer, which has not sealed it.
fn record(path: &Path, recipients: &[Recipient]) -> Writer {
    let mut writer = Writer::create(path, "s", recipients).unwrap();
    writer.document(&[SECRET.into(), b"page".into()]).unwrap();
    for frame in frames(&[(1, 2, 3), (50, 50, 9)]) {
        writer.frame(frame).unwrap();
    }
    // One that is too large to pack is written as it is.
    for step in [SECRET.to_owned(), SECRET.repeat(30_000)] {
        writer.event(EventKind::Setup { step }).unwrap();
    }
    writer
}

fn open(path: &Path, key_file: &[u8]) -> Result<Player, Error> {
    let mut keyring = Keyring::default();
    keyring.add(key_file, "the file")?;
    Player::new(File::open(path)?)?.unlock(&keyring)
}

#[test]
fn it_verifies_without_a_key_and_opens_for_each_recipient_and_nobody_else() {
    let (folder, [(first, one), (second, other), (stranger, _)]) =
        (tempfile::tempdir().unwrap(), [(); 3].map(|()| new_identity()));
    let [path, sibling] = ["a.dgrec", "b.dgrec"].map(|name| folder.path().join(name));
    for path in [&path, &sibling] {
        record(path, &[one.clone(), other.clone()]).seal(&key()).unwrap();
    }
    let bytes = fs::read(&path).unwrap();
    assert!(!bytes.windows(6).any(|window| window == b"Nordic"));
    assert_eq!(verify(&bytes[..], &[key().public()]).unwrap().events, 2);
    let mut locked = Player::new(File::open(&path).unwrap()).unwrap();
    assert!(matches!(locked.frame(0), Err(Error::Encrypted(_))) && locked.document().is_err());

    let own = open(&path, first.as_bytes()).unwrap().content_key().unwrap().to_line();
    let as_saved = format!("\u{feff}# created: today\r\n  {}\r\n", second.to_lowercase());
    let as_saved: Vec<_> = as_saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for key_file in [first.as_bytes(), &as_saved, own.as_bytes()] {
        let mut player = open(&path, key_file).unwrap();
        assert_eq!(player.document().unwrap(), [SECRET.as_bytes(), b"page"]);
        let mut recording = Recording::load(player).unwrap();
        assert_eq!(recording.events()[0].kind, EventKind::Setup { step: SECRET.into() });
        assert_eq!(recording.frame(1).unwrap(), *frames(&[(1, 2, 3), (50, 50, 9)])[1]);
    }
    for (path, key_file) in [(&path, &stranger), (&sibling, &own)] {
        assert!(open(path, key_file.as_bytes()).err().unwrap().to_string().contains(&one.short_name()));
    }
    let mistake = open(&path, format!("\n{one}").as_bytes()).err().unwrap().to_string();
    assert!(mistake.starts_with("line 2 of the file is not a secret key"), "{mistake}");
}

#[test]
fn it_is_closed_after_a_crash_with_or_without_its_key() {
    let (folder, (identity, recipient)) = (tempfile::tempdir().unwrap(), new_identity());
    for (name, events) in [("locked", 2), ("at hand", 3)] {
        let path = folder.path().join(name);
        drop(record(&path, std::slice::from_ref(&recipient)));
        if events == 3 {
            fs::write(path.with_added_extension("key"), &identity).unwrap();
        }
        Writer::recover(&path, "s", SECRET, &key()).unwrap();
        let bytes = fs::read(&path).unwrap();
        assert!(!bytes.windows(6).any(|window| window == b"Nordic"));
        assert!(matches!(verify(&bytes[..], &[key().public()]), Err(Fault::Interrupted(_))));
        let mut recording = Recording::load(open(&path, identity.as_bytes()).unwrap()).unwrap();
        assert!(recording.events().len() == events && recording.frame(1).is_ok());
    }
}

#[test]
fn a_rotated_key_opens_only_its_own_time_and_the_installation_keeps_both() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Ledger::new(folder.path().join("ledger.txt"), folder.path().into(), "host".into());
    let [early, late] = ["early", "late"].map(|name| folder.path().join(name));
    record(&early, &[ledger.recording_recipient().unwrap()]).seal(&key()).unwrap();
    let handed_out = fs::read(folder.path().join("recording.key")).unwrap();
    ledger.rotate_recording_key("ann".into()).unwrap();
    record(&late, &[ledger.recording_recipient().unwrap()]).seal(&key()).unwrap();

    assert!(open(&early, &handed_out).is_ok() && open(&late, &handed_out).is_err());
    for path in [early, late] {
        Player::new(File::open(path).unwrap())
            .unwrap()
            .unlock(&Keyring::of_folder(folder.path()).unwrap())
            .unwrap();
    }
}
