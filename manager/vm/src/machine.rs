//! One running domain, and the files that go when it goes.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tokio_util::task::TaskTracker;

use crate::libvirt::Domain;

/// Where QEMU listens. The folder is private to its user and the manager.
#[derive(Clone)]
pub struct Sockets {
    pub vnc: PathBuf,
    /// Ethernet frames, each behind its length in four big-endian bytes.
    pub network: PathBuf,
    pub helper: PathBuf,
    pub(crate) migration: PathBuf,
    pub(crate) console_log: PathBuf,
}

impl Sockets {
    /// The console's log is quoted in errors, so it lies where QEMU's user cannot put a link in its place.
    pub(crate) fn new(folder: &Path, run_folder: &Path, name: &str) -> Self {
        let path = |ending| folder.join(format!("{name}.{ending}"));
        Self {
            vnc: path("vnc"),
            network: path("net"),
            helper: path("helper"),
            migration: path("state"),
            console_log: run_folder.join(format!("{name}.log")),
        }
    }
}

/// Dropping it destroys the domain, in the background.
pub struct Machine {
    pub(crate) domain: Option<Domain>,
    pub(crate) sockets: Sockets,
    pub(crate) overlay: Option<PathBuf>,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) clean_ups: TaskTracker,
}

impl Machine {
    pub fn sockets(&self) -> &Sockets {
        &self.sockets
    }

    pub(crate) fn domain(&self) -> &Domain {
        self.domain.as_ref().expect("a machine is only handed out with its domain")
    }

    /// What a clone has written is all in this file.
    pub fn overlay(&self) -> Option<&Path> {
        self.overlay.as_deref()
    }

    pub async fn pause(&self) -> Result<()> {
        self.domain().suspend().await
    }

    /// Machines start paused, so that their sockets can be connected first.
    pub async fn resume(&self) -> Result<()> {
        self.domain().resume().await
    }

    /// Returns once libvirt has seen QEMU go, and has noted why.
    pub async fn until_stopped(&self) {
        while self.domain().is_active().await {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let Sockets { vnc, network, helper, migration, console_log } = self.sockets.clone();
        let (domain, mut files) = (self.domain.take(), std::mem::take(&mut self.files));
        files.extend([vnc, network, helper, migration, console_log].into_iter().chain(self.overlay.take()));
        self.clean_ups.spawn(async move {
            if let Some(domain) = domain
                && let Err(error) = domain.destroy().await
            {
                tracing::error!("cannot destroy a VM: {error:#}");
            }
            for file in files {
                let _ = tokio::fs::remove_file(file).await;
            }
        });
    }
}
