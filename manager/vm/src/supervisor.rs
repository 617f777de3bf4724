//! Starts a libvirt daemon for one manager, and keeps its VMs from outliving either of them. QEMU
//! detaches itself from libvirt, so if libvirt is killed, nothing else would know that those processes are ours.
//!
//! The manager is on standard input and output. It sends its home as a line of JSON, and is sent a
//! [`Started`] or an error. The manager starts a supervisor itself, or has systemd start one as QEMU's user.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::wait;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::QemuUser;
use crate::daemon_folder::DaemonFolder;
use crate::process::{find_program, log_tail};

/// The hidden command under which the manager's own program does this.
pub const SUPERVISE: &str = "supervise";
const START_LIMIT: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
pub(crate) struct Started {
    pub user: QemuUser,
    pub folder: PathBuf,
    pub socket: PathBuf,
}

pub fn daemon_program() -> Option<PathBuf> {
    find_program("libvirtd").or_else(|| find_program("virtqemud"))
}

/// Runs the daemon until it exits or standard input closes, and then kills all that it started.
/// With a `shared_folder`, the manager is another user, who is in this one's group.
pub fn supervise(shared_folder: Option<&Path>) -> Result<()> {
    nix::sys::prctl::set_child_subreaper(true)?;
    let mut folder = None;
    let started = start(shared_folder, &mut folder);
    let answer = started.as_ref().map(|(started, _)| started).map_err(|error| format!("{error:#}"));
    // If the manager has gone, the input is closed too.
    let _ = std::io::Write::write_all(
        &mut std::io::stdout(),
        (serde_json::to_string(&answer)? + "\n").as_bytes(),
    );
    if let Ok((_, daemon)) = started {
        std::thread::spawn(|| {
            let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            kill_children();
        });
        while wait().map_or_else(|error| error == Errno::EINTR, |status| status.pid() != Some(daemon)) {}
    }
    // Each one's own children come to us as it dies.
    loop {
        kill_children();
        if wait() == Err(Errno::ECHILD) {
            return Ok(());
        }
    }
}

/// The caller keeps the `folder` until every process is gone.
fn start(shared_folder: Option<&Path>, folder: &mut Option<DaemonFolder>) -> Result<(Started, Pid)> {
    let home: PathBuf = serde_json::from_str(&std::io::stdin().lines().next().context("no manager")??)?;
    let program = daemon_program().context("libvirtd is not installed; see `deskgate doctor`")?;
    let user = QemuUser::from_environment()?;
    user.check_reach(&home)?;
    // A socket's path is limited to 107 bytes, which a home or TMPDIR may use up.
    let parent = shared_folder.unwrap_or(Path::new("/tmp"));
    let root = &folder.insert(DaemonFolder::create(parent, &home, &user, shared_folder.is_some())?).path;

    let (mut command, log) = (user.command(&program), root.join("daemon.log"));
    // If the supervisor is killed with the manager, the daemon destroys the domains, finds itself idle, and exits.
    command.args(["--timeout", "5"]).current_dir("/").env_clear();
    command
        .env("PATH", "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
        .env("XDG_CACHE_HOME", root.join("cache"));
    command.envs(["HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"].map(|name| (name, root)));
    // On the system bus, libvirt would hear of a shutdown and stop the VMs before their sessions have ended.
    command.env("DBUS_SYSTEM_BUS_ADDRESS", "unix:path=/dev/null");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create_new(&log)?);
    let mut daemon = command.spawn().context("cannot start the libvirt daemon")?;

    let name = if program.ends_with("libvirtd") { "libvirt" } else { "virtqemud" };
    let (socket, deadline) = (root.join(format!("libvirt/{name}-sock")), Instant::now() + START_LIMIT);
    // libvirt would start a daemon of its own if asked before this one listens.
    while UnixStream::connect(&socket).is_err() {
        let may_come = daemon.try_wait()?.is_none() && Instant::now() < deadline;
        ensure!(may_come, "the libvirt daemon did not start; {}", log_tail(&log));
        std::thread::sleep(Duration::from_millis(20));
    }
    if shared_folder.is_some() {
        fs::set_permissions(&socket, Permissions::from_mode(0o770))?;
    }
    Ok((Started { user, folder: root.clone(), socket }, Pid::from_raw(daemon.id() as i32)))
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
