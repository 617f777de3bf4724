//! A rebuild of the `gnucash` image after a small change, beside its first build in an empty home.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use deskgate_tests::deskgate;

const STOCK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../golden-images/gnucash/.");

/// The seconds that it took, template included, and whether it worked.
fn build(home: &Path, source: &Path) -> (f64, bool) {
    let start = Instant::now();
    let output =
        deskgate(&["image", "build", "bench", "--from"]).arg(source).env("DESKGATE_HOME", home).output();
    (start.elapsed().as_secs_f64(), output.unwrap().status.success())
}

fn main() {
    let (home, source) = (tempfile::tempdir_in("/var/tmp").unwrap(), tempfile::tempdir().unwrap());
    // QEMU's user must be able to enter the home.
    std::fs::set_permissions(&home, PermissionsExt::from_mode(0o755)).unwrap();
    assert!(Command::new("cp").args(["-r", STOCK]).arg(source.path()).status().unwrap().success());
    let (first, has_worked) = build(home.path(), source.path());
    assert!(has_worked, "the first build failed");
    println!("a first build: {first:.0} s");

    for (what, file, text, is_sound) in [
        ("a change to files/", "files/etc/note", "changed\n", true),
        ("a command that fails", "provision.sh", "false\n", false),
        ("a syntax error", "provision.sh", "done\n", false),
    ] {
        std::fs::write(source.path().join(file), text).unwrap();
        let (seconds, has_worked) = build(home.path(), source.path());
        assert_eq!(has_worked, is_sound, "{what}");
        println!("{what}: {seconds:.1} s, {:.1}x faster", first / seconds);
    }
}
