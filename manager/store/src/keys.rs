//! Business keys, so that nothing is posted twice.

use deskgate_api::{JobRecord, Resolution, Session};
use sqlx::AnyConnection;

use crate::rows::{amend_session, to_session, wake_job_of};
use crate::{Error, Result, Store};

pub fn folded(key: &str) -> String {
    key.trim().to_lowercase()
}

/// The session and the job that have a key.
type Holders = (Option<String>, Option<String>);

fn taken((session, job): Holders) -> Error {
    session.map_or_else(|| Error::KeyQueued(job.unwrap_or_default()), Error::KeyTaken)
}

/// A job's key goes only to a run of that job, and only while no earlier run may have posted.
pub async fn take(database: &mut AnyConnection, team: &str, session: &Session) -> Result<()> {
    let Some(key) = &session.key else { return Ok(()) };
    let take = "INSERT INTO business_keys (team, business_key, session) VALUES ($1, $2, $3)
                ON CONFLICT (team, business_key) DO UPDATE SET session = COALESCE(business_keys.session,
                    CASE WHEN business_keys.job = $4 THEN excluded.session END) RETURNING session, job";
    let job = session.job.as_ref().map_or("", |job| &job.id);
    let take = sqlx::query_as(take).bind(team).bind(folded(key)).bind(&session.id).bind(job);
    let holders: Holders = take.fetch_one(database).await?;
    if holders.0.as_ref() == Some(&session.id) { Ok(()) } else { Err(taken(holders)) }
}

pub async fn take_for_job(
    database: &mut AnyConnection,
    JobRecord { team, job, .. }: &JobRecord,
) -> Result<()> {
    // The update changes nothing; it makes the statement return the key's holders either way.
    let take = "INSERT INTO business_keys (team, business_key, job) VALUES ($1, $2, $3)
                ON CONFLICT (team, business_key) DO UPDATE SET team = excluded.team RETURNING session, job";
    let holders: Holders =
        sqlx::query_as(take).bind(team).bind(folded(&job.key)).bind(&job.id).fetch_one(database).await?;
    if holders == (None, Some(job.id.clone())) { Ok(()) } else { Err(taken(holders)) }
}

pub async fn check_free(database: &mut AnyConnection, team: &str, key: &str) -> Result<()> {
    let find = sqlx::query_as("SELECT session, job FROM business_keys WHERE team = $1 AND business_key = $2");
    find.bind(team).bind(folded(key)).fetch_optional(database).await?.map(taken).map_or(Ok(()), Err)
}

/// The key is free afterwards, unless a job holds it.
pub async fn release(database: &mut AnyConnection, session: &str) -> Result<()> {
    for statement in [
        "DELETE FROM business_keys WHERE session = $1 AND job IS NULL",
        "UPDATE business_keys SET session = NULL WHERE session = $1",
    ] {
        sqlx::query(statement).bind(session).execute(&mut *database).await?;
    }
    Ok(())
}

/// The key is free afterwards, unless a session holds it.
pub async fn release_for_job(
    database: &mut AnyConnection,
    JobRecord { team, job, .. }: &JobRecord,
) -> Result<()> {
    for statement in [
        "DELETE FROM business_keys WHERE team = $1 AND business_key = $2 AND job = $3 AND session IS NULL",
        "UPDATE business_keys SET job = NULL WHERE team = $1 AND business_key = $2 AND job = $3",
    ] {
        sqlx::query(statement)
            .bind(team)
            .bind(folded(&job.key))
            .bind(&job.id)
            .execute(&mut *database)
            .await?;
    }
    Ok(())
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
            release(&mut transaction, &session.id).await?;
        }
        wake_job_of(&mut transaction, &session.id).await?;
        Ok(transaction.commit().await?)
    }
}
