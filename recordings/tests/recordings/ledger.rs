//! The ledger, and what it shows about a folder of recordings.

use std::fs;
use std::path::{Path, PathBuf};

use deskgate_api::LedgerFact;
use deskgate_recordings::ledger::{self, Audit, Ledger, LedgerFault, Standing, audit};
use deskgate_recordings::{PublicKey, Writer, installation_keys};

struct Host {
    home: tempfile::TempDir,
    ledger: Ledger,
}

impl Host {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("keys")).unwrap();
        Self {
            ledger: Ledger::new(home.path().join("ledger.txt"), home.path().join("keys"), "host".into()),
            home,
        }
    }

    fn keys(&self) -> Vec<PublicKey> {
        installation_keys(self.home.path()).unwrap()
    }

    fn path(&self, session: &str) -> PathBuf {
        self.home.path().join(format!("{session}.dgrec"))
    }

    fn start(&self, session: &str) -> Writer {
        let fact = serde_json::json!({
            "kind": "session_started", "session": session, "team": "", "by": "a\t\"b\"\n", "profile": "", "profile_blake3": "", "image_digest": "",
        });
        let link = self.ledger.append(serde_json::from_value(fact).unwrap()).unwrap();
        let event = serde_json::json!({
            "kind": "session_started", "profile": "", "task": "", "started_by": "", "image": "", "image_digest": "",
            "accelerator": "", "profile_source": "", "ledger": link,
        });
        let mut writer = Writer::create(&self.path(session), session, &[]).unwrap();
        writer.event(serde_json::from_value(event).unwrap()).map(|()| writer).unwrap()
    }

    fn run(&self, session: &str) {
        self.start(session).seal(&self.ledger.signing_key().unwrap()).unwrap();
        self.ledger.append(ledger::closing_of(&self.path(session), session).unwrap()).unwrap();
    }

    fn audit(&self) -> Result<Audit, LedgerFault> {
        audit(fs::File::open(self.ledger.path()).unwrap(), &self.keys())
    }

    fn standings(&self) -> Vec<String> {
        let all = self.audit().unwrap().compare(self.home.path(), &self.keys()).unwrap();
        let line = |(session, standing)| match standing {
            Standing::Deleted(_) => format!("{session} Deleted"),
            other => format!("{session} {other:?}"),
        };
        all.into_iter().map(line).collect()
    }
}

fn lines(path: &Path) -> Vec<String> {
    fs::read_to_string(path).unwrap().split_inclusive('\n').map(str::to_owned).collect()
}

#[test]
fn a_missing_swapped_or_unlisted_recording_shows_and_a_signed_deletion_does_not() {
    let host = Host::new();
    let key = host.ledger.signing_key().unwrap();
    Writer::create(&host.path("backdated"), "backdated", &[]).unwrap().seal(&key).unwrap();
    ["deleted", "forged", "missing", "swapped", "whole"].into_iter().for_each(|session| host.run(session));
    let _running = host.start("open");
    host.ledger
        .append(LedgerFact::RecordingDeleted {
            session: "deleted".into(),
            by: "a".into(),
            reason: "age".into(),
        })
        .unwrap();
    ["deleted", "forged", "missing"]
        .into_iter()
        .for_each(|session| fs::remove_file(host.path(session)).unwrap());
    fs::copy(host.path("whole"), host.path("swapped")).unwrap();
    for session in ["forged", "unlisted"] {
        Writer::create(&host.path(session), session, &[]).unwrap().seal(&key).unwrap();
    }
    let expected = [
        "backdated Wrong(\"the ledger does not list it\")",
        "deleted Deleted",
        "forged Wrong(\"it is not the file that the ledger lists\")",
        "missing Missing",
        "open Open",
        "swapped Wrong(\"it is another session's recording\")",
        "unlisted Wrong(\"the ledger does not list it\")",
        "whole Whole",
    ];
    assert_eq!(host.standings(), expected);

    host.ledger
        .append(LedgerFact::HoldPlaced { session: "deleted".into(), by: "a".into(), reason: "case".into() })
        .unwrap();
    assert!(host.standings()[1].contains("deleted while on legal hold"));
    let (old, signer) = crate::samples::sample("v1");
    let found = deskgate_recordings::Verification::of(fs::File::open(&old).unwrap(), &[signer]);
    assert_eq!(
        host.audit().unwrap().standing(&found.closed().unwrap().session, &found),
        Standing::OlderThanLedger
    );
}

#[test]
fn any_change_to_a_line_or_to_their_order_is_caught_and_a_cut_shows_against_a_head() {
    let host = Host::new();
    ["a", "b"].into_iter().for_each(|session| host.run(session));
    let (keys, lines, head) = (host.keys(), lines(host.ledger.path()), host.audit().unwrap().head());
    let check = |text: String| audit(text.as_bytes(), &keys);
    assert_eq!(check(format!("\u{feff}{}\n", lines.concat().replace('\n', " \r\n"))).unwrap().head(), head);
    for index in lines[0].len()..lines[..2].concat().len() {
        let mut bytes = lines.concat().into_bytes();
        bytes[index] ^= 1 << (index % 8);
        assert!(
            matches!(
                audit(bytes.as_slice(), &keys),
                Err(LedgerFault::Altered(2) | LedgerFault::UnknownKey(2, _))
            ),
            "{index}"
        );
    }
    for index in 0..lines.len() - 1 {
        let (mut without, mut swapped) = (lines.clone(), lines.clone());
        without.remove(index);
        swapped.swap(index, index + 1);
        assert!([without, swapped].iter().all(
            |lines| matches!(check(lines.concat()), Err(LedgerFault::Altered(at)) if at == index as u64 + 1)
        ));
    }
    fs::write(host.ledger.path(), lines[..3].concat()).unwrap();
    assert!(!host.audit().unwrap().includes(&head.blake3));
    assert!(host.standings()[1].contains("entry 4, which is gone"));
}

#[test]
fn after_a_rotation_both_keys_are_needed_and_the_old_one_signs_no_more() {
    let host = Host::new();
    host.run("a");
    let secret = host.home.path().join("keys/signing.key");
    let (stolen, new) = (fs::read(&secret).unwrap(), host.ledger.rotate_key().unwrap());
    host.run("b");
    assert_eq!((host.keys().len(), host.ledger.signing_key().unwrap().public()), (2, new));
    assert_eq!(host.standings(), ["a Whole", "b Whole"]);
    assert!(matches!(
        audit(fs::File::open(host.ledger.path()).unwrap(), &[new]),
        Err(LedgerFault::UnknownKey(1, _))
    ));

    fs::write(&secret, stolen).unwrap();
    host.run("c");
    assert!(matches!(host.audit(), Err(LedgerFault::RetiredKey(7))));
}

#[test]
fn writers_take_turns_and_half_a_line_from_a_crash_is_set_aside() {
    let host = Host::new();
    host.run("first");
    fs::write(host.ledger.path(), lines(host.ledger.path()).concat() + "{\"seq\":4,").unwrap();
    let host = &host;
    std::thread::scope(|scope| {
        ["a", "b", "c", "d"].into_iter().for_each(|session| _ = scope.spawn(move || host.run(session)))
    });
    let standings = host.audit().unwrap().compare(host.home.path(), &host.keys()).unwrap();
    assert!(standings.len() == 5 && standings.values().all(|standing| *standing == Standing::Whole));
    assert_eq!(fs::read(host.ledger.path().with_extension("cut")).unwrap(), b"{\"seq\":4,");
}
