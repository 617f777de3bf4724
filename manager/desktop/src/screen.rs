//! The one task that owns a VNC connection. vnc-rs holds its lock while it waits for an event, so
//! reading and input have to share a `select!`.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use deskgate_api::{Point, Rect, Size};
use deskgate_gate::keys::Key;
use deskgate_recordings::Frame;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use vnc::{PixelFormat, VncClient, VncConnector, VncEncoding, VncError, VncEvent, X11Event};

const CONNECT_LIMIT: Duration = Duration::from_secs(20);
/// vnc-rs does not say where an update ends. A gap this long between rectangles stands for it.
const UPDATE_GAP: Duration = Duration::from_millis(4);
/// QEMU scans less and less often on a still screen, down to once in 3 s. Any key message resets
/// that, and a release of a key that is not down never reaches the guest.
const BUSY_NUDGE: Duration = Duration::from_millis(15);
const IDLE_NUDGE: Duration = Duration::from_millis(250);
const BUSY_AFTER_ACTIVITY: Duration = Duration::from_secs(1);
/// How many frames wait for a recorder that has fallen behind.
const MAX_BACKLOG: usize = 16;
const REDRAW_AFTER_RESIZE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum ScreenError {
    #[error("cannot reach the VM's screen: {0}")]
    Io(#[from] std::io::Error),
    #[error("the VM's screen failed: {0}")]
    Vnc(#[from] VncError),
    #[error("the VM's screen failed: {0}")]
    Protocol(String),
}

/// The live frame. The connection closes when its input driver is dropped, or the VM goes.
#[derive(Clone)]
pub struct Screen {
    frames: watch::Receiver<Arc<Frame>>,
    pointer: Arc<Mutex<Option<Point>>>,
    resized: Arc<Mutex<Option<Instant>>>,
    backlog: Arc<Mutex<Backlog>>,
}

#[derive(Default)]
pub struct Backlog {
    pub frames: VecDeque<Arc<Frame>>,
    /// How many came before these, and were dropped.
    pub skipped: u64,
}

impl Screen {
    /// Every frame since the last call, and the current one. It is for the recorder alone.
    pub fn take_backlog(&self) -> (Backlog, Arc<Frame>) {
        let mut backlog = self.backlog.lock().expect("no holder panics");
        (std::mem::take(&mut backlog), self.frame())
    }

    pub fn size(&self) -> Size {
        self.frames.borrow().size()
    }

    /// Where input last put it. It is never part of a frame.
    pub fn pointer(&self) -> Point {
        self.size().pointer_at(*self.pointer.lock().expect("no holder panics"))
    }

    pub(crate) fn set_pointer(&self, to: Point) {
        *self.pointer.lock().expect("no holder panics") = Some(to);
    }

    /// Whether the windows may not yet have drawn themselves at a new size.
    pub fn was_just_resized(&self) -> bool {
        self.resized
            .lock()
            .expect("no holder panics")
            .is_some_and(|time| time.elapsed() < REDRAW_AFTER_RESIZE)
    }

    pub async fn size_other_than(&self, size: Size) {
        if self.frames.clone().wait_for(|frame| frame.size() != size).await.is_err() {
            std::future::pending().await
        }
    }

    pub fn frame(&self) -> Arc<Frame> {
        self.frames.borrow().clone()
    }

    pub fn is_closed(&self) -> bool {
        self.frames.has_changed().is_err()
    }

    /// The next frame that this handle has not given; `None` once the connection has closed.
    pub async fn changed(&mut self) -> Option<Arc<Frame>> {
        self.frames.changed().await.ok()?;
        Some(self.frames.borrow_and_update().clone())
    }

    /// Waits until nothing has changed for `quiet`, but no longer than `limit`.
    pub async fn still(&self, quiet: Duration, limit: Duration) {
        let mut frames = self.frames.clone();
        frames.mark_unchanged();
        let _ =
            timeout(limit, async { while let Ok(Ok(())) = timeout(quiet, frames.changed()).await {} }).await;
    }
}

/// Gives the screen, and the queue for its input, once a whole frame has arrived.
pub(crate) async fn open(socket: &Path) -> Result<(Screen, mpsc::Sender<Vec<X11Event>>), ScreenError> {
    let start = async {
        let client = VncConnector::new(UnixStream::connect(socket).await?)
            .set_auth_method(async { Ok(String::new()) })
            .add_encoding(VncEncoding::Raw)
            .add_encoding(VncEncoding::DesktopSizePseudo)
            .allow_shared(true)
            .set_pixel_format(PixelFormat::bgra())
            .build()?
            .try_start()
            .await?
            .finish()?;
        let (publisher, frames) = watch::channel(Arc::default());
        let (input, commands) = mpsc::channel(16);
        let mut screen =
            Screen { frames, pointer: Arc::default(), resized: Arc::default(), backlog: Arc::default() };
        let connection = Connection {
            client,
            canvas: Frame::default(),
            unpainted: 0,
            publisher,
            resized: screen.resized.clone(),
            backlog: screen.backlog.clone(),
        };
        tokio::spawn(async move {
            if let Err(error) = connection.run(commands).await {
                tracing::debug!(%error, "a screen closed");
            }
        });
        screen
            .changed()
            .await
            .ok_or_else(|| ScreenError::Protocol("it closed before its first frame".into()))?;
        Ok((screen, input))
    };
    timeout(CONNECT_LIMIT, start).await.map_err(|_| ScreenError::Protocol("no frame arrived".into()))?
}

struct Connection {
    client: VncClient,
    canvas: Frame,
    /// Pixels still to come since the size was set. Until then the canvas is partly black.
    unpainted: usize,
    publisher: watch::Sender<Arc<Frame>>,
    resized: Arc<Mutex<Option<Instant>>>,
    backlog: Arc<Mutex<Backlog>>,
}

impl Connection {
    async fn run(mut self, mut commands: mpsc::Receiver<Vec<X11Event>>) -> Result<(), ScreenError> {
        let (mut last_activity, mut last_nudge) = (Instant::now(), Instant::now());
        loop {
            let pause = if last_activity.elapsed() < BUSY_AFTER_ACTIVITY { BUSY_NUDGE } else { IDLE_NUDGE };
            tokio::select! {
                event = self.client.recv_event() => {
                    self.read_update(event?).await?;
                    last_activity = Instant::now();
                }
                events = commands.recv() => {
                    let Some(events) = events else { return Ok(self.client.close().await?) };
                    for event in events {
                        self.client.input(event).await?;
                    }
                    last_activity = Instant::now();
                }
                () = sleep_until(last_nudge + pause) => {
                    self.client.input(X11Event::KeyEvent((Key::SCROLL_LOCK.keysym(), false).into())).await?;
                    last_nudge = Instant::now();
                }
            }
        }
    }

    /// QEMU sends one update for each request, so nothing newer can mix into this one.
    async fn read_update(&mut self, first: VncEvent) -> Result<(), ScreenError> {
        self.apply(first).await?;
        while let Ok(event) = timeout_at(Instant::now() + UPDATE_GAP, self.client.recv_event()).await {
            self.apply(event?).await?;
        }
        if self.unpainted == 0 && **self.publisher.borrow() != self.canvas {
            if ![Size::default(), self.canvas.size()].contains(&self.publisher.borrow().size()) {
                *self.resized.lock().expect("no holder panics") = Some(Instant::now());
            }
            let (frame, mut backlog) =
                (Arc::new(self.canvas.clone()), self.backlog.lock().expect("no holder panics"));
            backlog.frames.push_back(frame.clone());
            if backlog.frames.len() > MAX_BACKLOG {
                backlog.frames.pop_front();
                backlog.skipped += 1;
            }
            self.publisher.send_replace(frame);
        }
        Ok(self.client.input(X11Event::Refresh).await?)
    }

    async fn apply(&mut self, event: VncEvent) -> Result<(), ScreenError> {
        match event {
            VncEvent::SetResolution(screen) => {
                let size = Size { width: screen.width.into(), height: screen.height.into() };
                self.canvas = Frame::black(size)
                    .ok_or_else(|| ScreenError::Protocol(format!("a screen of {size:?}")))?;
                self.unpainted = self.canvas.rgb().len() / 3;
                self.client.input(X11Event::FullRefresh).await?;
            }
            VncEvent::RawImage(area, pixels) => {
                let area = Rect {
                    x: area.x.into(),
                    y: area.y.into(),
                    width: area.width.into(),
                    height: area.height.into(),
                };
                let size = self.canvas.size();
                if area.right() as u32 > size.width || area.bottom() as u32 > size.height {
                    return Err(ScreenError::Protocol("pixels outside the screen".into()));
                }
                let mut source = pixels.as_chunks().0.iter();
                for row in self.canvas.rows_mut(area) {
                    for (target, [blue, green, red, _]) in row.as_chunks_mut().0.iter_mut().zip(&mut source) {
                        *target = [*red, *green, *blue];
                    }
                }
                self.unpainted = self.unpainted.saturating_sub(pixels.len() / 4);
            }
            VncEvent::Error(error) => return Err(ScreenError::Protocol(error)),
            _ => {}
        }
        Ok(())
    }
}
