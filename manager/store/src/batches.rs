//! Adding many jobs at once. They are staged one by one, and then added together or not at all.

use std::time::Duration;

use deskgate_api::{JobRecord, Timestamp};
use sqlx::AnyConnection;

use crate::{Error, Identity, JobFile, Result, Store, job_rows, keys};

const STAGED_FOR: Duration = Duration::from_secs(86_400);

fn name(owner: &Identity, batch: &str) -> String {
    serde_json::json!([owner.team, owner.principal, batch]).to_string()
}

async fn is_known(database: &mut AnyConnection, record: &JobRecord, fingerprint: &str) -> Result<bool> {
    let find = sqlx::query(
        "SELECT id FROM jobs WHERE team = $1 AND business_key = $2 AND fingerprint = $3
        AND (is_forgotten = 0 OR state = 'posted')",
    );
    let find = find.bind(&record.team).bind(keys::folded(&record.job.key)).bind(fingerprint);
    Ok(find.fetch_optional(database).await?.is_some())
}

impl Store {
    /// False, and nothing staged, if the very same job was added before. A number that is staged again is replaced.
    pub async fn stage_job(
        &self,
        owner: &Identity,
        batch: &str,
        number: u32,
        file: &JobFile,
    ) -> Result<bool> {
        let (mut transaction, record) = (self.pool.begin().await?, &file.record);
        for statement in [
            "DELETE FROM job_documents WHERE job IN (SELECT job FROM staged_jobs WHERE batch = $1 AND number = $2)",
            "DELETE FROM staged_jobs WHERE batch = $1 AND number = $2",
        ] {
            sqlx::query(statement)
                .bind(name(owner, batch))
                .bind(i64::from(number))
                .execute(&mut *transaction)
                .await?;
        }
        if is_known(&mut transaction, record, &file.fingerprint).await? {
            return Ok(transaction.commit().await.map(|()| false)?);
        }
        keys::check_free(&mut transaction, &record.team, &record.job.key).await?;
        let add = "INSERT INTO staged_jobs (batch, number, job, fingerprint, created, body) VALUES ($1, $2, $3, $4, $5, $6)";
        let add = sqlx::query(add).bind(name(owner, batch)).bind(i64::from(number)).bind(&record.job.id);
        let add = add.bind(&file.fingerprint).bind(record.job.created.as_microsecond());
        add.bind(serde_json::to_string(record)?).execute(&mut *transaction).await?;
        job_rows::add_document(&mut transaction, &record.job.id, file.document.as_deref()).await?;
        Ok(transaction.commit().await.map(|()| true)?)
    }

    /// Gives the ids of its jobs, which run in the order of their numbers.
    pub async fn add_batch(&self, owner: &Identity, batch: &str, count: u32) -> Result<Vec<String>> {
        let mut transaction = self.pool.begin().await?;
        let take =
            sqlx::query_as("DELETE FROM staged_jobs WHERE batch = $1 RETURNING number, fingerprint, body");
        let mut staged: Vec<(i64, String, String)> =
            take.bind(name(owner, batch)).fetch_all(&mut *transaction).await?;
        if staged.len() != count as usize {
            return Err(Error::IncompleteBatch { staged: staged.len(), wanted: count });
        }
        staged.sort();
        let (now, mut added) = (Timestamp::now(), Vec::new());
        for (place, (_, fingerprint, body)) in (0..).zip(staged) {
            let mut record: JobRecord = serde_json::from_str(&body)?;
            record.job.created = now + Duration::from_micros(place);
            job_rows::insert(&mut transaction, &record, &fingerprint).await?;
            added.push(record.job.id);
        }
        Ok(transaction.commit().await.map(|()| added)?)
    }

    /// For batches that were never added.
    pub async fn delete_old_batches(&self) -> Result<()> {
        let (mut transaction, time) = (self.pool.begin().await?, Timestamp::now() - STAGED_FOR);
        for statement in [
            "DELETE FROM job_documents WHERE job IN (SELECT job FROM staged_jobs WHERE created < $1)",
            "DELETE FROM staged_jobs WHERE created < $1",
        ] {
            sqlx::query(statement).bind(time.as_microsecond()).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}
