//! A session, driven as an agent would drive it.

use std::sync::atomic::{AtomicU32, Ordering};

use deskgate_api::*;
use deskgate_client::Client;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::{Manager, eventually};

pub struct Desktop {
    pub id: String,
    pub agent: Client,
    pub agent_token: String,
    pub operator: Client,
    pub reviewer: Client,
}

/// From a JSON list, as an outside program would send it.
pub fn actions(list: Value) -> Vec<Action> {
    serde_json::from_value(list).unwrap()
}

impl Desktop {
    pub async fn start(manager: &Manager, profile: &str) -> Self {
        Self::start_as(
            manager,
            &manager.operator,
            NewSession { profile: profile.into(), task: "a test".into(), ..Default::default() },
        )
        .await
    }

    pub async fn start_as(manager: &Manager, starter: &Client, new: NewSession) -> Self {
        let StartedSession { session, agent_token } = starter.start_session(&new).await.unwrap();
        Self {
            id: session.id,
            agent: starter.with_token(&agent_token),
            agent_token,
            operator: manager.operator.clone(),
            reviewer: manager.reviewer.clone(),
        }
    }

    pub async fn start_procedure(manager: &Manager, profile: &str, name: &str, values: Value) -> Self {
        let new = serde_json::json!({"profile": profile, "procedure": name, "values": values});
        Self::start_as(manager, &manager.operator, serde_json::from_value(new).unwrap()).await
    }

    pub async fn end(&self) -> Session {
        self.operator.end_session(&self.id).await.unwrap()
    }

    /// Waits for the session to end by itself.
    pub async fn end_reason(&self) -> String {
        eventually("the end", async || self.operator.session(&self.id).await.unwrap().end_reason).await
    }

    /// Waits for what came of its posting.
    pub async fn posting(&self) -> String {
        eventually("the outcome", async || self.agent.session(&self.id).await.unwrap().posting)
            .await
            .describe()
    }

    pub async fn alerts(&self) -> Vec<String> {
        let alerts = self.operator.alerts().await.unwrap().into_iter().rev();
        alerts.filter(|alert| alert.session == self.id).map(|alert| alert.detail).collect()
    }

    pub fn recording_path(&self) -> std::path::PathBuf {
        deskgate_recordings::installation_home().unwrap().join(format!("recordings/{}.dgrec", self.id))
    }

    /// Its events as text. The recording itself is compressed, so a search of it would find nothing.
    pub async fn recorded_text(&self) -> Vec<u8> {
        self.operator.export(&self.id, ExportFormat::Jsonl, None).await.unwrap()
    }

    /// What `deskgate verify` says of its recording.
    pub fn verified(&self) -> String {
        let output = crate::deskgate(&["verify"]).arg(self.recording_path()).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    pub async fn events(&self) -> Vec<EventKind> {
        self.operator.events(&self.id).await.unwrap().into_iter().map(|event| event.kind).collect()
    }

    /// The first result that is not `done`, or else the last.
    pub async fn attempt(&self, actions: Vec<Action>) -> ActionResult {
        let mut results = self.agent.act(&self.id, actions).await.unwrap();
        results.swap_remove(
            results
                .iter()
                .position(|result| result.status != ActionStatus::Done)
                .unwrap_or(results.len() - 1),
        )
    }

    pub async fn run(&self, actions: Vec<Action>) {
        let result = self.attempt(actions.clone()).await;
        if let Some(id) = &result.approval {
            let Evidence { summary, rule, target, .. } = self.approval(id).await.evidence;
            panic!("{actions:?} was held at {summary:?} on {target:?}: {rule}");
        }
        assert_eq!(result, ActionStatus::Done.into(), "{actions:?}");
    }

    /// Gives the approval, once it has its evidence.
    pub async fn hold(&self, actions: Vec<Action>) -> Approval {
        let result = self.attempt(actions).await;
        assert_eq!(result.status, ActionStatus::Held, "{result:?}");
        self.approval(&result.approval.unwrap()).await
    }

    pub async fn approval(&self, id: &str) -> Approval {
        eventually("the evidence", async || {
            Some(self.reviewer.approval(id).await.unwrap())
                .filter(|approval| approval.state != ApprovalState::Preparing)
        })
        .await
    }

    pub async fn approvals(&self, state: Option<ApprovalState>) -> Vec<Approval> {
        let all = self.reviewer.approvals(state).await.unwrap();
        all.into_iter().filter(|approval| approval.session == self.id).collect()
    }

    pub async fn next_pending(&self) -> Approval {
        eventually("an approval", async || self.approvals(Some(ApprovalState::Pending)).await.pop()).await
    }

    pub async fn decide_as(
        &self,
        reviewer: &Client,
        approval: &Approval,
        approve: bool,
    ) -> deskgate_client::Result<Approval> {
        let reason = (!approve).then(|| "the count is wrong".to_owned());
        reviewer
            .decide(
                &approval.id,
                &Decision { approve, evidence_digest: approval.evidence_digest.clone(), reason },
            )
            .await
    }

    pub async fn approve(&self, approval: &Approval) {
        let decided = self.decide_as(&self.reviewer, approval, true).await.unwrap();
        assert_eq!((decided.state, decided.outcome), (ApprovalState::Approved, Some(Outcome::Done)));
    }

    pub async fn reject(&self, approval: &Approval) {
        assert_eq!(
            self.decide_as(&self.reviewer, approval, false).await.unwrap().state,
            ApprovalState::Rejected
        );
    }

    /// Sends 40 calls that wait for the screen to settle, and returns once one finds no room.
    pub async fn fill_queue(
        &self,
        settle_seconds: f64,
    ) -> JoinSet<deskgate_client::Result<Vec<ActionResult>>> {
        let mut waiting = JoinSet::new();
        for _ in 0..40 {
            let (agent, id) = (self.agent.clone(), self.id.clone());
            let settle = ActionBatch { settle_seconds: Some(settle_seconds), ..ActionBatch::default() };
            waiting.spawn(async move { agent.act_batch(&id, &settle).await });
        }
        assert_eq!(crate::refusal(waiting.join_next().await.unwrap().unwrap()), 503);
        waiting
    }

    pub async fn elements(&self) -> Vec<Element> {
        eventually("the elements", async || self.agent.elements(&self.id).await.ok()).await
    }

    pub async fn find(&self, role: &str, name: &str) -> Rect {
        let is_wanted = |element: &Element| element.role == role && element.name == name;
        eventually(&format!("the {role} {name}"), async || self.elements().await.into_iter().find(is_wanted))
            .await
            .bounds
    }

    /// The action that clicks it.
    pub async fn on(&self, role: &str, name: &str, count: u8) -> Vec<Action> {
        vec![Action::click(self.find(role, name).await.centre(), count)]
    }

    pub async fn click(&self, role: &str, name: &str, count: u8) {
        self.run(self.on(role, name, count).await).await;
    }

    pub async fn fill(&self, label: &str, text: &str) {
        self.run(
            [self.on("text", label, 1).await, vec![Action::key("ctrl+a"), Action::type_text(text)]].concat(),
        )
        .await;
    }

    /// From Tryton's list of shipments.
    pub async fn open_shipment(&self, number: &str) {
        self.click("cell", number, 2).await;
        // On a crowded host, GTK can take a double click for two single ones.
        if self.elements().await.iter().any(|element| element.role == "cell" && element.name == number) {
            self.run(vec![Action::key("ctrl+l")]).await;
        }
        self.find("button", "Receive").await;
    }

    pub async fn set_quantity(&self, product: &str, quantity: &str) {
        self.click("cell", product, 2).await;
        self.fill("Quantity", &format!("{quantity}\n")).await;
        self.find("cell", &format!("{quantity} u")).await;
    }

    /// Gives the value as it reads back. Whatever is held on the way is approved.
    pub async fn set(&self, target: Selector, value: &str) -> String {
        loop {
            match self.attempt(vec![Action::set(target.clone(), value)]).await {
                ActionResult { status: ActionStatus::Done, value: Some(value), .. } => return value,
                ActionResult { approval: Some(id), unfinished: true, .. } => {
                    self.approve(&self.approval(&id).await).await
                }
                other => panic!("{target}: {other:?}"),
            }
        }
    }

    /// Waits until its procedure is held, has stopped or is done. A hold for `seen` is passed over.
    pub async fn procedure(&self, seen: Option<&str>) -> ProcedureRun {
        loop {
            let run = self.agent.wait_for_procedure(&self.id, 60, seen).await.unwrap();
            if !run.is_under_way() || (run.state == ProcedureState::Held && run.approval.as_deref() != seen) {
                return run;
            }
        }
    }

    /// The approval that its procedure comes to.
    pub async fn held_procedure(&self) -> Approval {
        let run = self.procedure(None).await;
        assert_eq!(run.state, ProcedureState::Held, "{}", run.describe());
        self.approval(&run.approval.unwrap()).await
    }

    /// Approves, and sees the procedure through with no further approval.
    pub async fn finish_procedure(&self, approval: &Approval) {
        self.approve(approval).await;
        let run = self.procedure(Some(&approval.id)).await;
        assert_eq!(run.state, ProcedureState::Done, "{}", run.describe());
    }

    /// What `deskgate procedure learn` makes of it, with these flags.
    pub fn learn(&self, flags: &[&str]) -> String {
        let learned =
            crate::deskgate(&["procedure", "learn"]).arg(self.recording_path()).args(flags).output().unwrap();
        assert!(learned.status.success(), "{}", String::from_utf8_lossy(&learned.stderr));
        String::from_utf8(learned.stdout).unwrap()
    }

    /// Starts a script in the workbench's terminal, and gives the name of the file that its output will be in.
    pub async fn start_script(&self, script: &str) -> String {
        static SCRIPTS: AtomicU32 = AtomicU32::new(0);
        let name = format!("script{}", SCRIPTS.fetch_add(1, Ordering::Relaxed));
        let wrapped = format!("{{\n{script}\n}} >/tmp/{name} 2>&1; mv /tmp/{name} ~/outbox\n");
        self.agent.put_file(&self.id, &name, wrapped.into()).await.unwrap();
        // If the script's request is quick, the action is already answered as held.
        let typed = self.attempt(vec![Action::type_text(&format!("bash inbox/{name} &\n"))]).await;
        assert!(matches!(typed.status, ActionStatus::Done | ActionStatus::Held), "{typed:?}");
        name
    }

    pub async fn try_output(&self, name: &str) -> Option<String> {
        self.agent
            .get_file(&self.id, name)
            .await
            .ok()
            .map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    pub async fn output(&self, name: &str) -> String {
        eventually("a script's output", async || self.try_output(name).await).await
    }

    /// What `cat` in the workbench's terminal receives from these actions, which must end a line.
    pub async fn received(&self, actions: Vec<Action>) -> String {
        self.run(vec![Action::type_text("rm -f outbox/typed; cat >/tmp/typed; mv /tmp/typed outbox\n")])
            .await;
        self.run([actions, vec![Action::key("ctrl+d")]].concat()).await;
        self.output("typed").await
    }

    pub async fn shell(&self, script: &str) -> String {
        self.output(&self.start_script(script).await).await
    }
}
