//! A bundle's files, in its ZIP archive or unpacked.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use zip::ZipArchive;

use super::contents::{CONTENTS, Contents};

const MAX_CONTENTS_BYTES: u64 = 64 << 20;

enum Place {
    Archive(ZipArchive<File>),
    Folder(PathBuf),
}

pub struct Source {
    place: Place,
    pub names: BTreeSet<String>,
}

pub fn is_bundle(path: &Path) -> bool {
    let mut start = [0; 4];
    path.is_dir()
        || (File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == *b"PK\x03\x04")
}

fn list(folder: &Path, prefix: &str, names: &mut BTreeSet<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().display());
        if entry.file_type()?.is_dir() {
            list(&entry.path(), &format!("{name}/"), names)?;
        } else {
            names.insert(name);
        }
    }
    Ok(())
}

impl Source {
    pub fn new(path: &Path) -> io::Result<Self> {
        let mut names = BTreeSet::new();
        if path.is_dir() {
            if path.join(CONTENTS).exists() {
                list(path, "", &mut names)?;
            }
            return Ok(Self { place: Place::Folder(path.to_owned()), names });
        }
        let mut archive = ZipArchive::new(File::open(path)?)?;
        // Of two files with one name, an unpacker may show the one that was not checked.
        archive.validate_header_consistency()?;
        for name in archive.file_names() {
            names.insert(name?.into_owned());
        }
        names.retain(|name| !name.ends_with('/'));
        Ok(Self { place: Place::Archive(archive), names })
    }

    pub fn open(&mut self, name: &str) -> io::Result<Box<dyn Read + '_>> {
        match &mut self.place {
            _ if !self.names.contains(name) => {
                Err(io::Error::new(io::ErrorKind::NotFound, format!("it lacks {name}")))
            }
            Place::Archive(archive) => Ok(Box::new(archive.by_name(name)?)),
            Place::Folder(folder) => Ok(Box::new(File::open(folder.join(name))?)),
        }
    }

    pub fn read(&mut self, name: &str, max_bytes: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(name)?.take(max_bytes).read_to_end(&mut bytes).map(|_| bytes)
    }

    /// Unchecked, and with the signed text that they are from.
    pub fn contents(&mut self) -> io::Result<(Contents, Vec<u8>)> {
        let text = self.read(CONTENTS, MAX_CONTENTS_BYTES)?;
        let contents = serde::Deserialize::deserialize(&mut serde_json::Deserializer::from_slice(&text));
        Ok((contents.map_err(|error| io::Error::other(format!("{CONTENTS} is damaged: {error}")))?, text))
    }
}
