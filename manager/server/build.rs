//! Builds the guests' programs, which the manager carries inside itself for `image build`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const LINUX: &str = "x86_64-unknown-linux-gnu";
/// It also runs on Windows 7 and under Wine 8. rustup has no standard library for it, so that is built too.
const WINDOWS: &str = "x86_64-win7-windows-gnu";
/// The guest's C library may be older than the host's.
const STATIC: &str = "-Ctarget-feature=+crt-static";

fn main() {
    println!("cargo::rerun-if-changed=../../golden-images");
    println!("cargo::rerun-if-changed=../../Cargo.lock");

    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out. All profiles share one build of the helpers.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let target_folder = out.ancestors().nth(4).expect("OUT_DIR lies in a target folder").join("guest-helper");
    let build = |target: &str, flags: &str, arguments: &[&str]| {
        let mut cargo = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"));
        cargo
            .args(["build", "--profile", "guest", "--target", target])
            .args(arguments)
            .arg("--target-dir")
            .arg(&target_folder);
        cargo.env("CARGO_ENCODED_RUSTFLAGS", flags);
        // `make lint` sees the Windows programs only here. The Linux helper would differ, and outdate every image.
        if target == LINUX {
            cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
        }
        let status = cargo.env("RUSTC_BOOTSTRAP", "1").status().expect("cargo can be run");
        assert!(status.success(), "cannot build the programs for {target}");
        target_folder.join(target).join("guest")
    };
    let linux = build(LINUX, STATIC, &["--package", "deskgate-helper"]);
    println!("cargo::rustc-env=DESKGATE_HELPER={}", linux.join("deskgate-helper").display());
    let module = build(LINUX, "", &["--package", "deskgate-gtk-module"]).join("libdeskgate_gtk_module.so");
    println!("cargo::rustc-env=DESKGATE_GTK_MODULE={}", module.display());

    let arguments =
        ["--package", "deskgate-windows", "--features", "programs", "-Zbuild-std=std,panic_abort"];
    let windows = has_windows_tools().then(|| build(WINDOWS, STATIC, &arguments));
    if windows.is_none() {
        println!(
            "cargo::warning=building without the Windows helper; `make build` installs MinGW and rust-src for it"
        );
    }
    for name in ["deskgate-helper.exe", "receipts.exe"] {
        let program = windows.as_ref().map(|folder| fs::read(folder.join(name)).expect("it was just built"));
        fs::write(out.join(name), program.unwrap_or_default()).expect("OUT_DIR can be written");
    }
}

fn has_windows_tools() -> bool {
    let sysroot =
        Command::new(env::var_os("RUSTC").expect("cargo sets RUSTC")).args(["--print", "sysroot"]).output();
    let sysroot = String::from_utf8_lossy(&sysroot.expect("rustc can be run").stdout).trim().to_owned();
    Path::new(&sysroot).join("lib/rustlib/src/rust/library").exists()
        && Command::new("x86_64-w64-mingw32-gcc").arg("--version").output().is_ok()
}
