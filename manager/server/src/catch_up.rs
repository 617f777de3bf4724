//! Telling a restored database which business keys were posted after its backup.

use anyhow::{Context, Result};
use deskgate_api::{LedgerFact, NewSession, Resolution, Session, SessionState, Size, Timestamp};
use deskgate_store::Store;

use crate::home::{Home, local_user, new_id};

pub fn advice(team: &str) -> String {
    format!(
        "Look in the ERP, and then run `deskgate catch-up --team {team} --reason TEXT` on a host, \
         with `--posted KEY...` or `--none-posted`"
    )
}

/// Makes a stand-in for the lost session that posted `key`, so that the key can be found and resolved like
/// any other.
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

/// Marks `keys` as posted, and lets the team start sessions with new keys again.
pub async fn catch_up(home: &Home, store: &Store, team: &str, keys: &[&str], reason: String) -> Result<()> {
    let by = local_user();
    store.gaps().await?.first().context("this database was never restored; is --database the right one?")?;
    let mut sessions = Vec::new();
    for key in keys {
        // The holder of a key that the backup knows as posted stays, with its document's number.
        if store.key_holder(team, key).await?.is_none_or(|holder| holder.ended.is_none()) {
            sessions.push(stand_in(key, &by, &reason)?);
        }
    }
    let fact = LedgerFact::CaughtUp { team: team.to_owned(), by, posted_keys: keys.len() as u64, reason };
    home.ledger()?.append(fact)?;
    store.catch_up(team, &sessions).await?;
    Ok(())
}
