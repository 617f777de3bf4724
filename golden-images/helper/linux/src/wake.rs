//! Making a restored clone its own machine.

#![allow(unsafe_code)] // Reseeding is an ioctl, which has no safe wrapper.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use nix::sys::time::{TimeSpec, TimeValLike};
use nix::time::{ClockId, clock_settime};

nix::ioctl_none!(reseed_crng, b'R', 0x07);

pub fn wake(unix_ms: i64, entropy: [u8; 32]) -> Result<()> {
    clock_settime(ClockId::CLOCK_REALTIME, TimeSpec::milliseconds(unix_ms)).context("setting the clock")?;

    // Written bytes only stir the pool; the generator ignores them until it is reseeded.
    let mut random = File::options().write(true).open("/dev/urandom")?;
    random.write_all(&entropy)?;
    // SAFETY: RNDRESEEDCRNG takes no argument, and the descriptor stays open during the call.
    unsafe { reseed_crng(random.as_raw_fd()) }.context("reseeding the random numbers")?;
    Ok(())
}

/// Adds to the bundle that OpenSSL, GnuTLS and curl read on Debian. The image's own script serves
/// programs with a store of their own. Without one, Java's store gets it too.
pub fn trust(certificate_pem: &str) -> Result<()> {
    const SCRIPT: &str = "/etc/deskgate/on-trust";
    const KEYTOOL: &str = "/usr/bin/keytool";
    const CERTIFICATE: &str = "/run/deskgate-authority.pem";
    std::fs::create_dir_all("/etc/ssl/certs")?;
    let mut bundle = File::options().append(true).create(true).open("/etc/ssl/certs/ca-certificates.crt")?;
    bundle.write_all(certificate_pem.as_bytes())?;
    let (program, flags) = match (std::fs::exists(SCRIPT)?, std::fs::exists(KEYTOOL)?) {
        (true, _) => (SCRIPT, ""),
        (_, true) => (KEYTOOL, "-importcert -cacerts -storepass changeit -noprompt -alias deskgate -file"),
        _ => return Ok(()),
    };
    std::fs::write(CERTIFICATE, certificate_pem)?;
    let status =
        std::process::Command::new(program).args(flags.split_whitespace()).arg(CERTIFICATE).status()?;
    anyhow::ensure!(status.success(), "{program} failed: {status}");
    Ok(())
}
