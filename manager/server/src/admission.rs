//! Whether a profile takes another session now, and with which account.

use deskgate_api::{NewSession, PostingState, Session};
use deskgate_gate::profile::{Profile, Review};
use deskgate_store::{Error, Identity};

use crate::http::Problem;
use crate::manager::Manager;
use crate::profiles::today;

const RETRY_FOR_PEOPLE_SECONDS: u64 = 60;
const RETRY_FOR_LEASES_SECONDS: u64 = 10;

fn key_taken(holder: Session) -> Problem {
    let posting = holder.posting.as_ref().filter(|posting| posting.state == PostingState::Posted);
    let state = match (holder.ended, posting, &holder.resolution) {
        (None, ..) => "is in use".to_owned(),
        (_, _, Some(deskgate_api::Resolution { posted: Some(document), .. }))
        | (_, Some(deskgate_api::Posting { document: Some(document), .. }), _) => {
            format!("was posted as {document}")
        }
        (_, Some(_), _) => "was posted".to_owned(),
        _ => "may have been posted, until a reviewer resolves that,".to_owned(),
    };
    Problem::conflict(format!("the key {state} by session {}", holder.id)).naming(holder.id)
}

impl Manager {
    pub async fn admit(&self, caller: &Identity, new: &NewSession, profile: &Profile) -> Result<(), Problem> {
        let later = |why: String| Err(Problem::unavailable(why).retry_after(RETRY_FOR_PEOPLE_SECONDS));
        let (store, name) = (&self.store, &new.profile);
        if let Some(key) = &new.key
            && let Some(holder) = store.key_holder(&caller.team, key).await?
        {
            Err(key_taken(holder))
        } else if new.key.is_some()
            && let Some(gap) = store.open_gap(&caller.team).await?
        {
            Err(Problem::forbidden(format!(
                "the database was restored, and cannot tell whether this key was posted after {:.0}. {}",
                gap.known_until,
                crate::catch_up::advice(&caller.team)
            )))
        } else if let Some(egress) =
            profile.egress().filter(|egress| egress.review(today()) == Review::Overdue)
        {
            Err(Problem::forbidden(egress.review_warning(today()).unwrap_or_default()))
        } else if let Some(reason) = store.why_stopped(name).await? {
            Err(Problem::forbidden(format!("the profile is stopped until an admin reopens it: {reason}")))
        } else if profile.admission.needs_reviewer && !store.has_reviewer(caller, name).await? {
            later("no reviewer is connected".into())
        } else if let Some(limit) = profile.admission.max_waiting
            && store.waiting_approvals(&caller.team, name).await? >= limit.0.into()
        {
            later(format!("{} approvals are waiting already", limit.0))
        } else {
            Ok(())
        }
    }

    /// Enters the session, with its key and its leases. Gives the profile for its account, if there is a pool.
    pub async fn enter(
        &self,
        info: &mut Session,
        team: &str,
        profile: &Profile,
    ) -> Result<Option<Profile>, Problem> {
        // Profiles for one ERP may list the same account.
        let erp = profile.egress().map_or(&info.profile, |egress| &egress.host);
        let accounts =
            profile.pool().iter().map(|account| format!("account {erp} {}", account.user.0.to_lowercase()));
        let places = (0..profile.admission.max_sessions.map_or(0, |cap| cap.0))
            .map(|place| format!("place {place} {}", info.profile));
        let mut wanted: Vec<Vec<_>> = vec![accounts.collect(), places.collect()];
        wanted.retain(|list| !list.is_empty());
        let leased =
            self.store.create_leasing(info, team, &self.host, &wanted).await.map_err(
                |error| match error {
                    Error::AllLeased(list) => {
                        let what =
                            if list == 0 && !profile.pool().is_empty() { "accounts" } else { "sessions" };
                        Problem::unavailable(format!(
                            "all {} {what} of the profile are in use",
                            wanted[list].len()
                        ))
                        .retry_after(RETRY_FOR_LEASES_SECONDS)
                    }
                    other => other.into(),
                },
            )?;
        let account = leased.first().and_then(|index| profile.pool().get(*index));
        info.account = account.map(|account| account.user.0.clone());
        Ok(account.map(|account| profile.for_account(account)))
    }
}
