//! Business keys, so that nothing is posted twice.

use deskgate_api::{Resolution, Session};
use sqlx::AnyConnection;

use crate::rows::{amend_session, to_session};
use crate::{Error, Result, Store};

pub fn folded(key: &str) -> String {
    key.trim().to_lowercase()
}

pub async fn take(database: &mut AnyConnection, team: &str, session: &Session) -> Result<()> {
    let Some(key) = &session.key else { return Ok(()) };
    // The update changes nothing; it makes the statement return the key's holder either way.
    let take = "INSERT INTO business_keys (team, business_key, session) VALUES ($1, $2, $3)
                ON CONFLICT (team, business_key) DO UPDATE SET team = excluded.team RETURNING session";
    let holder: String =
        sqlx::query_scalar(take).bind(team).bind(folded(key)).bind(&session.id).fetch_one(database).await?;
    if holder == session.id { Ok(()) } else { Err(Error::KeyTaken(holder)) }
}

impl Store {
    pub async fn key_holder(&self, team: &str, key: &str) -> Result<Option<Session>> {
        let find = "SELECT s.body, s.legal_hold, s.recording, s.resolution FROM business_keys k
                    JOIN sessions s ON s.id = k.session WHERE k.team = $1 AND k.business_key = $2";
        let row = sqlx::query_as(find).bind(team).bind(folded(key)).fetch_optional(&self.pool).await?;
        row.map(to_session).transpose()
    }

    /// Frees the key of an ended session or, if that did post, takes it.
    pub async fn resolve(&self, team: &str, session: &Session, resolution: &Resolution) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        amend_session(&mut transaction, &session.id, |stored| {
            stored.earlier_resolutions.extend(stored.resolution.replace(resolution.clone()))
        })
        .await?;
        if resolution.posted.is_some() {
            take(&mut transaction, team, session).await?;
        } else {
            sqlx::query("DELETE FROM business_keys WHERE session = $1")
                .bind(&session.id)
                .execute(&mut *transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }
}
