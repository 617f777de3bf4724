//! `deskgate queue add`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use deskgate_api::{Expected, NewJob, Timestamp, visible};
use deskgate_client::Client;
use deskgate_gate::locale::Locale;
use deskgate_queue::intake::{self, Entry, Intake, Layout, due_time};
use serde_json::json;

use super::command::{Exit, Output, Run, Usage, read};
use super::sessions::{attachment, expected};
use crate::options::name_and_value;

const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_NAMED_ROWS: usize = 100;

#[derive(Args)]
pub struct Add {
    /// It has a row for each line of a document, and a column for each of the procedure's values
    file: PathBuf,
    #[arg(long)]
    profile: String,
    /// Without one, the jobs wait for your own agent to claim them
    #[arg(long, value_name = "NAME")]
    procedure: Option<String>,
    /// The title of the column with the business key. Rows with one key are one document
    #[arg(long, value_name = "COLUMN")]
    key: String,
    /// The column for a value, or for document, task, priority or due, if it has another title; repeat for more
    #[arg(long = "column", value_name = "NAME=TITLE", value_parser = name_and_value)]
    titles: Vec<(String, String)>,
    /// A field to check against a column, such as Reference=reference or "Quantity[product]=quantity"; repeat for more
    #[arg(long = "expect", value_name = "LABEL[COLUMN]=COLUMN", value_parser = expected)]
    expected: Vec<Expected>,
    /// A value whose cell may be empty; repeat for more
    #[arg(long, value_name = "NAME")]
    may_be_empty: Vec<String>,
    /// A column of codes that only look like numbers or dates; repeat for more
    #[arg(long, value_name = "COLUMN")]
    verbatim: Vec<String>,
    /// How the file writes numbers and dates, such as de-DE
    #[arg(long)]
    locale: Option<Locale>,
    /// Of a workbook in which several have the key's column
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// What the jobs are to do; reviewers see it [default: the procedure's description]
    #[arg(long)]
    task: Option<String>,
    /// A higher one runs first
    #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
    /// Such as 2026-03-01 or "2026-03-01 14:00"
    #[arg(long, value_name = "TIME", value_parser = |text: &str| due_time(text, Locale::default()))]
    due: Option<Timestamp>,
    /// Adds the other documents even if some have a bad row
    #[arg(long)]
    skip_bad: bool,
    /// Prints the jobs as they were read, and adds none
    #[arg(long)]
    dry_run: bool,
}

impl Add {
    async fn layout(&self, client: &Client) -> Result<Layout> {
        let profile = client.profiles().await?.into_iter().find(|profile| profile.name == self.profile);
        let profile =
            profile.with_context(|| Usage(format!("this token has no profile {:?}", self.profile)))?;
        let find = |name: &String| {
            let known =
                Vec::from_iter(profile.procedures.iter().map(|procedure| procedure.name.as_str())).join(", ");
            let found = profile.procedures.iter().find(|procedure| procedure.name == *name).cloned();
            found.ok_or_else(|| Usage(format!("the profile has no procedure {name:?}; it has: {known}")))
        };
        let procedure = self.procedure.as_ref().map(find).transpose()?;
        let task = self.task.clone().or(procedure.as_ref().map(|procedure| procedure.description.clone()));
        let Self { priority, due, .. } = *self;
        Ok(Layout {
            key: self.key.clone(),
            sheet: self.sheet.clone(),
            titles: self.titles.iter().cloned().collect(),
            expected: self.expected.clone(),
            may_be_empty: self.may_be_empty.clone(),
            verbatim: self.verbatim.clone(),
            file_locale: self.locale,
            application_locale: profile.locale.and_then(|tag| tag.parse().ok()),
            template: NewJob {
                profile: profile.name,
                procedure: self.procedure.clone(),
                task: task.unwrap_or_default(),
                priority,
                due,
                ..NewJob::default()
            },
            procedure,
        })
    }
}

/// Gives whether the job is new, or what is wrong with it. The error is for what is no fault of the file's.
async fn stage(
    client: &Client,
    batch: &str,
    number: usize,
    entry: &Entry,
    folder: &Path,
) -> Result<Result<bool, String>> {
    let document = match entry.source.as_ref().map(|path| attachment(&folder.join(path))).transpose() {
        Ok(document) => document,
        Err(error) => return Ok(Err(error.to_string())),
    };
    match client.stage_job(batch, number, &NewJob { document, ..entry.job.clone() }).await {
        Ok(staged) => Ok(Ok(!staged.known)),
        Err(error) if error.status() == Some(409) => Ok(Err(format!("{error}, with other values"))),
        Err(error) if matches!(error.status(), Some(413 | 422)) => Ok(Err(error.to_string())),
        Err(error) => Err(error.into()),
    }
}

impl Run for Add {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let (layout, name) = (self.layout(client).await?, self.file.display());
        let intake = intake::read(&read(&self.file, MAX_FILE_BYTES)?, &layout);
        let Intake { entries, mut mistakes } = intake.map_err(|why| Usage(format!("{name}: {why}")))?;
        let (batch, mut new, mut known) = (deskgate_server::home::new_id()?, 0, 0);
        for (number, entry) in entries.iter().enumerate().filter(|_| !self.dry_run) {
            match stage(client, &batch, number, entry, &self.file.with_file_name("")).await? {
                Ok(true) => new += 1,
                Ok(false) => known += 1,
                Err(why) => {
                    // The manager counts the document's own lines.
                    let own = why
                        .split_once("line ")
                        .and_then(|(_, rest)| rest.split_once(':')?.0.parse::<usize>().ok());
                    let line =
                        own.and_then(|line| entry.lines.get(line.checked_sub(1)?)).unwrap_or(&entry.lines[0]);
                    mistakes.push((*line, format!("{}: {why}", entry.job.key)));
                }
            }
        }
        mistakes.sort();
        mistakes
            .iter()
            .take(MAX_NAMED_ROWS)
            .for_each(|(line, why)| eprintln!("{}", visible(&format!("{name}:{line}: {why}"))));
        let bad = match mistakes.len() {
            1 => "1 bad row".to_owned(),
            count => format!("{count} bad rows"),
        };
        let advice = format!("nothing was added, because of {bad}; --skip-bad adds the other documents");
        ensure!(mistakes.is_empty() || self.skip_bad, Usage(advice));
        if self.dry_run {
            let jobs: Vec<_> = entries.iter().map(|entry| &entry.job).collect();
            let lines = entries.iter().map(|Entry { job, source, .. }| {
                format!("{}  {}  {}", job.key, json!(job.values), source.as_deref().unwrap_or_default())
            });
            return output.print(&jobs, lines).map(|()| Exit::Done);
        }
        let added = client.add_batch(&batch, new).await?;
        let parts = [
            Some(format!("Added {} {}", added.len(), if added.len() == 1 { "job" } else { "jobs" })),
            (known > 0).then(|| format!("{known} added before")),
            (!mistakes.is_empty()).then(|| format!("left out the documents of {bad}")),
        ];
        let bad_rows: Vec<_> =
            mistakes.iter().map(|(line, why)| json!({"line": line, "error": why})).collect();
        let summary = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
        output
            .print(&json!({"added": added, "known": known, "bad_rows": bad_rows}), [summary])
            .map(|()| Exit::Done)
    }
}
