//! What one host takes on.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::http::Problem;

/// Below this, sessions end, while there is still room to seal their recordings.
pub const MIN_FREE_BYTES: u64 = 64 << 20;
const FREE_BYTES_TO_START: u64 = 2 * MIN_FREE_BYTES;
const WANTED_OPEN_FILES: u64 = 65_536;

#[derive(Clone, Copy, Default)]
pub struct HostLimits {
    pub max_sessions: Option<u32>,
    pub max_memory_mib: Option<u32>,
}

impl HostLimits {
    pub fn sessions(self) -> u32 {
        self.max_sessions.unwrap_or(32)
    }
}

/// A place and some memory, given back when this is dropped.
pub type Room = [OwnedSemaphorePermit; 2];

pub struct Capacity {
    sessions: Arc<Semaphore>,
    memory_mib: Arc<Semaphore>,
}

pub fn free_bytes(folder: &Path) -> u64 {
    nix::sys::statvfs::statvfs(folder)
        .map_or(u64::MAX, |disk| disk.blocks_available().saturating_mul(disk.fragment_size()))
}

/// Gives how many files the process may now have open. A shell's usual 1,024 is only a soft limit.
pub fn raise_file_limit() -> Result<u64> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let raised = soft.max(hard.min(WANTED_OPEN_FILES));
    setrlimit(Resource::RLIMIT_NOFILE, raised, hard).context("cannot raise the limit on open files")?;
    Ok(raised)
}

fn host_memory_mib() -> Result<u32> {
    let info = std::fs::read_to_string("/proc/meminfo")?;
    let kib = info
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse::<u64>().ok());
    Ok((kib.context("cannot tell this host's memory; give --max-memory-mib")? >> 10).try_into()?)
}

impl Capacity {
    pub fn new(limits: HostLimits) -> Result<Self> {
        let places = |count: u32| Arc::new(Semaphore::new(count as usize));
        Ok(Self {
            sessions: places(limits.sessions()),
            memory_mib: places(limits.max_memory_mib.map_or_else(host_memory_mib, Ok)?),
        })
    }

    /// `folders` are those that a session writes to.
    pub fn take(&self, memory_mib: u32, folders: [&Path; 2]) -> Result<Room, Problem> {
        let full =
            |what: &str| Problem::unavailable(format!("this host has no room for the session: {what}"));
        if folders.into_iter().any(|folder| free_bytes(folder) < FREE_BYTES_TO_START) {
            return Err(full("its disk is full"));
        }
        let session =
            self.sessions.clone().try_acquire_owned().map_err(|_| full("it runs as many as it may"))?;
        let memory = self.memory_mib.clone().try_acquire_many_owned(memory_mib);
        let left = self.memory_mib.available_permits();
        Ok([
            session,
            memory.map_err(|_| full(&format!("it needs {memory_mib} MiB of memory, and {left} are left")))?,
        ])
    }
}
