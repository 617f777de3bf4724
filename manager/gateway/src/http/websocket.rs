//! A WebSocket that a rule has allowed. Each message is recorded before it goes on.

use anyhow::Result;
use deskgate_api::EventKind;
use deskgate_gate::broker::Hider;
use deskgate_gate::wire::MAX_PARSED_BYTES;
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::upstream::Upstream;

pub struct Socket {
    pub path: String,
    pub guest: OnUpgrade,
    pub host: OnUpgrade,
    pub hider: Option<Hider>,
}

impl Socket {
    pub async fn relay(self, upstream: &Upstream) -> Result<()> {
        let limits = WebSocketConfig::default()
            .max_message_size(Some(MAX_PARSED_BYTES))
            .max_frame_size(Some(MAX_PARSED_BYTES));
        let open = async |end: OnUpgrade, role| {
            anyhow::Ok(
                WebSocketStream::from_raw_socket(TokioIo::new(end.await?), role, Some(limits)).await.split(),
            )
        };
        let ((mut to_guest, mut from_guest), (mut to_host, mut from_host)) =
            (open(self.guest, Role::Server).await?, open(self.host, Role::Client).await?);
        let (path, hider) = (&self.path, self.hider.as_ref());
        let outwards = async {
            while let Some(message) = from_guest.next().await {
                if let Some(message) = recorded(upstream, path, true, message?).await? {
                    to_host.send(message).await?;
                }
            }
            anyhow::Ok(())
        };
        let inwards = async {
            while let Some(message) = from_host.next().await {
                if let Some(message) = recorded(upstream, path, false, hidden(message?, hider)).await? {
                    to_guest.send(message).await?;
                }
            }
            anyhow::Ok(())
        };
        tokio::select! {
            ended = outwards => ended,
            ended = inwards => ended,
        }
    }
}

fn hidden(message: Message, hider: Option<&Hider>) -> Message {
    let Some(hider) = hider else { return message };
    let in_text = |text: &str| String::from_utf8_lossy(&hider.hide(text.as_bytes())).into_owned().into();
    match message {
        Message::Text(text) => Message::Text(in_text(&text)),
        Message::Binary(bytes) => Message::Binary(hider.hide(&bytes).into()),
        Message::Close(Some(mut frame)) => {
            frame.reason = in_text(&frame.reason);
            Message::Close(Some(frame))
        }
        other => other,
    }
}

/// What is to go on. Each end's pings are answered here, and go on empty to keep the other end awake.
async fn recorded(
    upstream: &Upstream,
    path: &str,
    from_guest: bool,
    message: Message,
) -> Result<Option<Message>> {
    let (text, bytes): (_, &[u8]) = match &message {
        Message::Text(text) => (Some(text.to_string()), text.as_bytes()),
        Message::Binary(bytes) => (None, bytes),
        Message::Ping(_) => return Ok(Some(Message::Ping(Default::default()))),
        Message::Close(_) => return Ok(Some(message)),
        Message::Pong(_) | Message::Frame(_) => return Ok(None),
    };
    let (path, bytes, blake3) = (path.to_owned(), bytes.len() as u64, blake3::hash(bytes).to_string());
    upstream.record(EventKind::WebsocketMessage { path, from_guest, text, bytes, blake3 }).await?;
    Ok(Some(message))
}
