//! Following and steering a queue.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use deskgate_api::{Job, JobSearch, JobState, Queue};
use deskgate_client::Client;
use deskgate_gate::profile::LINES;

use super::command::{Exit, Output, Run, Usage};
use crate::options::name_and_value;
use crate::output::save;

const MAX_NAMED_JOBS: u32 = 20;

fn line(job: &Job) -> String {
    let document = job.document.as_ref().map(|number| format!("as {number}"));
    let approval =
        job.approval.as_ref().filter(|_| job.state == JobState::Parked).map(|id| format!("approval {id}"));
    let session = job
        .sessions
        .last()
        .filter(|_| matches!(job.state, JobState::Running | JobState::Unknown))
        .map(|id| format!("session {id}"));
    let drafts = (job.state != JobState::Posted && !job.drafts.is_empty())
        .then(|| format!("drafts: {}", job.drafts.join(", ")));
    let details: Vec<_> =
        [document, approval, session, job.reason.clone(), drafts].into_iter().flatten().collect();
    format!("{}  {:<10}  {:<16}  {}", job.id, job.state, job.key, details.join("; "))
}

fn status_lines(queue: &Queue) -> [String; 2] {
    let counts = JobState::ALL.map(|state| format!("{} {}", queue.count(state), state.in_words()));
    [format!("{}: {}", queue.profile, queue.outlook()), format!("  {}", counts.join(", "))]
}

#[derive(Args)]
pub struct Status {
    #[arg(long)]
    profile: Option<String>,
}

impl Run for Status {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let (mut queues, mut lines) = (client.queues().await?, Vec::new());
        queues.retain(|queue| self.profile.as_ref().is_none_or(|wanted| *wanted == queue.profile));
        for queue in &queues {
            lines.extend(status_lines(queue));
            for state in
                [JobState::Unknown, JobState::NeedsHelp].into_iter().filter(|state| queue.count(*state) > 0)
            {
                let search = JobSearch {
                    profile: Some(queue.profile.clone()),
                    state: Some(state),
                    limit: Some(MAX_NAMED_JOBS),
                    ..JobSearch::default()
                };
                lines.extend(client.jobs(&search).await?.iter().map(|job| format!("  {}", line(job))));
            }
        }
        lines.extend(
            queues.is_empty().then(|| "No job is waiting, and none has finished in the last 24 hours".into()),
        );
        output.print(&queues, lines).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct List {
    #[arg(long)]
    profile: Option<String>,
    /// queued, running, parked, needs_help, unknown, posted, rejected or failed
    #[arg(long)]
    state: Option<JobState>,
    #[arg(long)]
    key: Option<String>,
    /// Leaves out what had finished by this date in UTC, or this time
    #[arg(long)]
    since: Option<String>,
}

impl List {
    async fn jobs(self, client: &Client) -> Result<Vec<Job>> {
        let Self { profile, state, key, since } = self;
        Ok(client.jobs(&JobSearch { profile, state, key, since, ..JobSearch::default() }).await?)
    }
}

impl Run for List {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let jobs = self.jobs(client).await?;
        output.print(&jobs, jobs.iter().map(line)).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct Results {
    #[command(flatten)]
    list: List,
    /// A file, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

impl Run for Results {
    async fn run(self, client: &Client, _: Output) -> Result<Exit> {
        save(&self.output, &deskgate_queue::results::to_csv(&self.list.jobs(client).await?)?)
            .map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct Pause<const IS_PAUSED: bool> {
    profile: String,
}

impl<const IS_PAUSED: bool> Run for Pause<IS_PAUSED> {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let queue = client.pause_queue(&self.profile, IS_PAUSED).await?;
        output.print(&queue, status_lines(&queue)).map(|()| Exit::Done)
    }
}

/// The latest job with this key, or else the one with this id.
async fn find(client: &Client, which: &str) -> Result<Job> {
    match client.jobs(&JobSearch { key: Some(which.to_owned()), ..JobSearch::default() }).await?.pop() {
        Some(job) if !which.trim().is_empty() => Ok(job),
        _ => Ok(client.job(which, 0).await?),
    }
}

#[derive(Args)]
pub struct Retry {
    #[arg(value_name = "JOB_OR_KEY")]
    job: String,
    /// A corrected value, such as reference=DN-7 or, for line 2, 2.quantity=96; repeat for more. Someone else must then approve
    #[arg(long = "value", value_name = "[LINE.]NAME=TEXT", value_parser = name_and_value)]
    values: Vec<(String, String)>,
    /// Its next reviewer is told this
    #[arg(long, default_value = "")]
    reason: String,
    /// You have removed its drafts from the ERP, so it begins again
    #[arg(long)]
    afresh: bool,
    /// If it stops, it keeps its VM and asks for a takeover
    #[arg(long)]
    attended: bool,
}

impl Run for Retry {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let Job { id, mut values, .. } = find(client, &self.job).await?;
        for (name, text) in self.values {
            let value =
                match name.split_once('.').and_then(|(line, name)| Some((line.parse::<usize>().ok()?, name)))
                {
                    Some((line, name)) => values
                        .get_mut(LINES)
                        .and_then(|lines| lines.get_mut(line.checked_sub(1)?)?.get_mut(name)),
                    None => values.get_mut(&name),
                };
            *value.ok_or_else(|| {
                Usage(format!("the job has no value `{name}`; name a line's as in 1.quantity"))
            })? = text.into();
        }
        let Self { reason, afresh, attended, .. } = self;
        let job = client.retry_job(&id, &deskgate_api::Retry { values, reason, afresh, attended }).await?;
        output.print(&job, [line(&job)]).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct Cancel {
    #[arg(value_name = "JOB_OR_KEY")]
    job: String,
}

impl Run for Cancel {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let job = client.cancel_job(&find(client, &self.job).await?.id).await?;
        output.print(&job, [line(&job)]).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct Claim {
    profile: String,
}

impl Run for Claim {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let claimed = client.claim_job(&self.profile).await?;
        output.print(&claimed, [claimed.session.session.id.clone()]).map(|()| Exit::Done)
    }
}
