//! The libvirt daemon's settings, state and sockets. They last only as long as their supervisor.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::QemuUser;

const PREFIX: &str = "deskgate-vm.";
pub(crate) const LOGS: &str = "cache/libvirt/qemu/log";
/// In the home. Probing QEMU takes seconds, so what libvirt has learned is kept between runs.
pub(crate) const CAPABILITIES: &str = "qemu-capabilities";
/// No log daemon to outlive the supervisor, and no core dumps with guest memory in them.
const SETTINGS: &str = "stdio_handler = \"file\"\nmax_core = 0\n";

pub(crate) struct DaemonFolder {
    pub path: PathBuf,
    /// It keeps other supervisors from sweeping the folder, and systemd-tmpfiles from ageing it.
    _lock: File,
}

impl DaemonFolder {
    /// With `for_group`, the members of QEMU's group can use its sockets and remove its logs.
    pub fn create(parent: &Path, home: &Path, user: &QemuUser, for_group: bool) -> Result<Self> {
        let new = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(parent);
        let new = new.with_context(|| format!("cannot create a folder in {}", parent.display()))?;
        let (root, lock) = (new.path(), File::open(&new)?);
        lock.lock()?;

        let folders =
            ["libvirt", "cache", "cache/libvirt", "cache/libvirt/qemu", "cache/libvirt/qemu/cache", LOGS];
        folders.iter().try_for_each(|name| fs::create_dir(root.join(name)))?;
        symlink(home.join(CAPABILITIES), root.join("cache/libvirt/qemu/cache/capabilities"))?;
        fs::write(root.join("libvirt/qemu.conf"), SETTINGS)?;
        for name in folders.into_iter().chain(["libvirt/qemu.conf", ""]) {
            user.give(&root.join(name))?;
            if for_group {
                fs::set_permissions(root.join(name), Permissions::from_mode(0o770))?;
            }
        }
        sweep(parent, root.metadata()?.uid());
        // It gets the name that a sweep looks for only now that it is locked.
        let name = root.file_name().unwrap_or_default().to_string_lossy().replace(".tmp", PREFIX);
        fs::rename(new.keep(), parent.join(&name))?;
        Ok(Self { path: parent.join(name), _lock: lock })
    }
}

impl Drop for DaemonFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// Removes the folders of supervisors that were killed.
fn sweep(parent: &Path, owner: u32) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == owner)
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
