//! `deskgate report`: the month end, alone or in a bundle for an auditor.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use deskgate_api::{BundleRequest, ReportRequest};
use deskgate_client::Client;
use deskgate_recordings::bundle::{self, Contents};
use deskgate_recordings::keyring::new_identity;
use futures_util::TryStreamExt;
use serde_json::json;

use super::command::{Exit, Output, Run, Usage};
use super::sessions::attachment;
use crate::output::{save, save_secret};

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
    /// Writes NAME.zip instead, with the report, the recordings, the ledger and the public keys
    #[arg(long)]
    bundle: bool,
    /// The age public key of someone who may open the bundle's recordings; repeat for more [default: a key of its own, in NAME.key]
    #[arg(long = "for", value_name = "KEY", requires = "bundle")]
    recipients: Vec<String>,
    /// Writes NAME.html and NAME.csv
    #[arg(short, long, value_name = "NAME", default_value = "report")]
    output: PathBuf,
}

async fn save_bundle(client: &Client, request: BundleRequest, path: &Path) -> Result<Contents> {
    let failed = || format!("cannot write {}", path.display());
    let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name("."))
        .with_context(failed)?;
    let mut pieces = std::pin::pin!(client.bundle(&request).await?);
    while let Some(piece) = pieces.try_next().await? {
        file.write_all(piece.as_ref()).with_context(failed)?;
    }
    let contents = bundle::contents_of(file.path())?;
    file.persist(path).with_context(failed).map(|_| contents)
}

impl Run for Report {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let Self { since, until, profile, erp, column, bundle, recipients, output: name } = self;
        let name = if bundle && name.extension().is_some_and(|ending| ending == "zip") {
            name.with_extension("")
        } else {
            name
        };
        let [html, csv, zip, key] =
            ["html", "csv", "zip", "key"].map(|ending| name.with_added_extension(ending));
        let overwrites = erp.as_ref().is_some_and(|erp| {
            !bundle && erp.canonicalize().is_ok_and(|erp| csv.canonicalize().is_ok_and(|csv| csv == erp))
        });
        ensure!(!overwrites, Usage("that would overwrite the ERP's list; give another --output".into()));
        let report =
            ReportRequest { since, until, profile, erp: erp.as_deref().map(attachment).transpose()?, column };
        let (counts, discrepancies, mut summary, files) = if bundle {
            let key = recipients.is_empty().then_some(key);
            if let Some(key) = key.as_ref().filter(|key| key.exists()) {
                bail!(Usage(format!(
                    "{} may open an earlier bundle; move it, or give another --output",
                    key.display()
                )));
            }
            let (secret, public) = new_identity();
            let recipients = if key.is_some() { vec![public.to_string()] } else { recipients };
            let Contents { counts, discrepancies, .. } =
                save_bundle(client, BundleRequest { report, recipients }, &zip).await?;
            key.iter().try_for_each(|key| save_secret(key, &format!("{secret}\n")))?;
            let opener = key
                .as_ref()
                .map(|key| format!(". {} opens its recordings; hand that over separately", key.display()));
            let files = format!("Signed, in {}{}", zip.display(), opener.unwrap_or_default());
            (counts, discrepancies, json!({"bundle": zip, "key": key}), files)
        } else {
            let report = client.report(&report).await?;
            save(&html, report.html.as_bytes()).and(save(&csv, report.csv.as_bytes()))?;
            let files = format!("Signed, in {} and {}", html.display(), csv.display());
            (report.counts, report.discrepancies, json!({"html": html, "csv": csv}), files)
        };
        (summary["counts"], summary["discrepancies"]) = (json!(counts), json!(discrepancies));
        let counts = counts.iter().map(|(kind, count)| format!("{count:>6}  {kind}"));
        output.print(&summary, counts.chain(discrepancies.clone()).chain([files]))?;
        Ok(if discrepancies.is_empty() { Exit::Done } else { Exit::Conflict })
    }
}
