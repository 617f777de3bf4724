//! `deskgate image new`: a folder to start from.

use std::path::Path;

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    /// A Debian application, which deskgate installs
    Debian,
    /// A Windows application under Wine
    Wine,
    /// A Windows disk, to import
    Windows,
}

const DEBIAN: &str = r#"memory_mib = 768
vcpus = 1
screen = { width = 1280, height = 800 }
keyboard = "us"
# Debian 12 packages.
packages = []
# A control that shows once the application is up; `deskgate image check` lists them.
# Without it, deskgate waits until the screen has been still for 20 s.
# ready = { role = "button", name = "Log in" }
"#;

const WINDOWS: &str = r#"memory_mib = 4096
vcpus = 2
screen = { width = 1280, height = 800 }
keyboard = "us"
# "none" until the helper is installed; each session then boots.
helper = "windows"
# ready = { role = "button", name = "Log in" }

[machine]
kind = "windows"
boot = "uefi"       # or "secure-boot", or "bios"
devices = "virtio"  # "emulated" needs no drivers
tpm = false
time_zone = "UTC"   # as set in Windows
"#;

const PROFILE: &str = r#"
# The one host. Without this table the guest reaches nothing.
# [egress]
# host = "erp.example"
# owner = "who answers for it"
# review_by = 2027-12-31
# ports = [{ port = 3200, protocol = "tcp" }]

[screen]
# Looking, focusing, typing, scrolling and opening menus or tabs pass.
# Whatever may commit is held for a reviewer, until a rule names it.
default = "hold-commits"

# [[screen.rules]]
# name = "these commit nothing"
# verdict = "allow"
# control = { role = ["button", "menu item"], name = ["Cancel", "Find"] }
"#;

pub fn run(name: &str, kind: Kind) -> Result<()> {
    deskgate_vm::check_image_name(name)?;
    ensure!(!Path::new(name).exists(), "there is a {name} here already");
    let (manifest, program) = match kind {
        Kind::Debian => (DEBIAN.to_owned(), Some("your-application")),
        Kind::Wine => (format!("{DEBIAN}helper = \"windows\"\n"), Some("wine /opt/your-application.exe")),
        Kind::Windows => (WINDOWS.to_owned(), None),
    };
    let mut files = vec![
        ("image.toml".to_owned(), manifest),
        (format!("profiles/{name}.toml"), format!("image = \"{name}\"\n{PROFILE}")),
    ];
    files
        .extend(program.map(|program| {
            ("files/etc/deskgate/application".into(), format!("#!/bin/sh\nexec {program}\n"))
        }));
    for (file, text) in files {
        let path = Path::new(name).join(file);
        let written =
            std::fs::create_dir_all(path.with_file_name("")).and_then(|()| std::fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        println!("{}", path.display());
    }
    let command = if kind == Kind::Windows { format!("import {name} DISK") } else { format!("build {name}") };
    println!("Edit these, then run: deskgate image {command} --from {name}");
    Ok(())
}
