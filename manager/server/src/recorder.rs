//! A session's recorder: one thread that owns the file. After one failure it refuses everything.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result};
use deskgate_api::{EventKind, Glimpse, Screenshot, Timestamp};
use deskgate_desktop::{Backlog, Screen};
use deskgate_recordings::{Frame, SigningKey, Writer};
use tokio::sync::{mpsc, oneshot, watch};

use crate::archive::Archive;

const CHECKPOINT_EVERY: Duration = Duration::from_secs(10);
const MAX_GLIMPSES: usize = 30;
const MAX_GLIMPSE_CHARACTERS: usize = 300;

type Job = Box<dyn FnOnce(&mut io::Result<Writer>) + Send>;

#[derive(Clone)]
pub struct Recorder {
    jobs: mpsc::Sender<Job>,
    limit_bytes: u64,
    key: Arc<SigningKey>,
    /// An event that nobody waited for has met the limit, or a failure.
    is_in_trouble: Arc<AtomicBool>,
    glimpses: watch::Sender<VecDeque<Glimpse>>,
}

/// A frame, and its number in the recording.
#[derive(Clone)]
pub struct Snapshot {
    pub number: u64,
    pub frame: Arc<Frame>,
}

impl Snapshot {
    pub fn reference(&self) -> Screenshot {
        Screenshot { frame: self.number, blake3: self.frame.digest() }
    }
}

fn copy_of(error: &io::Error) -> io::Error {
    io::Error::other(error.to_string())
}

impl Recorder {
    /// One key signs the whole recording, even if it is rotated meanwhile.
    pub fn start(archive: &Archive, session: String, key: Arc<SigningKey>, limit_bytes: u64) -> Self {
        let (jobs, mut queue) = mpsc::channel::<Job>(64);
        let (archive, marker) = (archive.clone(), archive.marker(&session));
        std::thread::spawn(move || {
            let marker = File::create(marker).and_then(|marker| marker.lock().map(|()| marker));
            let mut writer =
                marker.as_ref().map_err(copy_of).and_then(|_| archive.create_recording(&session));
            while let Some(job) = queue.blocking_recv() {
                job(&mut writer);
            }
        });
        Self { jobs, limit_bytes, key, is_in_trouble: Arc::default(), glimpses: watch::Sender::default() }
    }

    /// The same recorder, for the few events that close a session, which a full recording must still take.
    pub fn without_limit(&self) -> Self {
        Self { limit_bytes: u64::MAX, ..self.clone() }
    }

    async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut io::Result<Writer>) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        let _ = self.jobs.send(Box::new(move |writer| _ = reply.send(job(writer)))).await;
        result
            .await
            .unwrap_or_else(|_| Err(io::Error::other("it has stopped")))
            .context("the recorder cannot write")
    }

    async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Writer) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let limit_bytes = self.limit_bytes;
        self.run(move |state| {
            let writer = state.as_mut().map_err(|error| copy_of(error))?;
            if writer.file_bytes()? > limit_bytes {
                return Err(io::Error::new(
                    io::ErrorKind::QuotaExceeded,
                    "the recording has reached the profile's limit",
                ));
            }
            job(writer).inspect_err(|error| *state = Err(copy_of(error)))
        })
        .await
    }

    /// The latest events that are not routine, for whoever watches.
    pub fn glimpses(&self) -> watch::Receiver<VecDeque<Glimpse>> {
        self.glimpses.subscribe()
    }

    fn show(&self, event: &EventKind) {
        if event.is_routine() {
            return;
        }
        let pointer = if let EventKind::Action { action, .. } = event { action.last_point() } else { None };
        let text = event.describe().chars().take(MAX_GLIMPSE_CHARACTERS).collect();
        self.glimpses.send_modify(|latest| {
            latest.push_back(Glimpse { time: Timestamp::now(), text, pointer });
            latest.drain(..latest.len().saturating_sub(MAX_GLIMPSES));
        });
    }

    /// For what has already happened. It reaches the disk with the next commit.
    pub async fn note(&self, event: EventKind) -> Result<()> {
        self.show(&event);
        self.write(|writer| writer.event(event)).await
    }

    /// The same without waiting for the thread, for events that come by the thousand. A failure shows at the next.
    pub async fn jot(&self, event: EventKind) -> Result<()> {
        if self.is_in_trouble.load(Relaxed) {
            return self.note(event).await;
        }
        self.show(&event);
        let (is_in_trouble, limit_bytes) = (self.is_in_trouble.clone(), self.limit_bytes);
        let job = move |state: &mut io::Result<Writer>| {
            if let Ok(Err(error)) = state.as_mut().map(|writer| writer.event(event)) {
                *state = Err(error);
            }
            let has_room = state
                .as_ref()
                .is_ok_and(|writer| writer.file_bytes().is_ok_and(|bytes| bytes <= limit_bytes));
            is_in_trouble.fetch_or(!has_room, Relaxed);
        };
        self.jobs.send(Box::new(job)).await.ok().context("the recorder cannot write: it has stopped")
    }

    /// For what is about to happen. It is on disk when this returns, and a decision is signed too.
    pub async fn commit(&self, event: EventKind) -> Result<()> {
        self.show(&event);
        let key = matches!(event, EventKind::Decision { .. }).then(|| self.key.clone());
        self.write(move |writer| {
            writer.event(event)?;
            key.map(|key| writer.checkpoint(&key)).transpose()?;
            writer.sync()
        })
        .await
    }

    /// The source document, and then its pages.
    pub async fn document(&self, parts: Vec<Vec<u8>>) -> Result<()> {
        self.write(move |writer| writer.document(&parts)).await
    }

    /// The frame is taken on the recorder's thread, so frames cannot be stored out of order.
    pub async fn snapshot(&self, screen: &Screen) -> Result<Snapshot> {
        let screen = screen.clone();
        self.write(move |writer| {
            let (Backlog { frames, skipped }, frame) = screen.take_backlog();
            if skipped > 0 {
                writer.event(EventKind::FramesSkipped { count: skipped })?;
            }
            frames.into_iter().try_for_each(|frame| writer.frame(frame).map(drop))?;
            Ok(Snapshot { number: writer.frame(frame.clone())?, frame })
        })
        .await
    }

    /// Records every change of the screen, until it closes or the recorder fails.
    pub async fn follow(&self, mut screen: Screen) -> Result<()> {
        self.snapshot(&screen).await?;
        while screen.changed().await.is_some() {
            self.snapshot(&screen).await?;
        }
        Ok(())
    }

    /// Signs and syncs whatever is new, again and again, until the recorder fails.
    pub async fn keep_signing(&self) -> Result<()> {
        loop {
            tokio::time::sleep(CHECKPOINT_EVERY).await;
            let key = self.key.clone();
            self.write(move |writer| if writer.checkpoint(&key)? { writer.sync() } else { Ok(()) }).await?;
        }
    }

    pub async fn seal(&self) -> Result<()> {
        let key = self.key.clone();
        self.run(move |state| {
            std::mem::replace(state, Err(io::Error::other("the session has ended")))?.seal(&key)
        })
        .await
    }
}
