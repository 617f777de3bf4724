//! The task around the machine: it owns the clock and the I/O, and decides nothing.

use std::collections::VecDeque;
use std::time::Duration;

use deskgate_api::{AlertCause, EventKind, Timestamp};
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::runtime::{Handle as Runtime, RuntimeFlavor};

use crate::gateway::{Gateway, Ruling, Traffic};
use crate::guest::{Guest, Report};
use crate::handle::{Mailbox, Message};
use crate::journal::{Journal, Query};
use crate::machine::{Event, Machine};
use crate::state::{Effect, GuestEffect};
use crate::{Ending, Terms};

/// How long the gateway gets to report the connections that the end of the session cut.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);
const MAX_TRAFFIC_AHEAD: usize = 64;

pub struct Shell<W, J> {
    machine: Machine,
    pub gateway: W,
    pub journal: J,
    /// After a failure, these are the effects that were never carried out.
    effects: VecDeque<Effect>,
    for_guest: Vec<GuestEffect>,
}

async fn event_of(message: Message, is_ending: bool) -> Event {
    match message {
        Message::Command(command) => Event::Command(command),
        Message::Alert(cause, detail) => Event::Alert(cause, detail),
        Message::Assign(_) if is_ending => Event::Tick,
        Message::Assign(claim) => claim.await.map_or(Event::Tick, Event::Assigned),
        Message::Stop => Event::Stop,
    }
}

impl<W: Gateway, J: Journal> Shell<W, J> {
    pub fn new(terms: Terms, gateway: W, journal: J) -> Self {
        Self {
            machine: Machine::new(terms),
            gateway,
            journal,
            effects: VecDeque::new(),
            for_guest: Vec::new(),
        }
    }

    /// Runs the session from its set-up to the end of its tear-down. The error is the journal's.
    /// Call [`Self::close`] afterwards, also if this fails or is dropped.
    pub async fn run(&mut self, guest: &impl Guest, mailbox: &mut Mailbox) -> Result<(), Ending> {
        let (mut task, mut event) = (None, Event::Tick);
        loop {
            self.process(event).await?;
            for effect in self.for_guest.drain(..) {
                match effect {
                    GuestEffect::Start(next) => task = Some(Box::pin(guest.run(next))),
                    GuestEffect::Cancel => task = None,
                    GuestEffect::PersonWaiting(is_waiting) => guest.set_person_waiting(is_waiting),
                }
            }
            let status = self.machine.status();
            mailbox.status.send_if_modified(|known| std::mem::replace(known, status) != status);
            let is_ending =
                self.machine.ending().map(|ending| mailbox.handle.begin_end(ending.clone())).is_some();
            if self.machine.is_over() {
                return Ok(());
            }
            let until =
                |time: Timestamp| self.journal.now().duration_until(time).try_into().unwrap_or_default();
            let timer = self.machine.next_tick().map(until).map(tokio::time::sleep);
            // People come before whatever the agent or the guest's network can send much of.
            event = tokio::select! {
                biased;
                Some(done) = OptionFuture::from(task.as_mut()) => {
                    task = None;
                    done.map_or_else(Event::GuestFailed, Event::Guest)
                }
                ending = mailbox.handle.until_ending(), if !is_ending => Event::End(ending),
                Some(message) = mailbox.people.recv() => event_of(message, is_ending).await,
                Some(()) = OptionFuture::from(timer) => Event::Tick,
                Some(message) = mailbox.agent.recv() => event_of(message, is_ending).await,
                Some(traffic) = self.gateway.next() => Event::Traffic(traffic),
                size = guest.resized(self.machine.screen()) => Event::Resized(size),
            };
            event = self.catch_up_before(event, guest).await?;
        }
    }

    /// Input is checked against the screen's present size. The agent's answers and the evidence must also
    /// take in what the gateway has seen by then.
    async fn catch_up_before(&mut self, event: Event, guest: &impl Guest) -> Result<Event, Ending> {
        let mut traffic_ahead = match &event {
            Event::Command(command) if !command.is_from_person() => 0..MAX_TRAFFIC_AHEAD,
            Event::Guest(Report::Settled(_) | Report::Observation(_)) => 0..MAX_TRAFFIC_AHEAD,
            Event::Command(_) | Event::Guest(_) => 0..0,
            _ => return Ok(event),
        };
        let mut resize = guest.resized(self.machine.screen()).now_or_never().map(Event::Resized);
        while let Some(earlier) = resize.take().or_else(|| {
            traffic_ahead.next().and_then(|_| self.gateway.next().now_or_never()?).map(Event::Traffic)
        }) {
            self.process(earlier).await?;
            // The errand that the report was for has been broken off.
            let is_cancelled = self.for_guest.iter().any(|effect| matches!(effect, GuestEffect::Cancel));
            if is_cancelled && matches!(event, Event::Guest(_)) {
                return Ok(Event::Tick);
            }
        }
        Ok(event)
    }

    /// Handles one event, with the look-ups that it leads to. No other event comes in between.
    async fn process(&mut self, event: Event) -> Result<(), Ending> {
        self.submit(event);
        while let Some(effect) = self.effects.pop_front() {
            match effect {
                Effect::Write(entry) => {
                    let written = self.journal.write(entry.clone()).await;
                    written.inspect_err(|_| self.effects.push_front(Effect::Write(entry)))?
                }
                Effect::LookUp(query) => {
                    let request = if let Query::Writes { lock, .. } = query { lock } else { None };
                    let mut history = self.journal.look_up(query).await?;
                    history.has_client_gone =
                        request.is_some_and(|ticket| self.gateway.has_client_gone(ticket));
                    self.submit(Event::History(history));
                }
                Effect::Guest(effect) => self.for_guest.push(effect),
                Effect::Rule(ticket, ruling) => self.gateway.rule(ticket, ruling),
                Effect::Database(order) => self.gateway.order(order),
                Effect::SetCut(is_cut) => self.gateway.set_cut(is_cut),
                Effect::Reply(send) => send(),
            }
        }
        Ok(())
    }

    fn submit(&mut self, event: Event) {
        let (now, may_take_long) = (self.journal.now(), event.may_take_long());
        let handle = || self.machine.handle(event, now);
        let effects = match Runtime::current().runtime_flavor() {
            RuntimeFlavor::MultiThread if may_take_long => tokio::task::block_in_place(handle),
            _ => handle(),
        };
        self.effects.extend(effects);
    }

    /// Writes down what is left once the guest has gone. A step or a request whose fate is not known by
    /// then becomes unknown. Each entry is tried even if another fails, and the first failure is given.
    pub async fn close(&mut self, ending: Ending) -> Result<(), Ending> {
        // Each entry that was left depends on those before it, so none is written past a gap.
        for effect in std::mem::take(&mut self.effects) {
            if let Effect::Write(entry) = effect
                && self.journal.write(entry).await.is_err()
            {
                break;
            }
        }
        let mut closed = self.write_down(Event::End(ending.clone())).await;
        if ending.is_limit {
            closed = closed.and(self.alert(AlertCause::LimitReached, ending.reason).await);
        }
        let deadline = tokio::time::Instant::now() + DRAIN_LIMIT;
        while let Ok(Some(traffic)) = tokio::time::timeout_at(deadline, self.gateway.next()).await {
            match traffic {
                Traffic::Request(ticket, _) | Traffic::ReadBack(ticket, _) | Traffic::Intent(ticket, _) => {
                    self.gateway.rule(ticket, Ruling::Refuse("the session has ended".into()))
                }
                traffic => closed = closed.and(self.write_down(Event::Traffic(traffic)).await),
            }
        }
        closed.and(self.write_down(Event::GiveUp).await)
    }

    /// For an alert before or after [`Self::run`].
    pub async fn alert(&mut self, cause: AlertCause, detail: String) -> Result<(), Ending> {
        self.submit(Event::Alert(cause, detail));
        self.write_entries().await
    }

    /// For what the gateway does after [`Self::close`], such as logging out.
    pub async fn note(&mut self, event: EventKind) -> Result<(), Ending> {
        self.write_down(Event::Traffic(Traffic::Event(event))).await
    }

    async fn write_down(&mut self, event: Event) -> Result<(), Ending> {
        self.submit(event);
        self.write_entries().await
    }

    async fn write_entries(&mut self) -> Result<(), Ending> {
        let mut written = Ok(());
        while let Some(effect) = self.effects.pop_front() {
            if let Effect::Write(entry) = effect {
                written = written.and(self.journal.write(entry).await);
            }
        }
        written
    }

    pub fn session(&self) -> &deskgate_api::Session {
        self.machine.session()
    }
}
