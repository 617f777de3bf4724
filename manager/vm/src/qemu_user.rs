//! Who runs libvirt and QEMU, and how the manager lets that user at single files.

use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat};
use nix::unistd::{User, getegid, geteuid};
use serde::{Deserialize, Serialize};

use crate::process::command_as;

const DEFAULT_USER: &str = "deskgate-qemu";

#[derive(Clone, Serialize, Deserialize)]
pub struct QemuUser {
    pub name: String,
    user_id: u32,
    group_id: u32,
}

impl QemuUser {
    /// This process's own user, unless that is root.
    pub(crate) fn from_environment() -> Result<Self> {
        if !geteuid().is_root() {
            let name = User::from_uid(geteuid())?.map_or_else(|| geteuid().to_string(), |user| user.name);
            return Ok(Self { name, user_id: geteuid().as_raw(), group_id: getegid().as_raw() });
        }
        let name = std::env::var("DESKGATE_QEMU_USER").unwrap_or_else(|_| DEFAULT_USER.to_owned());
        let user = User::from_name(&name)?.with_context(|| {
            format!("QEMU must not run as root, and there is no user {name:?}: run `useradd --system {name}` or set DESKGATE_QEMU_USER")
        })?;
        ensure!(!user.uid.is_root(), "DESKGATE_QEMU_USER names root, and QEMU must not run as root");
        Ok(Self { name, user_id: user.uid.as_raw(), group_id: user.gid.as_raw() })
    }

    fn is_own_user(&self) -> bool {
        self.user_id == geteuid().as_raw()
    }

    pub(crate) fn command(&self, program: &Path) -> Command {
        match self.is_own_user() {
            true => Command::new(program),
            false => command_as(self.user_id, self.group_id, "--init-groups", program),
        }
    }

    pub(crate) fn check_reach(&self, home: &Path) -> Result<()> {
        ensure!(
            self.command(Path::new("test")).arg("-x").arg(home).status()?.success(),
            "{}, who runs QEMU, cannot enter {}: make it and the folders above it searchable (chmod o+x), or set DESKGATE_HOME",
            self.name,
            home.display()
        );
        Ok(())
    }

    /// Only root can give a file to another user.
    pub(crate) fn give(&self, path: &Path) -> Result<()> {
        self.set_access(path, Some(self.user_id), 0o700)
    }

    /// Root gives its own files away. Any other owner keeps them, and shares them with QEMU's group.
    pub fn allow_writing(&self, path: &Path) -> Result<()> {
        let file = path.symlink_metadata()?;
        let search = if file.is_dir() { 0o111 } else { 0 };
        match file.uid() == 0 || file.uid() == self.user_id {
            true => self.set_access(path, Some(self.user_id), 0o600 | search & 0o100),
            false => self.set_access(path, None, 0o660 | search & 0o110),
        }
    }

    /// The file goes back to the owner of its folder, so QEMU's user cannot undo this unless it is that owner.
    pub(crate) fn allow_only_reading(&self, path: &Path) -> Result<()> {
        let owner = path.with_file_name("").metadata()?.uid();
        self.set_access(path, Some(owner), if owner == self.user_id { 0o400 } else { 0o440 })
    }

    /// It follows no link, since QEMU's user owns some of the folders.
    fn set_access(&self, path: &Path, owner: Option<u32>, mode: u32) -> Result<()> {
        let set = || {
            lchown(path, owner, Some(self.group_id))?;
            anyhow::Ok(fchmodat(
                AT_FDCWD,
                path,
                Mode::from_bits_retain(mode),
                FchmodatFlags::NoFollowSymlink,
            )?)
        };
        set().with_context(|| format!("cannot share {} with {}", path.display(), self.name))
    }
}
