//! Each queue's own state, and its counts.

use std::collections::BTreeMap;
use std::time::Duration;

use deskgate_api::Timestamp;

use crate::{Result, Store};

const COUNTED_FOR: Duration = Duration::from_secs(86_400);
/// Each new run makes up this part of the average.
const RUNS_IN_AVERAGE: i64 = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueState {
    pub paused_by: Option<String>,
    pub trouble: Option<String>,
    /// How many starts or runs in a row have met trouble.
    pub failures: u32,
    pub retry_at: Timestamp,
    pub run_ms: Option<i64>,
}

impl Store {
    pub async fn queue_state(&self, team: &str, profile: &str) -> Result<QueueState> {
        let find = "SELECT paused_by, trouble, failures, retry_at, run_ms FROM queues WHERE team = $1 AND profile = $2";
        let row = sqlx::query_as(find).bind(team).bind(profile).fetch_optional(&self.pool).await?;
        let state = |(paused_by, trouble, failures, retry_at, run_ms): (_, _, i64, i64, _)| QueueState {
            paused_by,
            trouble,
            failures: failures as u32,
            retry_at: Timestamp::from_microsecond(retry_at).unwrap_or_default(),
            run_ms,
        };
        Ok(row.map(state).unwrap_or_default())
    }

    /// `None` lets it go on, at once.
    pub async fn pause_queue(&self, team: &str, profile: &str, by: Option<String>) -> Result<()> {
        let set = "INSERT INTO queues (team, profile, paused_by) VALUES ($1, $2, $3)
                   ON CONFLICT (team, profile) DO UPDATE SET paused_by = excluded.paused_by, retry_at = 0";
        Ok(sqlx::query(set).bind(team).bind(profile).bind(by).execute(&self.pool).await.map(drop)?)
    }

    pub async fn note_queue_trouble(
        &self,
        team: &str,
        profile: &str,
        why: &str,
        failures: u32,
        retry_at: Timestamp,
    ) -> Result<()> {
        let set =
            "INSERT INTO queues (team, profile, trouble, failures, retry_at) VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT (team, profile) DO UPDATE SET trouble = $3, failures = $4, retry_at = $5";
        let set = sqlx::query(set).bind(team).bind(profile).bind(why).bind(i64::from(failures));
        Ok(set.bind(retry_at.as_microsecond()).execute(&self.pool).await.map(drop)?)
    }

    /// For a run that met no trouble.
    pub async fn note_queue_run(&self, team: &str, profile: &str, took: Duration) -> Result<()> {
        let set = "INSERT INTO queues (team, profile, run_ms) VALUES ($1, $2, $3) ON CONFLICT (team, profile) DO UPDATE
                   SET trouble = NULL, failures = 0, retry_at = 0, run_ms = COALESCE(queues.run_ms + ($3 - queues.run_ms) / $4, $3)";
        let set = sqlx::query(set).bind(team).bind(profile).bind(took.as_millis() as i64);
        Ok(set.bind(RUNS_IN_AVERAGE).execute(&self.pool).await.map(drop)?)
    }

    /// The teams that have a queued job for this profile.
    pub async fn teams_with_queued_jobs(&self, profile: &str) -> Result<Vec<String>> {
        // It steps from one team to the next in the index, however long the queues are.
        let list = "WITH RECURSIVE teams (team) AS (
                        SELECT MIN(team) FROM jobs
                        UNION ALL SELECT (SELECT MIN(team) FROM jobs WHERE team > teams.team) FROM teams WHERE team IS NOT NULL)
                    SELECT team FROM teams WHERE EXISTS (SELECT 1 FROM jobs WHERE state = 'queued' AND jobs.team = teams.team AND profile = $1)";
        Ok(sqlx::query_scalar(list).bind(profile).fetch_all(&self.pool).await?)
    }

    pub async fn running_jobs(&self, team: &str, profile: &str) -> Result<u32> {
        let count = sqlx::query_scalar(
            "SELECT COUNT(*) FROM jobs WHERE team = $1 AND profile = $2 AND state = 'running'",
        );
        let count: i64 = count.bind(team).bind(profile).fetch_one(&self.pool).await?;
        Ok(count as u32)
    }

    /// For each of the team's profiles, how many jobs are in each state, and how many are overdue.
    pub async fn job_counts(&self, team: &str) -> Result<BTreeMap<String, (BTreeMap<String, u32>, u32)>> {
        let count = "SELECT profile, state, COUNT(*), COUNT(CASE WHEN due < $2 THEN 1 END) FROM jobs
                     WHERE team = $1 AND finished IS NULL GROUP BY profile, state
                     UNION ALL SELECT profile, state, COUNT(*), COUNT(CASE WHEN finished IS NULL THEN 1 END) FROM jobs
                     WHERE team = $1 AND finished >= $3 GROUP BY profile, state";
        let (now, mut counts) = (Timestamp::now(), BTreeMap::<_, (BTreeMap<_, _>, u32)>::new());
        let count = sqlx::query_as(count)
            .bind(team)
            .bind(now.as_microsecond())
            .bind((now - COUNTED_FOR).as_microsecond());
        let rows: Vec<(String, String, i64, i64)> = count.fetch_all(&self.readers.lookups).await?;
        for (profile, state, count, overdue) in rows {
            let (states, all_overdue) = counts.entry(profile).or_default();
            states.insert(state, count as u32);
            *all_overdue += overdue as u32;
        }
        Ok(counts)
    }

    /// How many jobs of all teams are in each state that is not an end.
    pub async fn unfinished_jobs(&self) -> Result<BTreeMap<String, i64>> {
        let count = sqlx::query_as("SELECT state, COUNT(*) FROM jobs WHERE finished IS NULL GROUP BY state");
        Ok(count.fetch_all(&self.readers.lookups).await?.into_iter().collect())
    }
}
