//! Keeps VMs from outliving either the manager or libvirt. QEMU detaches itself from libvirt, so
//! if libvirt is killed, nothing else would know that those processes are ours.

use std::ffi::OsString;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::wait;
use nix::unistd::Pid;

/// The hidden command under which the manager's own program does this.
pub const SUPERVISE: &str = "supervise";

/// Runs `command` until it exits or standard input closes, and then kills all that it started.
pub fn supervise(command: &[OsString]) -> Result<()> {
    nix::sys::prctl::set_child_subreaper(true)?;
    let (program, arguments) = command.split_first().context("give a command")?;
    let daemon =
        Pid::from_raw(Command::new(program).args(arguments).stdin(Stdio::null()).spawn()?.id() as i32);
    std::thread::spawn(|| {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        kill_children();
    });
    while wait().map_or_else(|error| error == Errno::EINTR, |status| status.pid() != Some(daemon)) {}
    // Each one's own children come to us as it dies.
    loop {
        kill_children();
        if wait() == Err(Errno::ECHILD) {
            return Ok(());
        }
    }
}

fn kill_children() {
    let own = std::process::id().to_string();
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let status = std::fs::read_to_string(entry.path().join("stat")).unwrap_or_default();
        let parent = status.rsplit(") ").next().and_then(|fields| fields.split(' ').nth(1));
        if let Some(child) =
            entry.file_name().to_str().and_then(|name| name.parse().ok()).filter(|_| parent == Some(&own))
        {
            let _ = kill(Pid::from_raw(child), Signal::SIGKILL);
        }
    }
}
