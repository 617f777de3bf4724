//! Builds the Linux guest helper, which the manager carries inside itself for `image build`.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const GUEST_TARGET: &str = "x86_64-unknown-linux-gnu";

fn main() {
    println!("cargo::rerun-if-changed=../../golden-images");
    println!("cargo::rerun-if-changed=../../Cargo.lock");

    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out. All profiles share one build of the helper.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let target_folder = out.ancestors().nth(4).expect("OUT_DIR lies in a target folder").join("guest-helper");
    let status = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"))
        .args([
            "build",
            "--package",
            "deskgate-helper",
            "--profile",
            "guest",
            "--target",
            GUEST_TARGET,
            "--target-dir",
        ])
        .arg(&target_folder)
        // Static, because the guest's C library may be older than the host's.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo can be run");
    assert!(status.success(), "cannot build the guest helper");
    println!(
        "cargo::rustc-env=DESKGATE_HELPER={}",
        target_folder.join(GUEST_TARGET).join("guest/deskgate-helper").display()
    );
}
