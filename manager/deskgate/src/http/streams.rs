//! WebSocket streams. Each sends only the newest state, so a slow reader holds up nobody.

use std::sync::Arc;

use axum::extract::ws::{Message, WebSocket};
use axum::extract::{Path, WebSocketUpgrade};
use axum::response::Response;
use deskgate_recordings::encode_update;

use super::access::{Caller, Right};
use super::{Problem, Shared};

/// Readers have nothing to say but that they are leaving.
const MAX_INCOMING_BYTES: usize = 1024;

async fn hung_up(socket: &mut WebSocket) {
    while let Some(Ok(_)) = socket.recv().await {}
}

pub async fn changes(
    manager: Shared,
    caller: Caller,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Problem> {
    caller.with(Right::Inspect)?;
    let mut changes = manager.changes.subscribe();
    Ok(upgrade.max_message_size(MAX_INCOMING_BYTES).on_upgrade(async move |mut socket| {
        while socket.send(Message::text("changed")).await.is_ok() {
            tokio::select! {
                Ok(()) = changes.changed() => {}
                () = hung_up(&mut socket) => break,
            }
        }
    }))
}

pub async fn live(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Problem> {
    let mut screen = caller.live_session(&manager, Right::Inspect, &id).await?.view()?.screen.clone();
    manager.archive.enter_reading(&id, &caller.principal(), "live").await?;
    Ok(upgrade.max_message_size(MAX_INCOMING_BYTES).on_upgrade(async move |mut socket| {
        let (mut sent, mut next) = (Arc::default(), Some(screen.frame()));
        while let Some(frame) = next {
            let previous = std::mem::replace(&mut sent, frame.clone());
            if let Ok(Some(update)) =
                tokio::task::spawn_blocking(move || encode_update(&previous, &frame)).await
                && socket.send(Message::binary(update)).await.is_err()
            {
                return;
            }
            next = tokio::select! {
                frame = screen.changed() => frame,
                () = hung_up(&mut socket) => return,
            };
        }
        let _ = socket.send(Message::Close(None)).await;
    }))
}
