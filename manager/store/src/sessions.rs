//! Sessions and their business keys.

use deskgate_api::{Session, SessionState};

use crate::{Error, Identity, Result, Store, parse_all, terms};

/// `body`, `legal_hold` and `recording`.
pub type Row = (String, Option<String>, String);

pub fn from_row((body, legal_hold, recording): Row) -> Result<Session> {
    Ok(Session { legal_hold, recording_deleted: recording != "kept", ..serde_json::from_str(&body)? })
}

fn is_visible(session: &Session, to: &Identity) -> bool {
    to.may_use(&session.profile) && to.session.as_ref().is_none_or(|own| *own == session.id)
}

impl Store {
    /// Takes the session's business key, or adds nothing.
    pub async fn create_session(&self, session: &Session, team: &str, host: &str) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        sqlx::query("INSERT INTO sessions (id, team, host, profile, state, created, body, has_terms) VALUES ($1, $2, $3, $4, $5, $6, $7, 1)")
            .bind(&session.id)
            .bind(team)
            .bind(host)
            .bind(&session.profile)
            .bind(session.state.as_str())
            .bind(session.created.as_microsecond())
            .bind(serde_json::to_string(session)?)
            .execute(&mut *transaction)
            .await?;
        terms::add(&mut transaction, &session.id, terms::of_session(session)).await?;
        if let Some(key) = &session.key {
            // The update changes nothing; it makes the statement return the key's holder either way.
            let take = "INSERT INTO business_keys (team, business_key, session) VALUES ($1, $2, $3)
                        ON CONFLICT (team, business_key) DO UPDATE SET team = excluded.team RETURNING session";
            let query = sqlx::query_scalar(take).bind(team).bind(key.trim().to_lowercase()).bind(&session.id);
            let holder: String = query.fetch_one(&mut *transaction).await?;
            if holder != session.id {
                return Err(Error::KeyTaken(holder));
            }
        }
        Ok(transaction.commit().await?)
    }

    /// An ended session stays as it is. Ending frees the business key, unless a step was approved.
    pub async fn update_session(&self, session: &Session) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        sqlx::query("UPDATE sessions SET state = $1, body = $2 WHERE id = $3 AND state <> 'ended'")
            .bind(session.state.as_str())
            .bind(serde_json::to_string(session)?)
            .bind(&session.id)
            .execute(&mut *transaction)
            .await?;
        if session.state == SessionState::Ended {
            let free = "DELETE FROM business_keys WHERE session = $1
                        AND NOT EXISTS (SELECT 1 FROM approvals WHERE session = $1 AND state = 'approved' AND may_post = 1)";
            sqlx::query(free).bind(&session.id).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// `None` also for a session that `viewer` may not see.
    pub async fn session(&self, id: &str, viewer: &Identity) -> Result<Option<Session>> {
        let query =
            sqlx::query_as("SELECT body, legal_hold, recording FROM sessions WHERE id = $1 AND team = $2")
                .bind(id)
                .bind(&viewer.team);
        Ok(query
            .fetch_optional(&self.pool)
            .await?
            .map(from_row)
            .transpose()?
            .filter(|session| is_visible(session, viewer)))
    }

    /// Newest first.
    pub async fn sessions(&self, viewer: &Identity) -> Result<Vec<Session>> {
        self.search(viewer, &Default::default()).await
    }

    pub async fn unended_sessions(&self, host: &str) -> Result<Vec<Session>> {
        let query = sqlx::query_scalar("SELECT body FROM sessions WHERE host = $1 AND state <> 'ended'");
        parse_all(query.bind(host).fetch_all(&self.pool).await?)
    }
}
