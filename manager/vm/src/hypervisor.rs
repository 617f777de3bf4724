//! The manager's handle on libvirt.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tokio::sync::{Mutex, watch};
use tokio_util::task::TaskTracker;

use crate::accelerator::KvmState;
use crate::daemon::Daemon;
use crate::daemon_folder::LOGS;
use crate::libvirt::{Connection, Domain};
use crate::process::qemu_img;
use crate::{Accelerator, Machine, QemuUser, RunFolder, Sockets};

const MIGRATION_LIMIT: Duration = Duration::from_secs(60);

pub struct Hypervisor {
    pub user: QemuUser,
    pub(crate) home: PathBuf,
    pub(crate) kvm: watch::Sender<KvmState>,
    pub(crate) trying_kvm: Mutex<()>,
    daemon: Mutex<Daemon>,
    clean_ups: TaskTracker,
    run: RunFolder,
}

impl Hypervisor {
    pub async fn start(home: &Path) -> Result<Self> {
        Accelerator::from_environment()?;
        let (run, daemon) = (RunFolder::create(home).await?, Daemon::start(home).await?);
        Ok(Self {
            user: daemon.user.clone(),
            home: home.to_owned(),
            kvm: watch::Sender::default(),
            trying_kvm: Mutex::default(),
            daemon: Mutex::new(daemon),
            clean_ups: TaskTracker::new(),
            run,
        })
    }

    /// If the daemon has died, its VMs have too, and a new one is started.
    pub(crate) async fn connection(&self) -> Result<Connection> {
        let mut daemon = self.daemon.lock().await;
        if !daemon.connection.is_alive().await {
            tracing::warn!("the libvirt daemon has stopped; starting another");
            daemon.stop().await;
            *daemon = Daemon::start(&self.home).await?;
        }
        Ok(daemon.connection.clone())
    }

    /// For `virsh --connect`.
    pub async fn uri(&self) -> String {
        self.daemon.lock().await.uri.clone()
    }

    /// For files that should not outlive this process.
    pub fn run_folder(&self) -> &Path {
        self.run.path()
    }

    /// As `major.minor.micro`.
    pub async fn qemu_version(&self) -> Result<(u32, u32, u32)> {
        let version = self.connection().await?.qemu_version().await?;
        Ok((version / 1_000_000, version / 1000 % 1000, version % 1000))
    }

    pub(crate) async fn log_of(&self, name: &str) -> PathBuf {
        self.daemon.lock().await.folder.join(LOGS).join(format!("{name}.log"))
    }

    pub async fn sockets_of(&self, name: &str) -> Sockets {
        Sockets::new(&self.daemon.lock().await.folder, self.run.path(), name)
    }

    pub(crate) async fn empty_machine(&self, name: &str) -> Result<Machine> {
        // A new daemon has a new folder.
        self.connection().await?;
        let files = vec![self.log_of(name).await, self.log_of(&format!("{name}-swtpm")).await];
        let sockets = self.sockets_of(name).await;
        Ok(Machine { domain: None, sockets, overlay: None, files, clean_ups: self.clean_ups.clone() })
    }

    /// What libvirt or QEMU create, the manager may be unable to read.
    pub(crate) fn create_for_qemu(&self, path: &Path) -> Result<File> {
        let file = File::create_new(path).with_context(|| format!("cannot create {}", path.display()))?;
        self.user.allow_writing(path).map(|()| file)
    }

    pub(crate) async fn create_overlay(&self, overlay: &Path, backing: &Path) -> Result<()> {
        self.create_for_qemu(overlay)?;
        qemu_img(&["create", "-q", "-f", "qcow2", "-F", "qcow2", "-b"], &[backing, overlay]).await.map(drop)
    }

    pub(crate) fn copy_for_qemu(&self, from: &Path, to: &Path) -> Result<()> {
        std::fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))?;
        self.user.allow_writing(to)
    }

    /// Waits until each dropped machine is gone, and has let go of its disk.
    pub async fn finish_clean_ups(&self) {
        self.clean_ups.close();
        self.clean_ups.wait().await;
    }

    /// Waits for dropped machines to be gone, then stops the daemon.
    pub async fn shut_down(&self) {
        self.finish_clean_ups().await;
        self.daemon.lock().await.stop().await;
    }
}

/// A machine that was given up may still be on its way out, under its name.
pub(crate) fn unique_name(kind: &str) -> String {
    static MACHINES: AtomicU32 = AtomicU32::new(0);
    format!("{kind}-{}", MACHINES.fetch_add(1, Relaxed))
}

pub(crate) async fn leave_memory_out_of_migration(domain: &Domain) -> Result<()> {
    let capabilities = json!({"capabilities": [{"capability": "x-ignore-shared", "state": true}]});
    domain.monitor("migrate-set-capabilities", capabilities).await.map(drop)
}

pub(crate) async fn wait_for_migration(domain: &Domain) -> Result<()> {
    poll(MIGRATION_LIMIT, async || {
        let progress = domain.monitor("query-migrate", json!({})).await?;
        ensure!(progress["status"] != "failed", "QEMU could not move the state: {}", progress["error-desc"]);
        Ok(progress["status"] == "completed")
    })
    .await
}

pub(crate) async fn poll<F: Future<Output = Result<bool>>>(
    limit: Duration,
    is_done: impl Fn() -> F,
) -> Result<()> {
    let deadline = tokio::time::Instant::now() + limit;
    while !is_done().await? {
        if tokio::time::Instant::now() > deadline {
            bail!("nothing happened in {} s", limit.as_secs());
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    Ok(())
}
