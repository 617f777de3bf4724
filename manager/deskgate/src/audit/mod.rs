//! The commands for recordings and ledgers. They read files, and need no manager.

mod ledger;
pub mod rules;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, Subcommand};
use deskgate_api::{ExportFormat, LedgerFact};
use deskgate_recordings::ledger::Standing;
use deskgate_recordings::{Player, signed_text, trusted_keys};
use deskgate_reports::export::{Export, Moment};
use deskgate_server::archive::verify_recording;
use deskgate_server::home::{Home, local_user};
use serde_json::json;

use crate::output::write_out;

#[derive(Args)]
pub struct Keys {
    /// A public key in hexadecimal, a file with one, or a folder of .pub files; repeat for more [default: this installation's keys]
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Exits with 0 only if a recording or a report is whole and untouched
    Verify {
        file: PathBuf,
        #[command(flatten)]
        keys: Keys,
        /// Also requires it to be the recording that this ledger lists
        #[arg(long, value_name = "FILE")]
        ledger: Option<PathBuf>,
        /// Prints the result as one line of JSON
        #[arg(long)]
        json: bool,
    },
    /// Turns a recording into an HTML report, an MP4, JSON Lines, CSV or a PNG
    Export(ExportOptions),
    /// Shows and checks a host's ledger
    #[command(subcommand)]
    Ledger(ledger::Command),
    /// Shows and replaces the signing key
    #[command(subcommand)]
    Key(KeyCommand),
}

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Prints the public key, and then the retired ones
    List,
    /// Destroys the secret key for a new one; running sessions finish with the old
    Rotate,
}

#[derive(Args)]
pub struct ExportOptions {
    file: PathBuf,
    /// A file, or - for standard output [default: the recording's name, here]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// html, mp4, jsonl, csv or png [default: by the output's ending, or else html]
    #[arg(long)]
    format: Option<ExportFormat>,
    /// For a PNG: seconds, M:SS, a time, frame:N, or event:N, which for a screenshot gives just what the agent got [default: the end]
    #[arg(long, value_name = "MOMENT")]
    at: Option<Moment>,
    #[command(flatten)]
    keys: Keys,
}

/// Only this installation's own recordings can be entered: nobody can log what happens to a copy.
fn enter_reading(path: &Path, how: String) -> Result<()> {
    let (Ok(home), Ok(path)) = (Home::locate(), path.canonicalize()) else { return Ok(()) };
    if home.path().join("recordings").canonicalize().is_ok_and(|folder| path.parent() == Some(&folder)) {
        let session = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        home.ledger()?.append(LedgerFact::RecordingRead { session, by: local_user(), how })?;
    }
    Ok(())
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Verify { file, keys, ledger, json } => verify(&file, &keys.keys, ledger.as_deref(), json),
        Command::Export(options) => export(options),
        Command::Ledger(command) => ledger::run(command),
        Command::Key(KeyCommand::List) => {
            let current = Home::locate()?.ledger()?.signing_key()?.public();
            let retired = trusted_keys(&[])?
                .into_iter()
                .filter(|key| *key != current)
                .map(|key| format!("{key}  retired\n"));
            write_out(format!("{current}  current\n{}", retired.collect::<String>()).as_bytes())
        }
        Command::Key(KeyCommand::Rotate) => {
            println!("{}", Home::locate()?.ledger()?.rotate_key()?);
            eprintln!(
                "Give this key to your auditors. They need the earlier ones too, for what those signed."
            );
            Ok(())
        }
    }
}

fn verify(path: &Path, keys: &[String], ledger: Option<&Path>, as_json: bool) -> Result<()> {
    if let Some(signer) = signed_text::signer_of_file(path, &trusted_keys(keys)?) {
        let key = signer.map_err(|fault| anyhow!("{}: {fault}", path.display()));
        if as_json {
            let status = if key.is_ok() { "whole" } else { "altered" };
            println!("{}", json!({"status": status, "key": key.as_ref().ok().map(ToString::to_string)}));
        }
        return key.map(|key| {
            if !as_json {
                println!("whole and untouched: a report, signed by {key}")
            }
        });
    }
    let found = verify_recording(path, keys)?;
    let standing = match (ledger, found.closed()) {
        (Some(ledger), Some(closed)) => {
            Some(ledger::open(ledger, &trusted_keys(keys)?)?.standing(path, &closed.session, &found))
        }
        _ => None,
    };
    if as_json {
        let (session, key) = found.closed().map(|closed| (&closed.session, closed.key.to_string())).unzip();
        let result = json!({
            "status": found.status(), "detail": found.to_string(), "session": session, "key": key,
            "stopped_at": found.place, "signed_up_to": found.checkpoint, "ledger": standing,
        });
        println!("{result}");
    }
    ensure!(found.result.is_ok(), "{}: {found}", path.display());
    match standing {
        Some(Standing::Wrong(why)) => bail!("{}: it is well signed, but {why}", path.display()),
        Some(Standing::OlderThanLedger) => {
            bail!("{}: it is well signed, but says that it is older than the ledger", path.display())
        }
        _ if as_json => {}
        Some(_) => println!("{found}; the ledger lists exactly this file"),
        None => println!("{found}"),
    }
    Ok(())
}

fn export(ExportOptions { file, output, format, at, keys }: ExportOptions) -> Result<()> {
    let ending = output.as_ref().and_then(|output| output.extension()).map(|ending| ending.to_string_lossy());
    let format = match (format, ending) {
        (Some(format), _) => format,
        (None, Some(ending)) => {
            ending.parse().map_err(|error| anyhow!("{error}; say which with --format"))?
        }
        (None, None) if at.is_some() => ExportFormat::Png,
        (None, None) => ExportFormat::Html,
    };
    ensure!(at.is_none() || format == ExportFormat::Png, "--at is for a PNG");
    let verification = verify_recording(&file, &keys.keys)?;
    Player::open(&file).with_context(|| file.display().to_string())?;
    if verification.result.is_err() {
        eprintln!("deskgate: warning: {}: {verification}", file.display());
    }
    enter_reading(&file, format!("export {format}"))?;
    let export =
        Export { recording: &file, verification: &verification, format, moment: at.unwrap_or_default() };
    let output = output
        .unwrap_or_else(|| Path::new(file.file_name().unwrap_or_default()).with_extension(format.as_str()));
    if output.as_os_str() == "-" {
        return match export.write(&mut std::io::stdout().lock()) {
            Err(deskgate_reports::export::ExportError::Io(error))
                if error.kind() == std::io::ErrorKind::BrokenPipe =>
            {
                Ok(())
            }
            written => Ok(written?),
        };
    }
    export.save(&output).with_context(|| format!("cannot make {}", output.display()))?;
    println!("{}", output.display());
    Ok(())
}
