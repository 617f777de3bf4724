//! Stopped profiles, unknown outcomes and the month end.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use deskgate_api::{Finding, ProfileState, ReportRequest};
use deskgate_client::Client;

use super::command::{Exit, Output, Run, Usage};
use super::sessions::{attachment, line};
use crate::output::save;

#[derive(Args)]
pub struct Profiles {
    /// Lets this stopped profile start sessions again; for an admin
    #[arg(long, value_name = "NAME")]
    reopen: Option<String>,
}

impl Run for Profiles {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        if let Some(name) = self.reopen {
            client.reopen_profile(&name).await?;
        }
        let profiles = client.profiles().await?;
        let lines = profiles.iter().map(|ProfileState { name, stopped, warm, .. }| match stopped {
            Some(reason) => format!("{name:<24}  stopped: {reason}"),
            None => format!("{name:<24}  open, {warm} warm"),
        });
        output.print(&profiles, lines).map(|()| Exit::Done)
    }
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("finding").required(true))]
pub struct Resolve {
    session: String,
    /// The ERP has it under this number, so its key stays taken
    #[arg(long, value_name = "DOCUMENT", group = "finding")]
    posted: Option<String>,
    /// Nothing of it stands in the ERP, so its key is free again
    #[arg(long, group = "finding")]
    not_posted: bool,
    /// It goes into the ledger and the report
    #[arg(long)]
    reason: String,
}

impl Run for Resolve {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let session =
            client.resolve(&self.session, &Finding { posted: self.posted, reason: self.reason }).await?;
        output.print(&session, [line(&session)]).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct Report {
    /// A date in UTC such as 2026-03-01, or a time such as 2026-03-01T00:00:00+01:00
    #[arg(long)]
    since: String,
    /// A date or a time, as for --since; a date includes its day
    #[arg(long)]
    until: String,
    #[arg(long)]
    profile: Option<String>,
    /// The ERP's own list of the period's postings, as CSV
    #[arg(long, value_name = "FILE")]
    erp: Option<PathBuf>,
    /// The title of its column of document numbers [default: the one with the most known numbers]
    #[arg(long, requires = "erp")]
    column: Option<String>,
    /// Writes NAME.html and NAME.csv
    #[arg(short, long, value_name = "NAME", default_value = "report")]
    output: PathBuf,
}

impl Run for Report {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let Self { since, until, profile, erp, column, output: name } = self;
        let [html, csv] = ["html", "csv"].map(|ending| name.with_added_extension(ending));
        let overwrites = erp.as_ref().is_some_and(|erp| {
            erp.canonicalize().is_ok_and(|erp| csv.canonicalize().is_ok_and(|csv| csv == erp))
        });
        ensure!(!overwrites, Usage("that would overwrite the ERP's list; give another --output".into()));
        let erp = erp.as_deref().map(attachment).transpose()?;
        let report = client.report(&ReportRequest { since, until, profile, erp, column }).await?;
        save(&html, report.html.as_bytes()).and(save(&csv, report.csv.as_bytes()))?;
        let counts = report.counts.iter().map(|(kind, count)| format!("{count:>6}  {kind}"));
        let files = format!("Signed, in {} and {}", html.display(), csv.display());
        let summary = serde_json::json!({"counts": report.counts, "discrepancies": report.discrepancies, "html": html, "csv": csv});
        output.print(&summary, counts.chain(report.discrepancies.clone()).chain([files]))?;
        Ok(if report.discrepancies.is_empty() { Exit::Done } else { Exit::Conflict })
    }
}
