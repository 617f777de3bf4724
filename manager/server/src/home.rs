//! The folders under `DESKGATE_HOME` that only the manager may enter.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use deskgate_gateway::Authority;
use deskgate_recordings::ledger::Ledger;
use deskgate_store::Store;
use nix::unistd::{User, geteuid, setfsgid, setfsuid};

#[derive(Clone)]
pub struct Home(PathBuf);

impl Home {
    pub fn locate() -> Result<Self> {
        deskgate_recordings::installation_home()
            .map(Self)
            .context("there is no home folder; set DESKGATE_HOME")
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// For root: who owns this home, if that is somebody else, such as the service's user.
    pub fn other_owner(&self) -> Option<User> {
        let owner = User::from_uid(self.0.metadata().ok()?.uid().into()).ok()??;
        (geteuid().is_root() && !owner.uid.is_root()).then_some(owner)
    }

    /// Root keeps its rights, but its new files are the owner's, who could not use them otherwise.
    /// It holds for this thread and those that it starts later, and not for other programs.
    pub fn create_files_as_its_owner(&self) -> Result<()> {
        let Some(owner) = self.other_owner() else { return Ok(()) };
        let rights = rustix::thread::capabilities(None)?;
        setfsgid(owner.gid);
        setfsuid(owner.uid);
        Ok(rustix::thread::set_capabilities(None, rights)?)
    }

    pub fn private_folder(&self, name: &str) -> Result<PathBuf> {
        deskgate_vm::create_open_folder(&self.0)?;
        create_private_folder(self.0.join(name))
    }

    pub fn usual_database(&self) -> Result<PathBuf> {
        Ok(self.private_folder("state")?.join("deskgate.sqlite"))
    }

    /// The address that is given, or else that of this home's SQLite file.
    pub fn database_url(&self, given: Option<String>) -> Result<String> {
        given.map_or_else(|| Ok(Store::sqlite_url(&self.usual_database()?)), Ok)
    }

    pub fn ledger_path(&self) -> PathBuf {
        self.0.join("recordings/ledger.txt")
    }

    pub fn ledger(&self) -> Result<Ledger> {
        self.private_folder("recordings")?;
        Ok(Ledger::new(self.ledger_path(), self.private_folder("keys")?, host_name()?))
    }

    pub fn authority(&self) -> Result<Authority> {
        let folder = self.private_folder("keys")?;
        let path = folder.join("gateway-authority.key");
        if !path.exists() {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(Authority::new_key_pem()?.as_bytes())?;
            file.as_file().sync_all()?;
            // If another manager was first, its key is as good.
            let _ = file.persist_noclobber(&path);
        }
        let read = || Authority::from_key_pem(&fs::read_to_string(&path)?);
        read().with_context(|| format!("cannot use {}", path.display()))
    }

    /// A second manager would take the first one's sessions for the remains of a crash.
    pub fn claim_database(&self, url: &str) -> Result<File> {
        let file = File::create(
            self.private_folder("state")?
                .join(format!("{:.16}.lock", blake3::hash(url.as_bytes()).to_hex().as_str())),
        )?;
        file.try_lock().ok().context("another manager on this host is using that database")?;
        Ok(file)
    }
}

pub fn create_private_folder(path: PathBuf) -> Result<PathBuf> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&path)
        .with_context(|| format!("cannot create {}", path.display()))?;
    Ok(path)
}

pub fn host_name() -> Result<String> {
    Ok(nix::unistd::gethostname()?.to_string_lossy().into_owned())
}

/// Whoever runs a command on this host, as the ledger names them.
pub fn local_user() -> String {
    let id = nix::unistd::getuid();
    let name = User::from_uid(id).ok().flatten().map_or(id.to_string(), |user| user.name);
    let through = std::env::var("SUDO_USER").map(|user| format!(" (sudo by {user})")).unwrap_or_default();
    format!("local user {name}{through}")
}

pub fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("no random numbers: {error}"))?;
    Ok(bytes)
}

pub fn new_id() -> Result<String> {
    Ok(hex::encode(random_bytes::<8>()?))
}
