//! How the rest of the manager reaches a session's task.

use deskgate_api::AlertCause;
use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, oneshot, watch};

use crate::{Assignment, Command, Ending, Error, Reply};

const CHANNEL_ROOM: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub open_approvals: usize,
    /// It waits for nothing but the agent's next call.
    pub is_idle: bool,
    /// It has logged in, and waits for a task.
    pub is_standing_by: bool,
    pub hand_backs: u32,
}

pub(crate) enum Message {
    Command(Box<Command>),
    Alert(AlertCause, String),
    Assign(BoxFuture<'static, Option<Box<Assignment>>>),
    Stop,
}

#[derive(Clone)]
pub struct Handle {
    people: mpsc::Sender<Message>,
    agent: mpsc::Sender<Message>,
    ending: watch::Sender<Option<Ending>>,
    status: watch::Receiver<Status>,
}

/// The task's end of its handles. The session counts as ended once this is dropped.
pub struct Mailbox {
    pub(crate) people: mpsc::Receiver<Message>,
    pub(crate) agent: mpsc::Receiver<Message>,
    pub(crate) status: watch::Sender<Status>,
    pub(crate) handle: Handle,
}

pub fn mailbox() -> (Handle, Mailbox) {
    let ((to_people, people), (to_agent, agent)) = (mpsc::channel(CHANNEL_ROOM), mpsc::channel(CHANNEL_ROOM));
    let (status, watched) = watch::channel(Status::default());
    let handle =
        Handle { people: to_people, agent: to_agent, ending: watch::Sender::default(), status: watched };
    (handle.clone(), Mailbox { people, agent, status, handle })
}

impl Handle {
    /// A command that was queued runs even if the caller stops waiting.
    pub async fn ask<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        let command = Box::new(command(Reply(Some(reply))));
        if command.is_from_person() {
            let _ = self.people.send(Message::Command(command)).await;
        } else if let Err(mpsc::error::TrySendError::Full(_)) = self.agent.try_send(Message::Command(command))
        {
            return Err(Error::Busy);
        }
        match answer.await {
            Ok(answer) => answer,
            Err(_) => Err(Error::Ended(self.until_ended().await)),
        }
    }

    /// Offers a standby session a task. `claim` stores it, and runs between two events, so that the session can
    /// neither end nor be saved halfway through. A session that is ending drops it unrun.
    pub async fn assign(&self, claim: impl Future<Output = Option<Box<Assignment>>> + Send + 'static) {
        let _ = self.people.send(Message::Assign(Box::pin(claim))).await;
    }

    /// It is dropped if the session is flooded, so raise it for what recurs.
    pub fn alert(&self, cause: AlertCause, detail: String) {
        let _ = self.agent.try_send(Message::Alert(cause, detail));
    }

    /// Ends the session once it is between two errands.
    pub async fn stop(&self) {
        let _ = self.people.send(Message::Stop).await;
    }

    /// Breaks off the running errand and begins the tear-down. The first reason stands, and is returned.
    pub fn begin_end(&self, mut ending: Ending) -> Ending {
        self.ending.send_modify(|first| ending = first.get_or_insert(ending.clone()).clone());
        ending
    }

    pub async fn until_ending(&self) -> Ending {
        let ending = self.ending.subscribe().wait_for(Option::is_some).await.map(|ending| ending.clone());
        ending.ok().flatten().expect("`self` keeps the channel open")
    }

    /// Gives the reason, once the recording is sealed.
    pub async fn until_ended(&self) -> String {
        let mut status = self.status();
        while status.changed().await.is_ok() {}
        self.ending.borrow().as_ref().map_or_else(String::new, ToString::to_string)
    }

    pub fn status(&self) -> watch::Receiver<Status> {
        self.status.clone()
    }
}
