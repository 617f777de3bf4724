//! The commands for recordings and ledgers. They read files, and need no manager.

mod keys;
mod ledger;
mod readings;
pub mod rules;
mod verify;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Subcommand};
use deskgate_api::ExportFormat;
use deskgate_recordings::Player;
use deskgate_reports::export::{Export, Moment};
use deskgate_server::archive::verify_recording;

use self::readings::enter_reading;
use crate::options::Keys;

#[derive(Subcommand)]
pub enum Command {
    /// Exits with 0 only if a bundle, a recording or a report is whole and untouched
    Verify(verify::Options),
    /// Turns a recording into an HTML report, an MP4, JSON Lines, CSV or a PNG
    Export(ExportOptions),
    /// Shows and checks a host's ledger
    #[command(subcommand)]
    Ledger(ledger::Command),
    /// Shows and replaces the keys that sign and encrypt
    #[command(subcommand)]
    Key(keys::Command),
}

#[derive(Args)]
pub struct ExportOptions {
    file: PathBuf,
    /// A file, or - for standard output [default: the recording's name, here]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// html, mp4, jsonl, csv, png, or document for the source document [default: by the output's ending, or else html]
    #[arg(long)]
    format: Option<ExportFormat>,
    /// For a PNG: seconds, M:SS, a time, frame:N, or event:N, which for a screenshot gives just what the agent got [default: the end]
    #[arg(long, value_name = "MOMENT")]
    at: Option<Moment>,
    #[command(flatten)]
    keys: Keys,
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Verify(options) => verify::run(options),
        Command::Export(options) => export(options),
        Command::Ledger(command) => ledger::run(command),
        Command::Key(command) => keys::run(command),
    }
}

fn export(ExportOptions { file, output, format, at, keys }: ExportOptions) -> Result<()> {
    let ending = output.as_ref().and_then(|output| output.extension()).map(|ending| ending.to_string_lossy());
    let format = match (format, ending) {
        (Some(format), _) => format,
        (None, Some(ending)) if ending.eq_ignore_ascii_case("pdf") => {
            return Err(anyhow!(
                "a recording has no PDF of its own; for its source document, give --format document"
            ));
        }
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
