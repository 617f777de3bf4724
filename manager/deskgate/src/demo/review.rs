//! Who decides in the demo: a person at the console, a person at the terminal, or a flag.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use deskgate_api::{Approval, ApprovalState, Decision, Moment, Role, visible};
use deskgate_client::Client;
use deskgate_vm::process::Group;

use super::picture;
use super::site::Demo;

const MAX_PRINTED_LINES: usize = 20;

const FLAG_REASON: &str = "decided by the --decision flag; no person made this decision";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Verdict {
    Approve,
    Reject,
}

pub struct Review {
    client: Client,
    flag: Option<Verdict>,
    console: Option<Group>,
}

impl Review {
    pub async fn open(demo: &Demo, flag: Option<Verdict>) -> Result<Self> {
        let token =
            demo.token(Role::Reviewer, if flag.is_some() { "no-person" } else { "demo-reviewer" }).await?;
        let console = flag.is_none().then(|| crate::console::open(&demo.url, &token, &[])).flatten();
        if console.is_some() {
            println!("The console opens on its inbox. Choose Live there to watch the agent at work");
        }
        Ok(Self { client: Client::new(&demo.url, &token)?, flag, console })
    }

    /// Returns only if nobody can decide. The agent learns of a decision through the API.
    pub async fn ask(&mut self, demo: &Demo, id: &str) -> Result<()> {
        if let Some(console) = &mut self.console {
            println!("Approve or reject it in the console");
            console.0.wait().await?;
            self.console = None;
            println!("The console has closed");
        }
        let mut approval = self.client.approval(id).await?;
        while approval.state == ApprovalState::Preparing {
            approval = self.client.approval(id).await?;
        }
        self.show(demo, &approval).await?;

        let (approve, reason) = match self.flag {
            Some(verdict) => {
                println!(
                    "{} by the --decision flag. No person made this decision.",
                    if verdict == Verdict::Approve { "Approved" } else { "Rejected" }
                );
                (verdict == Verdict::Approve, Some(FLAG_REASON.to_owned()))
            }
            None => match ask_in_terminal().await {
                Some(answer) => answer,
                None => {
                    println!("There is no display and no terminal to ask, so nothing is approved.");
                    println!(
                        "Give the decision as `make demo DECISION=approve` or `deskgate demo --decision approve` (or reject)."
                    );
                    return Ok(());
                }
            },
        };
        match self
            .client
            .decide(id, &Decision { approve, evidence_digest: approval.evidence_digest, reason })
            .await
        {
            Err(error) if error.status() != Some(409) => Err(error.into()),
            _ => std::future::pending().await,
        }
    }

    async fn show(&self, demo: &Demo, approval: &Approval) -> Result<()> {
        let before = match approval.evidence.before {
            Some(_) => Some(self.client.approval_screenshot(&approval.id, Moment::Before).await?),
            None => None,
        };
        let now = self.client.approval_screenshot(&approval.id, Moment::Now).await?;
        let path = demo.home.private_folder("evidence")?.join(format!("{}.png", approval.id));
        picture::draw(&approval.evidence, before.as_deref(), &now)?
            .save(&path)
            .with_context(|| format!("cannot write {}", path.display()))?;
        println!("\n  {}", visible(&approval.evidence.summary));
        let lines: Vec<_> =
            picture::lines(&approval.evidence).into_iter().filter(|line| line.stands_out).collect();
        lines.iter().take(MAX_PRINTED_LINES).for_each(|line| println!("    {}", line.text));
        if lines.len() > MAX_PRINTED_LINES {
            println!("    …and {} more changes, which the picture has", lines.len() - MAX_PRINTED_LINES);
        }
        println!("  The evidence as a picture: {}\n", path.display());
        Ok(())
    }

    /// Leaves the console open for the replay.
    pub async fn close(self) {
        if let Some(mut console) = self.console {
            println!(
                "Press Replay in the console to see the session again. Close the console, or press Ctrl-C, to finish."
            );
            let _ = console.0.wait().await;
        }
    }
}

/// Gives `None` if there is no terminal, or it closes.
async fn ask_in_terminal() -> Option<(bool, Option<String>)> {
    let (answer, answered) = tokio::sync::oneshot::channel();
    // This is a thread of its own, because a blocked read must not keep the runtime from shutting down.
    std::thread::spawn(move || answer.send(std::io::stdin().is_terminal().then(read_decision).flatten()));
    answered.await.ok()?
}

fn read_decision() -> Option<(bool, Option<String>)> {
    // Whatever was typed before the evidence was shown is no answer to it.
    let _ = nix::sys::termios::tcflush(std::io::stdin(), nix::sys::termios::FlushArg::TCIFLUSH);
    let ask = |question: &str| {
        eprint!("{question} ");
        Some(std::io::stdin().lines().next()?.ok()?.trim().to_owned())
    };
    loop {
        match ask("Approve this step? [yes/no]")?.to_lowercase().as_str() {
            "y" | "yes" => return Some((true, None)),
            "n" | "no" => return Some((false, ask("Why not?"))),
            _ => {}
        }
    }
}
