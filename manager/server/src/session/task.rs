//! A session from its clone to its seal, and everything that can end it in between.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use deskgate_api::{LedgerFact, SessionState, StartedSession};
use deskgate_gate::profile::Profile;
use deskgate_gate::screen::ScreenGate;
use deskgate_recordings::SigningKey;
use deskgate_vm::Image;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::desk::{Desk, News};
use super::written::WrittenFiles;
use super::{Command, Handle, Reference, Reply, Session, Usage, View, limits, start};
use crate::capacity::Room;
use crate::http::Problem;
use crate::manager::Manager;
use crate::pool::WarmClone;

pub const VM_STOPPED: &str = "the VM stopped";

/// All that a session starts from.
pub struct Order {
    pub info: deskgate_api::Session,
    pub team: String,
    pub profile: Arc<Profile>,
    pub reference: Reference,
    pub image: Image,
    pub key: SigningKey,
    pub room: Room,
    pub warm: Option<WarmClone>,
}

/// A session that has not started running.
pub struct Task {
    manager: Arc<Manager>,
    order: Order,
    handle: Handle,
    commands: mpsc::Receiver<Command>,
    news: mpsc::Receiver<News>,
}

pub fn new(manager: Arc<Manager>, order: Order) -> (Handle, Task) {
    let profile = order.profile.clone();
    let (news_sender, news) = mpsc::channel(8);
    let (sender, commands) = mpsc::channel(32);
    let aborting = manager.aborting.child_token();
    let (ending, ended) = (aborting.child_token(), CancellationToken::new());
    let handle = Handle {
        usage: Usage::new(&profile.limits).into(),
        news: news_sender,
        profile,
        untold: Arc::default(),
        commands: sender,
        turns: Semaphore::new(32).into(),
        view: Arc::default(),
        end_reason: Arc::default(),
        ending,
        aborting,
        open_approvals: Arc::default(),
        ended,
    };
    (handle.clone(), Task { manager, order, handle, commands, news })
}

impl Task {
    /// The error is the reason with which its books are still to be closed.
    pub async fn run(self, ready: Reply<StartedSession>) -> Result<(), String> {
        let Self { manager, order, handle, mut commands, news } = self;
        let Order { info, team, profile, reference, image, key, room, warm } = order;
        let _ended = handle.ended.clone().drop_guard();
        let (mut desk, mut ready) = (Desk::new(manager, info, team, profile, key, news), Some(ready));
        (desk.reference, desk.open_approvals) = (reference, handle.open_approvals.clone());
        desk.manager.metrics.count("session", "started");
        tracing::info!(
            session = desk.info.id,
            profile = desk.info.profile,
            by = desk.info.started_by,
            "started"
        );
        let error = live(&mut desk, &handle, (image, warm), &mut commands, &mut ready).await.err();
        let was_limit = error.as_ref().is_some_and(limits::is_limit);
        let reason = handle
            .end_reason
            .get_or_init(|| error.map_or("the manager was stopped".to_owned(), |error| format!("{error:#}")));
        drop((commands, room));
        desk.manager.metrics.count("session", "ended");
        tracing::info!(session = desk.info.id, reason = deskgate_api::visible(reason), "ended");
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
    Handle { profile, ending, aborting, view, usage, .. }: &Handle,
    (image, warm): (Image, Option<WarmClone>),
    commands: &mut mpsc::Receiver<Command>,
    ready: &mut Option<Reply<StartedSession>>,
) -> Result<()> {
    let (manager, info) = (desk.manager.clone(), desk.info.clone());
    let fact = LedgerFact::SessionStarted {
        session: info.id,
        team: desk.team.clone(),
        by: info.started_by,
        profile: info.profile,
        profile_blake3: profile.blake3(),
        image_digest: image.digest.clone(),
    };
    let ledger = manager.archive.enter(fact).await?;
    let Some(template) =
        ending.run_until_cancelled(crate::images::template(&manager.hypervisor, image)).await.transpose()?
    else {
        return Ok(());
    };
    let guest = start::boot(desk, &template, ledger, warm).await?;
    let (screen, recorder, overlay) =
        (guest.screen.clone(), desk.recorder.clone(), guest.machine.overlay().map(Into::into));
    let onlookers = View { helper: guest.helper.for_onlookers(), ..guest.view.clone() };
    let mut written = WrittenFiles::watch(&onlookers, desk.secrets.values().cloned().collect()).await?;
    let _ = view.set(onlookers);
    manager.changed();

    let mut session = Session {
        desk,
        gate: ScreenGate::new(profile.screen.clone()).with_hardware(guest.view.hardware),
        guest,
        baselines: Default::default(),
        rejected: Default::default(),
        answered: Default::default(),
        files: Default::default(),
        was_cut_off: false,
        is_paused: false,
        untold_hand_back: None,
        showing: Vec::new(),
        is_logging_in: false,
    };
    let work = async {
        let hung_up = || anyhow!("the caller hung up before the session was ready");
        let started = tokio::select! {
            started = session.set_up(&template) => started?,
            () = ready.as_mut().expect("nothing has answered the caller yet").closed() => return Err(hung_up()),
            () = manager.stopping.cancelled() => return Ok(()),
        };
        ready.take().and_then(|ready| ready.send(Ok(started)).ok()).ok_or_else(hung_up)?;
        session.serve(commands, usage).await
    };
    let seconds = profile.limits.session_seconds.0;
    let result = tokio::select! {
        result = work => result,
        result = written.follow() => result,
        result = recorder.keep_signing() => result,
        result = recorder.follow(screen.clone()) => result.and(Err(anyhow!(VM_STOPPED))),
        () = tokio::time::sleep(Duration::from_secs(seconds.into())) => Err(limits::reached(format_args!("{seconds} s"))),
        error = limits::disk_too_full(overlay, &profile.limits, manager.session_folders()) => Err(error),
        () = ending.cancelled() => Ok(()),
    };
    let parted = match session.desk.info.state {
        // Also if the caller gave up first: the ERP has counted the attempt.
        SessionState::Starting if session.is_logging_in => session.desk.count_failed_login().await,
        SessionState::Starting => Ok(()),
        _ => tokio::select! {
            parted = session.tear_down() => parted,
            Err(error) = recorder.follow(screen) => Err(error),
            () = aborting.cancelled() => Ok(()),
        },
    };
    let result = result.and(parted);
    // The guest gets a moment for its last report, but no network during it.
    let may_ask = !session.desk.is_frozen.send_replace(true) && result.is_ok();
    let last_frames = recorder.snapshot(&session.guest.screen).await.map(drop);
    result.and(written.finish(may_ask).await).and(last_frames)
}
