//! The connection to a manager: its lists, kept current, and whether they can be believed.

use std::collections::HashSet;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use deskgate_api::{
    Alert, Approval, ApprovalState, JobState, Me, Queue, Role, Search, Session, Timestamp, Viewers,
};
use deskgate_client::Client;
use deskgate_recordings::PublicKey;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::background::{Background, Work};
use crate::navigation::Navigate;
use crate::notice::{Notice, Notify};

pub const RETRY: Duration = Duration::from_secs(1);
/// Between two readings of the lists, so that a busy manager is not asked at every change.
const PAUSE: Duration = Duration::from_millis(200);
const HEARTBEAT: Duration = Duration::from_secs(3);
const HEARTBEAT_LIMIT: Duration = Duration::from_secs(5);
pub const SILENCE: Duration = Duration::from_secs(8);
const LIST_LIMIT: Duration = Duration::from_secs(30);
const HISTORY: u32 = 100;

#[derive(Clone, Default, PartialEq)]
pub struct Lists {
    pub me: Option<Me>,
    /// Why the lists are out of date, and since when.
    pub trouble: Option<(String, Timestamp)>,
    /// Oldest first.
    pub sessions: Vec<Session>,
    /// Oldest first, in brief.
    pub pending: Vec<Approval>,
    /// Newest first, in brief.
    pub closed: Vec<Approval>,
    pub alerts: Vec<Alert>,
    pub viewers: Viewers,
    pub queues: Vec<Queue>,
}

impl Lists {
    pub fn is_current(&self) -> bool {
        self.me.is_some() && self.trouble.is_none()
    }

    pub fn session(&self, id: &str) -> Option<&Session> {
        self.sessions.iter().find(|session| session.id == id)
    }

    pub fn approval(&self, id: &str) -> Option<&Approval> {
        self.pending.iter().chain(&self.closed).find(|approval| approval.id == id)
    }

    /// The one after `current` if that waits too, and else the oldest.
    pub fn next_pending(&self, current: Option<&str>) -> Option<&Approval> {
        let after = self
            .pending
            .iter()
            .position(|approval| Some(approval.id.as_str()) == current)
            .map_or(0, |index| index + 1);
        self.pending.get(after).or(self.pending.first())
    }

    pub fn jobs_in(&self, states: &[JobState]) -> usize {
        self.queues.iter().flat_map(|queue| states.iter().map(|state| queue.count(*state) as usize)).sum()
    }

    pub fn is_me(&self, principal: &str) -> bool {
        self.me.as_ref().is_some_and(|me| me.principal == principal)
    }

    /// Nobody may do anything while the lists are out of date.
    pub fn may(&self, roles: &[Role]) -> bool {
        self.is_current()
            && self.me.as_ref().is_some_and(|me| me.role == Role::Admin || roles.contains(&me.role))
    }
}

pub struct Link {
    pub client: Client,
    pub trusted: Vec<PublicKey>,
    pub background: Background,
    /// Where the notices that were chosen lead.
    pub chosen: mpsc::Receiver<Navigate>,
    lists: watch::Receiver<Arc<Lists>>,
    on_view: watch::Sender<Option<String>>,
    _following: Work<()>,
}

impl Link {
    pub fn new(background: Background, client: Client, trusted: Vec<PublicKey>, notify: Notify) -> Self {
        let ((publisher, lists), (on_view, viewed)) = (watch::channel(Arc::default()), watch::channel(None));
        let (choose, chosen) = mpsc::channel();
        let follower = Follower {
            choose,
            client: client.clone(),
            background: background.clone(),
            publisher,
            viewed,
            notify,
        };
        Self {
            _following: background.spawn(follower.run()),
            client,
            trusted,
            background,
            chosen,
            lists,
            on_view,
        }
    }

    pub fn lists(&self) -> Arc<Lists> {
        self.lists.borrow().clone()
    }

    pub fn set_on_view(&self, approval: Option<&str>) {
        self.on_view.send_if_modified(|known| {
            std::mem::replace(known, approval.map(str::to_owned)).as_deref() != approval
        });
    }

    pub fn call<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: impl FnOnce(Client) -> F,
    ) -> Work<T> {
        self.background.spawn(work(self.client.clone()))
    }
}

struct Follower {
    client: Client,
    background: Background,
    publisher: watch::Sender<Arc<Lists>>,
    viewed: watch::Receiver<Option<String>>,
    choose: mpsc::Sender<Navigate>,
    notify: Notify,
}

impl Follower {
    async fn run(self) -> Result<()> {
        loop {
            let (Err(error) | Ok(error)) = tokio::select! {
                result = self.follow_lists() => result,
                result = self.keep_announcing() => result,
            }
            .map(|()| anyhow::anyhow!("the connection was lost"));
            let why = match error.downcast_ref::<deskgate_client::Error>() {
                Some(deskgate_client::Error::Http(_) | deskgate_client::Error::Stream(_)) => {
                    "the manager cannot be reached".into()
                }
                _ => error.to_string(),
            };
            self.change(|lists| {
                lists.trouble = Some((why, lists.trouble.take().map_or(Timestamp::now(), |(_, since)| since)))
            });
            sleep(RETRY).await;
        }
    }

    fn change(&self, edit: impl FnOnce(&mut Lists)) {
        let mut lists = Lists::clone(&self.publisher.borrow());
        edit(&mut lists);
        if lists != **self.publisher.borrow() {
            self.publisher.send_replace(lists.into());
            self.background.repaint();
        }
    }

    fn announce_news(&self, old: &Lists, pending: &[Approval], queues: &[Queue]) {
        let tell = |title, body, place| {
            let (choose, background) = (self.choose.clone(), self.background.clone());
            let open = Box::new(move || choose.send(place).into_iter().for_each(|()| background.repaint()));
            (self.notify)(Notice { title, body, open });
        };
        let known: HashSet<_> = old.pending.iter().map(|approval| &approval.id).collect();
        for new in pending.iter().filter(|approval| !known.contains(&approval.id)).take(3) {
            tell(
                "A step waits for a decision",
                new.evidence.summary.clone(),
                Navigate::Approval(new.id.clone()),
            );
        }
        // One notice for a whole file, when its last job is prepared.
        let is_busy = |queue: &Queue| queue.count(JobState::Queued) + queue.count(JobState::Running) > 0;
        for queue in queues.iter().filter(|queue| !is_busy(queue) && queue.count(JobState::Parked) > 0) {
            if old.queues.iter().any(|old| old.profile == queue.profile && is_busy(old)) {
                let body = format!("{}: {} parked", queue.profile, queue.count(JobState::Parked));
                tell("Jobs wait for a decision", body, Navigate::Queue);
            }
        }
    }

    async fn follow_lists(&self) -> Result<()> {
        let (client, live) = (&self.client, Search { live: Some(true), ..Search::default() });
        let me = timeout(LIST_LIMIT, client.me()).await.context("the manager does not answer")??;
        ensure!(me.role != Role::Agent, "an agent's token cannot be used here");
        let mut changes = client.changes().await?.with_patience(SILENCE);
        while changes.next().await?.is_some() {
            // One reading answers all the changes that have piled up.
            while let Ok(Ok(Some(_))) = timeout(Duration::ZERO, changes.next()).await {}
            let read = async {
                // In this order, an approval that closes meanwhile is in both lists, and never in neither.
                let pending = client.brief_approvals(Some(ApprovalState::Pending), 1000).await?;
                let rest = tokio::try_join!(
                    client.brief_approvals(None, HISTORY),
                    client.search(&live),
                    client.alerts(),
                    client.queues()
                )?;
                anyhow::Ok((pending, rest))
            };
            let (mut pending, (mut closed, mut sessions, alerts, queues)) =
                timeout(LIST_LIMIT, read).await.context("the manager does not answer")??;
            closed.retain(|approval| {
                !matches!(approval.state, ApprovalState::Preparing | ApprovalState::Pending)
            });
            pending.retain(|open| closed.iter().all(|approval| approval.id != open.id));
            // The parked approval that it used tells of it.
            closed.retain(|approval| approval.uses.is_none());
            closed.sort_by_key(|approval| approval.closing_time().unwrap_or(approval.created));
            closed.reverse();
            sessions.reverse();
            self.change(|lists| {
                if lists.me.is_some() {
                    self.announce_news(lists, &pending, &queues);
                }
                *lists = Lists {
                    me: Some(me.clone()),
                    trouble: None,
                    sessions,
                    pending,
                    closed,
                    alerts,
                    queues,
                    viewers: std::mem::take(&mut lists.viewers),
                };
            });
            sleep(PAUSE).await;
        }
        Ok(())
    }

    /// This also finds a connection that has gone silent without closing.
    async fn keep_announcing(&self) -> Result<()> {
        let mut viewed = self.viewed.clone();
        loop {
            let approval = viewed.borrow_and_update().clone();
            match timeout(HEARTBEAT_LIMIT, self.client.announce(approval)).await {
                Ok(Ok(viewers)) => self.change(|lists| lists.viewers = viewers),
                Ok(Err(error)) if error.status() == Some(404) => {}
                Ok(Err(error)) => return Err(error.into()),
                Err(_) => bail!("the manager does not answer"),
            }
            if let Ok(Err(_)) = timeout(HEARTBEAT, viewed.changed()).await {
                return Ok(());
            }
        }
    }
}
