//! Alerts, and what a denial does to its session.

use anyhow::{Result, bail};
use deskgate_api::{Alert, AlertCause, ApprovalState, EventKind, SessionState, Timestamp, visible};
use deskgate_gate::profile::OnDenial;

use super::desk::Desk;
use super::{Session, start};
use crate::http::Problem;

/// The recording has the rest.
const MAX_DENIAL_ALERTS: usize = 20;
const MAX_SEARCHED_DENIALS: usize = 1000;

impl Desk {
    /// The same alert is raised once in a session.
    pub async fn alert(&mut self, cause: AlertCause, detail: String) -> Result<()> {
        if self.alerted.insert(detail.clone()) {
            tracing::warn!(session = self.info.id, "{}", visible(&detail));
            self.manager.metrics.count("alert", cause.as_str());
            let alert = Alert {
                session: self.info.id.clone(),
                time: Timestamp::now(),
                cause,
                detail: detail.clone(),
            };
            let recorded = self.recorder.commit(EventKind::Alert { cause, detail }).await;
            self.manager.store.add_alert(&alert).await?;
            self.manager.changed();
            recorded?;
        }
        Ok(())
    }

    pub fn next_overdue(&self) -> Option<(String, Timestamp)> {
        let patience = std::time::Duration::from_secs(self.profile.limits.escalate_seconds?.0.into());
        let waiting = self.inbox.all().map(|held| &held.approval).filter(|approval| !approval.escalated);
        waiting
            .min_by_key(|approval| approval.created)
            .map(|approval| (approval.id.clone(), approval.created + patience))
    }

    pub async fn escalate(&mut self, id: &str) -> Result<()> {
        let Some(held) = self.inbox.held_mut(id) else { return Ok(()) };
        held.approval.escalated = true;
        let approval = held.approval.clone();
        self.save_approval(&approval, approval.state).await?;
        let detail = format!(
            "approval {id} still waits, and expires at {:.0}: {}",
            approval.expires, approval.evidence.summary
        );
        self.alert(AlertCause::ApprovalOverdue, detail).await
    }

    pub async fn count_failed_login(&mut self) -> Result<()> {
        let Some(limit) = self.profile.failed_logins() else { return Ok(()) };
        let (name, account) = (&self.info.profile, self.info.account.as_deref().unwrap_or("its account"));
        let failures = self.manager.store.count_failed_login(name, account).await?;
        if failures >= limit.into() {
            let reason = format!("{failures} logins of {account} failed in a row");
            self.manager.store.stop_profile(name, &reason).await?;
            self.alert(AlertCause::ProfileStopped, format!("the profile {name} is stopped: {reason}"))
                .await?;
        }
        Ok(())
    }

    pub async fn meet_denial(&mut self, protocol: &str, destination: &str) -> Result<()> {
        if self.refused.len() < MAX_SEARCHED_DENIALS && self.refused.insert(destination.to_owned()) {
            self.manager.store.add_denial(&self.info.id, protocol, destination).await?;
        }
        let detail = format!("the guest was refused {protocol} to {destination}");
        let is_listed = self.alerted.len() < MAX_DENIAL_ALERTS || self.alerted.contains(&detail);
        let told =
            if is_listed { detail.clone() } else { "the guest was refused more; see the recording".into() };
        self.alert(AlertCause::EgressDenied, told).await?;
        match self.profile.on_denial {
            _ if self.inbox.state() == SessionState::Ended => Ok(()),
            OnDenial::Alert => Ok(()),
            // A set-up cannot be taken up again halfway.
            OnDenial::Freeze if self.inbox.state() != SessionState::Starting => self.freeze(detail).await,
            OnDenial::Freeze | OnDenial::End => bail!(detail),
        }
    }

    /// Cuts the network and refuses input at once. The VM is paused as soon as no input is on its way to it.
    pub async fn freeze(&mut self, reason: String) -> Result<()> {
        let Some(open) = self.inbox.freeze() else { return Ok(()) };
        self.is_frozen.send_replace(true);
        self.hurry.begin();
        *self.pass() = None;
        self.recorder.commit(EventKind::SessionFrozen { reason }).await?;
        for (_, held) in open {
            self.refuse(held, ApprovalState::Withdrawn, Some("the session was frozen".into())).await?;
        }
        self.save_state().await
    }
}

impl Session<'_> {
    pub(super) async fn pause_if_frozen(&mut self) -> Result<()> {
        if self.desk.inbox.state() == SessionState::Frozen && !std::mem::replace(&mut self.is_paused, true) {
            self.guest.machine.pause().await?;
        }
        Ok(())
    }

    pub(super) async fn resume(&mut self, by: String) -> Result<Result<(), Problem>> {
        if !std::mem::take(&mut self.is_paused) {
            return Ok(Err(Problem::conflict("the session is not frozen")));
        }
        self.desk.recorder.commit(EventKind::SessionResumed { by }).await?;
        self.guest.machine.resume().await?;
        self.desk.inbox.resume();
        self.desk.is_frozen.send_replace(false);
        self.was_cut_off = true;
        let set = self.desk.serving(start::set_clock(&self.guest.helper)).await?;
        // Frozen again meanwhile, it gets the time when it is next resumed.
        if self.desk.inbox.state() == SessionState::Frozen { Ok(Ok(())) } else { set.map(Ok) }
    }
}
