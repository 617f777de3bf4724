//! The demo's ERP and manager, and the calls that every measurement makes.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use deskgate_api::{Action, ActionStatus, Approval, Decision, NewSession, Role, Timestamp};
use deskgate_bench::numbers;
use deskgate_client::Client;
use deskgate_server::profiles;
use serde_json::json;

use crate::demo::backend::Backend;
use crate::demo::erp::Erp;
use crate::demo::site::Demo;

/// The ERP's client, with the baselines' tools and a way to run them.
pub const IMAGE: &str = "bench";
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Rig<'a> {
    pub demo: &'a Demo,
    pub erp: &'a Erp,
    pub rounds: usize,
    pub operator: Client,
    pub reviewer: Client,
}

/// A session, with its agent's client.
pub struct Desk {
    pub id: String,
    pub agent: Client,
}

pub async fn eventually<T>(
    what: &str,
    pause: Duration,
    mut ask: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    let wait = async {
        loop {
            match ask().await? {
                Some(found) => return Ok(found),
                None => tokio::time::sleep(pause).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.with_context(|| format!("gave up waiting for {what}"))?
}

impl<'a> Rig<'a> {
    pub async fn new(demo: &'a Demo, rounds: usize) -> Result<Self> {
        let Backend::Tryton(erp, _) = &demo.backend else { bail!("the benchmark needs Tryton") };
        let client = async |role: Role| {
            anyhow::Ok(Client::new(&demo.url, &demo.token(role, &format!("bench-{role}")).await?)?)
        };
        Ok(Self {
            demo,
            erp,
            rounds,
            operator: client(Role::Operator).await?,
            reviewer: client(Role::Reviewer).await?,
        })
    }

    /// They take the place of all others.
    pub async fn offer(&self, offered: &[(&str, String)]) -> Result<()> {
        let folder = &self.demo.folder;
        for name in self.demo.manager.catalog.profiles().keys() {
            std::fs::remove_file(folder.join(format!("{name}.toml")))?;
        }
        offered
            .iter()
            .try_for_each(|(name, text)| std::fs::write(folder.join(format!("{name}.toml")), text))?;
        self.demo.manager.set_profiles(profiles::load_folder(folder)?).await
    }

    /// The stock profile as `gated`, and the same with no rules as `ungated`, both on [`IMAGE`].
    pub async fn offer_receipts(&self) -> Result<()> {
        let gated = self
            .demo
            .backend
            .profile("goods-receipt")?
            .replace("image = \"goods-receipt\"", &format!("image = '{IMAGE}'"));
        // A spare would be made in the middle of a measurement.
        let gated = format!("warm.clones = 0\n{gated}");
        let mut is_rule = false;
        let is_kept = |line: &&str| {
            if line.starts_with('[') {
                is_rule =
                    ["screen", "wire"].iter().any(|table| line.trim_start_matches('[').starts_with(table));
            }
            !is_rule
        };
        let ungated =
            format!("ungated = true\n{}", gated.split_inclusive('\n').filter(is_kept).collect::<String>());
        self.offer(&[("gated", gated), ("ungated", ungated)]).await
    }

    pub async fn start(&self, profile: &str) -> Result<Desk> {
        let started = self
            .operator
            .start_session(&NewSession { profile: profile.into(), ..NewSession::default() })
            .await?;
        Ok(Desk { id: started.session.id, agent: self.operator.with_token(&started.agent_token) })
    }

    pub async fn end(&self, desk: Desk) -> Result<()> {
        Ok(self.operator.end_session(&desk.id).await.map(drop)?)
    }

    /// A copy of the demo's first shipment, which comes to the top of the list. Gives its number.
    pub async fn new_draft(&self) -> Result<String> {
        let (model, context) = ("stock.shipment.in", json!({"company": 1}));
        let first = self
            .erp
            .call(&format!("{model}.search"), json!([[["number", "=", "IN-1041"]], 0, 1, null, context]))
            .await?;
        let copy = self.erp.call(&format!("{model}.copy"), json!([first, {}, context])).await?;
        let read = self.erp.call(&format!("{model}.read"), json!([copy, ["number"], context])).await?;
        Ok(read[0]["number"].as_str().context("the copy has no number")?.to_owned())
    }

    /// Returns once it has its evidence.
    pub async fn evidence_of(&self, approval: &str) -> Result<Approval> {
        eventually("the evidence", Duration::ZERO, async || {
            Ok(Some(self.reviewer.approval(approval).await?)
                .filter(|approval| !approval.evidence_digest.is_empty()))
        })
        .await
    }

    pub async fn approve(&self, approval: &Approval) -> Result<()> {
        let decision =
            Decision { approve: true, evidence_digest: approval.evidence_digest.clone(), reason: None };
        let decided = self.reviewer.decide(&approval.id, &decision).await?;
        ensure!(
            decided.has_run(),
            "the approval is {}: {}",
            decided.state,
            decided.reason.unwrap_or_default()
        );
        Ok(())
    }
}

impl Desk {
    pub async fn run(&self, action: Action) -> Result<()> {
        let result = self.agent.act(&self.id, vec![action]).await?.remove(0);
        ensure!(result.status == ActionStatus::Done, deskgate_api::visible(&result.for_agent()));
        Ok(())
    }

    /// Runs a script in the guest that prints seconds, and gives them as milliseconds.
    pub async fn times_of(&self, script: &str) -> Result<Vec<f64>> {
        let name = format!("script{}", Timestamp::now().as_millisecond());
        let wrapped = format!("TIMEFORMAT=%R; {{\n{script}\n}} >/tmp/{name} 2>&1; mv /tmp/{name} ~/outbox\n");
        self.agent.put_file(&self.id, &name, wrapped.into()).await?;
        // Asking takes the guest's time, so it is done seldom.
        let output = eventually("a script", Duration::from_secs(2), async || {
            Ok(self.agent.get_file(&self.id, &name).await.ok())
        })
        .await?;
        Ok(numbers(&String::from_utf8_lossy(&output))?.iter().map(|seconds| seconds * 1e3).collect())
    }
}
