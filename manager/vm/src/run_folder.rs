//! What one manager process keeps on disk while it runs. The next one sweeps up after a crash.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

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
        Ok(Self { _lock: lock_file(&path.join(LOCK)).await?, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

fn remove(folder: &Path) {
    if let Err(error) = fs::remove_dir_all(folder) {
        tracing::warn!(path = %folder.display(), %error, "cannot remove a run folder");
    }
}
