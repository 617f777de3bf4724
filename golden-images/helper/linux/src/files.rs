//! The desktop user's inbox and outbox. That user controls both, so no link is followed.

use std::fs::{File, Metadata};
use std::io::{Read, Seek, SeekFrom};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt, fchown};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_helper_protocol::{FILE_CHUNK_BYTES, MAX_LISTED_FILES, Reply, is_plain_file_name};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat, renameat};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, User, unlinkat};

pub struct Folders {
    pub owner: User,
}

impl Folders {
    pub fn write(&self, name: &str, offset: u64, data: &str, last: bool) -> Result<Reply> {
        ensure!(is_plain_file_name(name), "not a plain file name");
        let inbox = self.folder("inbox")?;
        let partial = format!(".{name}.part");
        let mut flags = OFlag::O_WRONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
        if offset == 0 {
            let _ = unlinkat(&inbox, partial.as_str(), UnlinkatFlags::NoRemoveDir);
            flags |= OFlag::O_CREAT | OFlag::O_EXCL;
        }
        let file = File::from(openat(&inbox, partial.as_str(), flags, Mode::from_bits_truncate(0o644))?);
        if offset == 0 {
            fchown(&file, Some(self.owner.uid.as_raw()), Some(self.owner.gid.as_raw()))?;
        }
        self.own_file_size(&file)?;
        file.write_all_at(&BASE64_STANDARD.decode(data)?, offset)?;
        if last {
            renameat(&inbox, partial.as_str(), &inbox, name)?;
        }
        Ok(Reply::Done)
    }

    pub fn read(&self, name: &str, offset: u64) -> Result<Reply> {
        ensure!(is_plain_file_name(name), "not a plain file name");
        let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
        let mut file = match openat(self.folder("outbox")?, name, flags, Mode::empty()) {
            Err(Errno::ENOENT | Errno::ELOOP) => return Ok(Reply::NotFound),
            other => File::from(other?),
        };
        let file_size = self.own_file_size(&file)?;
        let mut chunk = Vec::new();
        file.seek(SeekFrom::Start(offset))?;
        file.take(FILE_CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
        Ok(Reply::Chunk { data: BASE64_STANDARD.encode(chunk), file_size })
    }

    /// Only what `read` would give.
    pub fn list(&self) -> Result<Vec<(String, u64)>> {
        let outbox = self.folder("outbox")?;
        let entries = std::fs::read_dir(format!("/proc/self/fd/{}", outbox.as_raw_fd()))?;
        let files = entries.flatten().filter_map(|entry| {
            let (name, metadata) = (entry.file_name().into_string().ok()?, entry.metadata().ok()?);
            (is_plain_file_name(&name) && self.owns(&metadata)).then_some((name, metadata.len()))
        });
        Ok(files.take(MAX_LISTED_FILES).collect())
    }

    fn owns(&self, file: &Metadata) -> bool {
        file.is_file() && file.uid() == self.owner.uid.as_raw()
    }

    fn folder(&self, name: &str) -> Result<OwnedFd> {
        open(&self.owner.dir.join(name), OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW, Mode::empty())
            .with_context(|| format!("~/{name} is not a folder"))
    }

    /// Refuses pipes, devices and hard links to other users' files.
    fn own_file_size(&self, file: &File) -> Result<u64> {
        let metadata = file.metadata()?;
        ensure!(self.owns(&metadata), "not a file of the desktop user");
        Ok(metadata.len())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn files_move_in_chunks_and_links_lead_nowhere() {
        let home = tempfile::tempdir().unwrap();
        let path = |name| home.path().join(name);
        let me = User::from_uid(nix::unistd::geteuid()).unwrap().unwrap();
        let folders = Folders { owner: User { dir: home.path().into(), ..me } };
        fs::create_dir(path("inbox")).unwrap();
        fs::create_dir(path("outbox")).unwrap();
        fs::write(path("private"), "kept").unwrap();
        for link in ["inbox/note", "inbox/.note.part", "outbox/note"] {
            symlink(path("private"), path(link)).unwrap();
        }

        folders.write("note", 0, &BASE64_STANDARD.encode("ab"), false).unwrap();
        folders.write("note", 2, &BASE64_STANDARD.encode("cd"), true).unwrap();
        assert_eq!(fs::read_to_string(path("inbox/note")).unwrap(), "abcd");
        assert_eq!(fs::read_to_string(path("private")).unwrap(), "kept");
        assert!(matches!(folders.read("note", 0).unwrap(), Reply::NotFound));

        fs::write(path("outbox/result"), "abcd").unwrap();
        let Reply::Chunk { data, file_size } = folders.read("result", 1).unwrap() else { panic!("no chunk") };
        assert_eq!((data, file_size), (BASE64_STANDARD.encode("bcd"), 4));
        assert_eq!(folders.list().unwrap(), [("result".to_owned(), 4)]);
    }
}
