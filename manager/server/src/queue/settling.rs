//! Bringing a job up to date after its run has ended, its approval was decided, or its time has come.

use anyhow::{Context, Result};
use deskgate_api::{Alert, AlertCause, Approval, JobRecord, JobState, Role, Timestamp};
use deskgate_gate::approval::OpenApproval;
use deskgate_gate::profile::Profile;
use deskgate_queue::agent_steps;
use deskgate_queue::progress::{self, Facts};
use deskgate_recordings::Player;
use deskgate_store::Identity;

use crate::manager::Manager;

/// A job's runs are started in the name of whoever added it.
pub fn owner(JobRecord { team, job, .. }: &JobRecord) -> Identity {
    let (principal, profiles) = (job.added_by.clone(), vec![job.profile.clone()]);
    Identity { role: Role::Operator, principal, team: team.clone(), profiles, session: None }
}

pub async fn approval_of(
    manager: &Manager,
    record: &JobRecord,
    id: Option<&String>,
) -> Result<Option<Approval>> {
    let Some(id) = id else { return Ok(None) };
    Ok(manager.store.approval(id, &owner(record)).await?)
}

async fn escalate(manager: &Manager, id: &str, now: Timestamp) -> Result<()> {
    let mut reminder = String::new();
    let escalate = |stored| {
        let mut open = OpenApproval::new(stored)
            .filter(|open| open.escalates(None).is_some_and(|time| time <= now))
            .ok_or(())?;
        open.escalate();
        reminder = open.reminder();
        Ok::<_, ()>(open.count_votes())
    };
    if let Ok(Approval { session, .. }) = manager.store.amend_parked(id, escalate).await? {
        manager.metrics.count("alert", AlertCause::ApprovalOverdue.as_str());
        manager
            .store
            .add_alert(&Alert { session, time: now, cause: AlertCause::ApprovalOverdue, detail: reminder })
            .await?;
    }
    Ok(())
}

async fn learn(manager: &Manager, parked: &Approval, profile: &Profile) -> Result<String> {
    let path = manager.recording_path(&parked.session).await?;
    let events = manager
        .archive
        .with(move |_| Ok(Player::open(&path)?.events()?.collect::<Result<Vec<_>, _>>()?))
        .await?;
    agent_steps::learn(&events, profile, &parked.evidence.rule).map_err(anyhow::Error::msg)
}

/// Fails with the store's `JobChanged` if a person was quicker, or another manager sees to it.
pub async fn settle(manager: &Manager, mut record: JobRecord) -> Result<()> {
    let (store, from, now) = (&manager.store, record.job.state, Timestamp::now());
    let Some(last) = record.job.sessions.last() else {
        return Ok(store.save_job(&JobRecord { wake: None, ..record }, from, None).await?);
    };
    let session = store.session(last, &owner(&record)).await?.context("its session has gone")?;
    let approvals = if from == JobState::Running { store.approvals_of(last).await? } else { Vec::new() };
    if let Some(cluster) =
        manager.cluster.as_ref().filter(|_| from == JobState::Running && record.waits_for_agent())
        && store.host_of(last).await?.is_some_and(|(host, _)| host != cluster.name)
    {
        // An agent's steps are learned from its recording, which only that host is sure to have yet.
        return Err(deskgate_store::Error::JobChanged.into());
    }
    let approval = approval_of(manager, &record, record.job.approval.as_ref()).await?;
    let escalates = approval.clone().and_then(OpenApproval::new).and_then(|open| open.escalates(None));
    if let Some(approval) = approval.as_ref().filter(|_| escalates.is_some_and(|time| time <= now)) {
        // That wakes the job again.
        return escalate(manager, &approval.id, now).await;
    }
    let profile = manager.catalog.profile(&owner(&record), &record.job.profile).ok();
    let facts = Facts {
        profile: profile.as_deref(),
        session: &session,
        approvals: &approvals,
        approval: approval.as_ref(),
        now,
    };
    let lapse = progress::advance(&mut record, &facts);
    if let Some((parked, profile)) = approvals.iter().find(|approval| approval.parked).zip(profile)
        && record.waits_for_agent()
    {
        match learn(manager, parked, &profile).await {
            Ok(steps) => record.learned = Some(steps),
            Err(why) => {
                record.job.reason = Some(format!("once approved, it needs an agent again, since {why:#.300}"))
            }
        }
    }
    store.save_job(&record, from, lapse.as_ref()).await?;
    if record.job.state != from {
        manager.metrics.count("job", record.job.state.as_str());
        tracing::info!(job = record.job.id, state = %record.job.state, "a job moved on");
    }
    Ok(())
}
