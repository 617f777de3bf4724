//! The desktop user's inbox and outbox. That user controls both, so they are opened with that
//! user's rights, and a link gains nothing.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_helper_protocol::{FILE_CHUNK_BYTES, MAX_LISTED_FILES, Reply, is_plain_file_name};
use windows::Win32::Security::{ImpersonateLoggedOnUser, RevertToSelf};

/// While it lives, this thread is the desktop user.
struct Folder(PathBuf);

impl Folder {
    fn open(home: &Path, name: &str) -> Result<Self> {
        // A helper that cannot have the token is not SYSTEM, and has no rights to put aside.
        if let Ok(token) = crate::launcher::desktop_user() {
            unsafe { ImpersonateLoggedOnUser(*token) }?;
        }
        let mut folder = Self(home.join(name));
        fs::create_dir_all(&folder.0)?;
        // In this form of a path, names such as NUL are not devices.
        folder.0 = fs::canonicalize(&folder.0)?;
        Ok(folder)
    }

    fn file(&self, name: &str) -> Result<PathBuf> {
        ensure!(is_plain_file_name(name), "not a plain file name");
        Ok(self.0.join(name))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = unsafe { RevertToSelf() };
    }
}

pub fn write(home: &Path, name: &str, offset: u64, data: &str, last: bool) -> Result<()> {
    let inbox = Folder::open(home, "inbox")?;
    let (path, partial) = (inbox.file(name)?, inbox.0.join(format!(".{name}.part")));
    let mut file = File::options().write(true).create(offset == 0).truncate(offset == 0).open(&partial)?;
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(&BASE64_STANDARD.decode(data)?)?;
    drop(file);
    if last {
        fs::rename(partial, path)?;
    }
    Ok(())
}

pub fn read(home: &Path, name: &str, offset: u64) -> Result<Reply> {
    let outbox = Folder::open(home, "outbox")?;
    let mut file = match File::open(outbox.file(name)?) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Reply::NotFound),
        other => other?,
    };
    let (file_size, mut chunk) = (file.metadata()?.len(), Vec::new());
    file.seek(SeekFrom::Start(offset))?;
    file.take(FILE_CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
    Ok(Reply::Chunk { data: BASE64_STANDARD.encode(chunk), file_size })
}

pub fn list(home: &Path) -> Result<Vec<(String, u64)>> {
    let outbox = Folder::open(home, "outbox")?;
    let files = fs::read_dir(&outbox.0)?.flatten().filter_map(|entry| {
        let (name, metadata) = (entry.file_name().into_string().ok()?, entry.metadata().ok()?);
        (is_plain_file_name(&name) && metadata.is_file()).then_some((name, metadata.len()))
    });
    Ok(files.take(MAX_LISTED_FILES).collect())
}
