//! Which files are written on the drive of the desktop user's home.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use deskgate_helper_protocol::{MAX_LISTED_FILES, Written};
use windows::Win32::Foundation::HANDLE;
use windows::Win32::Storage::FileSystem::*;

/// The paths since the last report, and whether some are missing.
type Changes = Arc<Mutex<(BTreeSet<PathBuf>, bool)>>;

#[derive(Default)]
pub struct Watcher {
    changes: Option<Changes>,
    /// Kept until the manager has seen it, since an answer can be lost.
    report: Written,
}

impl Watcher {
    pub fn report(&mut self, home: &Path, seen: u64) -> Result<Written> {
        if self.changes.is_none() {
            self.changes =
                Some(watch(home.ancestors().last().unwrap_or(home)).context("cannot watch files")?);
            // Unless this is the first request, the helper was started again and has missed some.
            self.report = Written { number: seen + 1, incomplete: seen > 0, ..Written::default() };
        } else if seen == self.report.number {
            self.report = Written { number: seen, ..Written::default() };
        }
        let changes = self
            .changes
            .as_ref()
            .map(|changes| std::mem::take(&mut *changes.lock().expect("no holder panics")));
        let ((paths, has_gap), report) = (changes.unwrap_or_default(), &mut self.report);
        for (path, file) in
            paths.iter().filter_map(|path| Some((path, path.metadata().ok().filter(|file| file.is_file())?)))
        {
            if report.files.len() < MAX_LISTED_FILES {
                report.files.insert(path.display().to_string(), file.len());
            }
        }
        report.incomplete |= has_gap || report.files.len() >= MAX_LISTED_FILES;
        report.number += 1;
        Ok(report.clone())
    }
}

fn watch(root: &Path) -> Result<Changes> {
    let folder = File::options().read(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS.0).open(root)?;
    let (root, changes) = (root.to_owned(), Changes::default());
    let shared = changes.clone();
    std::thread::spawn(move || {
        // Of words, because Windows wants it aligned.
        let mut buffer = vec![0_u32; 16 << 10];
        loop {
            let (handle, what, mut length) = (
                HANDLE(folder.as_raw_handle()),
                FILE_NOTIFY_CHANGE_LAST_WRITE | FILE_NOTIFY_CHANGE_FILE_NAME,
                0,
            );
            let size = size_of_val(buffer.as_slice()) as u32;
            let read = unsafe {
                ReadDirectoryChangesW(
                    handle,
                    buffer.as_mut_ptr().cast(),
                    size,
                    true,
                    what,
                    Some(&mut length),
                    None,
                    None,
                )
            };
            let (paths, has_gap) = &mut *shared.lock().expect("no holder panics");
            let mut entries = &buffer[..(length as usize).div_ceil(4)];
            *has_gap |= entries.is_empty() || paths.len() >= MAX_LISTED_FILES;
            while let [next, _action, bytes, name @ ..] = entries
                && paths.len() < MAX_LISTED_FILES
            {
                let units = name
                    .iter()
                    .flat_map(|word| [*word as u16, (word >> 16) as u16])
                    .take(*bytes as usize / 2);
                paths.insert(root.join(String::from_utf16_lossy(&units.collect::<Vec<_>>())));
                entries = entries.get(*next as usize / 4..).filter(|_| *next > 0).unwrap_or_default();
            }
            if read.is_err() {
                return;
            }
        }
    });
    Ok(changes)
}
