//! The gate for files, in both directions.

use std::collections::BTreeMap;

use deskgate_api::{FileInfo, Verdict};
use deskgate_helper_protocol::is_plain_file_name;

use crate::profile::Profile;

const MAX_INPUTS: usize = 10_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FileRefusal {
    #[error("the profile does not let files move this way")]
    NotAllowed,
    #[error(
        "a file name has 1 to 200 bytes, does not start with a dot, and holds no control character or any of /\\:*?\"<>|"
    )]
    BadName,
    #[error("the profile limits a file to {0} bytes")]
    TooLarge(usize),
    #[error("a session's inputs are limited to {MAX_INPUTS} files and {0} MiB in all")]
    TooMany(u32),
}

/// A file that may go into the guest.
pub struct PutPermit {
    info: FileInfo,
    content: Vec<u8>,
}

impl PutPermit {
    pub fn info(&self) -> &FileInfo {
        &self.info
    }

    pub fn content(&self) -> &[u8] {
        &self.content
    }
}

pub fn describe(name: String, content: &[u8]) -> FileInfo {
    FileInfo {
        name,
        bytes: content.len() as u64,
        blake3: blake3::hash(content).to_string(),
        inputs_blake3: None,
    }
}

/// What a session has been given. A file replaces an earlier one of its name.
#[derive(Clone, Default)]
pub struct Inputs(BTreeMap<String, FileInfo>);

impl Inputs {
    pub fn add(&mut self, file: &FileInfo) {
        self.0.insert(file.name.clone(), FileInfo { inputs_blake3: None, ..file.clone() });
    }

    pub fn list(&self) -> Vec<FileInfo> {
        self.0.values().cloned().collect()
    }

    /// No name holds a newline, so the lines cannot be read in two ways.
    pub fn blake3(&self) -> String {
        let lines: String = self.0.values().map(|file| format!("{}  {}\n", file.blake3, file.name)).collect();
        blake3::hash(lines.as_bytes()).to_string()
    }
}

impl Profile {
    pub fn file_limit_bytes(&self) -> usize {
        (self.limits.file_mib.0 as usize) << 20
    }

    pub fn permit_put(
        &self,
        name: String,
        content: Vec<u8>,
        earlier: &Inputs,
    ) -> Result<PutPermit, FileRefusal> {
        check(self.files.put, &name)?;
        if content.len() > self.file_limit_bytes() {
            return Err(FileRefusal::TooLarge(self.file_limit_bytes()));
        }
        let (info, mut all, limit) = (describe(name, &content), earlier.clone(), self.limits.inputs_mib.0);
        all.add(&info);
        if all.0.len() > MAX_INPUTS
            || all.0.values().map(|file| file.bytes).sum::<u64>() > u64::from(limit) << 20
        {
            return Err(FileRefusal::TooMany(limit));
        }
        Ok(PutPermit { info: FileInfo { inputs_blake3: Some(all.blake3()), ..info }, content })
    }

    pub fn check_get(&self, name: &str) -> Result<(), FileRefusal> {
        check(self.files.get != Verdict::Deny, name)
    }
}

fn check(allowed: bool, name: &str) -> Result<(), FileRefusal> {
    match (allowed, is_plain_file_name(name)) {
        (false, _) => Err(FileRefusal::NotAllowed),
        (true, false) => Err(FileRefusal::BadName),
        (true, true) => Ok(()),
    }
}
