//! Sessions.

use deskgate_api::{JobRecord, Session, SessionState, Timestamp};

use crate::rows::{parse_all, to_session, wake_job_of};
use crate::{Identity, Result, Store, admission, job_rows, keys, terms, tokens};

fn is_visible(session: &Session, to: &Identity) -> bool {
    to.may_use(&session.profile) && to.session.as_ref().is_none_or(|own| *own == session.id)
}

impl Store {
    /// Takes the session's business key, or adds nothing.
    pub async fn create_session(&self, session: &Session, team: &str, host: &str) -> Result<()> {
        self.create_leasing(session, team, host, &[], None).await.map(drop)
    }

    /// Adds the session as [`Self::create_session`] does, and leases one of each list. Gives their indexes.
    /// The `job` that it is a run of is saved with it, so two hosts cannot both run one.
    pub async fn create_leasing(
        &self,
        session: &Session,
        team: &str,
        host: &str,
        wanted: &[Vec<String>],
        job: Option<&JobRecord>,
    ) -> Result<Vec<usize>> {
        let mut transaction = self.pool.begin().await?;
        if let Some(job) = job {
            job_rows::update(&mut transaction, job).await?;
        }
        sqlx::query("INSERT INTO sessions (id, team, host, profile, state, created, body, has_terms, job, standby) VALUES ($1, $2, $3, $4, $5, $6, $7, 1, $8, $9)")
            .bind(&session.id)
            .bind(team)
            .bind(host)
            .bind(&session.profile)
            .bind(session.state.as_str())
            .bind(session.created.as_microsecond())
            .bind(serde_json::to_string(session)?)
            .bind(job.map(|record| record.job.id.clone()))
            .bind(i64::from(session.standby))
            .execute(&mut *transaction)
            .await?;
        terms::add(&mut transaction, &session.id, terms::of_session(session)).await?;
        keys::take(&mut transaction, team, session).await?;
        let leased = admission::lease(&mut transaction, &session.id, wanted).await?;
        transaction.commit().await?;
        Ok(leased)
    }

    /// An ended session stays as it is. Ending frees its leases, and its business key unless it may
    /// have posted. Its agent's token ends soon after.
    pub async fn update_session(&self, session: &Session) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        let update = sqlx::query(
            "UPDATE sessions SET state = $1, body = $2, ended = $4 WHERE id = $3 AND state <> 'ended'",
        )
        .bind(session.state.as_str())
        .bind(serde_json::to_string(session)?)
        .bind(&session.id)
        .bind(session.ended.map(Timestamp::as_microsecond))
        .execute(&mut *transaction)
        .await?;
        if session.state == SessionState::Ended && update.rows_affected() == 1 {
            if !session.standby {
                self.publish(&mut transaction, &session.id, "session.ended", || serde_json::json!(session))
                    .await?;
            }
            sqlx::query("DELETE FROM leases WHERE session = $1")
                .bind(&session.id)
                .execute(&mut *transaction)
                .await?;
            let claimed =
                "SELECT id FROM approvals WHERE session = $1 AND state = 'approved' AND may_post = 1";
            if sqlx::query(claimed).bind(&session.id).fetch_all(&mut *transaction).await?.is_empty() {
                keys::release(&mut transaction, &session.id).await?;
            }
            wake_job_of(&mut transaction, &session.id).await?;
            tokens::end_with_session(&mut transaction, &session.id).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// `None` also for a session that `viewer` may not see.
    pub async fn session(&self, id: &str, viewer: &Identity) -> Result<Option<Session>> {
        let query = sqlx::query_as(
            "SELECT body, legal_hold, recording, resolution FROM sessions WHERE id = $1 AND team = $2",
        )
        .bind(id)
        .bind(&viewer.team);
        Ok(query
            .fetch_optional(&self.readers.lookups)
            .await?
            .map(to_session)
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
