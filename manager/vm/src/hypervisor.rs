//! The manager's handle on libvirt.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tokio::sync::{Mutex, OnceCell};
use tokio_util::task::TaskTracker;

use crate::daemon::Daemon;
use crate::domain_xml;
use crate::libvirt::{Connection, Domain};
use crate::process::qemu_img;
use crate::{Accelerator, Image, Machine, QemuUser, RunFolder, Sockets};

const KVM_PROBE_LIMIT: Duration = Duration::from_secs(15);
const MIGRATION_LIMIT: Duration = Duration::from_secs(60);

pub struct Hypervisor {
    home: PathBuf,
    pub(crate) user: QemuUser,
    accelerator: OnceCell<Accelerator>,
    daemon: Mutex<Daemon>,
    clean_ups: TaskTracker,
    run: RunFolder,
}

impl Hypervisor {
    pub async fn start(home: &Path) -> Result<Self> {
        let user = QemuUser::from_environment()?;
        user.check_reach(home).await?;
        let accelerator =
            OnceCell::new_with(Accelerator::from_environment()?.filter(|forced| *forced == Accelerator::Tcg));
        let run = RunFolder::create(home).await?;
        let daemon = Daemon::start(home, &run, &user).await?;
        Ok(Self {
            home: home.to_owned(),
            user,
            accelerator,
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
            *daemon = Daemon::start(&self.home, &self.run, &self.user).await?;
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

    /// KVM if it boots the kernel of `image`, and otherwise TCG. Decided once.
    pub async fn accelerator(&self, image: &Image) -> Result<Accelerator> {
        let decide = async || {
            let insisted = Accelerator::from_environment()?.is_some();
            let obstacle = match Accelerator::kvm_obstacle(&self.user).await.filter(|_| !insisted) {
                None => self.boot_under_kvm(image).await.err().map(|error| format!("{error:#}")),
                obstacle => obstacle,
            };
            let Some(obstacle) = obstacle else { return Ok(Accelerator::Kvm) };
            ensure!(!insisted, "DESKGATE_ACCELERATOR is kvm, but {obstacle}");
            tracing::warn!(
                "guests run under software emulation (TCG), many times slower than KVM: {obstacle}"
            );
            Ok(Accelerator::Tcg)
        };
        self.accelerator.get_or_try_init(decide).await.copied()
    }

    /// Some hosts open `/dev/kvm` and run firmware, yet never start a kernel.
    async fn boot_under_kvm(&self, image: &Image) -> Result<()> {
        let folders = std::iter::once(image.folder.clone())
            .chain(Image::list(&self.home).into_iter().map(|other| other.folder));
        // With only imported images there is no kernel to try, and the processor's flags have to do.
        let Some(kernel) = folders.map(|folder| folder.join("vmlinuz")).find(|kernel| kernel.exists()) else {
            return Ok(());
        };
        let mut machine = self.empty_machine("probe");
        let log = machine.sockets.console_log.clone();
        machine.domain = Some(
            self.connection().await?.create_paused(domain_xml::kvm_probe("probe", &kernel, &log)).await?,
        );
        machine.resume().await?;
        let has_spoken =
            async || Ok(String::from_utf8_lossy(&tokio::fs::read(&log).await?).contains("Linux version"));
        poll(KVM_PROBE_LIMIT, has_spoken).await.context("a kernel does not start under KVM")
    }

    pub(crate) fn log_of(&self, name: &str) -> PathBuf {
        self.run.sockets().join(format!("cache/libvirt/qemu/log/{name}.log"))
    }

    pub(crate) fn empty_machine(&self, name: &str) -> Machine {
        Machine {
            domain: None,
            sockets: Sockets::under(self.run.sockets(), name),
            overlay: None,
            files: vec![self.log_of(name), self.log_of(&format!("{name}-swtpm"))],
            clean_ups: self.clean_ups.clone(),
        }
    }

    pub(crate) async fn create_overlay(&self, overlay: &Path, backing: &Path) -> Result<()> {
        qemu_img(&["create", "-q", "-f", "qcow2", "-F", "qcow2", "-b"], &[backing, overlay]).await?;
        self.hand_to_qemu(overlay)
    }

    pub(crate) fn copy_for_qemu(&self, from: &Path, to: &Path) -> Result<()> {
        std::fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))?;
        self.hand_to_qemu(to)
    }

    fn hand_to_qemu(&self, file: &Path) -> Result<()> {
        std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o600))?;
        self.user.give(file)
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
