//! Whether a profile takes another session now, and with which account.

use std::time::Duration;

use deskgate_api::{JobRecord, NewSession, Posting, PostingState, Resolution, Session, Timestamp};
use deskgate_gate::profile::{Profile, Review};
use deskgate_store::{Error, Identity, Store};
use tokio::time::Instant;

use crate::catch_up;
use crate::profiles::today;
use crate::services::Services;

/// A standby session may have to finish its login, and then log out.
const RECALL_LIMIT: Duration = Duration::from_secs(90);
const RECALL_CHECK: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum AdmissionError {
    #[error("the key {state} by session {session}")]
    KeyTaken { state: String, session: String },
    #[error(
        "the database was restored, and cannot tell whether this key was posted after {known_until:.0}. {}",
        catch_up::advice(team)
    )]
    NotCaughtUp { known_until: Timestamp, team: String },
    #[error("{0}")]
    EgressReviewOverdue(String),
    #[error("the profile is stopped until an admin reopens it: {0}")]
    ProfileStopped(String),
    #[error("no reviewer is connected")]
    NoReviewer,
    #[error("{0} approvals are waiting already")]
    TooManyWaiting(u32),
    #[error("all {count} {what} of the profile are in use")]
    AllLeased { count: usize, what: &'static str },
    #[error(transparent)]
    Store(#[from] deskgate_store::Error),
}

fn key_taken(holder: Session) -> AdmissionError {
    let posting = holder.posting.as_ref().filter(|posting| posting.state == PostingState::Posted);
    let state = match (holder.ended, posting, &holder.resolution) {
        (None, ..) => "is in use".to_owned(),
        (_, _, Some(Resolution { posted: Some(document), .. }))
        | (_, Some(Posting { document: Some(document), .. }), _) => format!("was posted as {document}"),
        (_, Some(_), _) => "was posted".to_owned(),
        _ => "may have been posted, until a reviewer resolves that,".to_owned(),
    };
    AdmissionError::KeyTaken { state, session: holder.id }
}

/// Whether the profile may reach its ERP at all.
pub async fn check_profile(store: &Store, name: &str, profile: &Profile) -> Result<(), AdmissionError> {
    if let Some(egress) = profile.egress().filter(|egress| egress.review(today()) == Review::Overdue) {
        return Err(AdmissionError::EgressReviewOverdue(egress.review_warning(today()).unwrap_or_default()));
    }
    store.why_stopped(name).await?.map_or(Ok(()), |reason| Err(AdmissionError::ProfileStopped(reason)))
}

/// A session that `may_park` waits for no reviewer.
pub async fn check(
    store: &Store,
    caller: &Identity,
    new: &NewSession,
    profile: &Profile,
    may_park: bool,
) -> Result<(), AdmissionError> {
    let name = &new.profile;
    if let Some(key) = &new.key
        && let Some(holder) = store.key_holder(&caller.team, key).await?
    {
        Err(key_taken(holder))
    } else if new.key.is_some()
        && let Some(gap) = store.open_gap(&caller.team).await?
    {
        Err(AdmissionError::NotCaughtUp { known_until: gap.known_until, team: caller.team.clone() })
    } else if let Err(closed) = check_profile(store, name, profile).await {
        Err(closed)
    } else if may_park {
        Ok(())
    } else if profile.admission.needs_reviewer && !store.has_reviewer(caller, name).await? {
        Err(AdmissionError::NoReviewer)
    } else if let Some(limit) = profile.admission.max_waiting
        && store.waiting_approvals(&caller.team, name).await? >= limit.0.into()
    {
        Err(AdmissionError::TooManyWaiting(limit.0))
    } else {
        Ok(())
    }
}

/// One of these is leased by each run of a job.
fn job_turns(info: &Session, team: &str, profile: &Profile) -> Vec<String> {
    let turns = info.job.iter().flat_map(|_| 0..profile.jobs_at_once());
    turns.map(|turn| format!("job {turn} {team} {}", info.profile)).collect()
}

/// Ends a standby session that has leased one of these, and waits for that. False if there is none.
async fn take_from_standby(services: &Services, resources: &[String]) -> Result<bool, AdmissionError> {
    let Some(id) = services.store.recall_standby(resources).await? else { return Ok(false) };
    services.changed();
    let deadline = Instant::now() + RECALL_LIMIT;
    while services.store.is_recalled(&id).await? {
        if Instant::now() > deadline {
            return Ok(false);
        }
        tokio::time::sleep(RECALL_CHECK).await;
    }
    Ok(true)
}

/// Puts the session into the database, with its key and its leases. If the profile has a pool of
/// accounts, this gives the profile with the leased account filled in.
pub async fn register(
    services: &Services,
    info: &mut Session,
    team: &str,
    profile: &Profile,
    job: Option<&JobRecord>,
) -> Result<Option<Profile>, AdmissionError> {
    // Profiles for one ERP may list the same account.
    let erp = profile.egress().map_or(&info.profile, |egress| &egress.host);
    let accounts =
        profile.pool().iter().map(|account| format!("account {erp} {}", account.user.0.to_lowercase()));
    let places = (0..profile.admission.max_sessions.map_or(0, |cap| cap.0))
        .map(|place| format!("place {place} {}", info.profile));
    let mut wanted: Vec<Vec<_>> = vec![accounts.collect(), places.collect(), job_turns(info, team, profile)];
    wanted.retain(|list| !list.is_empty());
    let leased = loop {
        match services.store.create_leasing(info, team, &services.host, &wanted, job).await {
            Err(Error::AllLeased(list))
                if !info.standby && take_from_standby(services, &wanted[list]).await? => {}
            Err(Error::AllLeased(list)) => {
                let what = if list == 0 && !profile.pool().is_empty() { "accounts" } else { "sessions" };
                return Err(AdmissionError::AllLeased { count: wanted[list].len(), what });
            }
            leased => break leased?,
        }
    };
    let account = leased.first().and_then(|index| profile.pool().get(*index));
    info.account = account.map(|account| account.user.0.clone());
    Ok(account.map(|account| profile.for_account(account)))
}

/// The same for a standby session, which has its account already. False if it is on standby no more.
pub async fn assign(
    store: &Store,
    info: &Session,
    team: &str,
    profile: &Profile,
    job: Option<&JobRecord>,
) -> Result<bool, AdmissionError> {
    let wanted = Vec::from_iter(Some(job_turns(info, team, profile)).filter(|turns| !turns.is_empty()));
    match store.assign_session(info, team, &wanted, job).await {
        Err(Error::AllLeased(list)) => {
            Err(AdmissionError::AllLeased { count: wanted[list].len(), what: "sessions" })
        }
        assigned => Ok(assigned?),
    }
}
