//! What can be read of a session without its task: the screen, and whether the desktop has settled.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::{EventKind, Picture, PictureOptions, Rendering, Scale, ScreenshotSettings, Unrest};
use deskgate_desktop::ocr::Reader;
use deskgate_desktop::{Helper, HelperError, Motion, Recogniser, Screen};
use deskgate_gate::screen::Hardware;
use deskgate_gateway::Traffic;
use deskgate_helper_protocol::{Activity, Control};
use deskgate_recordings::PngEncoder;
use tokio::sync::watch;
use tokio::time::Instant;

use super::faint_watch::FaintWatch;
use super::pressure::Pressure;
use crate::recorder::Recorder;

/// Two of QEMU's scans of the screen.
const QUIET: Duration = Duration::from_millis(70);
/// Long work tends to end in a large repaint, and means a busy host. Both delay the picture.
const QUIET_AFTER_LONG_WORK: Duration = Duration::from_millis(300);
const QUIET_WITHOUT_HELPER: Duration = Duration::from_millis(400);
const LATE_PICTURE_LIMIT: Duration = Duration::from_secs(2);
/// The helper takes one request at a time, so it waits in slices.
const REST_SLICE: Duration = Duration::from_millis(300);

#[derive(Debug, thiserror::Error)]
pub enum ViewError {
    #[error("the session has no screen yet")]
    NoScreen,
    #[error("{0}")]
    BadOptions(String),
    #[error(transparent)]
    Internal(#[from] anyhow::Error),
}

#[derive(Clone)]
pub struct View {
    pub screen: Screen,
    pub helper: Helper,
    pub recogniser: Option<Arc<Recogniser>>,
    pub reader: Arc<Reader>,
    pub recorder: Recorder,
    pub traffic: Traffic,
    pub hardware: Hardware,
    /// A standby session has none yet.
    pub settings: Arc<OnceLock<ScreenshotSettings>>,
    pub has_held_request: Arc<AtomicBool>,
    pub frozen: watch::Receiver<bool>,
    pub png: Arc<Mutex<PngEncoder>>,
    pub(super) faint: FaintWatch,
    /// After a brief settling, the picture may lag behind the application until then.
    pub(super) picture_due: Arc<Mutex<Option<Instant>>>,
}

pub struct Shot {
    pub bytes: Vec<u8>,
    pub rendering: Rendering,
    pub frame: u64,
}

impl From<Shot> for Picture {
    fn from(Shot { bytes, rendering, frame }: Shot) -> Self {
        Self {
            media_type: rendering.format().media_type().to_owned(),
            data: BASE64_STANDARD.encode(bytes),
            width: rendering.size.width,
            height: rendering.size.height,
            frame,
        }
    }
}

impl View {
    pub fn settings(&self) -> ScreenshotSettings {
        self.settings.get().copied().unwrap_or_default()
    }

    pub fn scale(&self) -> Scale {
        self.settings().scale(self.screen.size())
    }

    pub fn is_frozen(&self) -> bool {
        *self.frozen.borrow()
    }

    pub fn check(&self, options: &PictureOptions) -> Result<(), String> {
        self.settings().rendering(options, self.screen.size(), self.screen.pointer()).map(drop)
    }

    /// Records which frame `actor` was given, and how it was drawn.
    pub async fn screenshot(&self, actor: String, options: &PictureOptions) -> Result<Shot, ViewError> {
        self.await_picture().await;
        let snapshot = self.recorder.snapshot(&self.screen).await?;
        let (frame, size) = (snapshot.number, snapshot.frame.size());
        let rendering =
            self.settings().rendering(options, size, self.screen.pointer()).map_err(ViewError::BadOptions)?;
        let noted = Some(rendering).filter(|rendering| *rendering != Rendering::plain(size));
        self.recorder.note(EventKind::Screenshot { actor, frame, rendering: noted }).await?;
        let (png, given) = (self.png.clone(), snapshot.clone());
        let bytes = tokio::task::spawn_blocking(move || match noted {
            None => png.lock().expect("no holder panics").encode(snapshot.frame),
            Some(_) => deskgate_desktop::render(&snapshot.frame, &rendering),
        });
        let bytes = bytes.await.context("encoding a screenshot")?;
        self.faint.look_at(given).await;
        Ok(Shot { bytes, rendering, frame })
    }

    /// What the guest reports, and what is recognised of a known screen.
    pub async fn controls(&self) -> Result<Vec<Control>, HelperError> {
        let mut controls = self.helper.elements().await?;
        if let Some(recogniser) = &self.recogniser {
            controls.extend(recogniser.controls(&self.screen.frame()).await);
        }
        Ok(controls)
    }

    /// Waits until the host has answered, the application is idle and the screen is quiet, all at
    /// once. The error is what it was waiting for at the `limit`.
    pub async fn settle(&self, limit: Duration) -> Result<(), Unrest> {
        self.wait_for_rest(limit, false).await?;
        self.await_picture().await;
        Ok(())
    }

    /// The same before a step that asks the application next. A late picture can arrive meanwhile,
    /// so whoever needs the pixels calls [`Self::await_picture`].
    pub async fn settle_briefly(&self, limit: Duration) -> Result<(), Unrest> {
        self.wait_for_rest(limit, self.helper.is_present() && self.recogniser.is_none()).await
    }

    pub async fn await_picture(&self) {
        let due = *self.picture_due.lock().expect("no holder panics");
        if let Some(left) = due.and_then(|due| due.checked_duration_since(Instant::now())) {
            let mut motion = Motion::default();
            let _ = tokio::time::timeout(LATE_PICTURE_LIMIT, motion.quiet(&self.screen, left)).await;
        }
    }

    async fn wait_for_rest(&self, limit: Duration, is_brief: bool) -> Result<(), Unrest> {
        if self.is_frozen() {
            return Ok(());
        }
        let (mut awaited, mut motion) = (Unrest::Network, Motion::default());
        let (start, mut quiet) =
            (Instant::now(), (!self.helper.is_present()).then_some(QUIET_WITHOUT_HELPER));
        let pressure = Pressure::from_now();
        let settle = async {
            loop {
                awaited = Unrest::Network;
                let departures = self.traffic.departures();
                self.traffic.idle().await;
                awaited = Unrest::Application;
                if self.activity().await == Activity::Busy {
                    continue;
                }
                awaited = Unrest::Screen;
                let quiet = *quiet.get_or_insert((start.elapsed() / 4).clamp(QUIET, QUIET_AFTER_LONG_WORK));
                let mut was_quiet = motion.quiet(&self.screen, if is_brief { QUIET } else { quiet }).await;
                // QEMU may have had no turn to scan the screen.
                let needed = if pressure.is_high() { quiet.max(QUIET_AFTER_LONG_WORK) } else { quiet };
                if is_brief {
                    let mut due = self.picture_due.lock().expect("no holder panics");
                    *due = (*due).max(Some(Instant::now() + needed - QUIET));
                } else if needed > quiet {
                    was_quiet &= motion.quiet(&self.screen, needed - quiet).await;
                }
                // Work that a timer started may not have shown yet.
                let is_idle = self.activity().await == Activity::Idle;
                if is_idle
                    && self.traffic.departures() == departures
                    && (was_quiet || !self.screen.was_just_resized())
                {
                    return;
                }
            }
        };
        tokio::time::timeout(limit, settle).await.map_err(|_| awaited)
    }

    /// The same without the screen, for someone who will ask the application.
    pub async fn rest(&self, limit: Duration) {
        let rest = async {
            while {
                self.traffic.idle().await;
                self.activity().await != Activity::Idle
            } {}
        };
        let _ = tokio::time::timeout(limit, rest).await;
    }

    async fn activity(&self) -> Activity {
        // The application may be blocked on that request for as long as the reviewer takes.
        if self.has_held_request.load(Relaxed) {
            return Activity::Idle;
        }
        match self.helper.rest(REST_SLICE).await {
            Ok(activity) => activity,
            Err(_) => {
                tokio::time::sleep(REST_SLICE).await;
                Activity::Busy
            }
        }
    }
}
