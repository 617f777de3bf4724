//! WebSocket streams. Each sends only the newest state, so a slow reader holds up nobody.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use axum::extract::{Path, Query, WebSocketUpgrade};
use axum::response::Response;
use deskgate_api::Glimpse;
use deskgate_desktop::Screen;
use deskgate_recordings::{Frame, encode_update};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use super::access::{Caller, Right};
use super::calls::{Call, UNREAD_BYTES};
use super::{Problem, Shared};

/// Readers have nothing to say but that they are leaving.
const MAX_INCOMING_BYTES: usize = 1024;
const PING_EVERY: Duration = Duration::from_secs(2);
const MAX_SHRINK: u32 = 8;
const FULL_PAUSE: Duration = Duration::from_millis(30);
const SMALL_PAUSE: Duration = Duration::from_millis(500);

fn for_sending(upgrade: WebSocketUpgrade) -> WebSocketUpgrade {
    upgrade
        .max_message_size(MAX_INCOMING_BYTES)
        .max_frame_size(MAX_INCOMING_BYTES)
        .read_buffer_size(MAX_INCOMING_BYTES)
}

/// Returns when the reader hangs up. Meanwhile it pings, so that the reader can tell a quiet stream from a
/// dead one.
async fn hung_up(socket: &mut WebSocket) {
    loop {
        let is_open = match tokio::time::timeout(PING_EVERY, socket.recv()).await {
            Ok(message) => matches!(message, Some(Ok(_))),
            Err(_) => socket.send(Message::Ping(Default::default())).await.is_ok(),
        };
        if !is_open {
            return;
        }
    }
}

pub async fn changes(
    manager: Shared,
    caller: Caller,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Problem> {
    caller.with(Right::Inspect)?;
    let mut changes = manager.changes.subscribe();
    Ok(for_sending(upgrade).on_upgrade(async move |mut socket| {
        let notify = async {
            while socket.send(Message::text("changed")).await.is_ok() {
                tokio::select! {
                    Ok(()) = changes.changed() => {}
                    () = hung_up(&mut socket) => break,
                }
            }
        };
        tokio::select! {
            () = notify => {}
            () = caller.loses_access(&manager) => {}
        }
    }))
}

#[derive(Deserialize, JsonSchema)]
pub struct LiveQuery {
    /// Divides each side by this, and sends at most two pictures a second.
    #[schemars(range(min = 1, max = MAX_SHRINK))]
    shrink: Option<u32>,
    /// Adds text messages, each a JSON list of the latest events in short.
    events: Option<bool>,
}

pub async fn live(
    manager: Shared,
    caller: Caller,
    call: Call,
    Path(id): Path<String>,
    Query(LiveQuery { shrink, events }): Query<LiveQuery>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Problem> {
    let view = caller.live_session(&manager, Right::Inspect, &id).await?.view()?.clone();
    let shrink = Some(shrink.unwrap_or(1)).filter(|shrink| (1..=MAX_SHRINK).contains(shrink));
    let shrink = shrink.ok_or_else(|| Problem::invalid(format!("`shrink` is from 1 to {MAX_SHRINK}")))?;
    manager.archive.enter_reading(&id, &caller.principal(), "live").await?;
    let (screen, glimpses) = (view.screen, (events == Some(true)).then(|| view.recorder.glimpses()));
    Ok(for_sending(upgrade).on_upgrade(async move |mut socket| {
        tokio::select! {
            _ = show(&mut socket, &call, screen, shrink, glimpses) => {}
            () = caller.loses_access(&manager) => return,
        }
        let _ = socket.send(Message::Close(None)).await;
    }))
}

/// Returns when the screen closes or the reader leaves.
async fn show(
    socket: &mut WebSocket,
    call: &Call,
    mut screen: Screen,
    shrink: u32,
    mut glimpses: Option<watch::Receiver<VecDeque<Glimpse>>>,
) -> Option<()> {
    let (mut sent, mut first, mut due) = (Arc::<Frame>::default(), Some(screen.frame()), Instant::now());
    glimpses.iter_mut().for_each(watch::Receiver::mark_changed);
    loop {
        let next_frame = async {
            tokio::time::sleep_until(due).await;
            if first.is_some() { first.take() } else { screen.changed().await }
        };
        let next_glimpses = async {
            let glimpses = glimpses.as_mut()?;
            glimpses.changed().await.ok()?;
            serde_json::to_string(&*glimpses.borrow_and_update()).ok()
        };
        let message = tokio::select! {
            frame = next_frame => {
                let (frame, update) = encode(sent, frame?, shrink).await?;
                (sent, due) = (frame, Instant::now() + if shrink > 1 { SMALL_PAUSE } else { FULL_PAUSE });
                update.map(Message::binary)
            }
            Some(json) = next_glimpses => Some(Message::text(json)),
            () = hung_up(socket) => return None,
        };
        if let Some(message) = message {
            // A reader who has stopped keeps the frame in memory, and an update that can be as large.
            let bytes = 2 * 3 * sent.size().width as usize * sent.size().height as usize;
            let _unread = UNREAD_BYTES.take(call.holder(), bytes, PING_EVERY).await.ok()?;
            socket.send(message).await.ok()?;
        }
    }
}

async fn encode(
    previous: Arc<Frame>,
    frame: Arc<Frame>,
    shrink: u32,
) -> Option<(Arc<Frame>, Option<Vec<u8>>)> {
    // However many watch, they keep one core busy at most.
    static ENCODER: Semaphore = Semaphore::const_new(1);
    let _turn = ENCODER.acquire().await.ok()?;
    let encoded = tokio::task::spawn_blocking(move || {
        let frame = if shrink > 1 { frame.shrunk(shrink).into() } else { frame };
        (frame.clone(), encode_update(&previous, &frame))
    });
    encoded.await.ok()
}
