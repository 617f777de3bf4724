//! The `deskgate-console` command.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use deskgate_client::Client;
use deskgate_console::Console;
use deskgate_recordings::{PublicKey, installation_home, installation_keys};
use eframe::egui::ViewportBuilder;

/// Watches sessions, decides on held steps, and replays recordings.
///
/// The token for a manager is read from DESKGATE_TOKEN.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// A recording to replay, with no manager
    file: Option<PathBuf>,
    #[arg(long, env = "DESKGATE_URL", default_value = "http://127.0.0.1:8470")]
    url: String,
    /// The public key that recordings must be signed with [default: this installation's keys]
    #[arg(long)]
    key: Option<String>,
}

fn main() -> std::process::ExitCode {
    match run(Options::parse()) {
        Ok(()) => std::process::ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("deskgate-console: {error:#}");
            std::process::ExitCode::FAILURE
        }
    }
}

fn run(options: Options) -> Result<()> {
    let trusted = match &options.key {
        Some(key) => vec![PublicKey::from_argument(key)?],
        // Keys that cannot be read only make a recording show as unverified.
        None => installation_home().and_then(|home| installation_keys(&home).ok()).unwrap_or_default(),
    };
    let console = match &options.file {
        Some(file) => {
            Console::replaying(file, &trusted).with_context(|| format!("cannot open {}", file.display()))?
        }
        None => {
            let token = std::env::var("DESKGATE_TOKEN")
                .context("set DESKGATE_TOKEN to a reviewer's or auditor's token, or name a recording")?;
            Console::connected(Client::new(&options.url, &token)?, trusted)?
        }
    };
    let viewport =
        ViewportBuilder::default().with_inner_size([1440.0, 900.0]).with_min_inner_size([1000.0, 640.0]);
    eframe::run_native(
        "deskgate",
        eframe::NativeOptions { viewport, ..Default::default() },
        Box::new(|_| Ok(Box::new(console))),
    )
    .map_err(|error| anyhow::anyhow!("cannot open a window: {error}"))
}
