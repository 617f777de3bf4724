//! The manager's own libvirt session daemon. It needs no systemd, never runs as root, and holds no
//! domain that another program made.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::Command;

use crate::daemon_folder::CAPABILITIES;
use crate::libvirt::Connection;
use crate::run_folder::create_open_folder;
use crate::supervisor::Started;
use crate::{QemuUser, SUPERVISE};

/// The daemon and its VMs end when the line to their supervisor closes, however that happens.
pub(crate) struct Daemon {
    pub connection: Connection,
    pub uri: String,
    pub user: QemuUser,
    pub folder: PathBuf,
    supervisor: BufReader<UnixStream>,
}

impl Daemon {
    pub async fn start(home: &Path) -> Result<Self> {
        let mut supervisor = BufReader::new(match std::env::var_os("DESKGATE_VM_SOCKET") {
            Some(socket) => UnixStream::connect(&socket).await.with_context(|| {
                format!("cannot reach {}; run `systemctl restart deskgate-vm.socket`", socket.display())
            })?,
            None => spawn_supervisor()?,
        });
        let (capabilities, mut answer) = (home.join(CAPABILITIES), String::new());
        create_open_folder(&capabilities)?;
        let _ = supervisor.write_all((serde_json::to_string(home)? + "\n").as_bytes()).await;
        let _ = (&mut supervisor).take(1 << 20).read_line(&mut answer).await;
        let started: Result<Started, String> = serde_json::from_str(&answer).ok().context(
            "libvirt's supervisor ended without a word; for the service, see `journalctl -u 'deskgate-vm@*'`",
        )?;
        let Started { user, folder, socket } = started.map_err(anyhow::Error::msg)?;
        // It cannot be shared if it is QEMU's own already.
        let _ = user.allow_writing(&capabilities);
        let uri = format!("qemu+unix:///session?socket={}", socket.display());
        Ok(Self { connection: Connection::open(uri.clone()).await?, uri, user, folder, supervisor })
    }

    pub async fn stop(&mut self) {
        let _ = self.supervisor.shutdown().await;
        let _ = tokio::time::timeout(Duration::from_secs(10), self.supervisor.read_u8()).await;
    }
}

fn spawn_supervisor() -> Result<UnixStream> {
    let (own, theirs) = std::os::unix::net::UnixStream::pair()?;
    // This path holds even if an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("deskgate").arg(SUPERVISE).process_group(0);
    command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
    command.spawn().context("cannot start libvirt's supervisor")?;
    own.set_nonblocking(true)?;
    Ok(UnixStream::from_std(own)?)
}
