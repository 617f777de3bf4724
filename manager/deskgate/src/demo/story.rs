//! The demo's one task, from the start of a session to its verified recording.

use std::time::Instant;

use anyhow::{Result, bail};
use deskgate_api::{ApprovalState, Role, visible};
use deskgate_client::Client;

use super::agent::Agent;
use super::backend::Backend;
use super::review::{Review, Verdict};
use super::site::Demo;
use super::tasks::Task;

/// Gives back the review, whose console may still be open.
pub async fn tell(demo: &Demo, decision: Option<Verdict>) -> Result<Review> {
    println!("The ERP is at {} and the manager at {}", demo.backend.url(), demo.url);
    println!("The ERP says: {}", demo.backend.describe().await?);
    let mut review = Review::open(demo, decision).await?;

    println!("Cloning a VM and logging in to the ERP");
    let operator = Client::new(&demo.url, &demo.token(Role::Operator, "demo-operator").await?)?;
    let began = Instant::now();
    let task = if matches!(demo.backend, Backend::Gnucash(_)) { Task::Bill } else { Task::Receipt };
    let started = operator.start_session(&task.session()).await?;
    let session = started.session.id;
    println!(
        "Session {session} is ready after {:.1} s. Its task: {}",
        began.elapsed().as_secs_f64(),
        task.session().task
    );

    let agent = Agent { client: operator.with_token(&started.agent_token), session: session.clone() };
    let mut next = Some(task.work(&agent).await?);
    while let Some(id) = next.take() {
        println!("The click is held as approval {id}");
        let approval = tokio::select! {
            approval = agent.wait_for(&id) => approval?,
            nobody_can_decide = review.ask(demo, &id) => {
                nobody_can_decide?;
                break;
            }
        };
        let reason = visible(approval.reason.as_deref().unwrap_or("no reason given"));
        match approval.state {
            ApprovalState::Approved => task.finish(&agent).await?,
            ApprovalState::Rejected => println!("  agent: the click was rejected: {reason}"),
            ApprovalState::Stale | ApprovalState::Expired => {
                println!("  agent: the approval is {}: {reason}", approval.state)
            }
            state => bail!("the approval is {state}: {reason}"),
        }
        next = approval.replaced_by;
    }

    let posting = operator.end_session(&session).await?.posting;
    posting.iter().for_each(|posting| println!("The manager read: {}", visible(&posting.describe())));
    println!("The session has ended, and its VM is destroyed");
    println!("The ERP says: {}", demo.backend.describe().await?);
    let recording = demo.manager.archive.path(&session);
    println!("The recording is {}", deskgate_server::archive::verify_recording(&recording, &[])?);
    println!(
        "  check it:  deskgate verify {0}\n  replay it: deskgate-console {0}\n  report:    deskgate export {0}",
        recording.display()
    );
    Ok(review)
}
