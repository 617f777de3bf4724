//! The real guest: each of a session's tasks, done through the helper, the screen and the input driver.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use deskgate_api::{Action, Point, Size, Source};
use deskgate_desktop::drawn::heading_of;
use deskgate_desktop::{HelperError, InputDriver};
use deskgate_gate::broker::placeholder;
use deskgate_gate::profile::{Instruction, Profile, TypedSecret, is_seen};
use deskgate_gate::rect;
use deskgate_gate::screen::BlindSpots;
use deskgate_gate::typing::is_password;
use deskgate_helper_protocol::{Control, Target, role};
use deskgate_session::guest::{Guest, Look, Purpose, Report, Sight, Task, Work};
use deskgate_session::{Ending, Error};
use deskgate_steps::Rules;
use deskgate_vm::{Machine, Manifest};
use tokio::sync::Mutex;

use super::limits::ending;
use super::observer::Observer;
use super::performance::{LOOK_ANYWAY, Performance};
use super::view::View;
use crate::images::{set_clock, wait_until_ready};

/// Where only the recording wants to know the focus, input waits no longer for it.
const FOCUS_LIMIT: Duration = Duration::from_secs(5);

pub struct VmGuest {
    pub view: View,
    pub profile: Arc<Profile>,
    pub blind_spots: BlindSpots,
    pub secrets: BTreeMap<String, String>,
    /// The manifest of an image that boots for this session, and so does not show its application yet.
    pub booting: Option<Manifest>,
    /// One task runs at a time, so nothing waits for these locks.
    pub input: Mutex<InputDriver>,
    pub observer: Mutex<Observer>,
    /// The step by name that waits for its input to arrive.
    pub performance: Mutex<Option<Performance>>,
    /// Dropping it cuts the wire.
    pub _gateway: deskgate_gateway::Gateway,
    pub machine: Machine,
}

fn failed(error: impl Into<anyhow::Error>) -> Report {
    let error = error.into();
    Report::Failed(match error.downcast_ref() {
        Some(HelperError::NotFound) => Error::NoSuchFile,
        Some(HelperError::TooLarge(limit)) => Error::FileTooLarge(*limit),
        _ => Error::Guest(format!("{error:#}")),
    })
}

fn done(result: Result<(), impl Into<anyhow::Error>>) -> Report {
    result.map_or_else(failed, |()| Report::Done)
}

impl Guest for VmGuest {
    async fn run(&self, task: Task) -> Result<Report, Ending> {
        self.try_run(task).await.map_err(ending)
    }

    fn set_person_waiting(&self, is_waiting: bool) {
        let grace = self.view.helper.grace();
        if is_waiting { grace.begin() } else { grace.end() }
    }

    async fn resized(&self, known: Size) -> Size {
        self.view.screen.size_other_than(known).await;
        self.view.screen.size()
    }
}

impl VmGuest {
    /// What the guest gets wrong is a report. The error is the host's: its recorder's or its hypervisor's.
    async fn try_run(&self, task: Task) -> Result<Report> {
        let View { helper, screen, .. } = &self.view;
        Ok(match task {
            Task::AwaitApplication => match &self.booting {
                Some(manifest) => done(wait_until_ready(helper, screen, manifest).await),
                None => Report::Done,
            },
            Task::Perform(_) if screen.is_closed() => {
                Report::Failed(Error::Guest("the VM is frozen or gone".into()))
            }
            Task::Perform(work) => self.perform(*work).await,
            Task::GoOn => {
                let performance = self.performance.lock().await.take();
                self.go_on(performance).await
            }
            Task::FinishSetUp { has_steps } => {
                if has_steps {
                    self.view.rest(LOOK_ANYWAY).await;
                    let _ = self
                        .view
                        .settle(Duration::from_secs(self.profile.limits.settle_seconds.0.into()))
                        .await;
                }
                // A clone that logs in ahead has time for the first look, which takes longest.
                if has_steps && self.profile.logged_in().is_some() && self.view.settings.get().is_none() {
                    let _ = (
                        helper.identify(self.profile.evidence.record.0.clone()).await,
                        self.target(None).await,
                    );
                }
                self.observer.lock().await.keep_first_screen().await.map(|()| Report::Done)?
            }
            Task::ReadLocks => helper.locks().await.map_or(Report::Done, Report::Locks),
            Task::Look(look) => Report::Sight(self.look(look).await?.into()),
            Task::Deliver(permit) => done(self.input.lock().await.deliver(permit).await),
            Task::DeliverApproved(approval, permit) => {
                self.observer.lock().await.note_approved(&approval);
                let mut input = self.input.lock().await;
                done(input.deliver(permit).await.and(input.confirm().await))
            }
            Task::Confirm => done(self.input.lock().await.confirm().await),
            Task::Settle(limit) => Report::Settled(self.view.settle(limit).await),
            Task::SettleBriefly(limit) => Report::Settled(self.view.settle_briefly(limit).await),
            Task::ReadMessages => self.messages().await.unwrap_or_else(failed),
            Task::Observe { approval, last_posted, checks_for_password, typed } => {
                let mut seen = self.observer.lock().await.observe(approval, last_posted, &typed).await?;
                seen.shows_no_password = checks_for_password
                    && self.view.controls().await.is_ok_and(|controls| !controls.iter().any(is_password));
                if helper.grace().is_overdue() { Report::Done } else { Report::Observation(seen.into()) }
            }
            Task::Recheck { approval, point } => {
                let has_same_fields = self.observer.lock().await.is_unchanged(&approval).await?;
                Report::Recheck {
                    has_same_fields,
                    target: self.believed(self.target(point).await, point).map(Box::new),
                }
            }
            Task::PutFile(permit) => done(helper.put_file(&permit).await),
            Task::GetFile { name, max_bytes } => {
                helper.get_file(&name, max_bytes).await.map_or_else(failed, Report::File)
            }
            Task::ListFiles => helper.list_files().await.map_or_else(failed, Report::Files),
            Task::Pause => self.machine.pause().await.map(|()| Report::Done)?,
            Task::Resume => {
                self.machine.resume().await?;
                done(set_clock(helper).await)
            }
        })
    }

    /// The target comes last, since nothing slow may lie between the look and the input.
    async fn look(&self, Look { point, purpose, lists_controls }: Look) -> Result<Sight> {
        let is_for_input = matches!(purpose, Purpose::Input { .. });
        match purpose {
            Purpose::Recording => {
                let target = tokio::time::timeout(FOCUS_LIMIT, self.target(point)).await.ok().flatten();
                return Ok(Sight { target, controls: None });
            }
            Purpose::Again => {}
            _ if !self.catch_up().await => return Ok(Sight::default()),
            Purpose::Verdict => {}
            Purpose::Input { last_posted } => {
                self.view.await_picture().await;
                self.observer.lock().await.note_baseline(last_posted).await?
            }
        }
        let controls = if lists_controls { self.view.controls().await.ok() } else { None };
        let mut target = self.query(point).await;
        if let Some(found) = target
            .as_ref()
            .filter(|found| is_for_input && found.control.role != role::OPAQUE && !is_seen(&found.control))
            && self.observer.lock().await.note_window(found).await
        {
            target = self.query(point).await;
        }
        Ok(Sight { controls, target: self.believed(target, point) })
    }

    /// For a verdict. What was recognised from the pixels owes nothing to the helper.
    fn believed(&self, target: Option<Target>, point: Option<Point>) -> Option<Target> {
        let target = target?;
        if is_seen(&target.control) {
            Some(target)
        } else {
            self.blind_spots.believe(target, point.is_none())
        }
    }

    async fn target(&self, point: Option<Point>) -> Option<Target> {
        if self.catch_up().await { self.query(point).await } else { None }
    }

    /// Whether the application is known to have handled all earlier input.
    async fn catch_up(&self) -> bool {
        let mut input = self.input.lock().await;
        let caught_up = async { anyhow::Ok((input.confirm().await?, self.view.helper.settle().await?)) };
        if let Err(error) = caught_up.await {
            tracing::info!("no target: {error:#}");
            return false;
        } else if self.view.recogniser.is_none() {
            return true;
        }
        // The second wait is for what the host's answer changes.
        input.wait_for_reaction().await;
        self.view.traffic.idle().await;
        input.wait_for_reaction().await
    }

    /// Without a pointer, it asks for the focus.
    async fn query(&self, pointer: Option<Point>) -> Option<Target> {
        let View { helper, screen, recogniser, .. } = &self.view;
        let found = if pointer.is_some() { helper.hit_test().await } else { helper.focus().await };
        let found = found.inspect_err(|error| tracing::info!("no target: {error}")).ok()??;
        match recogniser {
            Some(recogniser) if found.control.role == role::OPAQUE => {
                Some(recogniser.target(&screen.frame(), pointer).await)
            }
            _ => Some(self.named(found).await),
        }
    }

    /// A field goes by the label that the profile gives it, and a cell that the application draws by its column.
    async fn named(&self, mut target: Target) -> Target {
        let is_field =
            [role::TEXT, role::CELL, role::CHOICE, role::CHECK_BOX].contains(&target.control.role.as_str());
        if let Some(label) = self.profile.evidence.label_at(rect(target.control.bounds)).filter(|_| is_field)
        {
            target.control.name = label.clone();
        } else if let Some(strip) = target.headings {
            self.view.await_picture().await;
            let (frame, cell) = (self.view.screen.frame(), rect(target.control.bounds));
            target.control.name =
                heading_of(&self.view.reader, &frame, rect(strip), cell).await.unwrap_or_default();
        }
        target
    }

    async fn messages(&self) -> Result<Report, HelperError> {
        if let Some(recogniser) = &self.view.recogniser
            && let fields @ [_, ..] = &recogniser.fields(&self.view.screen.frame()).await[..]
        {
            return Ok(Report::Messages(
                fields.iter().filter_map(|field| field.value.clone()).collect(),
                Source::Pixels,
            ));
        }
        let mut controls = self.view.helper.elements().await?;
        controls.retain(|control| [role::LABEL, role::WINDOW].contains(&control.role.as_str()));
        Ok(Report::Messages(controls.into_iter().map(|control| control.name).collect(), Source::Guest))
    }

    async fn perform(&self, work: Work) -> Report {
        let (action, is_profile_step) = match work {
            Work::Action(action) => (Some(action), false),
            Work::ProfileStep(Instruction::TypeSecret(secret)) => {
                return self
                    .typing_of(&secret)
                    .await
                    .map_or_else(failed, |action| Report::Input { action, is_last: true });
            }
            Work::ProfileStep(step) => (step.action(), true),
        };
        let Some(action) = action else { return Report::Performed(None) };
        let limits = &self.profile.limits;
        let patience = match (is_profile_step, &action) {
            // The step ends by itself before its limit, so that it can say what it saw.
            (true, _) => Duration::from_secs(limits.setup_step_seconds.0.into()).mul_f32(0.9),
            (false, Action::WaitFor { value: None, .. }) => Duration::from_secs(limits.wait_seconds.0.into()),
            (false, _) => Duration::from_secs(limits.find_seconds.0.into()),
        };
        let locale = self.profile.evidence.locale.map(|locale| locale.0).unwrap_or_default();
        let rules = Rules { patience, is_profile_step, locale };
        self.go_on(Some(Performance::new(self.view.clone(), self.profile.clone(), action, rules))).await
    }

    async fn go_on(&self, performance: Option<Performance>) -> Report {
        let Some(performance) = performance else { return failed(anyhow!("the step was broken off")) };
        let (report, rest) = performance.go_on().await;
        *self.performance.lock().await = rest;
        report
    }

    async fn typing_of(&self, secret: &TypedSecret) -> Result<Action> {
        let focus = self.target(None).await.filter(|focus| is_password(&focus.control));
        let Target { window, control: Control { name: label, .. }, .. } =
            focus.context("no password field has the focus")?;
        ensure!(
            secret.is_for(&window, &label),
            "the focus is in another password field: {label:?} in {window:?}"
        );
        Ok(Action::type_text(&match self.profile.brokers(secret.name()) {
            true => placeholder(secret.name()),
            false => self.secrets[secret.name()].clone(),
        }))
    }
}
