//! `deskgate catch-up`: telling a restored database which business keys were posted after its backup.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use deskgate_api::{LedgerFact, NewSession, Resolution, Session, SessionState, Size, Timestamp};

use crate::config::Database;
use crate::home::{Home, local_user, new_id};
use crate::tokens::{DEFAULT_TEAM, name};

const MAX_KEYS: usize = 100_000;
const MAX_KEY_CHARACTERS: usize = 200;
const MAX_REASON_CHARACTERS: usize = 2000;

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("finding").required(true))]
pub struct Options {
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

pub fn advice(team: &str) -> String {
    format!(
        "Look in the ERP, and then run `deskgate catch-up --team {team} --reason TEXT` on a host, \
         with `--posted KEY...` or `--none-posted`"
    )
}

/// It stands for the lost session that posted `key`, so that the key can be found and resolved like any other.
fn stand_in(key: &str, by: &str, reason: &str) -> Result<Session> {
    let task = "Posted between a backup and its restore".to_owned();
    let new = NewSession { key: Some(key.to_owned()), task, ..NewSession::default() };
    let session = Session::starting(new_id()?, "restore".into(), new, Size { width: 1, height: 1 });
    let posted = Some("a document since the backup".to_owned());
    Ok(Session {
        state: SessionState::Ended,
        ended: Some(session.created),
        end_reason: Some("the backup did not have it".into()),
        resolution: Some(Resolution { posted, reason: reason.into(), by: by.into(), time: Timestamp::now() }),
        ..session
    })
}

pub async fn run(Options { posted, reason, team, database, .. }: Options) -> Result<()> {
    let (team, reason, by) = (name(&team)?, reason.trim().to_owned(), local_user());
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
    store.gaps().await?.first().context("this database was never restored; is --database the right one?")?;
    let mut sessions = Vec::new();
    for key in keys.values() {
        // The holder of a key that the backup knows as posted stays, with its document's number.
        if store.key_holder(&team, key).await?.is_none_or(|holder| holder.ended.is_none()) {
            sessions.push(stand_in(key, &by, &reason)?);
        }
    }
    let fact = LedgerFact::CaughtUp { team: team.clone(), by, posted_keys: keys.len() as u64, reason };
    home.ledger()?.append(fact)?;
    store.catch_up(&team, &sessions).await?;
    println!("Team {team} can start sessions with new keys again. Keys given as posted: {}", keys.len());
    Ok(())
}
