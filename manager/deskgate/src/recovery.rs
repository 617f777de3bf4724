//! `deskgate backup`, `deskgate restore` and `deskgate catch-up`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use deskgate_server::config::Config;
use deskgate_server::home::Home;
use deskgate_server::tokens::{DEFAULT_TEAM, name};
use deskgate_server::{backup, catch_up, restore};
use deskgate_store::Gap;

use crate::options::Database;

const MAX_KEYS: usize = 100_000;
const MAX_KEY_CHARACTERS: usize = 200;
const MAX_REASON_CHARACTERS: usize = 2000;

#[derive(clap::Args)]
pub struct BackupOptions {
    /// The backup. It holds the signing key, so keep it as safe as that
    folder: PathBuf,
    #[command(flatten)]
    database: Database,
}

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("finding").required(true))]
pub struct CatchUpOptions {
    /// The keys that the ERP shows as posted since the backup; they stay taken
    #[arg(long, value_name = "KEY", num_args = 1.., group = "finding")]
    posted: Vec<String>,
    /// Nothing was posted since the backup
    #[arg(long, group = "finding")]
    none_posted: bool,
    /// How you know; it goes into the ledger and the report
    #[arg(long)]
    reason: String,
    #[arg(long, default_value = DEFAULT_TEAM)]
    team: String,
    #[command(flatten)]
    database: Database,
}

pub async fn back_up(BackupOptions { folder, database }: BackupOptions) -> Result<()> {
    let recordings = backup::back_up(&Home::locate()?, &folder, database.given(&Config::load()?)).await?;
    println!("{}: the keys, the database, the ledger and {recordings} recordings", folder.display());
    Ok(())
}

pub async fn restore(BackupOptions { folder, database }: BackupOptions) -> Result<()> {
    let home = Home::locate()?;
    let gap = restore::restore(&home, &folder, database.given(&Config::load()?)).await?;
    println!("Restored into {}", home.path().display());
    match gap {
        Some(Gap { known_until, .. }) => println!(
            "Every token is revoked; make new ones with `deskgate token create`.\n\
             A start with a new business key is refused until its team has said what was posted after {known_until:.0}. {}",
            catch_up::advice("TEAM")
        ),
        None => eprintln!("No --database is given, so PostgreSQL is left as it is"),
    }
    Ok(())
}

pub async fn catch_up(CatchUpOptions { posted, reason, team, database, .. }: CatchUpOptions) -> Result<()> {
    let (team, reason) = (name(&team)?, reason.trim().to_owned());
    ensure!(
        (1..=MAX_REASON_CHARACTERS).contains(&reason.chars().count()),
        "give a --reason of 1 to {MAX_REASON_CHARACTERS} characters"
    );
    // A list from a file can come as one argument, and with a byte-order mark.
    let keys =
        posted.iter().flat_map(|text| text.lines()).map(|key| key.trim_start_matches('\u{feff}').trim());
    let keys: BTreeMap<_, _> =
        keys.filter(|key| !key.is_empty()).map(|key| (key.to_lowercase(), key)).collect();
    ensure!(
        posted.is_empty() || !keys.is_empty(),
        "--posted names no key; if there is none, give --none-posted"
    );
    ensure!(keys.len() <= MAX_KEYS, "give at most {MAX_KEYS} keys at once");
    if let Some(long) = keys.values().find(|key| key.chars().count() > MAX_KEY_CHARACTERS) {
        anyhow::bail!(
            "a key is limited to {MAX_KEY_CHARACTERS} characters, which {:?}… exceeds",
            format!("{long:.40}")
        );
    }

    let home = Home::locate()?;
    let store = database.open(&home).await?;
    catch_up::catch_up(&home, &store, &team, &Vec::from_iter(keys.values().copied()), reason).await?;
    println!("Team {team} can start sessions with new keys again. Keys given as posted: {}", keys.len());
    Ok(())
}
