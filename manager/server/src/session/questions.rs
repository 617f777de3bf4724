//! An agent's question or hand-over, which waits in the inbox like a held step.

use anyhow::Result;
use deskgate_api::{Approval, Ask, Evidence, Question};

use super::Session;
use super::desk::What;
use crate::http::Problem;

impl Session<'_> {
    pub(super) async fn ask(
        &mut self,
        Question { text, hand_over }: Question,
    ) -> Result<Result<Approval, Problem>> {
        if let Some(person) = &self.desk.inbox.driver {
            return Ok(Err(Problem::conflict(super::takeover::locked_out(person))));
        } else if let Some(held) = self.desk.inbox.all().next() {
            return Ok(Err(Problem::waiting("the session", held.approval.id.clone())));
        }
        let (asks, summary) = match hand_over {
            true => (Ask::HandOver, "The agent hands the task to a person"),
            false => (Ask::Question, "The agent has a question"),
        };
        let evidence = Evidence {
            summary: summary.into(),
            rule: "the agent asked for a person".into(),
            reviewers: 1,
            asks: Some(asks),
            agent_note: Some(text),
            document: self.desk.reference.document.clone(),
            now: Some(self.desk.recorder.snapshot(&self.guest.screen).await?.reference()),
            ..Evidence::default()
        };
        let Ok(id) = self.desk.open_approval(What::Question, evidence.clone()).await? else {
            return Ok(Err(Problem::conflict(super::actions::FROZEN)));
        };
        self.desk.publish(&id, evidence, Vec::new()).await?;
        Ok(self
            .desk
            .inbox
            .held(&id)
            .map(|held| held.approval.clone())
            .ok_or_else(|| Problem::conflict("it was withdrawn")))
    }
}
