//! Legal holds and deletions. Each is a compare-and-set, so a hold and a deletion cannot both win.

use deskgate_api::{Session, Timestamp};

use crate::{Result, Store, parse_all};

pub struct Deletion {
    pub session: String,
    pub by: String,
    pub reason: String,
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
                    WHERE host = $1 AND recording = 'kept' AND created < $2 AND state = 'ended' AND legal_hold IS NULL";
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

    /// False if the session is on hold, has not ended, belongs to another host, or was claimed before.
    pub async fn claim_deletion(
        &self,
        host: &str,
        Deletion { session, by, reason }: &Deletion,
    ) -> Result<bool> {
        let claim = "UPDATE sessions SET recording = 'deleting', deletion = $1
                     WHERE id = $2 AND host = $3 AND recording = 'kept' AND state = 'ended' AND legal_hold IS NULL";
        let query = sqlx::query(claim).bind(serde_json::to_string(&(by, reason))?).bind(session).bind(host);
        Ok(query.execute(&self.pool).await?.rows_affected() == 1)
    }

    pub async fn claimed_deletions(&self, host: &str) -> Result<Vec<Deletion>> {
        let query =
            sqlx::query_as("SELECT id, deletion FROM sessions WHERE host = $1 AND recording = 'deleting'");
        let deletion = |(session, json): (String, String)| {
            let (by, reason) = serde_json::from_str(&json)?;
            Ok(Deletion { session, by, reason })
        };
        query.bind(host).fetch_all(&self.pool).await?.into_iter().map(deletion).collect()
    }

    /// Removes the copies of what the recording held. The session's own row and its business key
    /// stay, and so do writes that a later reviewer has still to see.
    pub async fn finish_deletion(&self, session: &str) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        for statement in [
            "DELETE FROM approvals WHERE session = $1",
            "DELETE FROM documents WHERE session = $1",
            "DELETE FROM alerts WHERE session = $1",
            "DELETE FROM terms WHERE session = $1 AND kind IN ('field', 'denied')",
            "UPDATE sessions SET recording = 'deleted' WHERE id = $1",
        ] {
            sqlx::query(statement).bind(session).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}
