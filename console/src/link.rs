//! The console's talk with the manager, off the drawing thread.

use std::io::Write;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use anyhow::Result;
use deskgate_api::{Approval, Decision, Me, Moment, Session};
use deskgate_client::Client;
use deskgate_recordings::{Frame, PublicKey, apply_update};
use eframe::egui::{ColorImage, Context};
use tokio::sync::{oneshot, watch};

use crate::picture::image_of;
use crate::replay::Replay;

const RETRY: Duration = Duration::from_secs(1);
const SHOWN_FILE_BYTES: usize = 16 << 10;

pub enum Update {
    Lists { me: Me, sessions: Vec<Session>, approvals: Vec<Approval> },
    Disconnected(String),
    Screenshots { approval: String, images: Result<[Option<ColorImage>; 2], String>, file: Option<String> },
    Decided { approval: String, result: Result<(), String> },
    Recording { session: String, replay: Result<(Box<Replay>, tempfile::TempPath), String> },
}

#[derive(Clone)]
struct Sender {
    updates: mpsc::Sender<Update>,
    context: Arc<OnceLock<Context>>,
}

impl Sender {
    fn send(&self, update: Update) {
        let _ = self.updates.send(update);
        self.repaint();
    }

    fn repaint(&self) {
        self.context.get().iter().for_each(|context| context.request_repaint());
    }
}

pub struct Link {
    client: Client,
    trusted: Vec<PublicKey>,
    sender: Sender,
    updates: mpsc::Receiver<Update>,
    runtime: tokio::runtime::Handle,
    /// Dropping it stops the runtime's thread, without waiting for it.
    _running: oneshot::Sender<()>,
}

fn described<T>(result: Result<T>) -> Result<T, String> {
    result.map_err(|error| format!("{error:#}"))
}

impl Link {
    pub fn new(client: Client, trusted: Vec<PublicKey>) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (sender, updates) = mpsc::channel();
        let sender = Sender { updates: sender, context: Arc::default() };
        let (lists_client, lists_sender) = (client.clone(), sender.clone());
        runtime.spawn(async move {
            loop {
                let reason = described(follow_lists(&lists_client, &lists_sender).await).err();
                lists_sender.send(Update::Disconnected(
                    reason.unwrap_or_else(|| "the manager closed the connection".into()),
                ));
                tokio::time::sleep(RETRY).await;
            }
        });
        let (handle, (running, stopped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::spawn(move || runtime.block_on(stopped));
        Ok(Self { client, trusted, sender, updates, runtime: handle, _running: running })
    }

    pub fn take_updates(&self, context: &Context) -> Vec<Update> {
        self.sender.context.get_or_init(|| context.clone());
        self.updates.try_iter().collect()
    }

    fn spawn<F: Future<Output = Update> + Send + 'static>(&self, work: impl FnOnce(Client) -> F) {
        let (work, sender) = (work(self.client.clone()), self.sender.clone());
        self.runtime.spawn(async move { sender.send(work.await) });
    }

    pub fn load_screenshots(&self, approval: &Approval) {
        let (id, shots) =
            (approval.id.clone(), [approval.evidence.before.clone(), approval.evidence.now.clone()]);
        let has_file = approval.evidence.file.is_some() && !approval.is_settled();
        self.spawn(async move |client| {
            // Only a reviewer's token may have it.
            let file = if has_file { client.approval_file(&id).await.ok() } else { None };
            let file = file.map(|bytes| {
                String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN_FILE_BYTES)]).into_owned()
            });
            let load = async |index: usize, moment| {
                if shots[index].is_none() {
                    return Ok(None);
                }
                let image =
                    image::load_from_memory(&client.approval_screenshot(&id, moment).await?)?.into_rgb8();
                anyhow::Ok(Some(ColorImage::from_rgb(
                    [image.width() as usize, image.height() as usize],
                    &image,
                )))
            };
            let images = tokio::try_join!(load(0, Moment::Before), load(1, Moment::Now));
            Update::Screenshots { images: described(images.map(Into::into)), approval: id, file }
        });
    }

    pub fn decide(&self, approval: String, decision: Decision) {
        self.spawn(async move |client| {
            let result = client.decide(&approval, &decision).await.map(drop).map_err(Into::into);
            Update::Decided { approval, result: described(result) }
        });
    }

    pub fn load_recording(&self, session: String) {
        let trusted = self.trusted.clone();
        self.spawn(async move |client| {
            let load = async {
                let mut file = tempfile::NamedTempFile::new()?;
                file.write_all(&client.recording(&session).await?)?;
                tokio::task::spawn_blocking(move || {
                    Ok((Box::new(Replay::open(file.path(), &trusted)?), file.into_temp_path()))
                })
                .await?
            };
            Update::Recording { replay: described(load.await), session }
        });
    }

    /// The newest frame of a session, or `None` while there is no stream. It ends with the receiver.
    pub fn watch_screen(&self, session: String) -> watch::Receiver<Option<ColorImage>> {
        let ((frames, receiver), client, sender) =
            (watch::channel(None), self.client.clone(), self.sender.clone());
        self.runtime.spawn(async move {
            let follow = async || {
                let (mut stream, mut frame) = (client.live_screen(&session).await?, Frame::default());
                while let Some(update) = stream.next().await? {
                    apply_update(&mut frame, &update)?;
                    frames.send_replace(Some(image_of(&frame)));
                    sender.repaint();
                }
                anyhow::Ok(())
            };
            let keep_following = async {
                loop {
                    let _ = follow().await;
                    frames.send_replace(None);
                    sender.repaint();
                    tokio::time::sleep(RETRY).await;
                }
            };
            tokio::select! {
                () = frames.closed() => {}
                () = keep_following => {}
            }
        });
        receiver
    }
}

async fn follow_lists(client: &Client, sender: &Sender) -> Result<()> {
    let me = client.me().await?;
    let mut changes = client.changes().await?;
    while changes.next().await?.is_some() {
        let (sessions, approvals) = tokio::try_join!(client.sessions(), client.approvals(None))?;
        sender.send(Update::Lists { me: me.clone(), sessions, approvals });
    }
    Ok(())
}
