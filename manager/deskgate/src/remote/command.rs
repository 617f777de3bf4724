//! What every remote command has: a way to run it, its output and its exit code.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};
use clap::Args;
use deskgate_api::{ActionResult, ActionStatus};
use deskgate_client::Client;
use serde::Serialize;

use crate::output::write_out;

pub trait Run: Args {
    async fn run(self, client: &Client, output: Output) -> Result<Exit>;
}

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// The lines hold other people's text, so what a terminal would act on is spelled out.
    pub fn print(self, value: &impl Serialize, lines: impl IntoIterator<Item = String>) -> Result<()> {
        let text: String = match self.json {
            true => serde_json::to_string(value)? + "\n",
            false => lines.into_iter().map(|line| deskgate_api::visible(line.trim_end()) + "\n").collect(),
        };
        write_out(text.as_bytes())
    }
}

pub const EXIT_CODES: &str = "Exit codes: 0 done; 1 failed; 2 bad arguments or input; 3 held, or still waiting; \
    4 denied, rejected or expired; 5 the manager cannot be reached or is full; 6 the token may not do this; \
    7 not found; 8 in conflict, such as an ended session.";

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Done,
    Failed,
    Usage,
    Held,
    Denied,
    Unavailable,
    Forbidden,
    NotFound,
    Conflict,
}

impl Exit {
    pub fn after(result: &ActionResult) -> Self {
        match result.status {
            ActionStatus::Done => Self::Done,
            _ if result.approval.is_some() => Self::Held,
            ActionStatus::Denied => Self::Denied,
            _ => Self::Failed,
        }
    }
}

/// A mistake in what the user gave.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// `-` is standard input.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = match path.as_os_str() == "-" {
        true => std::io::stdin().take(limit + 1).read_to_end(&mut bytes),
        false => std::fs::File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)),
    };
    read.map_err(|error| Usage(format!("cannot read {}: {error}", path.display())))?;
    ensure!(bytes.len() as u64 <= limit, Usage(format!("{} is larger than {limit} bytes", path.display())));
    Ok(bytes)
}
