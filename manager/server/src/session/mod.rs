//! One task owns each session; everything else sends it messages.
//!
//! The task boots a clone, runs the profile's set-up, and then takes commands one at a time, people's first. While
//! it waits for the guest it goes on answering the gateway, since the application may be waiting
//! for just that. Any error of the recorder or the store ends the session.

mod actions;
mod alerts;
mod answers;
mod baselines;
mod batches;
mod decisions;
mod desk;
mod evidence;
mod files;
mod handle;
mod limits;
mod ocr;
mod postings;
mod pressure;
mod questions;
mod reference;
mod requests;
mod start;
mod takeover;
mod task;
mod teardown;
mod typing;
mod view;
mod writes;
mod written;

use anyhow::Result;
use deskgate_api::{SessionState, Timestamp};
use deskgate_desktop::{Helper, InputDriver, Screen};
use deskgate_gate::screen::ScreenGate;
use deskgate_gateway::Gateway;
use deskgate_vm::Machine;
use tokio::sync::mpsc;
use tokio::time::Instant;

pub use self::batches::{Acted, Batch};
use self::desk::Desk;
use self::handle::Reply;
pub use self::handle::{Command, Handle};
use self::limits::Usage;
pub use self::reference::Reference;
pub use self::start::{set_clock, wake_clone};
pub use self::task::{Order, VM_STOPPED, new};
pub use self::view::{Shot, View};
use crate::http::Problem;

struct Guest {
    screen: Screen,
    helper: Helper,
    input: InputDriver,
    view: View,
    _gateway: Gateway,
    machine: Machine,
}

struct Session<'a> {
    desk: &'a mut Desk,
    guest: Guest,
    gate: ScreenGate,
    baselines: baselines::Baselines,
    /// Who rejected each set of changed fields.
    rejected: std::collections::HashMap<blake3::Hash, String>,
    answered: batches::Answered,
    files: files::Ledger,
    /// An action stopped while the application could not be asked where to let go of its button.
    was_cut_off: bool,
    is_paused: bool,
    untold_hand_back: Option<String>,
    /// As read for a dialog that the pass awaits.
    showing: Vec<deskgate_helper_protocol::Control>,
    /// A secret has been typed, and the set-up has not finished since.
    is_logging_in: bool,
}

/// Gives the approval's id at its time.
async fn when(due: Option<(String, Timestamp)>) -> String {
    let Some((id, time)) = due else { return std::future::pending().await };
    tokio::time::sleep(Timestamp::now().duration_until(time).try_into().unwrap_or_default()).await;
    id
}

impl Session<'_> {
    async fn serve(&mut self, commands: &mut mpsc::Receiver<Command>, usage: &Usage) -> Result<()> {
        let (profile, stopping) = (self.desk.profile.clone(), self.desk.manager.stopping.clone());
        usage.touch();
        while !stopping.is_cancelled() {
            self.desk.is_agents_turn = false;
            self.desk.is_serving_a_person = false;
            self.desk.hurry.end();
            if !self.desk.urgent.is_empty() && self.desk.inbox.state() != SessionState::Running {
                self.desk.hurry.begin();
            }
            self.pause_if_frozen().await?;
            self.change_hands().await?;
            if self.desk.obstacle().is_none() && std::mem::take(&mut self.was_cut_off) {
                self.let_go().await?;
                self.was_cut_off |= self.desk.hurry.is_overdue();
            }
            if self.desk.urgent.is_empty() {
                self.gather_missing_evidence().await?;
                self.look_for_outcome(false).await?;
            }
            self.pause_if_frozen().await?;
            if let Some((command, _turn)) = self.desk.urgent.pop_front() {
                self.desk.hurry.end();
                self.desk.is_serving_a_person = true;
                self.change_hands().await?;
                Box::pin(self.handle(command)).await?;
                usage.touch();
                continue;
            } else if self.desk.inbox.unpublished().is_some() {
                continue;
            }
            let (size, waits_for_a_person) = (
                self.guest.screen.size(),
                self.desk.obstacle().is_some() || self.desk.inbox.driver.is_some(),
            );
            self.desk.save_state().await?;
            let expiring = self.desk.inbox.oldest().map(|(id, expires)| (id.to_owned(), expires));
            let (overdue, next_look) = (self.desk.next_overdue(), self.desk.next_look());
            tokio::select! {
                Some(command) = commands.recv() => Box::pin(self.handle(command)).await.map(|()| usage.touch())?,
                error = usage.idle_too_long(&profile.limits), if !waits_for_a_person => return Err(error),
                () = stopping.cancelled() => {}
                news = self.desk.next_news() => self.desk.take_news(news).await?,
                () = self.guest.screen.size_other_than(size) => {}
                id = when(expiring) => self.expire(&id).await?,
                id = when(overdue) => self.desk.escalate(&id).await?,
                () = tokio::time::sleep_until(next_look.unwrap_or_else(Instant::now)), if next_look.is_some() => {}
            }
            if waits_for_a_person {
                usage.touch();
            }
        }
        Ok(())
    }

    async fn handle(&mut self, command: Command) -> Result<()> {
        match command {
            Command::PutFile { reply, .. } if self.is_paused => self.answer_frozen(reply).await,
            Command::GetFile { reply, .. } if self.is_paused => self.answer_frozen(reply).await,
            Command::ListFiles { reply } if self.is_paused => self.answer_frozen(reply).await,
            Command::HandBack { by, for_anyone, note, reply } => {
                let handed_back = self.hand_back(by, for_anyone, note).await?;
                self.answer(reply, handed_back).await
            }
            Command::Flush { reply } => self.answer(reply, Ok(())).await,
            Command::Resume { by, reply } => {
                let resumed = self.resume(by).await?;
                self.answer(reply, resumed).await
            }
            Command::Act { batch, reply } => {
                let results = self.act(batch).await?;
                self.answer(reply, results).await
            }
            Command::Decide { approval, reviewer, decision, reply } => {
                let approval = self.decide(&approval, reviewer, decision).await?;
                self.answer(reply, approval).await
            }
            Command::PutFile { name, content, reply } => {
                let file = self.put_file(name, content).await?;
                self.answer(reply, file).await
            }
            Command::GetFile { name, reply } => {
                let content = self.get_file(name).await?;
                self.answer(reply, content).await
            }
            Command::ListFiles { reply } => {
                let files = self.list_files().await?;
                self.answer(reply, files).await
            }
            Command::Ask { question, reply } => {
                let asked = self.ask(question).await?;
                self.answer(reply, asked).await
            }
            Command::HeldFile { approval, reply } => self.answer(reply, self.held_file(&approval)).await,
        }
    }

    async fn answer_frozen<T>(&mut self, reply: Reply<T>) -> Result<()> {
        self.answer(reply, Err(Problem::conflict(actions::FROZEN))).await
    }

    /// The state is saved first, so that the caller's next question agrees with this answer.
    async fn answer<T>(&mut self, reply: Reply<T>, answer: Result<T, Problem>) -> Result<()> {
        self.desk.save_state().await?;
        let _ = reply.send(answer);
        Ok(())
    }
}
