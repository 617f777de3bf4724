//! The digest of an image's or a template's files, and the check that they still have it.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

/// Notes which state of the files was last found to match.
const CHECKED: &str = "checked";

pub fn hash_tree(hasher: &mut blake3::Hasher, path: &Path) -> Result<()> {
    hasher.update(path.file_name().unwrap_or_default().as_encoded_bytes()).update(b"\0");
    if path.is_dir() {
        let mut entries: Vec<_> =
            fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        entries.sort();
        entries.iter().try_for_each(|entry| hash_tree(hasher, entry))?;
        hasher.update(b"/");
    } else if path.exists() {
        hasher.update(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().as_bytes());
    }
    Ok(())
}

/// No write, rename or link leaves all of this as it was, and only root can set the change time.
fn state(folder: &Path, parts: &[&str]) -> String {
    let of = |part| {
        let file = fs::metadata(folder.join(part)).ok()?;
        Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
    };
    format!("{:?}", parts.iter().map(of).collect::<Vec<_>>())
}

pub async fn digest(folder: &Path, parts: &'static [&str]) -> Result<String> {
    let folder = PathBuf::from(folder);
    let hash = move || {
        let (before, mut hasher) = (state(&folder, parts), blake3::Hasher::new());
        parts.iter().try_for_each(|part| hash_tree(&mut hasher, &folder.join(part)))?;
        let digest = hasher.finalize().to_string();
        // Without the note, the next check only takes longer.
        let _ = fs::write(folder.join(CHECKED), format!("{digest} {before}"));
        Ok(digest)
    };
    tokio::task::spawn_blocking(hash).await?
}

/// Reads the files only if they have been touched since the last time.
pub async fn is_intact(folder: &Path, parts: &'static [&str], expected: &str) -> Result<bool> {
    let checked = fs::read_to_string(folder.join(CHECKED)).unwrap_or_default();
    match checked.split_once(' ') {
        Some((digest, then)) if then == state(folder, parts) => Ok(digest == expected),
        _ => Ok(digest(folder, parts).await? == expected),
    }
}
