//! The gate for files, in both directions.

use deskgate_helper_protocol::is_plain_file_name;

use crate::profile::Profile;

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
}

/// A file that may go into the guest.
pub struct PutPermit {
    name: String,
    content: Vec<u8>,
}

impl PutPermit {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn content(&self) -> &[u8] {
        &self.content
    }
}

impl Profile {
    pub fn file_limit_bytes(&self) -> usize {
        (self.limits.file_mib.0 as usize) << 20
    }

    pub fn permit_put(&self, name: String, content: Vec<u8>) -> Result<PutPermit, FileRefusal> {
        check(self.files.put, &name)?;
        if content.len() > self.file_limit_bytes() {
            return Err(FileRefusal::TooLarge(self.file_limit_bytes()));
        }
        Ok(PutPermit { name, content })
    }

    pub fn check_get(&self, name: &str) -> Result<(), FileRefusal> {
        check(self.files.get, name)
    }
}

fn check(allowed: bool, name: &str) -> Result<(), FileRefusal> {
    match (allowed, is_plain_file_name(name)) {
        (false, _) => Err(FileRefusal::NotAllowed),
        (true, false) => Err(FileRefusal::BadName),
        (true, true) => Ok(()),
    }
}
