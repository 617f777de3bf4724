//! Several managers on one PostgreSQL database.
//!
//! Each counts up a number there. One that cannot stops its sessions after half of `lost_after`, and
//! the others give it up after all of it. Every step is claimed in the database, so none runs twice
//! even if those times are not kept.

mod bucket;
mod sharing;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
pub use bucket::Bucket;
use deskgate_client::tls;
use deskgate_store::{Changes, Store};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::config;
use crate::manager::Manager;

const LOST: &str = "its host was lost";
const CUT_OFF: &str = "its host was cut off from the database";
/// Changes that come closer together are told as one.
const TELLING_PAUSE: Duration = Duration::from_millis(50);

pub struct Cluster {
    pub name: String,
    pub http: reqwest::Client,
    url: String,
    database: String,
    max_sessions: u32,
    lost_after: Duration,
    is_member: AtomicBool,
}

impl Cluster {
    pub async fn join(
        settings: &config::Cluster,
        database: String,
        store: &Store,
        max_sessions: u32,
    ) -> Result<Self> {
        ensure!(database.starts_with("postgres"), "[cluster] needs a postgres:// `database`");
        let cluster = Self {
            name: settings.name.as_ref().map_or_else(crate::home::host_name, |name| Ok(name.0.clone()))?,
            http: tls::http_client(&*tls::configuration().map_err(anyhow::Error::msg)?)?,
            url: settings.url.0.as_str().trim_end_matches('/').to_owned(),
            database,
            max_sessions,
            lost_after: Duration::from_secs(
                settings.lost_after_seconds.map_or(30, |seconds| seconds.0).into(),
            ),
            is_member: true.into(),
        };
        cluster.enter(store).await.map(|()| cluster)
    }

    async fn enter(&self, store: &Store) -> Result<()> {
        ensure!(
            store.join(&self.name, &self.url, self.max_sessions).await?,
            "a host at another address is named {}",
            self.name
        );
        Ok(())
    }

    fn interval(&self) -> Duration {
        self.lost_after / 15
    }

    /// Why this host takes no new session.
    pub async fn obstacle(&self, store: &Store) -> Result<Option<&'static str>> {
        if !self.is_member.load(Relaxed) {
            return Ok(Some("this host is cut off from the database"));
        }
        Ok(store
            .hosts()
            .await?
            .iter()
            .any(|host| host.name == self.name && host.is_draining)
            .then_some("this host is draining"))
    }

    pub fn run(self: &Arc<Self>, manager: &Arc<Manager>) {
        tokio::spawn(self.clone().keep_beating(manager.clone()));
        tokio::spawn(self.clone().watch_others(manager.clone()));
        tokio::spawn(self.clone().pass_on_changes(manager.clone()));
    }

    async fn keep_beating(self: Arc<Self>, manager: Arc<Manager>) {
        let mut deadline = Instant::now() + self.lost_after / 2;
        loop {
            let asked = Instant::now();
            match timeout_at(deadline, manager.store.beat(&self.name, &self.url)).await {
                Ok(Ok(true)) => deadline = asked + self.lost_after / 2,
                Ok(Err(error)) if Instant::now() < deadline => {
                    tracing::warn!("cannot reach the database: {error}")
                }
                _ => {
                    tracing::error!("this host is cut off, and stops its sessions");
                    self.is_member.store(false, Relaxed);
                    manager.abort_sessions(CUT_OFF);
                    while !matches!(timeout(self.lost_after, self.enter(&manager.store)).await, Ok(Ok(()))) {
                        sleep(self.interval()).await;
                    }
                    self.is_member.store(true, Relaxed);
                    let manager = manager.clone();
                    tokio::spawn(async move {
                        let deleted = manager.delete_stale_copies().await;
                        deleted.unwrap_or_else(|error| tracing::error!("cannot delete recordings: {error:#}"))
                    });
                    deadline = Instant::now() + self.lost_after / 2;
                }
            }
            sleep(self.interval()).await;
        }
    }

    async fn watch_others(self: Arc<Self>, manager: Arc<Manager>) {
        let mut seen = HashMap::new();
        loop {
            // Whoever could not look cannot say that another was silent.
            if !matches!(
                timeout(self.lost_after / 2, self.give_up_the_silent(&manager, &mut seen)).await,
                Ok(Ok(()))
            ) {
                seen.clear();
            }
            sleep(self.interval()).await;
        }
    }

    async fn give_up_the_silent(
        &self,
        manager: &Manager,
        seen: &mut HashMap<String, (i64, Instant)>,
    ) -> Result<()> {
        for host in
            manager.store.hosts().await?.into_iter().filter(|host| !host.is_lost && host.name != self.name)
        {
            let last = seen.entry(host.name.clone()).or_insert((host.beat, Instant::now()));
            if last.0 != host.beat {
                *last = (host.beat, Instant::now());
            } else if last.1.elapsed() > self.lost_after {
                tracing::warn!(host = host.name, "a host is lost");
                manager.store.mark_lost(&host).await?;
            }
        }
        for session in manager.store.sessions_of_lost_hosts().await? {
            manager.store.abandon_session(session, LOST).await?;
            manager.metrics.count("session", "lost");
            manager.changed();
        }
        Ok(())
    }

    async fn pass_on_changes(self: Arc<Self>, manager: Arc<Manager>) {
        let tell = async {
            loop {
                manager.own_change.notified().await;
                let _ = manager.store.tell_of_change(&self.name).await;
                sleep(TELLING_PAUSE).await;
            }
        };
        let hear = async {
            loop {
                if let Ok(mut changes) = Changes::listen(&self.database).await {
                    manager.changes.send_replace(());
                    while let Ok(host) = changes.next().await {
                        manager.changes.send_if_modified(|()| host != self.name);
                    }
                }
                sleep(self.interval()).await;
            }
        };
        tokio::join!(tell, hear);
    }
}
