//! A fake recording and store. Each entry takes time, so a crash can come between any two.

use deskgate_api::{Timestamp, Write};
use deskgate_gate::stored::NO_KNOWN_RECORD;
use deskgate_session::Ending;
use deskgate_session::journal::{Entry, History, Journal, Query};

use crate::world::{FiledWrite, World, take};

pub struct FakeJournal {
    pub world: World,
    pub session: usize,
}

impl Journal for FakeJournal {
    fn now(&self) -> Timestamp {
        self.world.now()
    }

    async fn write(&mut self, entry: Entry) -> Result<(), Ending> {
        take(1).await;
        let (session, facts) = (self.session, &mut *self.world.facts());
        let (desktop, store) = (&mut facts.desktops[session], &mut facts.store);
        desktop.has_journal_failed |= desktop.entries_until_failure == Some(0);
        desktop.entries_until_failure = desktop.entries_until_failure.map(|left| left.saturating_sub(1));
        match entry {
            _ if desktop.has_journal_failed => return Err(Ending::because("the disk is full")),
            Entry::Commit(event) => desktop.recording.push(event),
            Entry::NewApproval(approval) => _ = store.approvals.insert(approval.id.clone(), *approval),
            Entry::Approval(approval, from) => match store.approvals.get_mut(&approval.id) {
                Some(stored) if stored.state == from => *stored = *approval,
                _ => return Err(Ending::because("the approval is not as expected")),
            },
            Entry::Alert(alert) => store.alerts.push(alert),
            Entry::Writes(ticket, writes) => {
                store.writes.extend(writes.into_iter().map(|(write, subjects)| FiledWrite {
                    request: (session, ticket),
                    write,
                    subjects,
                    is_reviewed: false,
                }))
            }
            Entry::Answer(ticket, outcome, time) => {
                for filed in store.writes.iter_mut().filter(|filed| filed.request == (session, ticket)) {
                    (filed.write.outcome, filed.write.answered) = (Some(outcome), Some(time));
                }
            }
            Entry::Reviewed(_, time) => {
                store.writes.iter_mut().for_each(|filed| filed.is_reviewed |= filed.write.time <= time)
            }
            Entry::Unlock(ticket) => _ = store.locks.remove(&(session, ticket)),
            Entry::Note(_)
            | Entry::Session(_)
            | Entry::Denial { .. }
            | Entry::LoginAttempted
            | Entry::Assigned { .. }
            | Entry::SetUpDone => {}
        }
        Ok(())
    }

    /// There is one record, so any lock is a lock on it.
    async fn look_up(&mut self, query: Query) -> Result<History, Ending> {
        take(1).await;
        let (session, store) = (self.session, &mut self.world.facts().store);
        let mut history = History { is_locked: !store.locks.is_empty(), ..History::default() };
        let (lock, groups) = match query {
            Query::WithdrawIfLocked(ticket) => {
                store.writes.retain(|filed| !history.is_locked || filed.request != (session, ticket));
                return Ok(history);
            }
            Query::Writes { lock, subjects, .. } => (lock, subjects),
        };
        history.is_locked &= lock.is_some();
        store
            .locks
            .extend(lock.filter(|_| !history.is_locked).map(|ticket| ((session, ticket), groups[0].clone())));
        let writes = |is_wanted: &dyn Fn(&FiledWrite) -> bool| -> Vec<Write> {
            store.writes.iter().filter(|filed| is_wanted(filed)).map(|filed| filed.write.clone()).collect()
        };
        for group in groups.iter().take_while(|group| !group.is_empty()) {
            history.writes.push(writes(&|filed| {
                filed.subjects.iter().any(|own| own == NO_KNOWN_RECORD || group.contains(own))
            }));
        }
        history.unreviewed = writes(&|filed| filed.request.0 == session && !filed.is_reviewed);
        Ok(history)
    }
}
