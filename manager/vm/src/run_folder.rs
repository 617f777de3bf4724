//! What one manager process keeps on disk while it runs. The next one sweeps up after a crash.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const SOCKETS_LINK: &str = "sockets";
const LOCK: &str = "lock";

/// Waits for the lock on `path`, which lasts until the file is dropped.
pub async fn lock_file(path: &Path) -> Result<File> {
    let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
    // Polled, so that the wait can be cancelled.
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(fs::TryLockError::WouldBlock) => {
                tokio::time::sleep(std::time::Duration::from_millis(50)).await
            }
            Err(error) => return Err(error).with_context(|| format!("cannot lock {}", path.display())),
        }
    }
}

/// Makes a folder that QEMU's user can pass through, whatever the umask.
pub fn create_open_folder(path: &Path) -> Result<()> {
    if let Some(parent) = path.parent().filter(|parent| !parent.exists()) {
        create_open_folder(parent)?;
    }
    if !path.is_dir() {
        fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))?;
        fs::set_permissions(path, Permissions::from_mode(0o755))?;
    }
    Ok(())
}

pub struct RunFolder {
    path: PathBuf,
    sockets: PathBuf,
    _lock: File,
}

impl RunFolder {
    pub async fn create(home: &Path) -> Result<Self> {
        let parent = home.join("run");
        create_open_folder(&parent)?;
        let _sweeping = lock_file(&parent.join(LOCK)).await?;
        for folder in fs::read_dir(&parent)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir())
        {
            if File::create(folder.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
                remove(&folder);
            }
        }

        let path = tempfile::Builder::new().prefix("").rand_bytes(10).tempdir_in(&parent)?.keep();
        fs::set_permissions(&path, Permissions::from_mode(0o711))?;
        // A socket's path is limited to 107 bytes, which a home or TMPDIR may use up.
        let sockets =
            PathBuf::from(format!("/tmp/deskgate-{}", path.file_name().unwrap_or_default().display()));
        // The link comes first, so that no crash leaves a folder that nothing names.
        symlink(&sockets, path.join(SOCKETS_LINK))?;
        if let Err(error) = DirBuilder::new().mode(0o700).create(&sockets) {
            fs::remove_dir_all(&path)?;
            return Err(error).with_context(|| format!("cannot create {}", sockets.display()));
        }
        Ok(Self { _lock: lock_file(&path.join(LOCK)).await?, path, sockets })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Private to QEMU's user.
    pub(crate) fn sockets(&self) -> &Path {
        &self.sockets
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

fn remove(folder: &Path) {
    for path in fs::read_link(folder.join(SOCKETS_LINK)).into_iter().chain([folder.to_owned()]) {
        if let Err(error) = fs::remove_dir_all(&path)
            && error.kind() != std::io::ErrorKind::NotFound
        {
            tracing::warn!(path = %path.display(), %error, "cannot remove a run folder");
        }
    }
}
