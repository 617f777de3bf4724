//! Which files are written, from fanotify. The kernel keeps the events until they are asked for.

use std::fs::File;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use deskgate_helper_protocol::{MAX_LISTED_FILES, Written};
use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;
use nix::sys::fanotify::{EventFFlags, Fanotify, FanotifyEvent, InitFlags, MarkFlags, MaskFlags};

const WRITABLE_FILE_SYSTEMS: [&str; 3] = ["/", "/run", "/dev/shm"];
/// A program that writes without pause must not keep the helper from its other work.
const MAX_READS: usize = 100;

#[derive(Default)]
pub struct Watcher {
    events: Option<Fanotify>,
    /// Kept until the manager has seen it, since an answer can be lost.
    report: Written,
}

impl Watcher {
    pub fn report(&mut self, seen: u64) -> Result<Written> {
        let events = match &mut self.events {
            Some(events) => events,
            none => {
                // Unless this is the first request, the helper was started again and has missed some.
                self.report = Written { number: seen + 1, incomplete: seen > 0, ..Written::default() };
                none.insert(watch().context("cannot watch files")?)
            }
        };
        if seen == self.report.number {
            self.report = Written::default();
            self.report.number = seen;
        }
        self.report.number += 1;
        for _ in 0..MAX_READS {
            match events.read_events() {
                Ok(batch) => batch.iter().for_each(|event| note(&mut self.report, event)),
                Err(Errno::EAGAIN) => break,
                // The event was for something that cannot be opened, such as a socket.
                Err(Errno::ENXIO) => {}
                Err(_) => self.report.incomplete = true,
            }
        }
        Ok(self.report.clone())
    }
}

fn watch() -> nix::Result<Fanotify> {
    let opening = EventFFlags::O_RDONLY | EventFFlags::O_NONBLOCK | EventFFlags::O_LARGEFILE;
    let events = Fanotify::init(InitFlags::FAN_NONBLOCK | InitFlags::FAN_CLOEXEC, opening)?;
    for root in WRITABLE_FILE_SYSTEMS {
        let (how, what) = (
            MarkFlags::FAN_MARK_ADD | MarkFlags::FAN_MARK_FILESYSTEM,
            MaskFlags::FAN_MODIFY | MaskFlags::FAN_CLOSE_WRITE,
        );
        events.mark(how, what, AT_FDCWD, Some(root))?;
    }
    Ok(events)
}

fn note(report: &mut Written, event: &FanotifyEvent) {
    // Only an overflow of the kernel's queue has no file.
    let Some(file) = event.fd() else { return report.incomplete = true };
    let link = format!("/proc/self/fd/{}", file.as_raw_fd());
    let metadata = file.try_clone_to_owned().and_then(|file| File::from(file).metadata());
    if let (Ok(path), Ok(metadata)) = (std::fs::read_link(link), metadata)
        && metadata.is_file()
        && event.pid() != std::process::id() as i32
    {
        let path = path.to_string_lossy().into_owned();
        if report.files.len() < MAX_LISTED_FILES || report.files.contains_key(&path) {
            report.files.insert(path, metadata.len());
        } else {
            report.incomplete = true;
        }
    }
}
