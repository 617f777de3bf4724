//! Where an installation keeps its data. The console needs this too, to find the public keys.

use std::env;
use std::path::PathBuf;

/// `DESKGATE_HOME`, or else `/var/lib/deskgate` for root and the XDG data folder for others.
pub fn installation_home() -> Option<PathBuf> {
    let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(home) = folder("DESKGATE_HOME") {
        return std::path::absolute(home).ok();
    }
    #[cfg(unix)]
    if nix::unistd::geteuid().is_root() {
        return Some("/var/lib/deskgate".into());
    }
    let data = folder("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(".local/share")))?;
    Some(data.join("deskgate"))
}
