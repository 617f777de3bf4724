//! Bringing an image's helper up to date. Between [`prepare`] and [`finish`], the maintenance machine runs.

use std::fs;

use anyhow::{Result, ensure};
use deskgate_helper_protocol::VERSION;
use deskgate_vm::{Hypervisor, Image, Maintenance};

use super::{WINDOWS_HELPER, entered, template, windows_program, write_helpers};
use crate::home::Home;

const LINUX_SCRIPT: &str = include_str!("../../../../golden-images/helper/linux/install.sh");
const WINDOWS_SCRIPT: &str = include_str!("../../../../golden-images/helper/windows/upgrade.cmd");

/// Makes the maintenance machine's files, with the new helper and its script on the CD.
pub async fn prepare(hypervisor: &Hypervisor, image: &Image, afresh: bool) -> Result<Maintenance> {
    // The earliest builds cannot boot for maintenance.
    if !image.is_handmade {
        image.check_helper()?;
    }
    let folder = tempfile::tempdir_in(hypervisor.run_folder())?;
    let files = folder.path();
    if image.is_upgraded_by_hand() {
        fs::write(files.join("deskgate-helper.exe"), windows_program(WINDOWS_HELPER)?)?;
        fs::write(files.join("upgrade.cmd"), WINDOWS_SCRIPT.replace('\n', "\r\n"))?;
    } else {
        write_helpers(image.manifest.helper, files)?;
        fs::write(files.join("install.sh"), LINUX_SCRIPT)?;
    }
    hypervisor.prepare_upgrade(image, files, afresh).await
}

/// Seals the disk as a new version, which becomes current only once it has come up with the new helper.
pub async fn finish(
    home: &Home,
    hypervisor: &Hypervisor,
    image: Image,
    upgrade: Maintenance,
) -> Result<Image> {
    hypervisor.finish_clean_ups().await;
    let candidate = image.seal_upgrade(home.path(), upgrade).await?;
    let reported = template(hypervisor, candidate.image.clone()).await?.image.helper_version;
    ensure!(reported == Some(VERSION), "the guest still starts helper {}", reported.unwrap_or_default());
    entered(home, candidate.make_current()?)
}
