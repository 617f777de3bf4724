//! One connection to the server, which carries the client's messages and the gateway's own in one pipeline.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use deskgate_api::EventKind;
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;

use super::messages::{BUFFER_BYTES, Message, SqlError, Wire, denial};

const OWN_NAME: &str = "deskgate_own";
const MAX_OWN_ANSWER_BYTES: usize = 32 << 20;

/// The rows of the gateway's own statements. NULL is empty.
pub type Rows = Vec<Vec<String>>;

/// The answer that the server owes for one message.
pub enum Awaited {
    /// It ends with one of these types, and is the client's.
    Relayed(&'static [u8]),
    /// The same, but the client sent a simple query and expects no such acknowledgement.
    Implied(&'static [u8]),
    /// The results of the client's statement, which the recording gets in these words.
    Results(String),
    Own(u8),
    /// The gateway answers, in the client's order.
    Local(Message),
    Ready,
}

pub struct Backend {
    pub wire: Wire,
    /// The process id and the secret by which a statement is cancelled.
    pub key: (i32, i32),
    pub parameters: BTreeMap<Bytes, Bytes>,
    /// False if the server said last that it is in no transaction.
    pub is_in_transaction: bool,
    /// The client's statements that have ended.
    pub events: Vec<EventKind>,
    pub max_rows: u64,
    /// How many rows the client's last query has given, over all fetches.
    pub row_count: u64,
    awaited: VecDeque<Awaited>,
    /// An error may have left the gateway's statement open.
    has_leftover: bool,
}

impl Backend {
    pub fn new(wire: Wire, key: (i32, i32), parameters: BTreeMap<Bytes, Bytes>) -> Self {
        let (events, awaited) = Default::default();
        Self {
            wire,
            key,
            parameters,
            is_in_transaction: false,
            events,
            max_rows: u64::MAX,
            row_count: 0,
            awaited,
            has_leftover: false,
        }
    }

    pub fn parameter(&self, name: &str) -> &str {
        self.parameters.get(name.as_bytes()).and_then(|value| str::from_utf8(value).ok()).unwrap_or_default()
    }

    pub fn major_version(&self) -> u32 {
        let major = self.parameter("server_version").split(|c: char| !c.is_ascii_digit()).next();
        major.and_then(|major| major.parse().ok()).unwrap_or_default()
    }

    pub fn is_idle(&self) -> bool {
        self.awaited.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.wire.outgoing.len() > BUFFER_BYTES || self.awaited.len() > 1000
    }

    pub fn relay(&mut self, message: &Message, awaited: Awaited) {
        self.wire.push(message);
        self.awaited.push_back(awaited);
    }

    pub fn answer_locally(&mut self, message: Message, client: &mut Wire) {
        if self.is_idle() { client.push(&message) } else { self.awaited.push_back(Awaited::Local(message)) }
    }

    pub fn close(&mut self, kind: u8, name: &[u8]) {
        self.relay(&Message::new(b'C', &[&[kind], name, b"\0"]), Awaited::Own(b'3'));
    }

    /// Adds a statement of the gateway's. It is parsed anew and closed at once, so that the client can
    /// neither replace it nor run it.
    pub fn queue(&mut self, sql: &str, parameters: &[&str]) -> Result<()> {
        let close = |backend: &mut Self| [b'P', b'S'].map(|kind| backend.close(kind, OWN_NAME.as_bytes()));
        if std::mem::take(&mut self.has_leftover) {
            close(self);
        }
        let out = &mut self.wire.outgoing;
        frontend::parse(OWN_NAME, sql, [], out)?;
        let write = |text: &&str, out: &mut bytes::BytesMut| {
            out.extend_from_slice(text.as_bytes());
            Ok(IsNull::No)
        };
        frontend::bind(OWN_NAME, OWN_NAME, [], parameters, write, [], out)
            .map_err(|_| anyhow!("a value is too long"))?;
        frontend::execute(OWN_NAME, 0, out)?;
        self.awaited.push_back(Awaited::Own(b'C'));
        close(self);
        Ok(())
    }

    pub async fn run(&mut self, sql: &str, parameters: &[&str]) -> Result<Rows> {
        self.queue(sql, parameters)?;
        self.exchange(None).await
    }

    pub async fn rows<const N: usize>(&mut self, sql: &str, parameters: &[&str]) -> Result<Vec<[String; N]>> {
        let rows = self.run(sql, parameters).await?.into_iter();
        rows.map(|row| row.try_into().ok().context("the database gave other columns than were asked for"))
            .collect()
    }

    pub async fn column(&mut self, sql: &str, parameters: &[&str]) -> Result<Vec<String>> {
        Ok(self.run(sql, parameters).await?.into_iter().flatten().collect())
    }

    pub async fn value(&mut self, sql: &str, parameters: &[&str]) -> Result<String> {
        self.column(sql, parameters).await?.pop().context("the database gave no row")
    }

    /// Sends all that is queued, and takes every answer. After an error, the server has skipped the rest.
    /// Within a transaction block, which the client's messages always are, a `Sync` commits nothing.
    pub async fn exchange(&mut self, client: Option<&mut Wire>) -> Result<Rows> {
        self.relay(&Message::new(b'S', &[]), Awaited::Ready);
        self.take_answers(client).await
    }

    /// For a `COPY`, whose data may follow. A `Sync` would be lost in it.
    pub async fn exchange_copy(&mut self, client: &mut Wire) -> Result<()> {
        self.wire.push(&Message::new(b'H', &[]));
        self.take_answers(Some(client)).await.map(drop)
    }

    async fn take_answers(&mut self, mut client: Option<&mut Wire>) -> Result<Rows> {
        let (mut rows, mut own_bytes, mut failure) = (Rows::new(), 0, None::<anyhow::Error>);
        let mut counted = 0;
        while let Some(awaited) = self.awaited.front() {
            let (message, is_for_client, is_last) = match awaited {
                Awaited::Local(message) => (message.clone(), true, true),
                _ => {
                    let lost = || anyhow!("the database closed the connection");
                    let message = self.wire.send_and_read().await?.ok_or_else(lost)?;
                    let (is_for_client, is_last) = route(awaited, message.tag());
                    (message, is_for_client, is_last)
                }
            };
            match (message.tag(), awaited) {
                (b'S', _) => self.note_parameter(&message)?,
                (b'Z', _) => self.is_in_transaction = message.body().take(1)? != "I",
                (b'D', Awaited::Own(_)) => {
                    own_bytes += message.0.len();
                    if own_bytes <= MAX_OWN_ANSWER_BYTES {
                        let text =
                            |value: Option<Bytes>| String::from_utf8_lossy(&value.unwrap_or_default()).into();
                        rows.push(message.body().values()?.into_iter().map(text).collect());
                    } else {
                        failure.get_or_insert_with(|| denial("the changed rows are limited to 32 MiB"));
                    }
                }
                (b'D' | b'd', _) => {
                    (counted, self.row_count) = (counted + 1, self.row_count + 1);
                    if self.row_count > self.max_rows && failure.is_none() {
                        failure = Some(denial(format_args!(
                            "the profile limits a query to {} rows",
                            self.max_rows
                        )));
                    }
                }
                (b'G', _) => {
                    let client = client.as_deref_mut().context("a COPY has no client")?;
                    client.push(&message);
                    self.pass_copy_data(client).await?;
                    continue;
                }
                (b'E', _) => {
                    let error = SqlError { message, is_denial: false };
                    ensure!(error.field(b'V') == "ERROR", "the database ended the connection: {error}");
                    self.skip_to_sync(counted, &error);
                    failure.get_or_insert(error.into());
                    continue;
                }
                _ => {}
            }
            if let Some(client) = client.as_deref_mut().filter(|_| is_for_client && failure.is_none()) {
                client.push(&message);
                if client.outgoing.len() > BUFFER_BYTES {
                    client.flush().await;
                }
            }
            if is_last && let Some(Awaited::Results(statement)) = self.awaited.pop_front() {
                self.events.push(EventKind::Sql {
                    statement,
                    rows: std::mem::take(&mut counted),
                    error: None,
                });
            }
        }
        failure.map_or(Ok(rows), Err)
    }

    pub fn note_parameter(&mut self, message: &Message) -> Result<()> {
        let mut body = message.body();
        self.parameters.insert(body.c_string()?.to_vec().into(), body.c_string()?.to_vec().into());
        Ok(())
    }

    fn skip_to_sync(&mut self, rows: u64, error: &SqlError) {
        let is_clients = !matches!(self.awaited.front(), Some(Awaited::Own(_) | Awaited::Ready));
        let has_sync = matches!(self.awaited.back(), Some(Awaited::Ready));
        let failed = self.awaited.drain(..).find_map(|awaited| match awaited {
            Awaited::Results(statement) if is_clients => Some(statement),
            _ => None,
        });
        self.events.extend(failed.map(|statement| EventKind::Sql {
            statement,
            rows,
            error: Some(error.to_string()),
        }));
        if !has_sync {
            self.wire.push(&Message::new(b'S', &[]));
        }
        self.awaited.push_back(Awaited::Ready);
        self.has_leftover = true;
    }

    async fn pass_copy_data(&mut self, client: &mut Wire) -> Result<()> {
        client.flush().await;
        loop {
            let message = client.read().await.ok().flatten();
            let failed = || Message::new(b'f', &[b"the client broke off\0"]);
            match message.as_ref().map(Message::tag) {
                Some(b'H' | b'S') => continue,
                Some(b'd') => message.iter().for_each(|data| self.wire.push(data)),
                Some(b'c' | b'f') => break message.iter().for_each(|end| self.wire.push(end)),
                _ => break self.wire.push(&failed()),
            }
            if self.wire.outgoing.len() > BUFFER_BYTES {
                self.wire.flush().await;
            }
        }
        self.wire.push(&Message::new(b'H', &[]));
        Ok(())
    }
}

/// Whether a message of this type is the client's, and whether it completes the awaited answer.
fn route(awaited: &Awaited, tag: u8) -> (bool, bool) {
    match (awaited, tag) {
        // The client learns of a parameter at the end, once the gateway has put back what it changed.
        (_, b'S') => (false, false),
        (_, b'A' | b'N') => (true, false),
        (Awaited::Relayed(last), _) => (true, last.contains(&tag)),
        (Awaited::Implied(last), _) => (tag == b'T', last.contains(&tag)),
        (Awaited::Results(_), _) => (true, b"CIs".contains(&tag)),
        (Awaited::Own(last), _) => (false, tag == *last),
        (Awaited::Ready | Awaited::Local(_), _) => (false, tag == b'Z'),
    }
}
