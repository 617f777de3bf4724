//! A client's messages, in the simple and the extended protocol, and its own idea of its transaction.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use deskgate_api::EventKind;

use super::backend::Awaited;
use super::greeting::Client;
use super::messages::{BUFFER_BYTES, Body, Message, SqlError, denial};
use super::reads::Bounds;
use super::statements::{self, Control, Kind, OWN_PREFIX, Statement};
use super::transaction::Transaction;

const MAX_QUERY_BYTES: usize = 4 << 20;
const MAX_RECORDED_CHARACTERS: usize = 5000;
/// Of statements, and of portals.
const MAX_NAMES: usize = 10_000;
/// Of further ones, only the start is kept for the recording.
const MAX_WHOLE_TEXTS: usize = 300;
/// The server tells names apart by no more than this.
const NAME_BYTES: usize = 63;
/// In these a backslash can be half of a character.
const AMBIGUOUS_ENCODINGS: [&str; 7] = ["SJIS", "SHIFT_JIS_2004", "BIG5", "GBK", "UHC", "GB18030", "JOHAB"];
/// `DISCARD ALL` itself cannot run in a transaction. This leaves the gateway's advisory lock.
pub const DISCARDS: [&str; 6] =
    ["CLOSE ALL", "RESET ALL", "DEALLOCATE ALL", "UNLISTEN *", "DISCARD TEMP", "DISCARD SEQUENCES"];

/// What the database was found to have at the login.
pub struct Catalogue {
    /// Its functions that call one of the unsafe ones.
    pub wrappers: HashSet<String>,
    pub bounds: Option<Bounds>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Block {
    #[default]
    None,
    Open,
    Failed,
}

#[derive(Clone)]
struct Prepared {
    kind: Kind,
    /// For the recording.
    text: Arc<str>,
}

pub struct Conversation<'a> {
    pub client: &'a mut Client,
    pub transaction: &'a mut Transaction,
    pub block: Block,
    catalogue: &'a Catalogue,
    /// Those of the last `BEGIN`, for a transaction that is chained to it.
    modes: String,
    statements: HashMap<Bytes, Prepared>,
    portals: HashMap<Bytes, Prepared>,
    /// After an error, the server ignores all messages up to a `Sync`.
    is_skipping: bool,
}

fn name(body: &mut Body) -> Result<Bytes> {
    let name = body.c_string()?;
    ensure!(
        !name.starts_with(OWN_PREFIX.as_bytes()),
        denial(format_args!("names that begin with {OWN_PREFIX} are the gateway's"))
    );
    Ok(name[..name.len().min(NAME_BYTES)].to_vec().into())
}

fn remember(known: &mut HashMap<Bytes, Prepared>, name: Bytes, mut prepared: Prepared) -> Result<()> {
    ensure!(
        known.len() < MAX_NAMES || known.contains_key(&name),
        denial(format_args!("a connection is limited to {MAX_NAMES} prepared statements"))
    );
    if known.len() > MAX_WHOLE_TEXTS && !name.is_empty() {
        prepared.text = format!("{:.200}", prepared.text).into();
    }
    known.insert(name, prepared);
    Ok(())
}

fn parameters_in_words(mut body: Body) -> Result<String> {
    let formats = (0..body.count()?).map(|_| body.count()).collect::<Result<Vec<_>>>()?;
    let mut words = String::new();
    for (index, value) in body.values()?.iter().enumerate().take_while(|(index, _)| *index < 100) {
        let value = match (value, formats.get(index).or(formats.first())) {
            (None, _) => "NULL".to_owned(),
            (Some(text), None | Some(0)) => {
                format!("'{}'", String::from_utf8_lossy(&text[..text.len().min(1000)]))
            }
            (Some(binary), _) => format!("b'{}'", binary[..binary.len().min(100)].escape_ascii()),
        };
        words += &format!("{} ${} = {value}", if index == 0 { " --" } else { "," }, index + 1);
    }
    Ok(words)
}

impl<'a> Conversation<'a> {
    pub fn new(client: &'a mut Client, transaction: &'a mut Transaction, catalogue: &'a Catalogue) -> Self {
        let (block, modes, statements, portals, is_skipping) = Default::default();
        Self { client, transaction, block, catalogue, modes, statements, portals, is_skipping }
    }

    pub async fn say_ready(&mut self) {
        let status = match self.block {
            Block::None => b"I",
            Block::Open => b"T",
            Block::Failed => b"E",
        };
        self.client.tell_parameters(&self.transaction.backend.parameters);
        self.client.wire.push(&Message::new(b'Z', &[status]));
        self.client.wire.flush().await;
    }

    /// True if the client is now owed [`Self::say_ready`].
    pub async fn take(&mut self, message: &Message) -> Result<bool> {
        let ends_batch = message.tag() == b'S' || (!self.is_skipping && b"QF".contains(&message.tag()));
        if !self.is_skipping {
            let mut done = self.dispatch(message).await;
            if done.is_ok() && ends_batch {
                done = if self.block == Block::None { self.commit().await } else { self.exchange().await };
            } else if done.is_ok() && self.transaction.backend.is_full() {
                done = self.exchange().await;
            }
            if let Err(error) = done {
                self.fail(error.downcast()?).await?;
            }
        }
        self.is_skipping &= !ends_batch;
        if !ends_batch
            && (self.is_skipping || message.tag() == b'H' || self.client.wire.outgoing.len() > BUFFER_BYTES)
        {
            self.client.wire.flush().await;
        }
        Ok(ends_batch)
    }

    async fn fail(&mut self, error: SqlError) -> Result<()> {
        // An earlier message that is still in the queue may fail first.
        let error = match self.exchange().await {
            Ok(()) => error,
            Err(earlier) => earlier.downcast()?,
        };
        if error.is_denial {
            self.transaction.backend.events.push(EventKind::SqlDenied { reason: error.to_string() });
        }
        self.client.wire.push(&error.message);
        self.is_skipping = true;
        if self.block != Block::None {
            self.block = Block::Failed;
            return Ok(());
        }
        self.portals.clear();
        self.transaction.roll_back_unit().await
    }

    async fn exchange(&mut self) -> Result<()> {
        self.transaction.exchange(Some(&mut self.client.wire)).await.map(drop)
    }

    async fn commit(&mut self) -> Result<()> {
        self.portals.clear();
        self.transaction.finish_unit(&mut self.client.wire).await
    }

    fn relay(&mut self, message: &Message, awaited: Awaited) -> Result<()> {
        self.transaction.open_unit()?;
        self.transaction.backend.relay(message, awaited);
        Ok(())
    }

    fn answer(&mut self, tag: u8, body: &[u8]) -> Result<()> {
        self.transaction.backend.answer_locally(Message::new(tag, &[body]), &mut self.client.wire);
        Ok(())
    }

    async fn dispatch(&mut self, message: &Message) -> Result<()> {
        let mut body = message.body();
        match message.tag() {
            b'Q' => self.simple_query(body.c_string()?).await,
            b'P' => self.parse(message).await,
            b'B' => {
                let (portal, statement) = (name(&mut body)?, name(&mut body)?);
                // One that SQL's PREPARE made is known only by its name.
                let unknown = || Prepared {
                    kind: Kind::Other,
                    text: format!("EXECUTE {}", statement.escape_ascii()).into(),
                };
                let Prepared { kind, text } =
                    self.statements.get(&statement).cloned().unwrap_or_else(unknown);
                let text = format!("{text}{:.MAX_RECORDED_CHARACTERS$}", parameters_in_words(body)?).into();
                remember(&mut self.portals, portal, Prepared { kind: kind.clone(), text })?;
                match kind {
                    Kind::Control(_) => self.answer(b'2', b""),
                    _ => self
                        .begin_query(&kind)
                        .await
                        .and_then(|()| self.relay(message, Awaited::Relayed(b"2"))),
                }
            }
            b'E' => {
                let (portal, max_rows) = (name(&mut body)?, body.integer()?);
                let unknown = || Prepared {
                    kind: Kind::Other,
                    text: format!("FETCH {}", portal.escape_ascii()).into(),
                };
                let prepared = self.portals.get(&portal).cloned().unwrap_or_else(unknown);
                self.execute(prepared, &portal, max_rows).await
            }
            tag @ (b'D' | b'C') => {
                let (is_statement, name) = (body.take(1)? == "S", name(&mut body)?);
                let known = if is_statement { &mut self.statements } else { &mut self.portals };
                let prepared = if tag == b'C' { known.remove(&name) } else { known.get(&name).cloned() };
                match (tag, prepared.map(|prepared| prepared.kind)) {
                    (b'C', Some(Kind::Control(_))) => self.answer(b'3', b""),
                    (b'C', _) => self.relay(message, Awaited::Relayed(b"3")),
                    (_, Some(Kind::Control(_))) => {
                        if is_statement {
                            self.answer(b't', &[0, 0])?;
                        }
                        self.answer(b'n', b"")
                    }
                    _ => self.relay(message, Awaited::Relayed(b"Tn")),
                }
            }
            b'H' => self.exchange().await,
            // What is left of a COPY that has failed.
            b'S' | b'd' | b'c' | b'f' => Ok(()),
            b'F' => Err(denial("fast-path calls, which large objects use, are not supported")),
            other => bail!("the guest sent a message of the unknown type {}", other.escape_ascii()),
        }
    }

    /// Where a backslash has another meaning, the gateway's scanner would see other words than the server.
    async fn split(&mut self, query: &Bytes) -> Result<Vec<Statement>> {
        if query.contains(&b'\\') {
            self.exchange().await?;
            let backend = &self.transaction.backend;
            let is_plain = backend.parameter("standard_conforming_strings") == "on"
                && !AMBIGUOUS_ENCODINGS.contains(&backend.parameter("client_encoding"));
            ensure!(
                is_plain,
                denial("a backslash needs `standard_conforming_strings`, and an encoding that extends ASCII")
            );
        }
        let query = query.clone();
        match query.len() {
            length if length <= BUFFER_BYTES => statements::split(&query),
            ..=MAX_QUERY_BYTES => tokio::task::spawn_blocking(move || statements::split(&query)).await?,
            _ => Err(denial("a query is limited to 4 MiB; send large values as parameters")),
        }
    }

    fn check(&self, statement: &Statement) -> Result<Prepared> {
        let text = format!("{:.MAX_RECORDED_CHARACTERS$}", statement.text);
        let checked =
            statement.kind(&self.catalogue.wrappers).and_then(|kind| match (&kind, &self.catalogue.bounds) {
                (Kind::Control(_), _) | (_, None) => Ok(kind),
                (_, Some(bounds)) => bounds.check(statement).map(|()| kind),
            });
        let kind = checked.map_err(|error| match error.downcast_ref::<SqlError>() {
            Some(refusal) if refusal.is_denial => denial(format_args!("{refusal}, in: {text:.200}")),
            _ => error,
        })?;
        Ok(Prepared { kind, text: text.into() })
    }

    async fn simple_query(&mut self, query: Bytes) -> Result<()> {
        let statements = self.split(&query).await?;
        self.statements.remove(&b""[..]);
        if statements.is_empty() {
            self.answer(b'I', b"")?;
        }
        for statement in statements {
            let prepared = self.check(&statement)?;
            if !matches!(prepared.kind, Kind::Control(_)) {
                self.ensure_usable(&prepared.kind)?;
                self.begin_query(&prepared.kind).await?;
                self.relay(&Message::new(b'P', &[b"\0", &statement.bytes, &[0; 3]]), Awaited::Implied(b"1"))?;
                self.relay(&Message::new(b'B', &[&[0; 8]]), Awaited::Implied(b"2"))?;
                self.relay(&Message::new(b'D', &[b"P\0"]), Awaited::Implied(b"Tn"))?;
            }
            self.execute(prepared, b"", 0).await?;
            if self.transaction.backend.is_full() {
                self.exchange().await?;
            }
        }
        Ok(())
    }

    async fn parse(&mut self, message: &Message) -> Result<()> {
        let mut body = message.body();
        let (name, query) = (name(&mut body)?, body.c_string()?);
        let prepared = match &self.split(&query).await?[..] {
            [] => Prepared { kind: Kind::Other, text: "".into() },
            [statement] => self.check(statement)?,
            _ => bail!(SqlError::new(
                "ERROR",
                "42601",
                "cannot insert multiple commands into a prepared statement"
            )),
        };
        let is_control = matches!(prepared.kind, Kind::Control(_));
        // If the server refuses the name, it keeps its statement, which must not pass for one of another kind.
        let kept = self.statements.get(&name).filter(|old| !name.is_empty() && old.kind != prepared.kind);
        if kept.is_some_and(|old| !matches!(old.kind, Kind::Control(_))) {
            self.transaction.backend.close(b'S', &name);
        }
        remember(&mut self.statements, name, prepared)?;
        if is_control { self.answer(b'1', b"") } else { self.relay(message, Awaited::Relayed(b"1")) }
    }

    /// Rows are counted from here on, so the earlier queries must have been answered.
    async fn begin_query(&mut self, kind: &Kind) -> Result<()> {
        if *kind != Kind::Fetch && self.transaction.backend.max_rows < u64::MAX {
            self.exchange().await?;
            self.transaction.backend.row_count = 0;
        }
        Ok(())
    }

    fn ensure_usable(&self, kind: &Kind) -> Result<()> {
        let is_way_out = matches!(
            kind,
            Kind::RollBackToSavepoint | Kind::Control(Control::Commit { .. } | Control::RollBack { .. })
        );
        let aborted = "current transaction is aborted, commands ignored until end of transaction block";
        ensure!(self.block != Block::Failed || is_way_out, SqlError::new("ERROR", "25P02", aborted));
        Ok(())
    }

    async fn execute(
        &mut self,
        Prepared { kind, text }: Prepared,
        portal: &[u8],
        max_rows: i32,
    ) -> Result<()> {
        self.ensure_usable(&kind)?;
        if let Kind::Control(control) = kind {
            let tag = self.control(control).await?;
            return self.answer(b'C', format!("{tag}\0").as_bytes());
        }
        if kind == Kind::Savepoint {
            self.transaction.enclose_savepoints()?;
        }
        // The server need not make more rows than it takes to see that there are too many.
        let enough = i32::try_from(self.transaction.backend.max_rows.saturating_add(1)).unwrap_or(0);
        let max_rows = if max_rows > 0 && (enough == 0 || max_rows < enough) { max_rows } else { enough };
        self.relay(
            &Message::new(b'E', &[portal, b"\0", &max_rows.to_be_bytes()]),
            Awaited::Results(text.to_string()),
        )?;
        match kind {
            Kind::Copy => self.transaction.backend.exchange_copy(&mut self.client.wire).await?,
            Kind::RollBackToSavepoint => {
                self.exchange().await?;
                self.block = if self.block == Block::None { Block::None } else { Block::Open };
            }
            Kind::EmptiesAtCommit => self.transaction.has_emptied_table = true,
            Kind::EndsAtCommit(what) => self.transaction.ends_at_commit = Some(what),
            _ => {}
        }
        Ok(())
    }

    /// Gives the command's tag.
    async fn control(&mut self, control: Control) -> Result<&'static str> {
        self.exchange().await?;
        let (tag, begins) = match control {
            Control::Begin { modes } => {
                self.modes = modes;
                ("BEGIN", true)
            }
            Control::Commit { chains } if self.block != Block::Failed => {
                self.block = Block::None;
                self.commit().await?;
                ("COMMIT", chains)
            }
            Control::Commit { chains } | Control::RollBack { chains } => {
                (self.block, self.portals) = Default::default();
                self.transaction.roll_back_unit().await?;
                ("ROLLBACK", chains)
            }
            Control::DiscardAll => {
                self.transaction.open_unit()?;
                DISCARDS.iter().try_for_each(|statement| self.transaction.backend.queue(statement, &[]))?;
                self.statements.clear();
                ("DISCARD ALL", false)
            }
        };
        if begins {
            self.block = Block::Open;
        }
        if begins && !self.modes.is_empty() {
            self.transaction.open_unit()?;
            self.transaction.backend.queue(&format!("SET TRANSACTION {}", self.modes), &[])?;
        }
        self.exchange().await?;
        Ok(tag)
    }
}
