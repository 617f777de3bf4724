//! The life of one connection to the server. While it has a backlog, it outlives its client.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use deskgate_api::PostingState;
use deskgate_gate::sql::{Backlog, News, Order};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::conversation::{Block, Catalogue, Conversation, DISCARDS};
use super::database::{Address, Database, Successor};
use super::greeting::Client;
use super::messages::{Message, SqlError};
use super::transaction::Transaction;
use crate::traffic::REQUEST_PATIENCE;
use crate::upstream::Upstream;
use crate::{Flight, Report};

/// One posting is often several transactions, so the last of them must be this long ago.
const QUIET: Duration = Duration::from_millis(300);

/// The `COMMIT` and the events of a read wait this long for a further statement, which saves waking others.
const LULL: Duration = Duration::from_millis(2);
const MAX_WAITING_EVENTS: usize = 32;

pub struct Connection {
    pub address: Address,
    pub orders: mpsc::UnboundedReceiver<Order>,
    pub successors: mpsc::Receiver<Successor>,
    pub upstream: Upstream,
    pub database: Arc<Database>,
    /// What the session was told last.
    pub backlog: Backlog,
    /// The order stands until the rows are read, whichever client there is by then.
    pub wants_seal: bool,
    pub is_committing: bool,
    pub last_write: Instant,
}

impl Connection {
    pub async fn tell(&self, news: News) {
        let _ = self.upstream.reports.send(Report::Database(news)).await;
    }

    /// The caller keeps the `client`, so that it can tell it why its connection ends.
    pub async fn run(
        &mut self,
        client: &mut Option<Box<Client>>,
        transaction: &mut Transaction,
        catalogue: &Catalogue,
    ) -> Result<()> {
        loop {
            if let Some(client) = client {
                self.converse(&mut Conversation::new(client, transaction, catalogue)).await?;
            }
            *client = None;
            self.address.client_gone.lock().expect("no holder panics").cancel();
            transaction
                .exchange(None)
                .await
                .or_else(|error| error.downcast::<SqlError>().map(|_| Vec::new()))?;
            transaction.roll_back_unit().await?;
            self.report(transaction, true).await;
            while client.is_none() {
                if self.backlog == Backlog::Empty {
                    // A client that was handed over just now gets this connection all the same.
                    self.successors.close();
                }
                tokio::select! {
                    biased;
                    successor = self.successors.recv() => {
                        let Some(Successor { client: next, closed }) = successor else { return Ok(()) };
                        *self.address.client_gone.lock().expect("no holder panics") = closed;
                        self.admit(client.insert(next), transaction).await?
                    }
                    Some(order) = self.orders.recv() => self.wants_seal |= order == Order::Seal,
                    () = tokio::time::sleep_until(self.last_write + QUIET), if self.wants_seal => {
                        self.seal(transaction, false).await?
                    }
                    _ = transaction.backend.wire.read() => bail!("the database closed the connection"),
                }
            }
        }
    }

    /// Makes the connection look new.
    async fn admit(&mut self, client: &mut Client, transaction: &mut Transaction) -> Result<()> {
        client.admit(self.address.key);
        transaction.open_unit()?;
        DISCARDS.iter().try_for_each(|statement| transaction.backend.queue(statement, &[]))?;
        for (name, value) in client.settings.iter().filter(|(name, _)| name != "options") {
            transaction.backend.queue("SELECT pg_catalog.set_config($1, $2, false)", &[name, value])?;
        }
        transaction.exchange(None).await?;
        transaction.finish_unit(&mut client.wire).await
    }

    /// Returns when the client has gone.
    async fn converse(&mut self, conversation: &mut Conversation<'_>) -> Result<()> {
        let flight = self.upstream.route.traffic.flight(REQUEST_PATIENCE);
        conversation.say_ready().await;
        loop {
            conversation.client.wire.flush().await;
            let backend = &conversation.transaction.backend;
            let has_leftovers = !backend.is_idle() || !backend.events.is_empty();
            tokio::select! {
                biased;
                Some(order) = self.orders.recv() => self.wants_seal |= order == Order::Seal,
                () = tokio::time::sleep_until(self.last_write + QUIET), if self.wants_seal => {
                    self.seal(conversation.transaction, conversation.block == Block::Failed).await?;
                }
                message = conversation.client.wire.read() => {
                    let version = conversation.transaction.version;
                    if !self.take_batch(conversation, message?, &flight).await? {
                        return Ok(());
                    } else if conversation.transaction.version != version {
                        self.last_write = Instant::now();
                    }
                }
                () = tokio::time::sleep(LULL), if has_leftovers => {
                    conversation.transaction.exchange(Some(&mut conversation.client.wire)).await?;
                    self.report_events(conversation.transaction).await;
                }
                message = conversation.transaction.backend.wire.read() => {
                    let message = message?.context("the database closed the connection")?;
                    match message.tag() {
                        b'E' => bail!("the database ended the connection: {}", SqlError { message, is_denial: false }),
                        b'S' => conversation.transaction.backend.note_parameter(&message)?,
                        _ => conversation.client.wire.push(&message),
                    }
                }
            }
        }
    }

    /// Serves the messages up to the next `Sync`, or a simple query. False if the client has gone.
    async fn take_batch(
        &mut self,
        conversation: &mut Conversation<'_>,
        first: Option<Message>,
        flight: &Flight,
    ) -> Result<bool> {
        let mut next = first;
        flight.start_counting();
        while let Some(message) = next.filter(|message| message.tag() != b'X') {
            self.address.runs_for_client.store(true, Relaxed);
            let is_answered = conversation.take(&message).await?;
            self.address.runs_for_client.store(false, Relaxed);
            // The session must know of a backlog before the application can act on its commit.
            if is_answered
                && conversation.transaction.backlog() == Backlog::Empty
                && self.backlog == Backlog::Empty
            {
                conversation.say_ready().await;
                if conversation.transaction.backend.events.len() >= MAX_WAITING_EVENTS {
                    self.report_events(conversation.transaction).await;
                }
            } else {
                self.report(conversation.transaction, is_answered).await;
                if is_answered {
                    conversation.say_ready().await;
                }
            }
            if is_answered {
                flight.stop_counting();
                return Ok(true);
            }
            next = conversation.client.wire.read().await?;
        }
        flight.stop_counting();
        Ok(false)
    }

    pub async fn report_events(&self, transaction: &mut Transaction) {
        for event in transaction.backend.events.drain(..) {
            let _ = self.upstream.reports.send(Report::Event(event)).await;
        }
    }

    /// With `reminds`, a held backlog is reported though the session knows of it.
    async fn report(&mut self, transaction: &mut Transaction, reminds: bool) {
        self.report_events(transaction).await;
        let backlog = transaction.backlog();
        if backlog == Backlog::Empty {
            self.database.connections().holder.take_if(|holder| *holder == self.address.key);
        }
        if std::mem::replace(&mut self.backlog, backlog) != backlog || (reminds && backlog == Backlog::Held) {
            self.tell(News::Backlog(backlog)).await;
        }
    }

    /// No message of the client's is read until the rows are committed.
    async fn seal(&mut self, transaction: &mut Transaction, has_failed: bool) -> Result<()> {
        self.wants_seal = false;
        loop {
            if self.backlog != Backlog::Held {
                return Ok(());
            }
            let Some(sealed) = transaction.seal(has_failed).await? else {
                self.tell(News::Busy).await;
                return Ok(());
            };
            self.tell(News::Sealed(sealed.into())).await;
            let order = tokio::select! {
                Some(order) = self.orders.recv() => order,
                _ = transaction.backend.wire.read() => bail!("the database closed the connection"),
            };
            if order == Order::Commit {
                break;
            }
        }
        // From here on, only the database can say what became of the backlog.
        (self.backlog, self.is_committing) = (Backlog::Empty, true);
        let posting = transaction.commit_approved().await;
        let failure = (posting.state != PostingState::Posted).then(|| posting.describe());
        if failure.is_none() {
            self.report(transaction, false).await;
        }
        self.tell(News::Concluded(posting)).await;
        self.is_committing = false;
        failure.map_or(Ok(()), |why| bail!(why))
    }
}
