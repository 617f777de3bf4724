//! A job's row. Every change is a compare-and-set on its version.

use deskgate_api::{JobRecord, Timestamp};
use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AnyConnection};

use crate::{Error, Result, keys};

/// The columns `body`, `version` and `wake`.
pub type JobRow = (String, i64, Option<i64>);

pub fn to_record((body, version, wake): JobRow) -> Result<JobRecord> {
    let wake = wake.and_then(|time| Timestamp::from_microsecond(time).ok());
    Ok(JobRecord { version, wake, ..serde_json::from_str(&body)? })
}

/// Binds `$1` to `$11`.
fn with_columns(statement: &'static str, record: &JobRecord) -> Result<Query<'static, Any, AnyArguments>> {
    let job = &record.job;
    Ok(sqlx::query(statement)
        .bind(job.id.clone())
        .bind(job.state.as_str())
        .bind(record.wake.map(Timestamp::as_microsecond))
        .bind(i64::from(record.waits_for_agent()))
        .bind(i64::from(job.approval.is_some()))
        .bind(i64::from(job.priority))
        .bind(i64::from(record.tries))
        .bind(job.due.map_or(i64::MAX, Timestamp::as_microsecond))
        .bind(job.finished.map(Timestamp::as_microsecond))
        .bind(i64::from(record.is_forgotten))
        .bind(serde_json::to_string(record)?))
}

/// It takes its key.
pub async fn insert(database: &mut AnyConnection, record: &JobRecord, fingerprint: &str) -> Result<()> {
    keys::take_for_job(database, record).await?;
    let insert = "INSERT INTO jobs (id, state, wake, waits_for_agent, is_approved, priority, tries, due, finished, is_forgotten, body,
                                    team, profile, business_key, fingerprint, created, version)
                  VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, 0)";
    let insert = with_columns(insert, record)?.bind(record.team.clone()).bind(record.job.profile.clone());
    let insert = insert.bind(keys::folded(&record.job.key)).bind(fingerprint.to_owned());
    Ok(insert.bind(record.job.created.as_microsecond()).execute(database).await.map(drop)?)
}

pub async fn update(database: &mut AnyConnection, record: &JobRecord) -> Result<()> {
    let update = "UPDATE jobs SET state = $2, wake = $3, waits_for_agent = $4, is_approved = $5, priority = $6, tries = $7, due = $8,
                  finished = $9, is_forgotten = $10, body = $11, version = version + 1 WHERE id = $1 AND version = $12";
    let updated = with_columns(update, record)?.bind(record.version).execute(database).await?;
    if updated.rows_affected() == 1 { Ok(()) } else { Err(Error::JobChanged) }
}

pub async fn add_document(database: &mut AnyConnection, job: &str, base64: Option<&str>) -> Result<()> {
    let Some(base64) = base64 else { return Ok(()) };
    let add = sqlx::query("INSERT INTO job_documents (job, base64) VALUES ($1, $2)");
    Ok(add.bind(job).bind(base64).execute(database).await.map(drop)?)
}

pub async fn delete_document(database: &mut AnyConnection, job: &str) -> Result<()> {
    Ok(sqlx::query("DELETE FROM job_documents WHERE job = $1").bind(job).execute(database).await.map(drop)?)
}

/// Of a job whose recording is deleted, what reports need stays. It names what stays, so a new field is dropped by default.
pub async fn forget(database: &mut AnyConnection, id: &str) -> Result<()> {
    let read = sqlx::query_as("UPDATE jobs SET state = state WHERE id = $1 RETURNING body, version, wake");
    let JobRecord { job, team, version, resolved, .. } =
        to_record(read.bind(id).fetch_one(&mut *database).await?)?;
    let bare = deskgate_api::NewJob {
        profile: job.profile,
        key: job.key,
        procedure: job.procedure,
        ..Default::default()
    };
    let mut kept = JobRecord {
        version,
        resolved,
        is_forgotten: true,
        ..JobRecord::new(job.id, team, job.added_by, bare)
    };
    (kept.job.state, kept.job.created, kept.job.finished) = (job.state, job.created, job.finished);
    (kept.job.sessions, kept.job.document) = (job.sessions, job.document);
    update(database, &kept).await?;
    let unsent = sqlx::query(r#"DELETE FROM deliveries WHERE body LIKE '%"id":"' || $1 || '"%'"#);
    unsent.bind(id).execute(&mut *database).await?;
    delete_document(database, id).await
}
