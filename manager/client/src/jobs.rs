//! The calls for jobs and their queues.

use deskgate_api::{BatchSize, ClaimedJob, Job, JobSearch, NewJob, Queue, Retry, StagedJob};
use reqwest::Method;

use crate::{Client, Result, json};

const PAGE: usize = 1000;

impl Client {
    pub async fn add_job(&self, new: &NewJob) -> Result<Job> {
        json(self.request(Method::POST, &["jobs"]).json(new)).await
    }

    /// Name the `batch` at random, and [add it](Self::add_batch) once all of its jobs are staged.
    pub async fn stage_job(&self, batch: &str, number: usize, new: &NewJob) -> Result<StagedJob> {
        json(self.request(Method::PUT, &["batches", batch, &number.to_string()]).json(new)).await
    }

    pub async fn add_batch(&self, batch: &str, count: u32) -> Result<Vec<String>> {
        json(self.request(Method::POST, &["batches", batch]).json(&BatchSize { count })).await
    }

    /// Oldest first. Without a `limit`, every page.
    pub async fn jobs(&self, search: &JobSearch) -> Result<Vec<Job>> {
        let (mut search, mut all) = (search.clone(), Vec::new());
        loop {
            let page: Vec<Job> = json(self.request(Method::GET, &["jobs"]).query(&search)).await?;
            search.after = page.get(PAGE - 1).filter(|_| search.limit.is_none()).map(|last| last.id.clone());
            all.extend(page);
            if search.after.is_none() {
                return Ok(all);
            }
        }
    }

    /// Waits until it is neither queued nor running, or for `seconds` (at most 60).
    pub async fn job(&self, id: &str, seconds: u32) -> Result<Job> {
        json(self.request(Method::GET, &["jobs", id]).query(&[("wait", seconds)])).await
    }

    pub async fn retry_job(&self, id: &str, retry: &Retry) -> Result<Job> {
        json(self.request(Method::POST, &["jobs", id, "retry"]).json(retry)).await
    }

    pub async fn cancel_job(&self, id: &str) -> Result<Job> {
        json(self.request(Method::DELETE, &["jobs", id])).await
    }

    pub async fn queues(&self) -> Result<Vec<Queue>> {
        json(self.request(Method::GET, &["queues"])).await
    }

    pub async fn pause_queue(&self, profile: &str, is_paused: bool) -> Result<Queue> {
        json(
            self.request(if is_paused { Method::PUT } else { Method::DELETE }, &["queues", profile, "pause"]),
        )
        .await
    }

    /// Answers once the job's session is ready.
    pub async fn claim_job(&self, profile: &str) -> Result<ClaimedJob> {
        json(self.request(Method::POST, &["queues", profile, "claim"])).await
    }
}
