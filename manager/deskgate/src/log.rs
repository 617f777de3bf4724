//! The log on standard error.

use std::io::{IsTerminal, stderr};

use deskgate_server::images::PROGRESS;
use tracing_subscriber::filter::{EnvFilter, FilterExt, filter_fn};
use tracing_subscriber::fmt::layer;
use tracing_subscriber::prelude::*;

/// A build's progress is printed bare, whatever `DESKGATE_LOG` and `DESKGATE_LOG_FORMAT` say.
pub fn start() {
    let is_progress = filter_fn(|event| event.target() == PROGRESS);
    let progress =
        layer().without_time().with_level(false).with_target(false).with_ansi(false).with_writer(stderr);
    let levels = EnvFilter::try_from_env("DESKGATE_LOG").unwrap_or_else(|_| "warn,vnc=off,sqlx=error".into());
    let log = layer().with_target(false).with_writer(stderr);
    let log = match std::env::var("DESKGATE_LOG_FORMAT") {
        Ok(format) if format.trim().eq_ignore_ascii_case("json") => log.json().flatten_event(true).boxed(),
        _ => log.with_ansi(stderr().is_terminal()).boxed(),
    };
    tracing_subscriber::registry()
        .with(log.with_filter(levels.and(is_progress.clone().not())))
        .with(progress.with_filter(is_progress.with_max_level_hint(tracing::Level::INFO)))
        .init();
}
