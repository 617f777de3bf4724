//! Seeing and deciding approvals at a terminal.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use deskgate_api::{Approval, ApprovalState, Decision, Evidence, Moment, Question, visible};
use deskgate_client::Client;

use super::command::{Exit, Output, Run, Usage};
use crate::output::save;

/// The longest that the manager keeps one call waiting.
const LONG_POLL: Duration = Duration::from_secs(60);

fn standing(approval: &Approval) -> String {
    let because = approval.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let parked = approval
        .awaits_use()
        .then(|| "; it is parked, and its job runs again once it is approved".to_owned());
    let outcome =
        approval.outcome.map(|outcome| format!("; its outcome is {outcome}")).or(parked).unwrap_or_default();
    let rest = approval.rest.as_ref().map(|rest| {
        let cause = rest.approval.as_ref().map(|id| format!("approval {id}")).or(rest.error.clone());
        format!("; what followed it is {}: {}", rest.status, cause.unwrap_or_default())
    });
    let posting =
        approval.posting.as_ref().map(|posting| format!(". {}", posting.describe())).unwrap_or_default();
    format!(
        "Approval {} is {}{because}{outcome}{}{posting}",
        approval.id,
        approval.state,
        rest.unwrap_or_default()
    )
}

fn evidence_lines(approval: &Approval) -> Vec<String> {
    let Evidence { summary, rule, fields, request, writes, warnings, agent_note, .. } = &approval.evidence;
    let mut lines = vec![summary.clone(), format!("Held because: {rule}")];
    lines.extend(
        approval.evidence.route.iter().map(|route| format!("For: {}", route.describe(approval.escalated))),
    );
    lines.extend(approval.evidence.covered_actions());
    lines.extend(warnings.iter().map(|warning| format!("Warning: {warning}")));
    lines.extend(approval.evidence.faint_texts.iter().map(deskgate_api::FaintText::describe));
    lines.extend(
        approval.evidence.document.iter().map(|document| format!("Source document: {}", document.name)),
    );
    for (field, check) in
        fields.iter().filter_map(|field| Some((field, field.check.as_ref().filter(|check| !check.matches)?)))
    {
        let row = field.row.as_ref().map(|row| format!("{row}: ")).unwrap_or_default();
        lines.push(format!(
            "! {row}{} is {}, expected {}",
            field.label,
            field.after.as_deref().unwrap_or("not there"),
            check.expected
        ));
    }
    let matching =
        fields.iter().filter(|field| field.check.as_ref().is_some_and(|check| check.matches)).count();
    lines.extend((matching > 0).then(|| format!("Values as the operator expects: {matching}")));
    for is_changed in [true, false] {
        lines.extend(fields.iter().filter(|field| field.is_changed() == is_changed).map(|field| {
            let [before, after] =
                [&field.before, &field.after].map(|value| value.as_deref().unwrap_or("(none)"));
            let row = field.row.as_ref().map(|row| format!("{row}: ")).unwrap_or_default();
            let label = if field.label.is_empty() { "(no label)" } else { &field.label };
            match is_changed {
                true => format!("* {row}{label}: {before} → {after}  [{}]", field.source),
                false => format!("  {row}{label}: {after}"),
            }
        }));
    }
    lines.extend(writes.iter().map(deskgate_api::Write::describe));
    for request in request.iter() {
        lines.push(format!("Request: {} {}", request.method, request.path));
        lines.extend(request.calls.iter().map(|call| format!("  {} {}", call.method, call.params)));
        lines.extend(request.body.iter().map(|body| format!("  {body}")));
    }
    lines.extend(agent_note.iter().map(|note| format!("The agent's own words, unverified: {note}")));
    lines.extend([format!("Digest: {}", approval.evidence_digest), standing(approval)]);
    lines
}

fn exit_for(approval: &Approval) -> Exit {
    match approval.state {
        _ if approval.has_run() => approval.rest.as_ref().map_or(Exit::Done, Exit::after),
        ApprovalState::Approved if approval.awaits_use() => Exit::Done,
        _ if !approval.is_settled() || approval.replaced_by.is_some() => Exit::Held,
        ApprovalState::Approved => Exit::Failed,
        _ => Exit::Denied,
    }
}

#[derive(Args)]
pub struct List {
    /// Includes closed approvals
    #[arg(long)]
    all: bool,
}

impl Run for List {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        // Whoever looks into the inbox counts as connected. An agent does not.
        let _ = client.announce(None).await;
        for approval in client.approvals(Some(ApprovalState::Preparing)).await?.iter().filter(|_| !self.all) {
            eprintln!("The evidence for {} is still being gathered.", approval.id);
        }
        let approvals = client.approvals((!self.all).then_some(ApprovalState::Pending)).await?;
        let lines = approvals.iter().map(|approval| {
            format!(
                "{}  {:<9}  {:.0}  {}{}",
                approval.id,
                approval.state,
                approval.closing_time().unwrap_or(approval.created),
                approval.key.as_ref().map(|key| format!("{key}  ")).unwrap_or_default(),
                approval.evidence.summary
            )
        });
        output.print(&approvals, lines).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct Show {
    approval: String,
    /// Waits this long for the decision, which the exit code then tells
    #[arg(long, value_name = "SECONDS")]
    wait: Option<u32>,
    /// Saves the screen as it was held, as PNG
    #[arg(long, value_name = "FILE")]
    save_screenshot: Option<PathBuf>,
    /// Saves the file that waits to leave
    #[arg(long, value_name = "FILE")]
    save_file: Option<PathBuf>,
    /// Saves the session's source document
    #[arg(long, value_name = "FILE")]
    save_document: Option<PathBuf>,
}

impl Run for Show {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let deadline = Instant::now() + Duration::from_secs(self.wait.unwrap_or(0).into());
        let mut approval = client.approval(&self.approval).await?;
        while self.wait.is_some() {
            let seconds = (deadline - Instant::now()).min(LONG_POLL).as_secs_f64().ceil();
            approval = match &approval.replaced_by {
                Some(next) => client.approval(next).await?,
                None if approval.is_settled() || seconds == 0.0 => break,
                None => client.wait_for_approval(&approval.id, seconds as u32).await?,
            };
        }
        if let Some(path) = self.save_screenshot {
            save(&path, &client.approval_screenshot(&approval.id, Moment::Now).await?)?;
        }
        if let Some(path) = self.save_file {
            save(&path, &client.approval_file(&approval.id).await?)?;
        }
        if let Some(path) = self.save_document {
            save(&path, &client.document(&approval.session).await?)?;
        }
        output.print(
            &approval,
            if self.wait.is_some() { vec![standing(&approval)] } else { evidence_lines(&approval) },
        )?;
        Ok(if self.wait.is_some() { exit_for(&approval) } else { Exit::Done })
    }
}

#[derive(Args)]
pub struct Approve {
    approval: String,
    /// The digest of the evidence that you saw. Without it, the evidence is shown and you are asked
    #[arg(long)]
    digest: Option<String>,
    /// For a question, the answer
    #[arg(long)]
    reason: Option<String>,
}

impl Run for Approve {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let evidence_digest = match self.digest {
            Some(digest) => digest.trim().to_lowercase(),
            None => {
                let advice = format!(
                    "with no terminal to ask at, give --digest; `deskgate approval {}` shows it",
                    self.approval
                );
                ensure!(std::io::stdin().is_terminal(), Usage(advice));
                let approval = with_evidence(client, &self.approval).await?;
                evidence_lines(&approval).iter().for_each(|line| eprintln!("{}", visible(line)));
                if approval.state == ApprovalState::Pending && !is_confirmed()? {
                    eprintln!("Not approved; it still waits");
                    return Ok(Exit::Held);
                }
                approval.evidence_digest
            }
        };
        let approval = client
            .decide(&self.approval, &Decision { approve: true, evidence_digest, reason: self.reason })
            .await?;
        output.print(&approval, [standing(&approval)]).map(|()| exit_for(&approval))
    }
}

/// An agent learns of a hold before its evidence is gathered.
async fn with_evidence(client: &Client, id: &str) -> Result<Approval> {
    loop {
        let approval = client.approval(id).await?;
        if approval.state != ApprovalState::Preparing {
            return Ok(approval);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn is_confirmed() -> Result<bool> {
    // Whatever was typed before the evidence was shown is no answer to it.
    let _ = nix::sys::termios::tcflush(std::io::stdin(), nix::sys::termios::FlushArg::TCIFLUSH);
    eprint!("Approve this step? [yes/no] ");
    let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

#[derive(Args)]
pub struct Reject {
    approval: String,
    /// The agent is told this
    #[arg(long)]
    reason: String,
}

impl Run for Reject {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let Approval { id, evidence_digest, .. } = with_evidence(client, &self.approval).await?;
        let approval = client
            .decide(&id, &Decision { approve: false, evidence_digest, reason: Some(self.reason) })
            .await?;
        output.print(&approval, [standing(&approval)]).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct Ask {
    session: String,
    text: String,
    /// Asks the person to take the session over
    #[arg(long)]
    hand_over: bool,
}

impl Run for Ask {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let approval =
            client.ask(&self.session, &Question { text: self.text, hand_over: self.hand_over }).await?;
        output.print(&approval, [approval.id.clone()]).map(|()| Exit::Held)
    }
}
