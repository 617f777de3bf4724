//! `deskgate ledger`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use deskgate_api::visible;
use deskgate_recordings::ledger::{self, Audit, Standing};
use deskgate_recordings::{PublicKey, trusted_keys};
use deskgate_server::home::Home;
use serde_json::json;

use crate::options::{Keys, Time};
use crate::output::write_out;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Prints the entries, without checking them
    List {
        /// [default: this installation's]
        file: Option<PathBuf>,
        /// Only the entries that hold this text, such as a session's id or a name
        #[arg(long, default_value = "", hide_default_value = true)]
        with: String,
        /// Prints each as a line of JSON
        #[arg(long)]
        json: bool,
    },
    /// Exits with 0 only if the ledger is untouched and every recording is accounted for
    Verify {
        /// [default: this installation's]
        file: Option<PathBuf>,
        #[command(flatten)]
        keys: Keys,
        #[command(flatten)]
        time: Time,
        /// With --authority: checks the times only of entries from this day on, such as 2026-03-01
        #[arg(long, value_name = "DATE", requires = "authority")]
        since: Option<String>,
        /// [default: the ledger's own folder]
        #[arg(long, value_name = "FOLDER")]
        recordings: Option<PathBuf>,
        /// The head from an earlier check, which shows that the ledger was not cut back since
        #[arg(long, value_name = "HASH")]
        includes: Option<String>,
        /// Prints the result as one line of JSON
        #[arg(long)]
        json: bool,
    },
}

pub fn open(path: &Path, trusted: &[PublicKey]) -> Result<Audit> {
    let file = std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    ledger::audit(file, trusted).with_context(|| path.display().to_string())
}

pub fn run(command: Command) -> Result<()> {
    let located = |file: Option<PathBuf>| file.map_or_else(|| anyhow::Ok(Home::locate()?.ledger_path()), Ok);
    match command {
        Command::List { file, with, json } => {
            let lines = ledger::entries(&located(file)?, with.trim())?.into_iter().map(|entry| match json {
                true => format!("{}\n", json!(entry)),
                false => format!("{:>6}  {:.0}  {}\n", entry.seq, entry.time, entry.fact.describe()),
            });
            write_out(lines.collect::<String>().as_bytes())
        }
        Command::Verify { file, keys, time, since, recordings, includes, json } => {
            let (path, trusted) = (located(file)?, trusted_keys(&keys.keys)?);
            let folder = recordings
                .map_or_else(|| std::path::absolute(&path).map(|path| path.with_file_name("")), Ok)?;
            let (audit, mut sessions) = compare(&path, &folder, &trusted, includes.as_deref())?;
            // Sessions start, end and are deleted during a check on the host itself.
            if sessions.values().any(Standing::is_finding) && open(&path, &trusted)?.head() != audit.head() {
                let (_, mut again) = compare(&path, &folder, &trusted, Some(&audit.head().blake3))?;
                for (session, standing) in sessions.iter_mut().filter(|(_, standing)| standing.is_finding()) {
                    *standing = again.remove(session).unwrap_or(Standing::Missing);
                }
            }
            let findings = sessions.values().filter(|standing| standing.is_finding()).count();
            let period = deskgate_store::period(since.as_deref().unwrap_or("1970-01-01"), "9000-01-01")?;
            let times = time.authorities()?.map(|authorities| audit.check_times(&authorities, period, None));
            let stamped = times.iter().flatten().map(|words| format!("By the authority's clock, {words}\n"));
            let as_json = json!({"opened": audit.opened, "head": audit.head(), "sessions": sessions});
            let text = if json {
                format!("{as_json}\n")
            } else {
                describe(&audit, &sessions) + &String::from_iter(stamped)
            };
            write_out(text.as_bytes())?;
            times.transpose().map_err(|why| anyhow::anyhow!("{}: {why}", path.display()))?;
            ensure!(findings == 0, "{findings} of {} recordings are missing or wrong", sessions.len());
            Ok(())
        }
    }
}

type Standings = std::collections::BTreeMap<String, Standing>;

fn compare(
    path: &Path,
    folder: &Path,
    trusted: &[PublicKey],
    includes: Option<&str>,
) -> Result<(Audit, Standings)> {
    let audit = open(path, trusted)?;
    ensure!(
        includes.is_none_or(|hash| audit.includes(hash)),
        "{}: no entry has that hash: the ledger was cut back or replaced",
        path.display()
    );
    let sessions =
        audit.compare(folder, trusted).with_context(|| format!("cannot read {}", folder.display()))?;
    Ok((audit, sessions))
}

fn describe(audit: &Audit, sessions: &Standings) -> String {
    let lines = sessions.iter().filter_map(|(session, standing)| match standing {
        Standing::Deleted(how) => Some(format!("{session}: deleted {how}")),
        Standing::Missing => Some(format!("{session}: MISSING, with no entry for its deletion")),
        Standing::Wrong(why) => Some(format!("{session}: WRONG: {why}")),
        _ => None,
    });
    let count = |wanted: Standing| sessions.values().filter(|standing| **standing == wanted).count();
    let [whole, interrupted, open, older] =
        [Standing::Whole, Standing::Interrupted, Standing::Open, Standing::OlderThanLedger].map(count);
    let (lines, head) = (lines.map(|line| visible(&line) + "\n").collect::<String>(), audit.head());
    format!(
        "{lines}The ledger is untouched: {} entries since {:.0}. Its head is {}\n\
         Recordings: {whole} whole, {interrupted} interrupted, {open} still open, {older} older than the ledger\n",
        head.seq, audit.opened, head.blake3
    )
}
