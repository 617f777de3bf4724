//! Legal holds and deletions. Each is a compare-and-set, so a hold and a deletion cannot both win.
//! A lost host may never return, so any other can delete its recordings.

use deskgate_api::{Session, Timestamp};

use crate::rows::parse_all;
use crate::{Result, Store};

pub struct Deletion {
    pub session: String,
    pub by: String,
    pub reason: String,
}

fn deletion((session, json): (String, String)) -> Result<Deletion> {
    let (by, reason) = serde_json::from_str(&json)?;
    Ok(Deletion { session, by, reason })
}

impl Store {
    /// `None` releases the hold. False if the recording has been deleted.
    pub async fn set_legal_hold(&self, session: &str, reason: Option<&str>) -> Result<bool> {
        let query = sqlx::query("UPDATE sessions SET legal_hold = $1 WHERE id = $2 AND recording = 'kept'");
        Ok(query.bind(reason.map(str::to_owned)).bind(session).execute(&self.pool).await?.rows_affected()
            == 1)
    }

    /// The sessions of `host` that ended before `time`, and whose recording may be deleted.
    pub async fn ended_before(&self, host: &str, time: Timestamp) -> Result<Vec<String>> {
        let list = "SELECT body FROM sessions
                    WHERE (host = $1 OR host IN (SELECT name FROM hosts WHERE is_lost = 1))
                    AND recording = 'kept' AND created < $2 AND state = 'ended' AND legal_hold IS NULL";
        let bodies = sqlx::query_scalar(list)
            .bind(host)
            .bind(time.as_microsecond())
            .fetch_all(&self.readers.searches)
            .await?;
        let sessions = parse_all::<Session>(bodies)?.into_iter();
        Ok(sessions
            .filter(|session| session.ended.is_some_and(|ended| ended < time))
            .map(|session| session.id)
            .collect())
    }

    /// False if the session is on hold, has not ended, belongs to an unfinished job or another living host, or was claimed before.
    pub async fn claim_deletion(
        &self,
        host: &str,
        Deletion { session, by, reason }: &Deletion,
    ) -> Result<bool> {
        let claim = "UPDATE sessions SET recording = 'deleting', deletion = $1, host = $3
                     WHERE id = $2 AND (host = $3 OR host IN (SELECT name FROM hosts WHERE is_lost = 1))
                     AND recording = 'kept' AND state = 'ended' AND legal_hold IS NULL
                     AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id = sessions.job AND finished IS NULL)";
        let query = sqlx::query(claim).bind(serde_json::to_string(&(by, reason))?).bind(session).bind(host);
        Ok(query.execute(&self.pool).await?.rows_affected() == 1)
    }

    /// For a deletion that the ledger has, and this database has missed.
    pub async fn note_deletion(&self, Deletion { session, by, reason }: &Deletion) -> Result<()> {
        let note =
            "UPDATE sessions SET recording = 'deleting', deletion = $1 WHERE id = $2 AND recording = 'kept'";
        let note = sqlx::query(note).bind(serde_json::to_string(&(by, reason))?).bind(session);
        Ok(note.execute(&self.pool).await.map(drop)?)
    }

    pub async fn claimed_deletions(&self, host: &str) -> Result<Vec<Deletion>> {
        let list = "SELECT id, deletion FROM sessions
                    WHERE (host = $1 OR host IN (SELECT name FROM hosts WHERE is_lost = 1)) AND recording = 'deleting'";
        sqlx::query_as(list).bind(host).fetch_all(&self.pool).await?.into_iter().map(deletion).collect()
    }

    /// Of every host, whether finished or not.
    pub async fn deletions(&self) -> Result<Vec<Deletion>> {
        let list = sqlx::query_as("SELECT id, deletion FROM sessions WHERE deletion IS NOT NULL");
        list.fetch_all(&self.pool).await?.into_iter().map(deletion).collect()
    }
}
