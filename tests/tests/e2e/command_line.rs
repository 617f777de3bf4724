//! The commands, as a person runs them.

use std::io::{BufRead, BufReader};
use std::process::{Output, Stdio};

use deskgate_tests::*;
use nix::sys::signal::Signal;

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&[output.stdout.as_slice(), &output.stderr].concat()).into_owned()
}

#[test]
#[ignore = "one more receipt; run by make test-full"]
fn the_demo_runs_with_no_display_and_says_that_no_person_decided() {
    let output = deskgate(&["demo", "--decision", "approve"]).output().unwrap();
    let said = said(&output);
    assert!(output.status.success(), "{said}");
    for expected in [
        "Quantity 100 → 96",
        "No person made this decision",
        "IN-1041 is received",
        "96 × Hex bolt",
        "whole and untouched",
    ] {
        assert!(said.contains(expected), "{expected} is not in: {said}");
    }
    let picture =
        said.lines().find_map(|line| line.trim().strip_prefix("The evidence as a picture: ")).unwrap();
    assert!(image::open(picture).unwrap().width() > 2 * 1280);
}

#[test]
#[ignore = "one more login; run by make test-full"]
fn the_second_demo_books_its_bill_only_on_an_approval() {
    for (decision, books) in [("reject", "nothing is booked"), ("approve", "B-77 on Supplies for 45.00")] {
        let output = deskgate(&["demo", "--app", "gnucash", "--decision", decision]).output().unwrap();
        let said = said(&output);
        assert!(output.status.success() && said.contains("Commit Bill B-77, Paper Mill"), "{said}");
        assert!(said.rsplit_once("The ERP says").unwrap().1.contains(books), "{said}");
    }
}

#[test]
#[ignore = "one more login; run by make test-full"]
fn ctrl_c_stops_the_demo_with_its_erp_and_its_vm() {
    let mut demo =
        Process(deskgate(&["demo", "--decision", "reject"]).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(demo.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut word_after = |start: &str| {
        lines.find_map(|line| Some(line.strip_prefix(start)?.split(' ').next()?.to_owned())).unwrap()
    };
    let (erp, session) = (word_after("The ERP is at http://"), word_after("Session "));
    assert!(qemu_of(&session).is_some());
    assert!(!demo.stop(Signal::SIGINT).success());

    assert!(std::net::TcpStream::connect(erp).is_err());
    assert!(qemu_of(&session).is_none() && !overlay_exists(&session));
    let recording =
        deskgate_recordings::installation_home().unwrap().join(format!("recordings/{session}.dgrec"));
    assert!(deskgate(&["verify"]).arg(recording).output().unwrap().status.success());
}

#[test]
fn the_doctor_passes_this_host_and_says_how_to_mend_another() {
    let healthy = deskgate(&["doctor"]).output().unwrap();
    assert!(healthy.status.success() && said(&healthy).contains("image workbench"), "{}", said(&healthy));
    let bare = deskgate(&["doctor"]).env("PATH", "/nowhere").output().unwrap();
    assert!(!bare.status.success() && said(&bare).contains("apt install qemu-utils"), "{}", said(&bare));
}

#[test]
fn profile_check_names_the_file_and_the_line() {
    let folder = tempfile::tempdir().unwrap();
    let check = |content: String| {
        std::fs::write(folder.path().join("p.toml"), content).unwrap();
        deskgate(&["profile", "check", "p.toml"]).current_dir(&folder).output().unwrap()
    };
    assert!(check(stock_profile("goods-receipt", &[])).status.success());
    let refused = check("image = 'x'\n\n[limits]\naproval_seconds = 5\n".into());
    assert!(
        !refused.status.success() && said(&refused).contains("p.toml:4: unknown field `aproval_seconds`"),
        "{}",
        said(&refused)
    );
}
