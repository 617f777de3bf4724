//! Images from a disk that was made elsewhere.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{DISK, Image, NVRAM, Record, Versions, write_record};
use crate::process::qemu_img;
use crate::{Boot, Manifest};

const FORMATS: [&str; 4] = ["qcow2", "vmdk", "vhdx", "raw"];
const MAX_DISK_BYTES: u64 = 2 << 40;

/// Needs no driver and no helper, so that nearly any system comes up.
const PLAIN_MANIFEST: &str = "memory_mib = 4096
vcpus = 2
screen = { width = 1280, height = 800 }
helper = 'none'
machine = { kind = 'windows', boot = 'bios', devices = 'emulated' }";

impl Image {
    /// Without a manifest it gets a plain machine, and the firmware that its partition table suggests.
    pub async fn import(
        home: &Path,
        name: &str,
        disk: &Path,
        manifest: Option<Manifest>,
        nvram: Option<&Path>,
    ) -> Result<Self> {
        let disk = fs::canonicalize(disk).with_context(|| format!("cannot read {}", disk.display()))?;
        let format = format_of(&disk).await.with_context(|| format!("cannot import {}", disk.display()))?;
        let firmware =
            firmware_for(&disk, format).await.with_context(|| format!("cannot import {}", disk.display()))?;
        let mut plain = Manifest::parse(PLAIN_MANIFEST)?;
        plain.machine.boot = firmware;
        let manifest = manifest.unwrap_or(plain);
        ensure!(
            manifest.machine.boot != Boot::Kernel,
            "an imported disk boots by firmware; in [machine], set `boot`, probably to \"{firmware}\""
        );
        manifest.machine.check_host()?;
        if let Some(nvram) = nvram {
            let [_, usual] = manifest.machine.firmware().context("only a UEFI machine has NVRAM")?;
            let size = fs::metadata(nvram).with_context(|| format!("cannot read {}", nvram.display()))?.len();
            ensure!(
                size == fs::metadata(&usual)?.len(),
                "{} is not NVRAM of the size of {}",
                nvram.display(),
                usual.display()
            );
        }

        let versions = Versions::lock(home, name).await?;
        let folder = versions.new_version()?;
        qemu_img(&["convert", "-f", format, "-O", "qcow2"], &[&disk, &folder.path().join(DISK)]).await?;
        nvram.iter().try_for_each(|nvram| fs::copy(nvram, folder.path().join(NVRAM)).map(drop))?;
        write_record(folder.path(), Record::new(manifest, String::new())).await?;
        versions.make_current(&folder.keep())
    }
}

/// A disk can name other files as its parts, and so copy any file of this host into a guest.
pub(super) async fn format_of(disk: &Path) -> Result<&'static str> {
    ensure!(disk.is_file(), "it is not a file");
    let info: Value = serde_json::from_slice(&qemu_img(&["info", "--output=json"], &[disk]).await?)?;
    let details = &info["format-specific"]["data"];
    let Some(format) = FORMATS.into_iter().find(|format| info["format"] == *format) else {
        bail!("its format is {}, not one of {}", info["format"], FORMATS.join(", "))
    };
    ensure!(
        info["backing-filename"].is_null() && details["data-file"].is_null(),
        "it is a snapshot, or keeps its data in another file; export the whole disk"
    );
    ensure!(info["encrypted"] != true, "it is encrypted; export it without that");
    for extent in details["extents"].as_array().into_iter().flatten() {
        let file = fs::canonicalize(extent["filename"].as_str().unwrap_or_default())?;
        ensure!(file.parent() == disk.parent(), "its part {} is not beside it", file.display());
    }
    ensure!(
        info["virtual-size"].as_u64().is_some_and(|size| size <= MAX_DISK_BYTES),
        "a disk is limited to 2 TiB"
    );
    Ok(format)
}

async fn firmware_for(disk: &Path, format: &str) -> Result<Boot> {
    let start = tempfile::NamedTempFile::new()?;
    let ends = [("if", disk), ("of", start.path())].map(|(end, path)| format!("{end}={}", path.display()));
    qemu_img(&["dd", "-f", format, "bs=512", "count=2", &ends[0], &ends[1]], &[]).await?;
    let sectors = fs::read(start.path())?;
    ensure!(
        sectors.get(510..512) == Some(&[0x55, 0xaa]),
        "it has no partition table, so it is not a disk that boots; unpack an OVA, and install from an ISO with Packer"
    );
    Ok(if sectors[512..].starts_with(b"EFI PART") { Boot::Uefi } else { Boot::Bios })
}
