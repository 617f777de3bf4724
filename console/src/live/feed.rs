//! One session's screen and latest events. It reconnects by itself, and says when it is behind.

use std::sync::Arc;

use deskgate_api::{Glimpse, Point, Timestamp};
use deskgate_client::Live;
use deskgate_recordings::{Frame, apply_update};
use eframe::egui::{Rect, Sense, Ui};
use tokio::sync::watch;

use crate::background::Work;
use crate::link::{Link, Lists, RETRY, SILENCE};
use crate::picture::{PanZoom, Picture, Placed};
use crate::text;

#[derive(Clone, Default)]
pub struct LiveState {
    /// It becomes a texture only when it is drawn, or a minimised window would pile them up.
    image: Option<Arc<Frame>>,
    pub events: Vec<Glimpse>,
    pointer: Option<Point>,
    lost: Option<Timestamp>,
}

pub struct Feed {
    seen: watch::Receiver<LiveState>,
    shrink: u32,
    drawn: Option<(Arc<Frame>, Picture)>,
    /// A stream that went silent with the connection is not trusted again.
    is_suspect: bool,
    _following: Work<()>,
}

impl Feed {
    pub fn new(link: &Link, session: &str, shrink: u32) -> Self {
        let ((publisher, seen), background, session) =
            (watch::channel(LiveState::default()), link.background.clone(), session.to_owned());
        let following = link.call(async move |client| {
            loop {
                let _ = follow(&client, &session, shrink, &publisher, &background).await;
                if publisher.send_if_modified(|seen| {
                    seen.lost.is_none() && seen.lost.replace(Timestamp::now()).is_none()
                }) {
                    background.repaint();
                }
                tokio::time::sleep(RETRY).await;
            }
        });
        Self { seen, shrink, drawn: None, is_suspect: false, _following: following }
    }

    /// Call in each frame, before anything else.
    pub fn seen(&mut self, link: &Link, lists: &Lists, session: &str) -> LiveState {
        if std::mem::replace(&mut self.is_suspect, !lists.is_current()) && lists.is_current() {
            *self = Self::new(link, session, self.shrink);
        }
        let mut seen = self.seen.borrow().clone();
        seen.lost = seen.lost.or(lists.trouble.as_ref().map(|(_, since)| *since));
        seen
    }

    pub fn show(
        &mut self,
        ui: &mut Ui,
        seen: &LiveState,
        room: Rect,
        name: &str,
        sense: Sense,
    ) -> Option<Placed> {
        let image = seen.image.as_ref()?;
        self.drawn.take_if(|(drawn, _)| !Arc::ptr_eq(drawn, image));
        let (_, picture) = self.drawn.get_or_insert_with(|| (image.clone(), Picture::new(ui.ctx(), image)));
        let placed = PanZoom::default().show(ui, room, picture, name, sense);
        let shrink = self.shrink as i32;
        seen.pointer
            .into_iter()
            .for_each(|Point { x, y }| placed.pointer(Point { x: x / shrink, y: y / shrink }));
        if let Some(lost) = seen.lost {
            placed.veil(&format!("Not live: as it was at {}", text::when(lost)));
        }
        Some(placed)
    }
}

impl LiveState {
    pub fn is_live(&self) -> bool {
        self.image.is_some() && self.lost.is_none()
    }
}

async fn follow(
    client: &deskgate_client::Client,
    session: &str,
    shrink: u32,
    publisher: &watch::Sender<LiveState>,
    background: &crate::background::Background,
) -> anyhow::Result<()> {
    let (mut stream, mut frame) =
        (client.watch(session, shrink).await?.with_patience(SILENCE), Frame::default());
    while let Some(message) = stream.next_live().await? {
        match message {
            Live::Screen(update) => {
                apply_update(&mut frame, &update)?;
                let image = Arc::new(frame.clone());
                publisher.send_modify(|seen| (seen.image, seen.lost) = (Some(image), None));
            }
            Live::Events(events) => publisher.send_modify(|seen| {
                (seen.pointer, seen.events) =
                    (events.iter().rev().find_map(|event| event.pointer).or(seen.pointer), events)
            }),
        }
        background.repaint();
    }
    Ok(())
}
