//! Adding and changing jobs.

use deskgate_api::{JobRecord, JobState, Lapse, Timestamp};

use crate::job_rows::{self, to_record};
use crate::{Result, Store, keys};

/// A job that is about to be added.
pub struct JobFile {
    pub record: JobRecord,
    /// Of all that it was given.
    pub fingerprint: String,
    /// Its source document, in base64.
    pub document: Option<String>,
}

impl Store {
    /// Takes the job's business key, or adds nothing.
    pub async fn add_job(&self, JobFile { record, fingerprint, document }: &JobFile) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        job_rows::insert(&mut transaction, record, fingerprint).await?;
        job_rows::add_document(&mut transaction, &record.job.id, document.as_deref()).await?;
        Ok(transaction.commit().await?)
    }

    /// Stores a job that was in the state `from`, and with it the end of its parked approval. A job that ends
    /// without posting gives up its key, and takes it again when it is retried.
    pub async fn save_job(&self, record: &JobRecord, from: JobState, lapse: Option<&Lapse>) -> Result<()> {
        let (mut transaction, job) = (self.pool.begin().await?, &record.job);
        // An approval is locked before its job, as a decision does.
        if let Some(lapse) = lapse {
            self.let_lapse(&mut transaction, lapse).await?;
        }
        job_rows::update(&mut transaction, record).await?;
        match job.state {
            JobState::Posted => job_rows::delete_document(&mut transaction, &job.id).await?,
            JobState::Rejected | JobState::Failed => keys::release_for_job(&mut transaction, record).await?,
            _ if from.is_finished() => keys::take_for_job(&mut transaction, record).await?,
            _ => {}
        }
        if job.state != from && job.state != JobState::Queued {
            let kind = format!("job.{}", job.state);
            self.publish_to(&mut transaction, &record.team, &kind, || serde_json::json!(job.brief())).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub async fn job_document(&self, job: &str) -> Result<Option<String>> {
        let find = sqlx::query_scalar("SELECT base64 FROM job_documents WHERE job = $1");
        Ok(find.bind(job).fetch_optional(&self.readers.listings).await?)
    }

    /// Some of the jobs, of any team, for which something is due.
    pub async fn woken_jobs(&self, now: Timestamp) -> Result<Vec<JobRecord>> {
        let list =
            sqlx::query_as("SELECT body, version, wake FROM jobs WHERE wake <= $1 ORDER BY wake LIMIT 100");
        list.bind(now.as_microsecond()).fetch_all(&self.pool).await?.into_iter().map(to_record).collect()
    }

    pub async fn next_job(&self, team: &str, profile: &str, for_agent: bool) -> Result<Option<JobRecord>> {
        let find = "SELECT body, version, wake FROM jobs WHERE state = 'queued' AND team = $1 AND profile = $2 AND waits_for_agent = $3
                    AND wake IS NULL ORDER BY is_approved DESC, priority DESC, tries, due, created LIMIT 1";
        let find = sqlx::query_as(find).bind(team).bind(profile).bind(i64::from(for_agent));
        find.fetch_optional(&self.pool).await?.map(to_record).transpose()
    }

    /// Deletes the content of jobs that finished before `time` without ever running. The others' goes with their recordings.
    pub async fn forget_jobs_before(&self, time: Timestamp) -> Result<()> {
        let list = "SELECT body, version, wake FROM jobs WHERE finished < $1 AND is_forgotten = 0";
        for row in sqlx::query_as(list).bind(time.as_microsecond()).fetch_all(&self.readers.searches).await? {
            let job = to_record(row)?.job;
            if job.sessions.is_empty() {
                let mut transaction = self.pool.begin().await?;
                job_rows::forget(&mut transaction, &job.id).await?;
                transaction.commit().await?;
            }
        }
        Ok(())
    }
}
