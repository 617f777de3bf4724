//! `deskgate verify`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use deskgate_recordings::ledger::Standing;
use deskgate_recordings::timestamps::Authorities;
use deskgate_recordings::{PublicKey, bundle, signed_text, trusted_keys};
use deskgate_server::archive::verify_recording;
use serde_json::json;

use super::ledger;
use crate::options::{Keys, Time};

#[derive(clap::Args)]
pub struct Options {
    file: PathBuf,
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    time: Time,
    /// Also requires it to be the recording that this ledger lists
    #[arg(long, value_name = "FILE")]
    ledger: Option<PathBuf>,
    /// Prints the result as one line of JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> Result<()> {
    let (path, trusted, authorities) =
        (&options.file, trusted_keys(&options.keys.keys)?, options.time.authorities()?);
    if bundle::is_bundle(path) {
        let checked = bundle::check(path, &trusted, authorities.as_ref())
            .with_context(|| path.display().to_string())?;
        let status = if checked.findings.is_empty() { "whole" } else { "not_proven" };
        let as_json = json!({"status": status, "facts": checked.facts, "findings": checked.findings});
        println!("{}", if options.json { as_json.to_string() } else { checked.to_string() });
        ensure!(checked.findings.is_empty(), "{} is not proven", path.display());
        Ok(())
    } else if let Some(signer) = signed_text::signer_of_file(path, &trusted) {
        ensure!(authorities.is_none(), signed_text::NOT_STAMPED);
        report(path, signer, options.json)
    } else {
        recording(&options, &trusted, authorities)
    }
}

fn report(path: &Path, signer: Result<PublicKey, &str>, as_json: bool) -> Result<()> {
    let key = signer.map_err(|fault| anyhow!("{}: {fault}", path.display()));
    match &key {
        _ if as_json => {
            let status = if key.is_ok() { "whole" } else { "altered" };
            println!("{}", json!({"status": status, "key": key.as_ref().ok().map(ToString::to_string)}));
        }
        Ok(key) => println!("whole and untouched: a report, signed by {key}"),
        Err(_) => {}
    }
    key.map(drop)
}

fn recording(options: &Options, trusted: &[PublicKey], authorities: Option<Authorities>) -> Result<()> {
    let (path, found) = (&options.file, verify_recording(&options.file, &options.keys.keys)?);
    let standing = match (&options.ledger, found.closed()) {
        (Some(ledger), Some(closed)) => {
            Some(ledger::open(ledger, trusted)?.standing(&closed.session, &found))
        }
        _ => None,
    };
    let stamp = authorities.map(|authorities| authorities.check_file(path, &found));
    if options.json {
        let (session, key) = found.closed().map(|closed| (&closed.session, closed.key.to_string())).unzip();
        let timestamp = stamp
            .as_ref()
            .map(|stamp| json!({"good": stamp.is_ok(), "detail": stamp.as_ref().unwrap_or_else(|why| why)}));
        let result = json!({
            "status": found.status(), "detail": found.to_string(), "session": session, "key": key,
            "stopped_at": found.place, "signed_up_to": found.checkpoint, "ledger": standing, "timestamp": timestamp,
        });
        println!("{result}");
    }
    ensure!(found.result.is_ok(), "{}: {found}", path.display());
    let well_signed = |why: &str| anyhow!("{}: it is well signed, but {why}", path.display());
    let stamp = stamp
        .transpose()
        .map_err(|why| well_signed(&why))?
        .map(|words| format!("; {words}"))
        .unwrap_or_default();
    match standing {
        Some(Standing::Wrong(why)) => bail!(well_signed(&why)),
        Some(Standing::OlderThanLedger) => bail!(well_signed("says that it is older than the ledger")),
        _ if options.json => {}
        Some(_) => println!("{found}; the ledger lists exactly this file{stamp}"),
        None => println!("{found}{stamp}"),
    }
    Ok(())
}
