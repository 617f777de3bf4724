//! A step by name on the real guest. It runs until it needs input, which the session then takes through the gate.

use std::sync::Arc;
use std::time::Duration;

use deskgate_api::{Action, Point};
use deskgate_gate::profile::Profile;
use deskgate_helper_protocol::{Control, Form, Target};
use deskgate_session::Error;
use deskgate_session::guest::Report;
use deskgate_steps::{Desk, Failure, Finder, Layout, Performed, Rules, perform};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::view::View;

/// Looking takes the application's time, so it is done once that is at rest, or after this long.
pub const LOOK_ANYWAY: Duration = Duration::from_secs(15);

/// An action, and whom to tell once it has arrived.
type Request = (Action, oneshot::Sender<()>);

struct GuestDesk {
    view: View,
    profile: Arc<Profile>,
    requests: mpsc::UnboundedSender<Request>,
}

fn failure(error: impl Into<anyhow::Error>) -> Failure {
    Failure::new(format!("{:#}", error.into()))
}

impl GuestDesk {
    async fn deliver(&self, action: Action) {
        let (arrived, has_arrived) = oneshot::channel();
        let _ = self.requests.send((action, arrived));
        if has_arrived.await.is_err() {
            std::future::pending().await
        }
    }

    async fn settle(&self) {
        let _ =
            self.view.settle_briefly(Duration::from_secs(self.profile.limits.settle_seconds.0.into())).await;
    }
}

impl Desk for GuestDesk {
    async fn front(&self) -> Result<Layout, Failure> {
        if self.view.helper.is_present() {
            self.view.rest(LOOK_ANYWAY).await
        } else {
            self.settle().await
        }
        self.view.layout(&self.profile.evidence).await.map_err(failure)
    }

    async fn read_pixels(&self, layout: &mut Layout, all: bool) -> Result<(), Failure> {
        self.view.read_pixels(layout, all).await.map_err(failure)
    }

    async fn all_controls(&self) -> Result<Vec<Control>, Failure> {
        self.view.helper.elements().await.map_err(failure)
    }

    async fn form(&self) -> Result<Form, Failure> {
        self.view.helper.form(self.profile.evidence.record.0.clone()).await.map_err(failure)
    }

    async fn focus(&self) -> Option<Target> {
        self.view.helper.focus().await.ok()?
    }

    async fn point_at(&self, point: Point) -> Option<Target> {
        self.deliver(Action::move_to(point, Vec::new())).await;
        self.view.helper.hit_test().await.ok()?
    }

    async fn send(&self, action: Action) {
        self.deliver(action).await;
        self.settle().await
    }
}

pub struct Performance {
    work: AbortOnDropHandle<Result<Performed, Failure>>,
    requests: mpsc::UnboundedReceiver<Request>,
    arrived: Option<oneshot::Sender<()>>,
}

impl Performance {
    pub fn new(view: View, profile: Arc<Profile>, action: Action, rules: Rules) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        let desk = GuestDesk { view, profile, requests: sender };
        let work = tokio::spawn(async move { perform(&Finder { desk: &desk, rules }, action).await });
        Self { work: AbortOnDropHandle::new(work), requests, arrived: None }
    }

    /// Gives itself back only while it waits for input, when it holds nothing that others need.
    pub async fn go_on(mut self) -> (Report, Option<Self>) {
        self.arrived.take().map(|arrived| arrived.send(()));
        let performed = tokio::select! {
            performed = &mut self.work => performed.unwrap_or_else(|error| Err(failure(error))),
            Some((action, arrived)) = self.requests.recv() => {
                return (Report::Input { action, is_last: false }, Some(Self { arrived: Some(arrived), ..self }));
            }
        };
        let report = match performed {
            Ok(Performed::LastInput(action)) => Report::Input { action, is_last: true },
            Ok(Performed::Done(value)) => Report::Performed(value),
            Err(Failure { why, is_missing: true }) => Report::Failed(Error::Missing(why)),
            Err(Failure { why, .. }) => Report::Failed(Error::Guest(why)),
        };
        (report, None)
    }
}
