//! Finding sessions, and fetching, keeping and deleting their recordings.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use deskgate_client::Client;

use super::command::{Exit, Output, Run, Usage};
use super::sessions;
use crate::output::{save, save_secret};

#[derive(Args)]
pub struct Search {
    /// Part of a session's id, task or labels, or of anything that was typed in it or shown in its evidence
    text: Option<String>,
    /// A date in UTC such as 2026-03-01, or a time such as 2026-03-01T09:30:00Z
    #[arg(long)]
    since: Option<String>,
    /// A date or a time, as for --since; a date includes its day
    #[arg(long)]
    until: Option<String>,
    #[arg(long)]
    profile: Option<String>,
    /// Part of the task
    #[arg(long)]
    task: Option<String>,
    /// A label's value, NAME=VALUE, or the business key
    #[arg(long)]
    label: Option<String>,
    #[arg(long)]
    reviewer: Option<String>,
    /// Part of a value in the evidence or the writes, or LABEL=VALUE for a whole value
    #[arg(long)]
    field: Option<String>,
    /// Sessions whose guest was refused anything, or a destination with this in it
    #[arg(long, num_args = 0..=1, default_missing_value = "*", value_name = "DESTINATION")]
    denied: Option<String>,
    #[arg(long, default_value_t = 50)]
    limit: u32,
    /// For the next page: the last session on this one
    #[arg(long, value_name = "SESSION")]
    after: Option<String>,
}

impl Run for Search {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let Self { text, since, until, profile, task, label, reviewer, field, denied, limit, after } = self;
        let search = deskgate_api::Search {
            since,
            until,
            profile,
            task,
            label,
            reviewer,
            field,
            denied,
            text,
            live: None,
            standby: None,
            after,
            limit: Some(limit),
        };
        let found = client.search(&search).await?;
        output.print(&found, found.iter().map(sessions::line))?;
        match found.last() {
            None => eprintln!("No session matches"),
            Some(last) if found.len() == limit as usize => {
                eprintln!("There may be more: add --after {}", last.id)
            }
            Some(_) => {}
        }
        Ok(Exit::Done)
    }
}

#[derive(Args)]
pub struct Get {
    session: String,
    /// A file, or - for standard output; its key and its timestamp are saved beside a file [default: SESSION.dgrec, here]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Run for Get {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let bytes = client.recording(&self.session).await?;
        let path = self.output.clone().unwrap_or_else(|| format!("{}.dgrec", self.session).into());
        ensure!(
            self.output.is_some() || !path.exists(),
            Usage(format!("{} exists here; say where to save it with --output", path.display()))
        );
        save(&path, &bytes)?;
        if path.as_os_str() != "-" {
            if let Some(key) = client.recording_key(&self.session).await? {
                save_secret(&path.with_added_extension("key"), &key)?;
            }
            if let Some(stamp) = client.recording_timestamp(&self.session).await? {
                save(&deskgate_recordings::timestamps::file_of(&path), &stamp)?;
            }
            output.print(
                &serde_json::json!({"file": path, "bytes": bytes.len()}),
                [path.display().to_string()],
            )?;
        }
        Ok(Exit::Done)
    }
}

#[derive(Args)]
pub struct Log {
    session: String,
}

impl Run for Log {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let entries = client.ledger(&self.session).await?;
        let lines = entries.iter().map(|entry| format!("{:.0}  {}", entry.time, entry.fact.describe()));
        output.print(&entries, lines).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct Hold {
    session: String,
    /// It goes into the ledger
    #[arg(long)]
    reason: String,
}

impl Run for Hold {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        print(output, client.place_legal_hold(&self.session, self.reason).await?)
    }
}

#[derive(Args)]
pub struct Release {
    session: String,
}

impl Run for Release {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        print(output, client.release_legal_hold(&self.session).await?)
    }
}

#[derive(Args)]
pub struct Delete {
    session: String,
    /// It goes into the ledger
    #[arg(long)]
    reason: String,
}

impl Run for Delete {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        print(output, client.delete_recording(&self.session, self.reason).await?)
    }
}

fn print(output: Output, session: deskgate_api::Session) -> Result<Exit> {
    output.print(&session, [sessions::line(&session)]).map(|()| Exit::Done)
}
