//! Seeing a job's run through: its session is ended once the procedure is done or has stopped.

use std::time::Duration;

use anyhow::{Result, anyhow};
use deskgate_api::{Approval, ApprovalState, PostingState, ProcedureState, RunEnd, Session, SessionState};
use deskgate_gate::profile::Profile;
use deskgate_session::Ending;
use deskgate_store::Identity;

use crate::host_access::probe;
use crate::launch::Launched;
use crate::manager::Manager;
use crate::procedures::Run;

const LOOK_FOR_OUTAGE: Duration = Duration::from_secs(1);

fn outage(why: impl std::fmt::Display) -> Ending {
    Ending { kind: RunEnd::Outage, ..Ending::because(format_args!("the ERP cannot be reached: {why:#}")) }
}

fn has_met_failure(manager: &Manager, id: &str) -> bool {
    manager.live_session(id).is_some_and(|session| session.view().is_ok_and(|view| view.traffic.has_failed()))
}

/// A set-up would wait minutes for a login that cannot come.
async fn end_at_outage(manager: &Manager, id: &str, profile: &Profile) {
    loop {
        tokio::time::sleep(LOOK_FOR_OUTAGE).await;
        if has_met_failure(manager, id)
            && let Err(error) = probe(profile, &manager.authority).await
        {
            manager.live_session(id).map(|session| session.begin_end(outage(error)));
        }
    }
}

/// Whether nothing more will happen in the session by itself.
fn is_over(session: &Session, approvals: &[Approval], is_attended: bool) -> bool {
    let is_awaited = |approval: &Approval| {
        approval.posting.as_ref().is_some_and(|posting| posting.state == PostingState::Awaited)
    };
    let was_declined = approvals.last().is_some_and(|last| {
        [ApprovalState::Rejected, ApprovalState::Expired].contains(&last.state) || last.is_in_doubt()
    });
    session.state == SessionState::Running
        && approvals.iter().all(Approval::is_settled)
        && match session.procedure.as_ref().map(|run| run.state) {
            Some(ProcedureState::Done) => !approvals.iter().any(is_awaited),
            Some(ProcedureState::Stopped) => was_declined || !is_attended,
            _ => false,
        }
}

/// The error is trouble that is not the job's own, so the queue should wait.
pub async fn follow(
    manager: &Manager,
    (launched, run): (Launched, Option<Run>),
    owner: &Identity,
    profile: &Profile,
    is_attended: bool,
) -> Result<()> {
    let (id, mut changes) = (launched.id.clone(), manager.changes.subscribe());
    tokio::select! {
        started = manager.until_ready(launched, run) => drop(started?),
        () = end_at_outage(manager, &id, profile) => {}
    }
    let Some(handle) = manager.live_session(&id) else { return Ok(()) };
    let watch = async {
        loop {
            if let Ok(Some(session)) = manager.store.session(&id, owner).await
                && let Some(run) = session.procedure.as_ref().filter(|run| !run.is_under_way())
                && session.job.as_ref().is_some_and(|job| job.end.is_none())
                && let Ok(approvals) = manager.store.approvals_of(&id).await
                && is_over(&session, &approvals, is_attended)
            {
                let has_failed =
                    session.posting.as_ref().is_some_and(|posting| posting.state == PostingState::Failed);
                let is_done = run.state == ProcedureState::Done && !has_failed;
                handle.begin_end(
                    match if is_done { Ok(()) } else { probe(profile, &manager.authority).await } {
                        Err(error) => outage(error),
                        Ok(()) if !is_done && has_met_failure(manager, &id) => {
                            outage("a request got no answer")
                        }
                        Ok(()) => Ending::deliberate(format_args!(
                            "its procedure {}",
                            if is_done { "is done" } else { "got no further" }
                        )),
                    },
                );
            }
            let _ = tokio::time::timeout(LOOK_FOR_OUTAGE, changes.changed()).await;
        }
    };
    let ending = tokio::select! {
        ending = handle.until_ending() => ending,
        never = watch => never,
    };
    if ending.kind == RunEnd::Deliberate {
        handle.until_ended().await;
        return Ok(());
    }
    Err(anyhow!(ending))
}
