//! PostgreSQL's messages on a connection, and the errors among them.

use std::fmt;

use anyhow::{Context, Result};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::StreamExt;
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

use crate::stream::Stream;

pub const MAX_CLIENT_MESSAGE_BYTES: usize = 16 << 20;
pub const MAX_SERVER_MESSAGE_BYTES: usize = 64 << 20;
/// More than this is sent on before anything is added to it.
pub const BUFFER_BYTES: usize = 64 << 10;
const HEADER_BYTES: usize = 5;

/// A type, a length and a body.
#[derive(Clone, Debug)]
pub struct Message(pub Bytes);

impl Message {
    pub fn new(tag: u8, parts: &[&[u8]]) -> Self {
        let length = 4 + parts.iter().map(|part| part.len()).sum::<usize>();
        let mut bytes = BytesMut::with_capacity(1 + length);
        bytes.put_u8(tag);
        bytes.put_u32(length as u32);
        parts.iter().for_each(|part| bytes.put_slice(part));
        Self(bytes.freeze())
    }

    pub fn tag(&self) -> u8 {
        self.0[0]
    }

    pub fn body(&self) -> Body {
        Body(self.0.slice(HEADER_BYTES..))
    }
}

/// What is left to read of a message.
pub struct Body(pub Bytes);

impl Body {
    pub fn take(&mut self, length: usize) -> Result<Bytes> {
        (length <= self.0.len()).then(|| self.0.split_to(length)).context("a message is cut short")
    }

    pub fn c_string(&mut self) -> Result<Bytes> {
        let length = self.0.iter().position(|byte| *byte == 0).context("a message's text has no end")?;
        Ok(self.0.split_to(length + 1).slice(..length))
    }

    pub fn text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.c_string()?).into())
    }

    pub fn count(&mut self) -> Result<usize> {
        Ok(self.take(2)?.get_u16().into())
    }

    pub fn integer(&mut self) -> Result<i32> {
        Ok(self.take(4)?.get_i32())
    }

    /// The values of a row, or the parameters of a statement. `None` is NULL.
    pub fn values(&mut self) -> Result<Vec<Option<Bytes>>> {
        (0..self.count()?)
            .map(|_| usize::try_from(self.integer()?).ok().map(|length| self.take(length)).transpose())
            .collect()
    }
}

pub struct Wire {
    pub incoming: FramedRead<ReadHalf<Box<dyn Stream>>, LengthDelimitedCodec>,
    writer: WriteHalf<Box<dyn Stream>>,
    pub outgoing: BytesMut,
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>, max_message_bytes: usize) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        let mut framing = LengthDelimitedCodec::builder();
        framing.length_field_offset(1).length_adjustment(1).num_skip(0).max_frame_length(max_message_bytes);
        Self { incoming: framing.new_read(reader), writer, outgoing: BytesMut::new() }
    }

    pub fn push(&mut self, message: &Message) {
        self.outgoing.extend_from_slice(&message.0);
    }

    /// Safe to cancel. `None` at the end of the connection.
    pub async fn read(&mut self) -> Result<Option<Message>> {
        checked(self.incoming.next().await, self.incoming.decoder())
    }

    /// Sends while it waits, since the peer may not read on until its own answers are taken.
    pub async fn send_and_read(&mut self) -> Result<Option<Message>> {
        while !self.outgoing.is_empty() {
            tokio::select! {
                biased;
                written = self.writer.write_buf(&mut self.outgoing) => {
                    // The peer's last words may say why it has gone.
                    if !matches!(written, Ok(1..)) { self.outgoing.clear() }
                }
                frame = self.incoming.next() => return checked(frame, self.incoming.decoder()),
            }
        }
        self.read().await
    }

    /// A peer that has gone is noticed by the next read.
    pub async fn flush(&mut self) {
        if self.writer.write_all_buf(&mut self.outgoing).await.is_err() {
            self.outgoing.clear();
        }
    }
}

fn checked(
    frame: Option<std::io::Result<BytesMut>>,
    framing: &LengthDelimitedCodec,
) -> Result<Option<Message>> {
    match frame {
        Some(Ok(frame)) if frame.len() >= HEADER_BYTES => Ok(Some(Message(frame.freeze()))),
        Some(Ok(_)) => anyhow::bail!("a message has no valid length"),
        Some(Err(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
            anyhow::bail!("a message is limited to {} MiB", framing.max_frame_length() >> 20)
        }
        Some(Err(_)) | None => Ok(None),
    }
}

/// An error that ends a statement or a transaction. Any other error ends the connection.
#[derive(Clone, Debug)]
pub struct SqlError {
    pub message: Message,
    /// It is the gate's, not the database's.
    pub is_denial: bool,
}

impl SqlError {
    pub fn new(severity: &str, code: &str, text: &str) -> Self {
        let fields = format!("S{severity}\0V{severity}\0C{code}\0M{}\0\0", text.replace('\0', ""));
        Self { message: Message::new(b'E', &[fields.as_bytes()]), is_denial: false }
    }

    pub fn field(&self, code: u8) -> String {
        let mut fields = self.message.0[HEADER_BYTES..].split(|byte| *byte == 0);
        let text = fields.find_map(|field| field.strip_prefix(&[code])).unwrap_or_default();
        String::from_utf8_lossy(text).into()
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1000}", self.field(b'M').trim_start_matches("deskgate: "))
    }
}

impl std::error::Error for SqlError {}

/// The client sees it as a lack of privilege.
pub fn denial(reason: impl fmt::Display) -> anyhow::Error {
    SqlError { is_denial: true, ..SqlError::new("ERROR", "42501", &format!("deskgate: {reason}")) }.into()
}
