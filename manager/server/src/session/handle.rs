//! How the rest of the manager reaches a session's task.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use deskgate_api::{Approval, Decision, FileInfo, Files, Question};
use deskgate_gate::profile::Profile;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::desk::News;
use super::{Acted, Batch, Usage, View};
use crate::http::Problem;

pub type Reply<T> = oneshot::Sender<Result<T, Problem>>;

pub enum Command {
    Act {
        batch: Batch,
        reply: Reply<Acted>,
    },
    Decide {
        approval: String,
        reviewer: String,
        decision: Decision,
        reply: Reply<Approval>,
    },
    Ask {
        question: Question,
        reply: Reply<Approval>,
    },
    PutFile {
        name: String,
        content: Vec<u8>,
        reply: Reply<FileInfo>,
    },
    GetFile {
        name: String,
        reply: Reply<Vec<u8>>,
    },
    ListFiles {
        reply: Reply<Files>,
    },
    Resume {
        by: String,
        reply: Reply<()>,
    },
    HandBack {
        by: String,
        /// The caller may do it in the place of whoever took over.
        for_anyone: bool,
        note: String,
        reply: Reply<()>,
    },
    /// Answered once the running command has stopped.
    Flush {
        reply: Reply<()>,
    },
    /// For the reviewer.
    HeldFile {
        approval: String,
        reply: Reply<Vec<u8>>,
    },
}

impl Command {
    /// Whether a person is waiting for it.
    fn is_urgent(&self) -> bool {
        match self {
            Self::Act { batch, .. } => batch.by_person,
            Self::Ask { .. } | Self::PutFile { .. } | Self::GetFile { .. } | Self::ListFiles { .. } => false,
            Self::Decide { .. }
            | Self::Resume { .. }
            | Self::HandBack { .. }
            | Self::Flush { .. }
            | Self::HeldFile { .. } => true,
        }
    }
}

#[derive(Clone)]
pub struct Handle {
    pub profile: Arc<Profile>,
    /// Approvals that a model was told to wait for, until it has been told how they ended.
    pub untold: Arc<Mutex<BTreeSet<String>>>,
    pub usage: Arc<Usage>,
    pub(super) commands: mpsc::Sender<Command>,
    pub(super) news: mpsc::Sender<News>,
    /// Room in the queue of urgent commands.
    pub(super) turns: Arc<Semaphore>,
    pub(super) view: Arc<OnceLock<View>>,
    pub(super) end_reason: Arc<OnceLock<String>>,
    pub(super) ending: CancellationToken,
    /// It ends without its tear-down.
    pub(super) aborting: CancellationToken,
    pub(super) open_approvals: Arc<AtomicUsize>,
    pub(super) ended: CancellationToken,
}

impl Handle {
    pub fn view(&self) -> Result<&View, Problem> {
        self.view.get().ok_or_else(|| Problem::conflict("the session has no screen yet"))
    }

    /// A command that was queued runs even if the caller stops waiting.
    pub async fn ask<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Result<T, Problem> {
        let (reply, answer) = oneshot::channel();
        let command = command(reply);
        if command.is_urgent() {
            let turn = self.turns.clone().acquire_owned().await.expect("it is never closed");
            let _ = self.news.send(News::Urgent(command, turn)).await;
        } else if let Err(mpsc::error::TrySendError::Full(_)) = self.commands.try_send(command) {
            return Err(Problem::unavailable("too many calls are waiting on this session"));
        }
        match answer.await {
            Ok(answer) => answer,
            Err(_) => {
                self.ended.cancelled().await;
                Err(Problem::conflict(format!(
                    "the session has ended: {}",
                    self.end_reason.get().map_or("", String::as_str)
                )))
            }
        }
    }

    /// Returns once the VM is paused.
    pub async fn freeze(&self, reason: String) -> Result<(), Problem> {
        let (done, is_done) = oneshot::channel();
        let _ = self.news.send(News::Freeze { reason, done }).await;
        let _ = is_done.await;
        match self.view()?.refuse_if_frozen() {
            Ok(()) => Err(Problem::conflict("only a session that is ready can be frozen")),
            Err(_) => self.ask(|reply| Command::Flush { reply }).await,
        }
    }

    /// Returns once the agent's input has stopped.
    pub async fn take_over(&self, by: String) -> Result<(), Problem> {
        let (reply, answer) = oneshot::channel();
        let _ = self.news.send(News::TakeOver { by, reply }).await;
        answer.await.unwrap_or(Ok(()))?;
        self.ask(|reply| Command::Flush { reply }).await
    }

    pub fn open_approvals(&self) -> usize {
        self.open_approvals.load(Relaxed)
    }

    /// Destroys the VM without waiting for the database.
    pub fn abort(&self, reason: &str) {
        let _ = self.end_reason.set(reason.to_owned());
        self.aborting.cancel();
    }

    /// Gives the reason.
    pub async fn until_ended(&self) -> &str {
        self.ended.cancelled().await;
        self.end_reason.get().map_or("", String::as_str)
    }

    /// Returns once the recording is sealed.
    pub async fn end(&self, reason: String) {
        let _ = self.end_reason.set(reason);
        self.ending.cancel();
        self.ended.cancelled().await;
    }
}
