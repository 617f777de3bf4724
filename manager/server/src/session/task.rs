//! A session from its clone to its seal, and everything outside it that can end it in between.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use deskgate_api::{AlertCause, EventKind, Session, visible};
use deskgate_gate::profile::Review;
use deskgate_session::gateway::Gateway;
use deskgate_session::{Ending, Mailbox};

use super::boot::{Booted, Order, SessionShell, boot};
use super::guest::VmGuest;
use super::handle::Handle;
use super::limits::{self, Usage, ending};
use super::view::View;
use super::written::WrittenFiles;
use crate::profiles::today;
use crate::recorder::Recorder;
use crate::services::Services;

pub const VM_STOPPED: &str = "the VM stopped";
const EXIT_PATIENCE: Duration = Duration::from_secs(30);

/// A session that has not started running.
pub struct Task {
    services: Arc<Services>,
    handle: Handle,
    mailbox: Mailbox,
}

pub fn new(services: Arc<Services>, order: &Order) -> (Handle, Task) {
    let (session, mailbox) = deskgate_session::mailbox();
    let handle = Handle {
        profile: order.profile.clone(),
        unreported_approvals: Arc::default(),
        outlines: Arc::default(),
        usage: Usage::new(&order.profile.limits).into(),
        session,
        view: Arc::default(),
        screenshots: Arc::default(),
        booting: Default::default(),
        standing_by: Default::default(),
        aborting: services.aborting.child_token(),
    };
    if !order.info.standby {
        handle.begin_task(&order.info);
    }
    (handle.clone(), Task { services, handle, mailbox })
}

impl Task {
    /// The error is the session as it ended, and why, if its recording and its row are still to be closed.
    pub async fn run(mut self, mut order: Order) -> Result<(), Box<(Session, String)>> {
        let mut session = order.info.clone();
        let limit_bytes = u64::from(order.profile.limits.recording_mib.0) << 20;
        let recorder =
            Recorder::start(&self.services.archive, session.id.clone(), order.key.clone(), limit_bytes);
        self.services.metrics.count("session", "started");
        tracing::info!(session = session.id, profile = session.profile, by = session.started_by, "started");

        match Box::pin(boot(&self.services, &self.handle, &mut order, &recorder)).await {
            Ok(Booted { guest, mut shell, route }) => {
                let lived = Box::pin(self.live(guest, &mut shell)).await;
                let cause = self.handle.begin_end(lived.err().unwrap_or_else(Ending::manager_stopped));
                drop(order);
                shell.journal.recorder = recorder.without_limit();
                shell.gateway.refuse_all();
                let mut closed = shell.close(cause).await;
                for event in if let Some(route) = route { route.log_out().await } else { Vec::new() } {
                    closed = closed.and(shell.note(event).await);
                }
                closed.unwrap_or_else(|error| tracing::error!(session = session.id, "while ending: {error}"));
                session = shell.session().clone();
            }
            Err(error) => {
                self.handle.begin_end(ending(error));
                drop(order);
            }
        }

        let (reason, id) = (self.handle.until_ending().await.reason, session.id.clone());
        self.services.metrics.count("session", "ended");
        tracing::info!(session = id, reason = visible(&reason), "ended");
        let sealed = self.seal(session.clone(), recorder.without_limit(), &reason).await;
        self.services.changed();
        sealed
            .inspect_err(|error| tracing::error!(session = id, "while ending: {error:#}"))
            .map_err(|_| (session, reason).into())
    }

    /// Returns when the session has ended. The VM and its wire go with it.
    async fn live(&mut self, guest: VmGuest, shell: &mut SessionShell) -> Result<(), Ending> {
        let Self { services, handle, mailbox } = self;
        let (profile, View { recorder, screen, .. }) = (&guest.profile, &guest.view);
        let onlookers = View { helper: guest.view.helper.for_onlookers(), ..guest.view.clone() };
        let mut written = WrittenFiles::watch(&onlookers, guest.secrets.values().cloned().collect())
            .await
            .map_err(ending)?;
        let _ = handle.view.set(onlookers);
        handle.booting.cancel();
        services.changed();
        if let Some(egress) = profile.egress().filter(|egress| egress.review(today()) == Review::Due) {
            shell.alert(AlertCause::EgressReview, egress.review_warning(today()).unwrap_or_default()).await?;
        }

        // These end the session with its tear-down, so the shell goes on running after them.
        let seconds = profile.limits.session_seconds.0;
        let out_of_time = async {
            handle.standing_by.cancelled().await;
            let idle = handle.usage.idle_too_long(&profile.limits, handle.status());
            let in_time = tokio::time::timeout(Duration::from_secs(seconds.into()), idle).await;
            in_time.unwrap_or_else(|_| Ending::at_limit(format_args!("{seconds} s")))
        };
        let watch = async {
            handle.begin_end(tokio::select! {
                Err(error) = written.follow() => ending(error),
                cause = out_of_time => cause,
                cause = limits::disk_too_full(guest.machine.overlay(), &profile.limits, services.session_folders()) => cause,
            });
            std::future::pending().await
        };
        let stop = async {
            services.stopping.cancelled().await;
            handle.stop().await;
            std::future::pending().await
        };
        let record = async {
            recorder.follow(screen.clone()).await?;
            handle.begin_end(Ending::because(VM_STOPPED));
            std::future::pending::<Result<()>>().await
        };
        let ran = tokio::select! {
            ran = shell.run(&guest, mailbox) => ran,
            Err(error) = record => Err(ending(error)),
            Err(error) = recorder.keep_signing() => Err(ending(error)),
            () = handle.aborting.cancelled() => Ok(()),
            () = watch => Ok(()),
            () = stop => Ok(()),
        };
        // The first cause stands, so it is set before anything else can fail.
        handle.begin_end(ran.clone().err().unwrap_or_else(Ending::manager_stopped));

        // The guest gets a moment for its last report, but no network during it.
        let may_ask = ran.is_ok() && !guest.view.is_frozen() && !screen.is_closed();
        shell.gateway.set_cut(true);
        if screen.is_closed() {
            // Destroying it before libvirt has seen it go would hide that the guest switched itself off.
            let _ = tokio::time::timeout(EXIT_PATIENCE, guest.machine.until_stopped()).await;
        }
        // Unless it was down, the ERP has counted the attempt, also if the caller gave up first.
        if !guest.view.traffic.has_failed()
            && let Some(alert) = shell.journal.count_failed_login(profile).await.map_err(ending)?
        {
            shell.alert(AlertCause::ProfileStopped, alert).await?;
        }
        let last_frames = recorder.snapshot(screen).await;
        written.finish(may_ask).await.and(last_frames).map(drop).map_err(ending)
    }

    async fn seal(&self, session: Session, recorder: Recorder, reason: &str) -> Result<()> {
        let id = session.id.clone();
        recorder.note(EventKind::SessionEnded { reason: reason.to_owned() }).await?;
        recorder.seal().await?;
        self.services.archive.with(move |archive| archive.enter_closing(&id)).await?;
        crate::indexing::index(&self.services, &session.id).await;
        self.services.share_recording(&session.id).await;
        Ok(self.services.store.abandon_session(session, reason).await?)
    }
}
