//! The demo's scripted agent. It holds an agent's token, and uses nothing but the HTTP API.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use deskgate_api::{Action, ActionBatch, ActionResult, ActionStatus, Approval, Point};
use deskgate_client::Client;

const FIND_LIMIT: Duration = Duration::from_secs(120);

pub struct Agent {
    pub client: Client,
    pub session: String,
}

impl Agent {
    /// Gives the id of the approval that this click waits for.
    pub async fn click_to_post(&self, button: &str, note: &str) -> Result<String> {
        let actions = vec![Action::click(self.find("button", button).await?, 1)];
        let batch = ActionBatch { actions, note: Some(note.into()), ..ActionBatch::default() };
        match self.client.act_batch(&self.session, &batch).await?.pop() {
            Some(ActionResult { status: ActionStatus::Held, approval: Some(approval), .. }) => Ok(approval),
            other => anyhow::bail!("the click on {button} was not held: {other:?}"),
        }
    }

    pub async fn wait_for(&self, approval: &str) -> Result<Approval> {
        loop {
            let approval = self.client.wait_for_approval(approval, 30).await?;
            if approval.is_settled() {
                return Ok(approval);
            }
        }
    }

    pub async fn click(&self, role: &str, name: &str, count: u8) -> Result<()> {
        self.run(vec![Action::click(self.find(role, name).await?, count)]).await
    }

    pub async fn fill(&self, label: &str, text: &str) -> Result<()> {
        self.run(vec![
            Action::click(self.find("text", label).await?, 1),
            Action::key("ctrl+a"),
            Action::type_text(text),
        ])
        .await
    }

    pub async fn run(&self, actions: Vec<Action>) -> Result<()> {
        for (action, result) in actions.iter().zip(self.client.act(&self.session, actions.clone()).await?) {
            ensure!(
                result.status == ActionStatus::Done,
                "“{action}” was {}: {}",
                result.status,
                result.error.unwrap_or_default()
            );
        }
        Ok(())
    }

    pub async fn find(&self, role: &str, name: &str) -> Result<Point> {
        let search = async {
            loop {
                // The guest's report fails while a window is being built or torn down.
                let elements =
                    self.client.elements(&self.session).await.or_else(|error| {
                        if error.status() == Some(502) { Ok(Vec::new()) } else { Err(error) }
                    })?;
                match elements.iter().find(|element| element.role == role && element.name == name) {
                    Some(element) => return Ok(element.bounds.centre()),
                    None => tokio::time::sleep(Duration::from_millis(200)).await,
                }
            }
        };
        tokio::time::timeout(FIND_LIMIT, search)
            .await
            .with_context(|| format!("no {role} {name:?} appeared"))?
    }
}
