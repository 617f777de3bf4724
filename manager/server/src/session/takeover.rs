//! A person in the agent's place. Their input takes the same way as the agent's.

use anyhow::Result;
use deskgate_api::{ActionResult, ActionStatus, ApprovalState, EventKind, Takeover, Timestamp};

use super::Session;
use super::actions::result;
use super::desk::Desk;
use crate::http::Problem;

/// The recording has the rest.
const MAX_LISTED_TAKEOVERS: usize = 100;

pub(super) fn not_now(why: impl ToString) -> ActionResult {
    ActionResult { temporary: true, ..result(ActionStatus::Denied, None, why) }
}

pub(super) fn locked_out(person: &str) -> String {
    format!("{person} has taken over the session; wait until it is handed back")
}

impl Desk {
    /// The agent's action stops at its next step.
    pub async fn take_over(&mut self, by: String) -> Result<Result<(), Problem>> {
        let open = match self.inbox.take_over(&by) {
            Ok(open) => open,
            Err(why) => return Ok(Err(Problem::conflict(why))),
        };
        self.hurry.begin();
        (*self.pass(), self.has_changed_hands) = (None, true);
        self.recorder.commit(EventKind::TakenOver { by: by.clone() }).await?;
        if self.info.takeovers.len() < MAX_LISTED_TAKEOVERS {
            self.info.takeovers.push(Takeover { by: by.clone(), time: Timestamp::now() });
        }
        for (_, held) in open {
            self.refuse(held, ApprovalState::Withdrawn, Some(format!("{by} took over"))).await?;
        }
        self.save_state().await.map(Ok)
    }
}

impl Session<'_> {
    /// Leaves no key or button down for whoever is next.
    pub(super) async fn change_hands(&mut self) -> Result<()> {
        if self.desk.obstacle().is_none() && std::mem::take(&mut self.desk.has_changed_hands) {
            let _ = self.desk.serving(self.guest.input.deliver(self.gate.release_keys())).await?;
            self.let_go().await?;
            self.was_cut_off |= self.desk.hurry.is_overdue();
        }
        Ok(())
    }

    pub(super) async fn hand_back(
        &mut self,
        by: String,
        for_anyone: bool,
        note: String,
    ) -> Result<Result<(), Problem>> {
        match &self.desk.inbox.driver {
            None => return Ok(Err(Problem::conflict("nobody has taken the session over"))),
            Some(driver) if *driver != by && !for_anyone => {
                return Ok(Err(Problem::forbidden(format!("only {driver} or a reviewer can hand it back"))));
            }
            Some(_) => {}
        }
        self.desk.recorder.commit(EventKind::HandedBack { by: by.clone(), note: note.clone() }).await?;
        (self.desk.inbox.driver, self.desk.has_changed_hands) = (None, true);
        *self.desk.pass() = None;
        // Whatever the agent sends next was planned for an earlier screen.
        let news = format!("{by} had taken over, so the screen may have changed. Their note: {note}");
        self.untold_hand_back = Some(
            self.untold_hand_back
                .take()
                .map_or(news.clone(), |earlier| format!("{earlier:.4000}. Then {news}")),
        );
        Ok(Ok(()))
    }
}
