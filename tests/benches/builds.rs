//! A rebuild of the `gnucash` image after a small change, beside its first build in an empty home.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use deskgate_tests::deskgate;

const STOCK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../golden-images/gnucash/.");

/// In seconds.
struct Times {
    /// Until the disk was sealed, or the build failed.
    disk: f64,
    /// With the boot that makes the template.
    whole: f64,
    has_worked: bool,
}

fn build(home: &Path, source: &Path) -> Times {
    let (start, mut command) = (Instant::now(), deskgate(&["image", "build", "bench", "--from"]));
    command.arg(source).env("DESKGATE_HOME", home).env_remove("DESKGATE_LOG");
    let mut build = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(build.stderr.take().unwrap()).lines();
    lines.find(|line| line.as_ref().unwrap().contains("booting"));
    let disk = start.elapsed().as_secs_f64();
    lines.for_each(drop);
    let has_worked = build.wait().unwrap().success();
    Times { disk, whole: start.elapsed().as_secs_f64(), has_worked }
}

fn main() {
    let (home, source) = (tempfile::tempdir_in("/var/tmp").unwrap(), tempfile::tempdir().unwrap());
    // QEMU's user must be able to enter the home.
    std::fs::set_permissions(&home, PermissionsExt::from_mode(0o755)).unwrap();
    assert!(Command::new("cp").args(["-r", STOCK]).arg(source.path()).status().unwrap().success());
    let first = build(home.path(), source.path());
    assert!(first.has_worked, "the first build failed");
    println!("a first build: the disk {:.0} s; with the template {:.0} s", first.disk, first.whole);

    for (what, file, text, is_sound) in [
        ("a change to files/", "files/etc/note", "changed\n", true),
        ("a command that fails", "provision.sh", "false\n", false),
        ("a syntax error", "provision.sh", "done\n", false),
    ] {
        std::fs::write(source.path().join(file), text).unwrap();
        let Times { disk, whole, has_worked } = build(home.path(), source.path());
        assert_eq!(has_worked, is_sound, "{what}");
        let (disk_ratio, whole_ratio) = (first.disk / disk, first.whole / whole);
        println!("{what}: the disk {disk:.1} s, {disk_ratio:.1}x; in all {whole:.1} s, {whole_ratio:.1}x");
    }
}
