//! Changing an image in a machine whose disk becomes the next version.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{DISK, Image, Maintenance, NVRAM, Record, Versions, write_record};
use crate::hypervisor::poll;
use crate::process::qemu_img;
use crate::run_folder::create_open_folder;
use crate::{Boot, Hypervisor, Manifest};

/// Where an edit's files are kept, in the folder of the version that it began from.
pub(super) const EDIT: &str = "edit";

impl Hypervisor {
    /// Whether a maintenance machine that has stopped was shut down. Only libvirt's log tells that from a crash.
    pub async fn switched_itself_off(&self, name: &str) -> bool {
        let is_noted = async || {
            Ok(fs::read_to_string(self.log_of(name).await)?.contains("shutting down, reason=shutdown"))
        };
        poll(std::time::Duration::from_secs(10), is_noted).await.is_ok()
    }

    /// `files` is an ISO, or a file or folder to make one of.
    pub async fn prepare_edit(
        &self,
        image: &Image,
        manifest: Manifest,
        files: Option<&Path>,
        afresh: bool,
    ) -> Result<Maintenance> {
        self.prepare_maintenance(image, EDIT, manifest, files, afresh).await
    }

    pub(super) async fn prepare_maintenance(
        &self,
        image: &Image,
        folder_name: &str,
        manifest: Manifest,
        files: Option<&Path>,
        afresh: bool,
    ) -> Result<Maintenance> {
        let has_kernel = image.folder.join("vmlinuz").exists() && image.manifest.machine.boot == Boot::Kernel;
        ensure!(
            (manifest.machine.boot == Boot::Kernel) == has_kernel,
            "an edit cannot change `boot` to or from \"kernel\""
        );
        let cd = self.run_folder().join("files.iso");
        if let Some(files) = files {
            make_cd(files, &cd).await.with_context(|| format!("cannot put {} on a CD", files.display()))?;
            self.user.allow_only_reading(&cd)?;
        }
        let folder = image.folder.join(folder_name);
        let lock = fs::File::create(image.folder.join("edit.lock"))?;
        lock.try_lock().ok().with_context(|| format!("somebody is editing the image {}", image.name))?;
        if afresh {
            let _ = fs::remove_dir_all(&folder);
        }
        let is_resumed = folder.join(DISK).exists();
        create_open_folder(&folder)?;
        if let Some([_, fresh]) = manifest.machine.firmware().filter(|_| !folder.join(NVRAM).exists()) {
            let is_same = manifest.machine.boot == image.manifest.machine.boot;
            self.copy_for_qemu(&if is_same { image.folder.join(NVRAM) } else { fresh }, &folder.join(NVRAM))?;
        }
        if !is_resumed {
            self.create_overlay(&folder.join(DISK), &image.folder.join(DISK)).await?;
        }
        Ok(Maintenance {
            folder,
            cd: files.map(|_| cd),
            is_unattended: false,
            manifest,
            is_resumed,
            _lock: lock.into(),
        })
    }
}

async fn make_cd(files: &Path, cd: &Path) -> Result<()> {
    let files = fs::canonicalize(files)?;
    if files.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("iso")) {
        return Ok(tokio::fs::copy(files, cd).await.map(drop)?);
    }
    let mut command = tokio::process::Command::new("xorriso");
    command.args([
        "-as",
        "mkisofs",
        "-quiet",
        "-iso-level",
        "3",
        "-r",
        "-J",
        "-joliet-long",
        "-V",
        "FILES",
        "-o",
    ]);
    let output = command
        .args([cd, &files])
        .kill_on_drop(true)
        .output()
        .await
        .context("cannot run xorriso; apt install xorriso")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

/// A sealed version that is not current yet, so that it can be tried first. Dropping it removes it.
pub struct Candidate {
    pub image: Image,
    folder: tempfile::TempDir,
    versions: Versions,
}

impl Candidate {
    pub fn make_current(self) -> Result<Image> {
        self.versions.make_current(&self.folder.keep())
    }
}

impl Image {
    /// Makes the maintenance machine's disk the newest version of the image `name`.
    pub async fn seal_edit(self, home: &Path, name: &str, edit: Maintenance) -> Result<Self> {
        let record = Record::new(edit.manifest.clone(), String::new());
        let sealed = self.seal(Versions::lock(home, name).await?, &edit, record).await?.make_current()?;
        fs::remove_dir_all(edit.folder)?;
        Ok(sealed)
    }

    pub(super) async fn seal(
        &self,
        versions: Versions,
        maintenance: &Maintenance,
        record: Record,
    ) -> Result<Candidate> {
        let folder = versions.new_version()?;
        qemu_img(
            &["convert", "-f", "qcow2", "-O", "qcow2"],
            &[&maintenance.folder.join(DISK), &folder.path().join(DISK)],
        )
        .await?;
        for (from, part) in
            [(&self.folder, "vmlinuz"), (&self.folder, "initrd"), (&maintenance.folder, NVRAM)]
        {
            if from.join(part).exists() {
                fs::copy(from.join(part), folder.path().join(part))?;
            }
        }
        write_record(folder.path(), Record { lacks: self.lacks.clone(), ..record }).await?;
        Ok(Candidate { image: Self::open(&versions.name, fs::canonicalize(&folder)?)?, folder, versions })
    }
}
