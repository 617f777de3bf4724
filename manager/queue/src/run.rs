//! What a job's next run does.

use std::sync::Arc;

use deskgate_api::{Approval, ApprovalState, JobRecord, Lapse, Timestamp, Values};
use deskgate_gate::profile::{Procedure, Profile};

/// After this many stale approvals in a row, something differs in every run, so the next one waits with its VM.
const MAX_STALE_ROUNDS: u32 = 2;
pub const LEARNED: &str = "learned-from-the-agent";

/// `None` if an agent has to do it.
pub fn procedure_of(record: &JobRecord, profile: &Profile) -> Result<Option<Arc<Procedure>>, String> {
    match (&record.job.procedure, &record.learned) {
        (Some(name), _) => {
            let procedure = profile
                .procedures
                .get(name)
                .ok_or_else(|| format!("the profile has no procedure {name:?}"))?;
            Ok(Some(if record.has_draft { procedure.for_draft().into() } else { procedure.clone() }))
        }
        (None, Some(text)) => Procedure::parse(text.as_bytes())
            .map(|steps| Some(steps.into()))
            .map_err(|mistakes| mistakes[0].to_string()),
        (None, None) => Ok(None),
    }
}

/// An agent's steps have their values in them.
pub fn values_of(record: &JobRecord) -> Values {
    if record.job.procedure.is_some() { record.job.values.clone() } else { Values::new() }
}

pub fn may_park(record: &JobRecord) -> bool {
    record.stale_rounds < MAX_STALE_ROUNDS
}

/// Ends the approval that the job was to use, if its time is up or the profile is another now.
pub fn check_approval(
    record: &mut JobRecord,
    approval: &Approval,
    profile: &Profile,
    now: Timestamp,
) -> Option<Lapse> {
    let (state, reason) = match () {
        () if record.profile_blake3 != profile.blake3() => {
            (ApprovalState::Stale, "the profile or its procedure has changed")
        }
        () if now >= approval.expires || !approval.awaits_use() => {
            (ApprovalState::Expired, "it was not used in time")
        }
        () => return None,
    };
    record.learned = None;
    lapse(record, state, reason)
}

/// Takes its parked approval from a job.
pub fn lapse(record: &mut JobRecord, state: ApprovalState, reason: &str) -> Option<Lapse> {
    let approval = record.job.approval.take()?;
    Some(Lapse { approval, state, reason: reason.to_owned(), replaced_by: None })
}
