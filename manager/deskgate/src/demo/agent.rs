//! The demo's scripted agent. It holds an agent's token, and uses nothing but the HTTP API.

use anyhow::{Result, bail};
use deskgate_api::{Action, ActionBatch, ActionResult, ActionStatus, Approval};
use deskgate_client::Client;

pub struct Agent {
    pub client: Client,
    pub session: String,
}

impl Agent {
    /// Stops at an action that is held, and gives the id of its approval.
    pub async fn run(&self, actions: Vec<Action>, note: &str) -> Result<Option<String>> {
        for action in actions {
            println!("  agent: {action}");
            let note = Some(note.to_owned()).filter(|note| !note.is_empty());
            let batch = ActionBatch { actions: vec![action], note, ..ActionBatch::default() };
            match self.client.act_batch(&self.session, &batch).await?.remove(0) {
                ActionResult { status: ActionStatus::Done, .. } => {}
                ActionResult { status: ActionStatus::Held, approval, .. } => return Ok(approval),
                other => bail!(deskgate_api::visible(&other.for_agent())),
            }
        }
        Ok(None)
    }

    pub async fn wait_for(&self, approval: &str) -> Result<Approval> {
        loop {
            let approval = self.client.wait_for_approval(approval, 30).await?;
            if approval.is_settled() {
                return Ok(approval);
            }
        }
    }
}
