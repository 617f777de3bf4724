//! `deskgate host`. Hosts serve every team, so this takes the database and no token.

use anyhow::{Result, ensure};
use deskgate_server::home::Home;
use deskgate_store::Host;

use crate::options::Database;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    database: Database,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Lists the hosts, with their sessions
    List,
    /// Gives a host no new sessions; those that it has go on
    Drain { name: String },
    /// Lets a drained host take sessions again
    Admit { name: String },
}

pub async fn run(Options { command, database }: Options) -> Result<()> {
    let store = database.open(&Home::locate()?).await?;
    if let Command::Drain { name } | Command::Admit { name } = &command {
        ensure!(
            store.set_draining(name, matches!(command, Command::Drain { .. })).await?,
            "there is no host {name:?}"
        );
    }
    let line = |Host { name, url, max_sessions, sessions, is_lost, is_draining, .. }| {
        let state = match (is_lost, is_draining) {
            (true, _) => "lost",
            (_, true) => "draining",
            _ => "ready",
        };
        deskgate_api::visible(&format!("{name:<20}  {state:<8}  {sessions:>3} of {max_sessions:<3}  {url}"))
            + "\n"
    };
    crate::output::write_out(store.hosts().await?.into_iter().map(line).collect::<String>().as_bytes())
}
