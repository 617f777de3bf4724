//! Sessions that have logged in ahead of any task. They hold leases, and give them up to whoever needs one.

use deskgate_api::{JobRecord, Session};

use crate::{Result, Store, admission, job_rows, keys, terms};

impl Store {
    /// Gives a standby session its task, with all that [`Self::create_leasing`] takes, or changes nothing.
    /// False if it is on standby no more.
    pub async fn assign_session(
        &self,
        session: &Session,
        team: &str,
        wanted: &[Vec<String>],
        job: Option<&JobRecord>,
    ) -> Result<bool> {
        let mut transaction = self.pool.begin().await?;
        if let Some(job) = job {
            job_rows::update(&mut transaction, job).await?;
        }
        let assign = "UPDATE sessions SET standby = 0, team = $2, created = $3, body = $4, job = $5
                      WHERE id = $1 AND standby > 0 AND state <> 'ended'";
        let assign = sqlx::query(assign)
            .bind(&session.id)
            .bind(team)
            .bind(session.created.as_microsecond())
            .bind(serde_json::to_string(session)?)
            .bind(job.map(|record| record.job.id.clone()));
        if assign.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        terms::add(&mut transaction, &session.id, terms::of_session(session)).await?;
        keys::take(&mut transaction, team, session).await?;
        admission::lease(&mut transaction, &session.id, wanted).await?;
        transaction.commit().await?;
        Ok(true)
    }

    /// Asks a standby session that has leased one of these to end, on whichever host it is. Gives its id.
    pub async fn recall_standby(&self, resources: &[String]) -> Result<Option<String>> {
        let held = "SELECT l.resource, s.id FROM leases l CROSS JOIN sessions s
                    WHERE s.id = l.session AND s.standby > 0 ORDER BY s.standby, s.created";
        let held: Vec<(String, String)> = sqlx::query_as(held).fetch_all(&self.pool).await?;
        let Some((_, id)) = held.into_iter().find(|(resource, _)| resources.contains(resource)) else {
            return Ok(None);
        };
        let recall = sqlx::query("UPDATE sessions SET standby = 2 WHERE id = $1 AND standby = 1");
        recall.bind(&id).execute(&self.pool).await?;
        Ok(Some(id))
    }

    /// True until a recalled session has ended, or has been given a task after all.
    pub async fn is_recalled(&self, id: &str) -> Result<bool> {
        let find = sqlx::query("SELECT id FROM sessions WHERE id = $1 AND standby = 2 AND state <> 'ended'");
        Ok(find.bind(id).fetch_optional(&self.readers.lookups).await?.is_some())
    }
}
