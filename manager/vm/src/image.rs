//! Golden images: built from a folder of sources into `images/NAME/SOURCE_HASH` under the home.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use deskgate_api::{Size, Timestamp};
use deskgate_gate::layout::Layout;
use deskgate_gate::profile::Parsed;
use deskgate_gate::screen::Hardware;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::process::run_logged;
use crate::run_folder::{create_open_folder, lock_file};
use crate::seal::{self, hash_tree};

const RECORD: &str = "image.json";
const CURRENT: &str = "current";
const PARTS: [&str; 3] = ["disk.qcow2", "vmlinuz", "initrd"];
/// The parts of an image's folder that go into the guest.
const SOURCES: [&str; 2] = ["provision.sh", "files"];
const MAX_MANIFEST_BYTES: u64 = 64 << 10;

/// An image folder's `image.toml`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub memory_mib: u32,
    pub vcpus: u32,
    pub screen: Size,
    #[serde(default, deserialize_with = "layout")]
    pub keyboard: Layout,
    #[serde(default)]
    pub packages: Vec<String>,
    /// Patterns for what the image tries to reach by itself, such as `dns time.example`.
    #[serde(default)]
    pub known_noise: Vec<String>,
    /// The template is saved once this control shows.
    pub ready: ReadyControl,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadyControl {
    pub role: String,
    pub name: String,
}

fn layout<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Layout, D::Error> {
    match Parsed::<String>::deserialize(deserializer)?.0 {
        name if name.eq_ignore_ascii_case("uk") => Ok(Layout::Uk),
        name => name.parse().map_err(serde::de::Error::custom),
    }
}

impl Manifest {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let manifest: Self = toml::from_str(text.trim_start_matches('\u{feff}'))?;
        let Size { width, height } = manifest.screen;
        ensure!((256..=65536).contains(&manifest.memory_mib), "memory_mib must be from 256 to 65536");
        ensure!((1..=16).contains(&manifest.vcpus), "vcpus must be from 1 to 16");
        ensure!(
            (640..=2048).contains(&width) && (480..=1536).contains(&height),
            "the screen must be from 640x480 to 2048x1536"
        );
        ensure!(
            width % 16 == 0,
            "the screen's width must be a multiple of 16, or QEMU pads it and clicks drift"
        );
        Ok(manifest)
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join("image.toml");
        let read = || {
            ensure!(fs::metadata(&path)?.len() <= MAX_MANIFEST_BYTES, "a manifest is limited to 64 KiB");
            Self::parse(&String::from_utf8(fs::read(&path)?).context("save it as UTF-8")?)
        };
        read().with_context(|| format!("cannot use {}", path.display()))
    }
}

#[derive(Serialize, Deserialize)]
struct Record {
    manifest: Manifest,
    digest: String,
    built: Timestamp,
    /// A hash of all that the disk was made from.
    #[serde(default)]
    disk_sources: String,
    /// Absent before version 2.
    #[serde(default)]
    helper_version: u32,
}

pub struct Image {
    pub name: String,
    pub manifest: Manifest,
    /// BLAKE3 of the disk, the kernel and the initrd.
    pub digest: String,
    pub built: Timestamp,
    pub helper_version: u32,
    disk_sources: String,
    pub(crate) folder: PathBuf,
    /// A shared lock, which keeps a newer build from removing this one.
    _in_use: File,
}

pub fn is_image_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

impl Image {
    pub fn current(home: &Path, name: &str) -> Result<Self> {
        ensure!(is_image_name(name), "{name:?} is not an image name: use up to 64 letters, digits, - and _");
        let folder = fs::canonicalize(home.join("images").join(name).join(CURRENT));
        Self::open(
            name,
            folder
                .with_context(|| format!("there is no image {name:?}; run `deskgate image build {name}`"))?,
        )
    }

    pub fn list(home: &Path) -> Vec<Self> {
        let names =
            fs::read_dir(home.join("images")).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let mut images: Vec<_> = names.filter_map(|name| Self::current(home, name.to_str()?).ok()).collect();
        images.sort_by(|a, b| a.name.cmp(&b.name));
        images
    }

    fn open(name: &str, folder: PathBuf) -> Result<Self> {
        let file = File::open(folder.join(RECORD))?;
        file.lock_shared()?;
        let Record { manifest, digest, built, disk_sources, helper_version } =
            serde_json::from_reader(&file).with_context(|| format!("{} is damaged", folder.display()))?;
        Ok(Self {
            name: name.to_owned(),
            manifest,
            digest,
            built,
            helper_version,
            disk_sources,
            folder,
            _in_use: file,
        })
    }

    pub async fn is_intact(&self) -> Result<bool> {
        seal::is_intact(&self.folder, &PARTS, &self.digest).await
    }

    /// Removes the image's older builds that no session uses any more, unless it is being built.
    pub fn collect_unused(home: &Path, name: &str) -> Result<()> {
        let versions = home.join("images").join(name);
        let lock = File::open(versions.join("lock"))?;
        if lock.try_lock().is_ok() { remove_unused(&versions) } else { Ok(()) }
    }

    pub fn hardware(&self) -> Hardware {
        Hardware { layout: self.manifest.keyboard, is_vnc_only: self.helper_version < 2 }
    }

    /// Builds the image from `source` on the `base` provisioning, unless that was done already.
    /// Images that differ only in their machine or keyboard share one disk.
    pub async fn build(
        home: &Path,
        name: &str,
        [base, source, helper]: [&Path; 3],
        progress: impl Fn(&str),
    ) -> Result<Self> {
        ensure!(is_image_name(name), "{name:?} is not an image name: use up to 64 letters, digits, - and _");
        let manifest = Manifest::read(source)?;
        let mut hasher = blake3::Hasher::new();
        for path in
            [base.to_owned(), helper.to_owned()].into_iter().chain(SOURCES.map(|part| source.join(part)))
        {
            hash_tree(&mut hasher, &path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        let disk_sources = hasher.update(&serde_json::to_vec(&manifest.packages)?).finalize().to_string();
        let version = &hasher.update(&serde_json::to_vec(&manifest)?).finalize().to_string()[..16];
        let versions = home.join("images").join(name);
        create_open_folder(&versions)?;
        let _building = lock_file(&versions.join("lock")).await?;

        let folder = versions.join(version);
        let is_built = match Self::open(name, folder.clone()) {
            Ok(image) => image.is_intact().await?,
            Err(_) => false,
        };
        if !is_built {
            let _ = fs::remove_dir_all(&folder);
            create_open_folder(&folder)?;
            let record = Record {
                manifest,
                digest: String::new(),
                built: Timestamp::now(),
                disk_sources,
                helper_version: deskgate_helper_protocol::VERSION,
            };
            let twin = Self::list(home).into_iter().find(|image| image.disk_sources == record.disk_sources);
            if let Some(twin) = twin
                && twin.is_intact().await?
            {
                PARTS.iter().try_for_each(|part| fs::hard_link(twin.folder.join(part), folder.join(part)))?;
            } else {
                let log = versions.join("build.log");
                progress(&format!("building the image, once; this takes minutes (log: {})", log.display()));
                let mut script = Command::new("bash");
                script
                    .arg(base.join("build.sh"))
                    .args([source, helper, &folder])
                    .args(&record.manifest.packages);
                run_logged(&mut script, &log, progress)
                    .await
                    .with_context(|| format!("cannot build the image {name}"))?;
            }
            write_record(&folder, record).await?;
        }
        let link = versions.join("next");
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(version, &link)?;
        fs::rename(link, versions.join(CURRENT))?;

        let image = Self::open(name, fs::canonicalize(folder)?)?;
        remove_unused(&versions)?;
        Ok(image)
    }
}

/// The record is written last: a folder without one is an unfinished build.
async fn write_record(folder: &Path, record: Record) -> Result<()> {
    for path in PARTS.map(|part| folder.join(part)) {
        tokio::fs::File::open(&path).await?.sync_all().await?;
        fs::set_permissions(path, Permissions::from_mode(0o644))?;
    }
    let record = Record { digest: seal::digest(folder, &PARTS).await?, built: Timestamp::now(), ..record };
    fs::write(folder.join("record.part"), serde_json::to_vec_pretty(&record)?)?;
    Ok(fs::rename(folder.join("record.part"), folder.join(RECORD))?)
}

/// The caller holds the lock on `versions`.
fn remove_unused(versions: &Path) -> Result<()> {
    let current = fs::read_link(versions.join(CURRENT))?;
    for entry in
        fs::read_dir(versions)?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
    {
        let record = File::open(entry.path().join(RECORD));
        if entry.file_name() != current.as_os_str()
            && record.as_ref().map_or(true, |record| record.try_lock().is_ok())
        {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}
