//! Putting a newer helper into an image, in a maintenance machine.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::maintenance::EDIT;
use super::{Candidate, DISK, Image, Maintenance, Record, Versions};
use crate::process::log_tail;
use crate::{HelperKind, Hypervisor};

const INSTALL_LIMIT: Duration = Duration::from_secs(600);
/// The guest's `maintain` script writes this to the console once `install.sh` has succeeded.
const INSTALLED: &str = "deskgate: installed";

impl Hypervisor {
    /// `files` is a folder for the CD. An edit that was not sealed would be lost with its version, so
    /// it stops the upgrade, unless `afresh` gives it up.
    pub async fn prepare_upgrade(&self, image: &Image, files: &Path, afresh: bool) -> Result<Maintenance> {
        ensure!(
            afresh || !image.folder.join(EDIT).join(DISK).exists(),
            "an edit of {0} is not sealed; finish it with `deskgate image edit {0}`, or give it up with --afresh",
            image.name
        );
        self.prepare_maintenance(image, "upgrade", image.manifest.clone(), Some(files), true).await
    }

    /// Boots the maintenance machine with no network, and waits while it runs the CD's `install.sh`.
    pub async fn install_unattended(&self, mut image: Image, maintenance: Maintenance) -> Result<()> {
        image.maintenance = Some(Maintenance { is_unattended: true, ..maintenance });
        let machine = self.clone_template(&self.cold_template(image).await?, "upgrade").await?;
        machine.resume().await?;
        let console = &machine.sockets.console_log;
        tokio::time::timeout(INSTALL_LIMIT, machine.until_stopped()).await.ok().context(
            "the guest did not switch itself off; in a system that deskgate did not make, replace the helper with `deskgate image edit`",
        )?;
        ensure!(
            String::from_utf8_lossy(&fs::read(console)?).contains(INSTALLED),
            "the guest did not install the helper; {}",
            log_tail(console)
        );
        Ok(())
    }
}

impl Image {
    /// Real Windows runs nothing from a CD by itself. Only a built image, with Wine, has a kernel of its own.
    pub fn is_upgraded_by_hand(&self) -> bool {
        self.manifest.helper == HelperKind::Windows && !self.folder.join("vmlinuz").exists()
    }

    /// An image that a build made stays one that a build may replace.
    pub async fn seal_upgrade(self, home: &Path, upgrade: Maintenance) -> Result<Candidate> {
        let versions = Versions::lock(home, &self.name).await?;
        ensure!(
            Self::current(home, &self.name)?.folder == self.folder,
            "the image {} was replaced meanwhile",
            self.name
        );
        let record =
            Record { is_handmade: self.is_handmade, ..Record::new(self.manifest.clone(), String::new()) };
        let candidate = self.seal(versions, &upgrade, record).await?;
        fs::remove_dir_all(upgrade.folder)?;
        Ok(candidate)
    }
}
