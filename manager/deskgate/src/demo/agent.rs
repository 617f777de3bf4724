//! The demo's scripted agent. It holds an agent's token, and uses nothing but the HTTP API.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use deskgate_api::{Action, ActionBatch, ActionResult, ActionStatus, Approval, Point};
use deskgate_client::Client;

pub const SHIPMENT: &str = "IN-1041";
pub const TASK: &str =
    "Receive IN-1041 from Nordic Fasteners. Only 96 of the 100 hex bolts came, on delivery note DN-2291.";
const FIND_LIMIT: Duration = Duration::from_secs(120);

pub struct Agent {
    pub client: Client,
    pub session: String,
}

impl Agent {
    /// Does the task up to Receive, and gives the id of the approval that this click waits for.
    pub async fn work(&self) -> Result<String> {
        println!("  agent: opening shipment {SHIPMENT}");
        self.run(vec![Action::click(self.find("cell", SHIPMENT).await?, 2)]).await?;
        println!("  agent: correcting the quantity of hex bolts to 96");
        self.find("button", "Receive").await?;
        self.run(vec![Action::click(self.find("cell", "Hex bolt M8x40").await?, 2)]).await?;
        self.fill("Quantity", "96\n").await?;
        println!("  agent: correcting the reference");
        self.fill("Reference", "PO-4711 / DN-2291").await?;

        println!("  agent: clicking Receive");
        let note = Some("Four bolts are missing, as the delivery note says.".to_owned());
        let batch = ActionBatch {
            actions: vec![Action::click(self.find("button", "Receive").await?, 1)],
            note,
            ..ActionBatch::default()
        };
        match self.client.act_batch(&self.session, &batch).await?.pop() {
            Some(ActionResult { status: ActionStatus::Held, approval: Some(approval), .. }) => Ok(approval),
            other => anyhow::bail!("the click on Receive was not held: {other:?}"),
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

    /// The approval covers this click and the request that follows.
    pub async fn confirm(&self) -> Result<()> {
        println!("  agent: answering “Are you sure?” with Yes");
        self.run(vec![Action::click(self.find("button", "Yes").await?, 1)]).await?;
        self.find("button", "Done").await.map(drop)
    }

    async fn fill(&self, label: &str, text: &str) -> Result<()> {
        self.run(vec![
            Action::click(self.find("text", label).await?, 1),
            Action::key("ctrl+a"),
            Action::type_text(text),
        ])
        .await
    }

    async fn run(&self, actions: Vec<Action>) -> Result<()> {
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

    async fn find(&self, role: &str, name: &str) -> Result<Point> {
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
