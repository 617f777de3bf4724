//! A session's recorder: one thread that owns the file. After one failure it refuses everything.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use deskgate_api::{EventKind, Screenshot};
use deskgate_desktop::Screen;
use deskgate_recordings::{Frame, SigningKey, Writer};
use tokio::sync::{mpsc, oneshot};

const OPEN: &str = "open";

type Job = Box<dyn FnOnce(&mut io::Result<Writer>) + Send>;

#[derive(Clone)]
pub struct Recorder {
    jobs: mpsc::Sender<Job>,
    limit_bytes: u64,
    marker: PathBuf,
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

/// This file exists until the recording is closed, and is locked while its writer lives.
fn marker_of(recording: &Path) -> PathBuf {
    recording.with_file_name(OPEN).join(recording.file_name().unwrap_or_default())
}

/// Closes a recording that its writer could not seal, as interrupted.
pub fn recover(path: &Path, reason: &str, key: &SigningKey) -> Result<()> {
    let session = path.file_stem().unwrap_or_default().to_string_lossy();
    match Writer::recover(path, &session, reason, key) {
        Err(deskgate_recordings::Error::Io(error)) => return Err(error).context(path.display().to_string()),
        Err(damage) => tracing::error!("{} is left as it is: {damage}", path.display()),
        Ok(()) => {}
    }
    let _ = fs::remove_file(marker_of(path));
    Ok(())
}

/// Closes the recordings of every manager on this home that has died, whatever its database.
pub fn recover_abandoned(recordings: &Path, reason: &str, key: &SigningKey) -> Result<()> {
    for entry in fs::read_dir(crate::home::create_private_folder(recordings.join(OPEN))?)?.flatten() {
        if let Ok(marker) = File::open(entry.path())
            && marker.try_lock().is_ok()
            && entry.path().exists()
        {
            recover(&recordings.join(entry.file_name()), reason, key)?;
        }
    }
    Ok(())
}

impl Recorder {
    pub fn start(path: PathBuf, session: String, limit_bytes: u64) -> Self {
        let (jobs, mut queue) = mpsc::channel::<Job>(64);
        let marker = marker_of(&path);
        std::thread::spawn(move || {
            let marker = File::create(marker_of(&path)).and_then(|marker| marker.lock().map(|()| marker));
            let mut writer = marker.as_ref().map_err(copy_of).and_then(|_| Writer::create(&path, &session));
            while let Some(job) = queue.blocking_recv() {
                job(&mut writer);
            }
        });
        Self { jobs, limit_bytes, marker }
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

    /// For what has already happened. It reaches the disk with the next commit.
    pub async fn note(&self, event: EventKind) -> Result<()> {
        self.write(|writer| writer.event(event)).await
    }

    /// For what is about to happen. It is on disk when this returns.
    pub async fn commit(&self, event: EventKind) -> Result<()> {
        self.write(|writer| writer.event(event).and_then(|()| writer.sync())).await
    }

    /// The frame is taken on the recorder's thread, so frames cannot be stored out of order.
    pub async fn snapshot(&self, screen: &Screen) -> Result<Snapshot> {
        let screen = screen.clone();
        self.write(move |writer| {
            let frame = screen.frame();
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

    pub async fn seal(&self, key: Arc<SigningKey>) -> Result<()> {
        let marker = self.marker.clone();
        self.run(move |state| {
            std::mem::replace(state, Err(io::Error::other("the session has ended")))?.seal(&key)?;
            fs::remove_file(marker)
        })
        .await
    }
}
