//! A session's entries, written to its recording and to the store.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use deskgate_api::{EventKind, LedgerFact, Session, Timestamp, visible};
use deskgate_desktop::Screen;
use deskgate_gate::profile::Profile;
use deskgate_gate::stored::NO_KNOWN_RECORD;
use deskgate_gateway::ANSWER_LIMIT;
use deskgate_session::Ending;
use deskgate_session::gateway::Ticket;
use deskgate_session::journal::{Entry, History, Journal, Query};

use super::faint_watch::FaintWatch;
use super::limits::ending;
use super::view::View;
use crate::recorder::Recorder;
use crate::services::Services;

pub struct HostJournal {
    pub recorder: Recorder,
    services: Arc<Services>,
    screen: Screen,
    faint: FaintWatch,
    /// As it was when it began.
    session: Session,
    /// It tells apart hosts whose records have the same names.
    erp: String,
    erp_host: Option<String>,
    /// A standby session reloads its screen for its task, so only others' later writes are news to it.
    refreshes: bool,
    began: (Timestamp, Instant),
    /// A secret has been typed, and the set-up has not finished since.
    is_logging_in: bool,
}

fn erp_of(team: &str, host: &Option<String>) -> String {
    host.as_ref().map(|host| format!("{team} {host}")).unwrap_or_default()
}

impl HostJournal {
    pub fn new(
        services: Arc<Services>,
        view: &View,
        session: Session,
        team: &str,
        profile: &Profile,
    ) -> Self {
        let erp_host = profile.egress().map(|egress| egress.host.to_string());
        Self {
            recorder: view.recorder.clone(),
            services,
            screen: view.screen.clone(),
            faint: view.faint.clone(),
            session,
            erp: erp_of(team, &erp_host),
            erp_host,
            refreshes: profile.logged_in().is_some_and(|logged_in| !logged_in.refresh.is_empty()),
            began: (Timestamp::now(), Instant::now()),
            is_logging_in: false,
        }
    }

    /// What the store calls the request with this ticket.
    fn request(&self, ticket: Ticket) -> String {
        format!("{} {ticket}", self.session.id)
    }

    fn account(&self) -> &str {
        self.session.account.as_deref().unwrap_or("its account")
    }

    /// Call it after a set-up that did not finish. Gives the alert, if that stops the profile.
    pub async fn count_failed_login(&self, profile: &Profile) -> Result<Option<String>> {
        let Some(limit) = profile.failed_logins().filter(|_| self.is_logging_in) else { return Ok(None) };
        let (store, name, account) = (&self.services.store, &self.session.profile, self.account());
        let failures = store.count_failed_login(name, account).await?;
        if failures < limit.into() {
            return Ok(None);
        }
        let reason = format!("{failures} logins of {account} failed in a row");
        store.stop_profile(name, &reason).await?;
        Ok(Some(format!("the profile {name} is stopped: {reason}")))
    }

    fn count(&self, event: &EventKind) {
        let (metrics, session) = (&self.services.metrics, &self.session.id);
        match event {
            EventKind::ApprovalClosed { approval, state, .. } => {
                metrics.count("approval", state.as_str());
                tracing::info!(session, approval, %state, "an approval closed");
            }
            EventKind::Alert { cause, detail } => {
                metrics.count("alert", cause.as_str());
                tracing::warn!(session, "{}", visible(detail));
            }
            EventKind::Posting { posting, .. } => metrics.count("posting", posting.state.as_str()),
            _ => {}
        }
    }

    async fn try_write(&mut self, entry: Entry) -> Result<()> {
        let (store, erp) = (&self.services.store, &self.erp);
        let is_watched = matches!(entry, Entry::Session(_) | Entry::Approval(..) | Entry::Alert(_));
        match entry {
            Entry::Note(event @ EventKind::Sql { .. }) => self.recorder.jot(event).await?,
            Entry::Note(event) => self.recorder.note(event).await?,
            Entry::Commit(event) => {
                self.count(&event);
                self.recorder.commit(event).await?
            }
            Entry::Session(session) => store.update_session(&session).await?,
            Entry::NewApproval(approval) => store.create_approval(&approval).await?,
            Entry::Approval(approval, from) => {
                let was_as_expected = store.update_approval(&approval, from).await?;
                ensure!(was_as_expected, "approval {} was changed behind the session's back", approval.id);
            }
            Entry::Alert(alert) => store.add_alert(&alert).await?,
            Entry::Denial { protocol, destination } => {
                store.add_denial(&self.session.id, &protocol, &destination).await?
            }
            Entry::Writes(ticket, writes) => store.add_writes(erp, &self.request(ticket), &writes).await?,
            Entry::Answer(ticket, outcome, time) => {
                store.answer_writes(&self.request(ticket), outcome, time).await?
            }
            Entry::Reviewed(subjects, time) => store.mark_reviewed(erp, &subjects, time).await?,
            Entry::Unlock(ticket) => store.unlock(&self.request(ticket)).await?,
            Entry::LoginAttempted => self.is_logging_in = true,
            Entry::SetUpDone if std::mem::take(&mut self.is_logging_in) => {
                store.forget_failed_logins(&self.session.profile, self.account()).await?
            }
            Entry::SetUpDone => {}
            Entry::Assigned { team, by } => {
                self.erp = erp_of(&team, &self.erp_host);
                if self.refreshes {
                    self.session.created = Timestamp::now();
                }
                let session = self.session.id.clone();
                self.services.archive.enter(LedgerFact::SessionAssigned { session, team, by }).await?;
            }
        }
        if is_watched {
            self.services.changed();
        }
        Ok(())
    }

    async fn try_look_up(&self, query: Query) -> Result<History> {
        let (store, erp, mut history) = (&self.services.store, &self.erp, History::default());
        match query {
            Query::WithdrawIfLocked(ticket) => {
                history.is_locked = store.withdraw_if_locked(erp, &self.request(ticket)).await?
            }
            Query::Writes { lock, subjects, is_for_evidence, takes_screenshot } => {
                if let Some((ticket, subjects)) = lock.zip(subjects.first()) {
                    let expires = Timestamp::now() + 2 * ANSWER_LIMIT;
                    history.is_locked = !store.lock(erp, &self.request(ticket), subjects, expires).await?;
                }
                for group in subjects.iter().take_while(|group| !group.is_empty()) {
                    history
                        .writes
                        .push(store.writes_to(erp, group, NO_KNOWN_RECORD, self.session.created).await?);
                }
                history.unreviewed = store.unreviewed_writes(&self.session.id).await?;
                if is_for_evidence {
                    history.faint_texts = self.faint.findings().await;
                }
                if takes_screenshot {
                    history.screenshot = Some(self.recorder.snapshot(&self.screen).await?.reference());
                }
            }
        }
        Ok(history)
    }
}

impl Journal for HostJournal {
    /// Setting the host's clock back must not make a pass or an approval last longer.
    fn now(&self) -> Timestamp {
        Timestamp::now().max(self.began.0 + self.began.1.elapsed())
    }

    async fn write(&mut self, entry: Entry) -> Result<(), Ending> {
        self.try_write(entry).await.map_err(ending)
    }

    async fn look_up(&mut self, query: Query) -> Result<History, Ending> {
        self.try_look_up(query).await.map_err(ending)
    }
}
