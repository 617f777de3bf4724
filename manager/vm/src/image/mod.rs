//! Golden images, each a set of sealed versions in `images/NAME` under the home.

mod build;
mod import;
mod maintenance;
mod transfer;
mod upgrade;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use deskgate_api::Timestamp;
use deskgate_gate::screen::{Ability, BlindSpots, Hardware};
use deskgate_helper_protocol::{OLDEST_VERSION, VERSION};
pub use maintenance::Candidate;
use serde::{Deserialize, Serialize};

use crate::run_folder::{create_open_folder, lock_file};
use crate::{HelperKind, MachineKind, Manifest, seal};

const RECORD: &str = "image.json";
const CURRENT: &str = "current";
pub(crate) const DISK: &str = "disk.qcow2";
pub(crate) const NVRAM: &str = "nvram";

/// An image that boots by firmware may lack the kernel and the initrd.
fn parts(manifest: &Manifest) -> &'static [&'static str] {
    const ALL: [&str; 4] = [DISK, "vmlinuz", "initrd", NVRAM];
    if manifest.machine.firmware().is_some() { &ALL } else { &ALL[..3] }
}

#[derive(Serialize, Deserialize)]
struct Record {
    manifest: Manifest,
    digest: String,
    built: Timestamp,
    /// A hash of all that the disk was made from; empty unless that can be done again.
    #[serde(default)]
    disk_sources: String,
    /// What the helper said of itself; null until it has been asked.
    #[serde(default = "first_helper_version")]
    helper_version: Option<u32>,
    #[serde(default)]
    is_handmade: bool,
    /// What failed in its latest check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lacks: Vec<Ability>,
}

/// Records from the time of the first helper have no such key.
fn first_helper_version() -> Option<u32> {
    Some(1)
}

impl Record {
    fn new(manifest: Manifest, disk_sources: String) -> Self {
        Self {
            manifest,
            digest: String::new(),
            built: Timestamp::now(),
            is_handmade: disk_sources.is_empty(),
            disk_sources,
            helper_version: None,
            lacks: Vec::new(),
        }
    }

    fn read(folder: &Path) -> Result<Self> {
        serde_json::from_slice(&fs::read(folder.join(RECORD))?)
            .with_context(|| format!("{} is damaged", folder.display()))
    }

    /// A reader sees the old record or the new one, also after a crash.
    fn save(&self, folder: &Path) -> Result<()> {
        let file = tempfile::NamedTempFile::new_in(folder)?;
        serde_json::to_writer_pretty(&file, self)?;
        file.as_file().set_permissions(Permissions::from_mode(0o644))?;
        file.as_file().sync_all()?;
        Ok(file.persist(folder.join(RECORD)).map(drop)?)
    }
}

/// The files of a maintenance machine. They outlast it, and a crash, until they are sealed or discarded.
#[derive(Clone)]
pub struct Maintenance {
    pub(crate) folder: PathBuf,
    pub(crate) cd: Option<PathBuf>,
    /// The guest runs `install.sh` from the CD and switches itself off, with nobody at its screen.
    pub(crate) is_unattended: bool,
    pub manifest: Manifest,
    /// The files are those of an earlier edit, which was not sealed.
    pub is_resumed: bool,
    _lock: std::sync::Arc<File>,
}

#[derive(Clone)]
pub struct Image {
    pub name: String,
    pub manifest: Manifest,
    /// BLAKE3 of the disk, the kernel, the initrd and the firmware's variables.
    pub digest: String,
    pub built: Timestamp,
    /// Imported or edited, so that no build could make it again.
    pub is_handmade: bool,
    /// When this is set, the image boots for maintenance and not for a task.
    pub maintenance: Option<Maintenance>,
    /// `None` until its helper has been asked, which happens when its template is made.
    pub helper_version: Option<u32>,
    disk_sources: String,
    lacks: Vec<Ability>,
    pub(crate) folder: PathBuf,
    /// A shared lock on the folder, which keeps a newer build from removing this one.
    _in_use: std::sync::Arc<File>,
}

pub fn check_image_name(name: &str) -> Result<()> {
    deskgate_gate::profile::image_name_mistake(name).map_or(Ok(()), |mistake| Err(anyhow::anyhow!(mistake)))
}

impl Image {
    pub fn current(home: &Path, name: &str) -> Result<Self> {
        check_image_name(name)?;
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
        let file = File::open(&folder)?;
        file.lock_shared()?;
        let Record { manifest, digest, built, disk_sources, helper_version, is_handmade, lacks } =
            Record::read(&folder)?;
        let (name, maintenance) = (name.to_owned(), None);
        Ok(Self {
            name,
            manifest,
            digest,
            built,
            is_handmade,
            maintenance,
            helper_version,
            disk_sources,
            lacks,
            folder,
            _in_use: file.into(),
        })
    }

    pub async fn is_intact(&self) -> Result<bool> {
        seal::is_intact(&self.folder, parts(&self.manifest), &self.digest).await
    }

    /// Removes the image's older builds that no session uses any more, unless it is being built.
    pub fn collect_unused(home: &Path, name: &str) -> Result<()> {
        let versions = home.join("images").join(name);
        let lock = File::open(versions.join("lock"))?;
        if lock.try_lock().is_ok() { remove_unused(&versions) } else { Ok(()) }
    }

    /// Removes it with all of its versions, unless one is in use.
    pub async fn remove(home: &Path, name: &str) -> Result<()> {
        drop(Self::current(home, name)?);
        let versions = Versions::lock(home, name).await?;
        for version in version_folders(&versions.folder)? {
            ensure!(File::open(version)?.try_lock().is_ok(), "a session is using the image {name}");
        }
        Ok(fs::remove_dir_all(&versions.folder)?)
    }

    /// No helper runs in a maintenance machine.
    pub fn has_helper(&self) -> bool {
        self.manifest.helper != HelperKind::Absent && self.maintenance.is_none()
    }

    /// Whether `deskgate image upgrade` may have a newer helper for it.
    pub fn can_be_upgraded(&self) -> bool {
        self.has_helper() && self.helper_version < Some(VERSION)
    }

    /// Refuses a helper that this manager cannot work with.
    pub fn check_helper(&self) -> Result<()> {
        let Some(version) = self.helper_version.filter(|_| self.has_helper()) else { return Ok(()) };
        let (name, cure) = (&self.name, if self.is_handmade { "upgrade" } else { "build" });
        ensure!(
            version >= OLDEST_VERSION,
            "the image {name} has helper {version}, and this deskgate needs {OLDEST_VERSION} or later; run `deskgate image {cure} {name}`"
        );
        Ok(())
    }

    /// Puts what its helper has said into its record.
    pub fn record_helper_version(&mut self, version: u32) -> Result<()> {
        self.helper_version = Some(version);
        Record { helper_version: self.helper_version, ..Record::read(&self.folder)? }.save(&self.folder)
    }

    /// Keeps the result of a check, in place of any earlier one.
    pub fn record_lacks(&mut self, lacks: Vec<Ability>) -> Result<()> {
        self.lacks = lacks.clone();
        Record { lacks, ..Record::read(&self.folder)? }.save(&self.folder)
    }

    pub fn blind_spots(&self) -> BlindSpots {
        let has_windows_helper = self.manifest.helper == HelperKind::Windows;
        // The oldest does not notice a menu that the application draws itself.
        let is_oldest = has_windows_helper && self.helper_version == Some(OLDEST_VERSION);
        let lacks = self.lacks.iter().copied().chain(is_oldest.then_some(Ability::Menus)).collect();
        BlindSpots { lacks, has_windows_helper }
    }

    /// Only a built image, with Wine, has a kernel of its own.
    pub fn hardware(&self) -> Hardware {
        let is_windows =
            self.manifest.machine.kind == MachineKind::Windows && !self.folder.join("vmlinuz").exists();
        Hardware { layout: self.manifest.keyboard, is_vnc_only: !self.has_helper(), is_windows }
    }
}

/// One image's versions, which nobody else changes meanwhile.
struct Versions {
    name: String,
    folder: PathBuf,
    _lock: File,
}

impl Versions {
    async fn lock(home: &Path, name: &str) -> Result<Self> {
        check_image_name(name)?;
        let folder = home.join("images").join(name);
        create_open_folder(&folder)?;
        Ok(Self { name: name.to_owned(), _lock: lock_file(&folder.join("lock")).await?, folder })
    }

    /// It goes again unless it is kept.
    fn new_version(&self) -> Result<tempfile::TempDir> {
        let folder = tempfile::Builder::new().prefix("").rand_bytes(16).tempdir_in(&self.folder)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        Ok(folder)
    }

    fn make_current(&self, version: &Path) -> Result<Image> {
        let link = self.folder.join("next");
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(version.file_name().unwrap_or_default(), &link)?;
        fs::rename(link, self.folder.join(CURRENT))?;
        let image = Image::open(&self.name, fs::canonicalize(version)?)?;
        remove_unused(&self.folder)?;
        Ok(image)
    }
}

/// The record is written last: a folder without one is an unfinished build.
async fn write_record(folder: &Path, record: Record) -> Result<()> {
    if let Some([_, variables]) = record.manifest.machine.firmware().filter(|_| !folder.join(NVRAM).exists())
    {
        fs::copy(variables, folder.join(NVRAM))?;
    }
    let parts = parts(&record.manifest);
    for path in parts.iter().map(|part| folder.join(part)).filter(|path| path.exists()) {
        tokio::fs::File::open(&path).await?.sync_all().await?;
        fs::set_permissions(&path, Permissions::from_mode(0o644))?;
        // A program that root ran has made it. A later change of owner would have it hashed again.
        lchown(path, Some(folder.metadata()?.uid()), None)?;
    }
    Record { digest: seal::digest(folder, parts).await?, built: Timestamp::now(), ..record }.save(folder)
}

fn version_folders(versions: &Path) -> Result<impl Iterator<Item = PathBuf>> {
    let entries = fs::read_dir(versions)?.flatten();
    Ok(entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()))
}

/// The caller holds the lock on `versions`.
fn remove_unused(versions: &Path) -> Result<()> {
    let current = fs::read_link(versions.join(CURRENT))?;
    for version in version_folders(versions)?.filter(|version| !version.ends_with(&current)) {
        let folder = File::open(&version)?;
        if folder.try_lock().is_ok() {
            fs::remove_dir_all(version)?;
        }
    }
    Ok(())
}
