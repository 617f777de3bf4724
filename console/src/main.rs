//! The `deskgate-console` command.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use deskgate_api::APPROVAL_LINK;
use deskgate_client::Client;
use deskgate_console::{Console, Desktop};
use deskgate_recordings::trusted_keys;
use eframe::egui::ViewportBuilder;

/// Watches sessions, decides on held steps, and replays recordings.
///
/// With a token in DESKGATE_TOKEN it connects at once. Otherwise it asks.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// A recording to replay, with no manager, or a notification's deskgate:// link
    #[arg(value_name = "FILE_OR_LINK")]
    file: Option<PathBuf>,
    /// The manager [default: http://127.0.0.1:8470]
    #[arg(long, env = "DESKGATE_URL")]
    url: Option<String>,
    /// A public key that recordings may be signed with, its file, or a folder of them [default: this installation's keys]
    #[arg(long)]
    key: Vec<String>,
    /// Opens on this live session
    #[arg(long, value_name = "ID", conflicts_with = "file")]
    session: Option<String>,
    /// Opens on this approval
    #[arg(long, value_name = "ID", conflicts_with_all = ["file", "session"])]
    approval: Option<String>,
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

fn run(mut options: Options) -> Result<()> {
    if let Some(id) = options.file.as_ref().and_then(|link| link.to_str()?.strip_prefix(APPROVAL_LINK)) {
        (options.approval, options.file) = (Some(id.trim_end_matches('/').to_owned()), None);
    }
    if let Some(id) = &options.approval {
        ensure!(
            !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric()),
            "{id:?} is not an approval's id"
        );
    }
    // This installation's keys may be another user's, which only makes a recording show as unverified.
    let trusted = trusted_keys(&options.key)
        .or_else(|error| if options.key.is_empty() { Ok(Vec::new()) } else { Err(error) })?;
    let first_key = options.key.first().cloned().unwrap_or_default();
    let mut console =
        Console::new(Desktop::of_this_user(), options.url.clone().unwrap_or_default(), first_key)?;
    match (&options.file, std::env::var("DESKGATE_TOKEN").ok().filter(|token| !token.trim().is_empty())) {
        (Some(file), _) => {
            console.open(file, &trusted).with_context(|| format!("cannot open {}", file.display()))?
        }
        (None, Some(token)) => console.connect(
            Client::new(options.url.as_deref().unwrap_or("http://127.0.0.1:8470"), &token)?,
            trusted,
        ),
        (None, None) => {}
    }
    options.session.into_iter().for_each(|session| console.watch(session));
    options.approval.into_iter().for_each(|id| console.open_approval(id));
    let viewport = ViewportBuilder::default()
        .with_app_id("deskgate-console")
        .with_inner_size([1366.0, 768.0])
        .with_min_inner_size([1000.0, 640.0]);
    eframe::run_native(
        "deskgate",
        eframe::NativeOptions { viewport, ..Default::default() },
        Box::new(|_| Ok(Box::new(console))),
    )
    .map_err(|error| anyhow::anyhow!("cannot open a window: {error}"))
}
