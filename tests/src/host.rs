//! A session's traces on this machine.

use std::path::PathBuf;

use nix::unistd::Pid;

fn processes() -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path())
}

pub fn id_of(process: &std::path::Path) -> Pid {
    Pid::from_raw(process.file_name().unwrap().to_str().unwrap().parse().unwrap())
}

/// The `/proc` folder of a session's QEMU.
pub fn qemu_of(session: &str) -> Option<PathBuf> {
    let wanted = format!("guest={session}");
    processes().find(|folder| {
        std::fs::read(folder.join("cmdline"))
            .is_ok_and(|line| String::from_utf8_lossy(&line).contains(&wanted))
    })
}

/// The child of `parent` whose command line holds this word.
pub fn child_of(parent: Pid, word: &str) -> Pid {
    let is_it = |folder: &PathBuf| {
        let read = |name| {
            String::from_utf8_lossy(&std::fs::read(folder.join(name)).unwrap_or_default()).into_owned()
        };
        read("status").contains(&format!("PPid:\t{parent}\n")) && read("cmdline").contains(word)
    };
    id_of(&processes().find(is_it).unwrap())
}

/// The folder of a running session's sockets.
pub fn sockets_of(session: &str) -> PathBuf {
    let mut folders = std::fs::read_dir("/tmp").unwrap().flatten().map(|entry| entry.path());
    folders.find(|folder| folder.join(format!("{session}.vnc")).exists()).unwrap()
}

pub fn overlay_of(session: &str) -> Option<PathBuf> {
    let runs = std::fs::read_dir(deskgate_recordings::installation_home().unwrap().join("run")).unwrap();
    runs.flatten().map(|run| run.path().join(format!("{session}.qcow2"))).find(|overlay| overlay.exists())
}

pub fn overlay_exists(session: &str) -> bool {
    overlay_of(session).is_some()
}

pub const WORKBENCH_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../golden-images/workbench");

pub fn disk_of(image: &str) -> PathBuf {
    deskgate_recordings::installation_home().unwrap().join(format!("images/{image}/current/disk.qcow2"))
}

/// It takes minutes unless it is up to date.
pub fn build_stock(name: &str) {
    let built = crate::deskgate(&["image", "build", name]).output().unwrap();
    assert!(built.status.success(), "{built:?}");
}

/// Builds a stock image under another name, with another screen. It shares that image's disk.
pub fn build_with_screen(stock: &str, width: u32, height: u32) -> String {
    let (folder, name) = (tempfile::tempdir().unwrap(), format!("test-resized-{stock}"));
    let source = format!("{}/../golden-images/{stock}", env!("CARGO_MANIFEST_DIR"));
    let manifest = std::fs::read_to_string(format!("{source}/image.toml")).unwrap();
    assert!(manifest.contains("width = 1280, height = 800"));
    let resized =
        manifest.replace("width = 1280, height = 800", &format!("width = {width}, height = {height}"));
    std::fs::write(folder.path().join("image.toml"), resized).unwrap();
    for part in ["files", "provision.sh"] {
        std::os::unix::fs::symlink(format!("{source}/{part}"), folder.path().join(part)).unwrap();
    }
    let built = crate::deskgate(&["image", "build", &name, "--from"]).arg(folder.path()).output().unwrap();
    assert!(built.status.success(), "{built:?}");
    name
}

/// Builds the workbench under another name, with this program in its terminal.
pub fn build_workbench_running(name: &str, python: &str) {
    let folder = tempfile::tempdir().unwrap();
    let (files, application) = (folder.path().join("files/etc/deskgate"), "files/etc/deskgate/application");
    std::fs::create_dir_all(&files).unwrap();
    for part in ["image.toml", application] {
        std::fs::copy(format!("{WORKBENCH_FOLDER}/{part}"), folder.path().join(part)).unwrap();
    }
    std::fs::write(files.join("program.py"), python).unwrap();
    let start = "#!/bin/sh\nexec xterm -title Starting -e python3 /etc/deskgate/program.py\n";
    std::fs::write(folder.path().join(application), start).unwrap();
    let built = crate::deskgate(&["image", "build", name, "--from"]).arg(folder.path()).output().unwrap();
    assert!(built.status.success(), "{built:?}");
}

/// Builds the workbench under another name, with more lines in its manifest. It shares the workbench's disk.
pub fn build_workbench_as(name: &str, more: &str) -> String {
    let (folder, stock) = (tempfile::tempdir().unwrap(), WORKBENCH_FOLDER);
    let manifest = std::fs::read_to_string(format!("{stock}/image.toml")).unwrap();
    std::fs::write(folder.path().join("image.toml"), manifest + more).unwrap();
    std::os::unix::fs::symlink(format!("{stock}/files"), folder.path().join("files")).unwrap();
    let built = crate::deskgate(&["image", "build", name, "--from"]).arg(folder.path()).output().unwrap();
    assert!(built.status.success(), "{built:?}");
    String::from_utf8(built.stderr).unwrap()
}
