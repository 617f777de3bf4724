//! The state machine: one event goes in, and the effects that it leads to come out.
//!
//! Traffic, decisions, freezes and takeovers take effect at once. Whatever needs the guest is an errand, and
//! waits for its turn.

use std::collections::VecDeque;
use std::ops::ControlFlow::Break;

use deskgate_api::{AlertCause, Approval, Session, SessionState, Size, Timestamp};
use deskgate_gate::sql::News;

use crate::decisions::{self, Decided};
use crate::errands::wait::{Interruption, On, Wait, Wake};
use crate::errands::{ApprovedStep, BatchErrand, Errand, Release, SetUp, TearDown};
use crate::gateway::Traffic;
use crate::guest::Report;
use crate::journal::{History, Query};
use crate::parking::Fate;
use crate::state::database::Uncommitted;
use crate::state::inbox::{Request, Sender, Subject};
use crate::state::phase::{self, Phase};
use crate::state::{Effect, GuestEffect, LeftDown, State};
use crate::{Assignment, Command, Ending, Error, Reply, Status, Terms, evidence, requests};

/// For the agent and for people, each.
const MAX_WAITING_ERRANDS: usize = 32;

pub enum Event {
    Command(Box<Command>),
    Traffic(Traffic),
    Guest(Report),
    GuestFailed(Ending),
    History(History),
    Resized(Size),
    Alert(AlertCause, String),
    Assigned(Box<Assignment>),
    Tick,
    /// The manager is stopping, so the session ends after its running errand.
    Stop,
    End(Ending),
    /// The guest and its wire are gone, so no more answers will come.
    GiveUp,
}

impl Event {
    /// Whether handling it can mean parsing, comparing or hashing a large input.
    pub fn may_take_long(&self) -> bool {
        matches!(
            self,
            Self::Traffic(Traffic::Request(..) | Traffic::ReadBack(..) | Traffic::Answer(..))
                | Self::Traffic(Traffic::Database(News::Sealed(_)))
                | Self::Guest(Report::Observation(_) | Report::File(_))
                | Self::History(_)
        )
    }
}

/// What goes on once the store has answered.
enum Continuation {
    Judge(Box<Request>),
    Publish(String),
    SendApproved(String, Reply<Approval>),
    Errand,
}

struct Running {
    errand: Errand,
    has_task: bool,
    unless: Option<Interruption>,
    deadline: Option<Timestamp>,
    /// The guest has been told that a person waits for this errand to end.
    is_person_waiting: bool,
}

pub struct Machine {
    state: State,
    running: Option<Running>,
    errands_of_people: VecDeque<Errand>,
    errands_of_agent: VecDeque<Errand>,
    /// Freezes and takeovers, which are answered once the running errand has stopped.
    awaiting_halt: Vec<Reply<()>>,
    query: Option<Query>,
    continuation: Option<Continuation>,
    is_stopping: bool,
}

impl Machine {
    pub fn new(terms: Terms) -> Self {
        Self {
            state: State::new(terms),
            running: None,
            errands_of_people: VecDeque::new(),
            errands_of_agent: VecDeque::new(),
            awaiting_halt: Vec::new(),
            query: None,
            continuation: None,
            is_stopping: false,
        }
    }

    /// If the last effect is a look-up, the next event must be its answer, or the end.
    pub fn handle(&mut self, event: Event, now: Timestamp) -> Vec<Effect> {
        self.state.books.now = now;
        let continuation = self.continuation.take();
        if continuation.is_none() {
            self.state.let_time_pass();
        }
        let is_tick = matches!(event, Event::Tick);
        match event {
            Event::Command(command) => self.take_command(*command),
            Event::Traffic(traffic) => {
                if let Some((query, request)) = requests::take_traffic(&mut self.state, traffic) {
                    self.look_up(query, Continuation::Judge(request));
                }
            }
            Event::Guest(report) => self.wake_errand(Wake::Guest(report)),
            Event::GuestFailed(cause) => {
                self.drop_errand();
                self.state.end(cause);
            }
            Event::History(history) => self.take_history(continuation, history),
            Event::Resized(size) => self.state.screen = size,
            Event::Alert(cause, detail) => self.state.books.alert(cause, detail),
            Event::Assigned(assignment) => self.state.assign(*assignment),
            Event::Tick => {}
            Event::Stop => self.is_stopping = true,
            Event::End(cause) => self.state.end(cause),
            Event::GiveUp => {
                if self.running.take().is_some() && !self.state.profile.teardown.is_empty() {
                    let detail = "the tear-down failed: the session could not wait for it";
                    self.state.books.alert(AlertCause::LogoutFailed, detail.into());
                }
                self.state
                    .erp
                    .unanswered()
                    .into_iter()
                    .for_each(|ticket| requests::take_answer(&mut self.state, ticket, None, None));
                self.state.postings.give_up(&mut self.state.books, &self.state.secrets);
            }
        }
        if is_tick && self.running.is_none() && matches!(self.state.phase, Phase::SettingUp { .. }) {
            self.start_errand(Errand::SetUp(SetUp::new(&self.state)));
        }
        while self.continuation.is_none() && self.take_one_step() {}
        self.tell_guest_of_people();
        self.state.save_session();
        self.state.books.take_effects(self.query.take())
    }

    fn look_up(&mut self, query: Query, continuation: Continuation) {
        (self.query, self.continuation) = (Some(query), Some(continuation));
    }

    fn take_history(&mut self, continuation: Option<Continuation>, history: History) {
        match continuation {
            Some(Continuation::Judge(request)) => requests::finish_judging(&mut self.state, request, history),
            Some(Continuation::Publish(id)) => {
                let fate = evidence::publish(&mut self.state, &id, history);
                if fate == Some(Fate::Approved) {
                    let decided = decisions::carry_out(&mut self.state, &id);
                    self.follow_decision(id, decided, Reply(None));
                }
            }
            Some(Continuation::SendApproved(id, mut reply)) => {
                let approval = decisions::send_request(&mut self.state, &id, &history);
                self.state.books.reply(&mut reply, approval.ok_or(Error::Withdrawn));
            }
            Some(Continuation::Errand) => self.wake_errand(Wake::Store(history)),
            None => {}
        }
    }

    fn take_command(&mut self, command: Command) {
        let (state, is_from_person) = (&mut self.state, command.is_from_person());
        let queue = if is_from_person { &mut self.errands_of_people } else { &mut self.errands_of_agent };
        let mut errand = match command {
            // Dropping the reply tells the caller that the session has ended.
            _ if matches!(state.phase, Phase::Ending { .. }) => return,
            Command::Freeze { reason, reply } => return self.await_halt(|state| state.freeze(reason), reply),
            Command::TakeOver { by, reply } => return self.await_halt(|state| state.take_over(by), reply),
            Command::Procedure { run, mut reply } => {
                state.note_procedure(*run);
                return state.books.reply(&mut reply, Ok(()));
            }
            Command::TakeNote { mut reply } => {
                state.memory.hand_back_notice = None;
                return state.books.reply(&mut reply, Ok(std::mem::take(&mut state.memory.hand_back_note)));
            }
            Command::HeldFile { approval, mut reply } => {
                let file = match state.phase.held(&approval).map(|held| &held.subject) {
                    Some(Subject::File(content)) => Ok(content.clone()),
                    _ => Err(Error::NoHeldFile),
                };
                return state.books.reply(&mut reply, file);
            }
            Command::Decide { approval, reviewer, decision, reply } => {
                let decided = decisions::decide(state, &approval, reviewer, decision);
                return self.follow_decision(approval, decided, reply);
            }
            Command::UntilReady { reply } => Errand::UntilReady(reply),
            Command::Act { batch, reply } => Errand::Batch(BatchErrand::new(batch).into(), reply),
            Command::Ask { question, reply } => Errand::Ask(question, reply),
            Command::PutFile { name, content, reply } => Errand::PutFile(name, content, reply),
            Command::GetFile { name, reply } => Errand::GetFile(name, reply),
            Command::ListFiles { reply } => Errand::ListFiles(reply),
            Command::Resume { by, reply } => Errand::Resume(by, reply),
            Command::HandBack { by, for_anyone, note, reply } => {
                Errand::HandBack { by, for_anyone, note, reply }
            }
        };
        // Input is counted apart, so that whoever has taken over cannot keep a reviewer from handing back.
        let is_input = |errand: &Errand| is_from_person && matches!(errand, Errand::Batch(..));
        if queue.iter().filter(|other| is_input(other) == is_input(&errand)).count() < MAX_WAITING_ERRANDS {
            queue.push_back(errand);
        } else {
            errand.refuse(&mut state.books, Error::Busy);
        }
    }

    fn follow_decision(&mut self, id: String, decided: Result<Decided, Error>, mut reply: Reply<Approval>) {
        match decided {
            Ok(Decided::Settled(approval)) => self.state.books.reply(&mut reply, Ok(*approval)),
            Ok(Decided::SendRequest(query)) => self.look_up(query, Continuation::SendApproved(id, reply)),
            Ok(Decided::RunStep) => {
                self.errands_of_people.push_back(Errand::ApprovedStep(ApprovedStep::new(id), reply))
            }
            Err(error) => self.state.books.reply(&mut reply, Err(error)),
        }
    }

    fn await_halt(&mut self, halt: impl FnOnce(&mut State) -> Result<(), Error>, mut reply: Reply<()>) {
        match halt(&mut self.state) {
            Ok(()) => self.awaiting_halt.push(reply),
            Err(error) => self.state.books.reply(&mut reply, Err(error)),
        }
    }

    /// Does one thing that is due without a further event. False if there is none.
    fn take_one_step(&mut self) -> bool {
        let state = &mut self.state;
        let is_between_errands = self.running.is_none() || matches!(state.phase, Phase::SettingUp { .. });
        if self.is_stopping && is_between_errands {
            state.end(Ending::manager_stopped());
        }
        let drafted = state.phase.open_approvals().find(|held| held.draft.is_some());
        if let Some((query, id)) =
            drafted.map(|held| (evidence::history_query(state, held), held.approval.id.clone()))
        {
            self.look_up(query, Continuation::Publish(id));
        } else if let Some(running) = &self.running {
            let is_ending = self.ending().is_some() && !matches!(running.errand, Errand::TearDown(_));
            let Some(wake) = self.interruption(running).or(is_ending.then_some(Wake::Interrupted)) else {
                return false;
            };
            if running.has_task {
                self.state.books.push(Effect::Guest(GuestEffect::Cancel));
            }
            if is_ending { self.drop_errand() } else { self.wake_errand(wake) }
        } else if let Some(errand) = self.next_errand() {
            self.start_errand(errand);
        } else {
            return false;
        }
        true
    }

    fn interruption(&self, Running { unless, deadline, .. }: &Running) -> Option<Wake> {
        let state = &self.state;
        let is_interrupted = unless.is_some_and(|unless| match unless {
            Interruption::Obstacle(sender) => state.obstacle(sender).is_some(),
            Interruption::ObstacleOrStop(sender) => state.obstacle(sender).is_some() || self.is_stopping,
            Interruption::PersonWaits => {
                state.driver().is_some()
                    || !self.errands_of_people.is_empty()
                    || !self.awaiting_halt.is_empty()
            }
            Interruption::Assigned => !state.books.session.standby,
            Interruption::WritesAnswered => !state.awaits_answer(),
        });
        let has_timed_out = deadline.is_some_and(|deadline| state.books.now >= deadline);
        is_interrupted.then_some(Wake::Interrupted).or(has_timed_out.then_some(Wake::TimedOut))
    }

    /// The order of these is the order of precedence.
    fn next_errand(&mut self) -> Option<Errand> {
        let state = &mut self.state;
        match &mut state.phase {
            Phase::SettingUp { .. } => return None,
            Phase::Ending { tear_down, .. } => {
                let due = std::mem::replace(tear_down, phase::TearDown::NotDue);
                (self.errands_of_people, self.errands_of_agent, self.awaiting_halt) = Default::default();
                let can_run = due == phase::TearDown::Due;
                return (due != phase::TearDown::NotDue)
                    .then_some(Errand::TearDown(TearDown::New { can_run }));
            }
            Phase::Frozen { is_paused } if !*is_paused => {
                *is_paused = true;
                return Some(Errand::Pause);
            }
            Phase::Frozen { .. } | Phase::Running { .. } => {}
        }
        self.awaiting_halt.drain(..).for_each(|mut reply| state.books.reply(&mut reply, Ok(())));
        if let Some(errand) =
            self.errands_of_people.pop_front_if(|errand| !matches!(errand, Errand::Batch(..)))
        {
            return Some(errand);
        }
        let release = || match state
            .obstacle(Sender::Manager)
            .map_or_else(|| state.take_left_down(), |_| LeftDown::Nothing)
        {
            LeftDown::Nothing => None,
            LeftDown::Buttons => Some(Errand::Release(Release::Buttons)),
            LeftDown::KeysAndButtons => Some(Errand::Release(Release::Keys)),
        };
        None.or_else(release).or_else(|| self.errands_of_people.pop_front()).or_else(|| {
            let unobserved = state.phase.open_approvals().find(|held| held.is_preparing());
            let is_check_due =
                state.postings.next_check(state.phase.pass()).is_some_and(|time| time <= state.books.now);
            let observe = unobserved.map(|held| Errand::Observe(held.approval.id.clone()));
            let has_rows = state.uncommitted == Uncommitted::Due && !state.phase.is_frozen();
            let due = observe
                .or(is_check_due.then_some(Errand::LookForOutcome))
                .or(has_rows.then_some(Errand::HoldRows));
            // Input waits for the database, since it could change what is being held or committed.
            due.or_else(|| self.errands_of_agent.pop_front_if(|_| !state.uncommitted.awaits_answer()))
        })
    }

    fn start_errand(&mut self, errand: Errand) {
        self.state.memory.held_during_errand = None;
        self.running =
            Some(Running { errand, has_task: false, unless: None, deadline: None, is_person_waiting: false });
        self.wake_errand(Wake::Now);
    }

    /// Runs the errand until it has to wait. A wait that is interrupted from the start begins no task.
    fn wake_errand(&mut self, mut wake: Wake) {
        while let Some(mut running) = self.running.take() {
            let progress = running.errand.advance(&mut self.state, wake);
            let Break(Wait { on, unless, deadline }) = progress else {
                self.running = Some(running);
                return self.drop_errand();
            };
            (running.has_task, running.unless, running.deadline) = (false, unless, deadline);
            let woken = if matches!(on, On::Nothing) { Some(Wake::Now) } else { self.interruption(&running) };
            match on {
                _ if woken.is_some() => {}
                On::Guest(task) => {
                    running.has_task = true;
                    self.state.books.push(Effect::Guest(GuestEffect::Start(task)));
                }
                On::Store(query) => self.look_up(query, Continuation::Errand),
                On::Nothing | On::Time => {}
            }
            self.running = Some(running);
            let Some(woken) = woken else { return };
            wake = woken;
        }
    }

    fn drop_errand(&mut self) {
        let Some(Running { errand, is_person_waiting: true, .. }) = self.running.take() else { return };
        self.state.books.push(Effect::Guest(GuestEffect::PersonWaiting(false)));
        if matches!(errand, Errand::Release(_)) {
            // It may have been cut short.
            self.state.leave_down(LeftDown::KeysAndButtons);
        }
    }

    fn tell_guest_of_people(&mut self) {
        let (state, Some(running)) = (&mut self.state, &mut self.running) else { return };
        let must_halt =
            !self.awaiting_halt.is_empty() || matches!(state.phase, Phase::Frozen { is_paused: false });
        // While the agent has the session, a person's errand is a mistake and no reason to disturb it.
        let is_in_the_way = !self.errands_of_people.is_empty()
            && (state.obstacle(Sender::Agent).is_some() && !running.errand.serves_person(state));
        if (must_halt || is_in_the_way) && !std::mem::replace(&mut running.is_person_waiting, true) {
            state.books.push(Effect::Guest(GuestEffect::PersonWaiting(true)));
        }
    }

    pub fn next_tick(&self) -> Option<Timestamp> {
        let of_errand = match &self.running {
            Some(running) => running.deadline,
            None => self.state.postings.next_check(self.state.phase.pass()),
        };
        of_errand.into_iter().chain(self.state.next_deadline()).min()
    }

    pub fn ending(&self) -> Option<&Ending> {
        if let Phase::Ending { cause, .. } = &self.state.phase { Some(cause) } else { None }
    }

    /// Whether it has ended, and has run its tear-down.
    pub fn is_over(&self) -> bool {
        self.ending().is_some() && self.running.is_none()
    }

    pub fn status(&self) -> Status {
        let has_no_errand =
            self.running.as_ref().is_none_or(|running| matches!(running.errand, Errand::CheckOutcome));
        let is_idle = has_no_errand && self.session().state == SessionState::Running;
        Status {
            open_approvals: self.state.phase.open_approvals().count(),
            is_idle,
            is_standing_by: self.session().standby
                && matches!(self.state.phase, Phase::SettingUp { is_logged_in: true }),
            hand_backs: self.state.memory.hand_backs,
        }
    }

    pub fn session(&self) -> &Session {
        &self.state.books.session
    }

    pub fn screen(&self) -> Size {
        self.state.screen
    }
}
