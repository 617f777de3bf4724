//! One task owns each session; everything else sends it messages.
//!
//! The task boots a clone, runs the profile's set-up, and then takes commands one at a time. While
//! it waits for the guest it goes on answering the gateway, since the application may be waiting
//! for just that. Any error of the recorder or the store ends the session.

mod actions;
mod alerts;
mod decisions;
mod desk;
mod evidence;
mod files;
mod limits;
mod ocr;
mod requests;
mod start;
mod view;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use deskgate_api::{Approval, Decision, FileInfo, Files, StartedSession};
use deskgate_desktop::{Helper, InputDriver, Screen};
use deskgate_gate::profile::Profile;
use deskgate_gate::screen::ScreenGate;
use deskgate_gateway::Gateway;
use deskgate_vm::{Image, Machine};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

pub use self::actions::{Acted, Batch};
use self::desk::{Desk, News};
use self::limits::Usage;
pub use self::view::View;
use crate::http::Problem;
use crate::manager::Manager;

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
    /// Answered once the commands before it are done.
    Flush {
        reply: Reply<()>,
    },
    /// For the reviewer.
    HeldFile {
        approval: String,
        reply: Reply<Vec<u8>>,
    },
}

#[derive(Clone)]
pub struct Handle {
    pub profile: Arc<Profile>,
    /// Approvals that a model was told to wait for, until it has been told how they ended.
    pub untold: Arc<Mutex<BTreeSet<String>>>,
    pub usage: Arc<Usage>,
    commands: mpsc::Sender<Command>,
    news: mpsc::Sender<News>,
    view: Arc<OnceLock<View>>,
    end_reason: Arc<OnceLock<String>>,
    ending: CancellationToken,
    ended: CancellationToken,
}

impl Handle {
    pub fn view(&self) -> Result<&View, Problem> {
        self.view.get().ok_or_else(|| Problem::conflict("the session has no screen yet"))
    }

    /// A command that was queued runs even if the caller stops waiting.
    pub async fn ask<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Result<T, Problem> {
        let (reply, answer) = oneshot::channel();
        if let Err(mpsc::error::TrySendError::Full(_)) = self.commands.try_send(command(reply)) {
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

    /// Returns once the recording is sealed.
    pub async fn end(&self, reason: String) {
        let _ = self.end_reason.set(reason);
        self.ending.cancel();
        self.ended.cancelled().await;
    }
}

/// A session that has not started running.
pub struct Task {
    manager: Arc<Manager>,
    info: deskgate_api::Session,
    team: String,
    handle: Handle,
    commands: mpsc::Receiver<Command>,
    news: mpsc::Receiver<News>,
    room: [OwnedSemaphorePermit; 2],
}

pub fn new(
    manager: Arc<Manager>,
    info: deskgate_api::Session,
    team: String,
    profile: Arc<Profile>,
    room: [OwnedSemaphorePermit; 2],
) -> (Handle, Task) {
    let (news_sender, news) = mpsc::channel(8);
    let (sender, commands) = mpsc::channel(32);
    let (ending, ended) = (manager.aborting.child_token(), CancellationToken::new());
    let handle = Handle {
        usage: Usage::new(&profile.limits).into(),
        news: news_sender,
        profile,
        untold: Arc::default(),
        commands: sender,
        view: Arc::default(),
        end_reason: Arc::default(),
        ending,
        ended,
    };
    (handle.clone(), Task { manager, info, team, handle, commands, news, room })
}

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
    baselines: evidence::Baselines,
    answered: actions::Answered,
    files: files::Ledger,
    /// An action stopped while the application could not be asked where to let go of its button.
    was_cut_off: bool,
    is_paused: bool,
}

impl Task {
    /// The error is the reason with which its books are still to be closed.
    pub async fn run(self, image: Image, ready: Reply<StartedSession>) -> Result<(), String> {
        let Self { manager, info, team, handle, mut commands, news, room } = self;
        let _ended = handle.ended.clone().drop_guard();
        let (mut desk, mut ready) =
            (Desk::new(manager, info, team, handle.profile.clone(), news), Some(ready));
        let error = live(&mut desk, &handle, image, &mut commands, &mut ready).await.err();
        let was_limit = error.as_ref().is_some_and(limits::is_limit);
        let reason = handle
            .end_reason
            .get_or_init(|| error.map_or("the manager was stopped".to_owned(), |error| format!("{error:#}")));
        drop((commands, room));
        let closed = desk.finish(reason, was_limit).await;
        if let Some(ready) = ready {
            let _ = ready.send(Err(Problem::bad_gateway(format!("the session did not start: {reason}"))));
        }
        closed
    }
}

/// Returns when the session should end. The VM and its wire go with it.
async fn live(
    desk: &mut Desk,
    Handle { profile, ending, view, usage, .. }: &Handle,
    image: Image,
    commands: &mut mpsc::Receiver<Command>,
    ready: &mut Option<Reply<StartedSession>>,
) -> Result<()> {
    let manager = desk.manager.clone();
    let Some(template) =
        ending.run_until_cancelled(crate::images::template(&manager.hypervisor, image)).await.transpose()?
    else {
        return Ok(());
    };
    let guest = start::boot(desk, &template).await?;
    let (screen, recorder, overlay) =
        (guest.screen.clone(), desk.recorder.clone(), guest.machine.overlay().map(Into::into));
    let _ = view.set(guest.view.clone());
    manager.changes.send_replace(());

    let mut session = Session {
        desk,
        gate: ScreenGate::new(profile.screen.clone()).with_hardware(guest.view.hardware),
        guest,
        baselines: Default::default(),
        answered: Default::default(),
        files: Default::default(),
        was_cut_off: false,
        is_paused: false,
    };
    let work = async {
        let hung_up = || anyhow!("the caller hung up before the session was ready");
        let started = tokio::select! {
            started = session.set_up() => started?,
            () = ready.as_mut().expect("nothing has answered the caller yet").closed() => return Err(hung_up()),
            () = manager.stopping.cancelled() => return Ok(()),
        };
        ready.take().and_then(|ready| ready.send(Ok(started)).ok()).ok_or_else(hung_up)?;
        session.serve(commands, usage).await
    };
    let seconds = profile.limits.session_seconds.0;
    tokio::select! {
        result = work => result,
        result = recorder.follow(screen) => result.and(Err(anyhow!("the VM stopped"))),
        () = tokio::time::sleep(Duration::from_secs(seconds.into())) => Err(limits::reached(format_args!("{seconds} s"))),
        error = limits::disk_too_full(overlay, &profile.limits, manager.session_folders()) => Err(error),
        () = ending.cancelled() => Ok(()),
    }
}

impl Session<'_> {
    async fn serve(&mut self, commands: &mut mpsc::Receiver<Command>, usage: &Usage) -> Result<()> {
        let (profile, stopping) = (self.desk.profile.clone(), self.desk.manager.stopping.clone());
        usage.touch();
        while !stopping.is_cancelled() {
            self.gather_missing_evidence().await?;
            if self.desk.obstacle().is_none() && std::mem::take(&mut self.was_cut_off) {
                self.let_go().await?;
            }
            self.pause_if_frozen().await?;
            let (size, waits_for_a_person) = (self.guest.screen.size(), self.desk.obstacle().is_some());
            self.desk.save_state().await?;
            let expiring = self.desk.inbox.oldest().map(|(id, expires)| (id.to_owned(), expires));
            let expiry = async {
                let Some((id, expires)) = expiring else { return std::future::pending().await };
                tokio::time::sleep(
                    deskgate_api::Timestamp::now().duration_until(expires).try_into().unwrap_or_default(),
                )
                .await;
                id
            };
            tokio::select! {
                Some(command) = commands.recv() => self.handle(command).await.map(|()| usage.touch())?,
                error = usage.idle_too_long(&profile.limits), if !waits_for_a_person => return Err(error),
                () = stopping.cancelled() => {}
                news = self.desk.next_news() => self.desk.take_news(news).await?,
                () = self.guest.screen.size_other_than(size) => {}
                id = expiry => self.expire(&id).await?,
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
