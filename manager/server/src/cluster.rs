//! Several managers on one PostgreSQL database.
//!
//! Each sends a heartbeat to it. One that cannot stops its sessions after half of `lost_after`, and
//! the others give it up after all of it. Every step is claimed in the database, so none runs twice
//! even if those times are not kept.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use deskgate_client::tls;
use deskgate_store::{Changes, Store};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::services::Services;
use crate::{config, retention};

const LOST: &str = "its host was lost";
const CUT_OFF: &str = "its host was cut off from the database";
/// Changes that come closer together are announced as one.
const NOTIFY_PAUSE: Duration = Duration::from_millis(50);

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
        cluster.register(store).await.map(|()| cluster)
    }

    async fn register(&self, store: &Store) -> Result<()> {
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

    /// Why this host takes no new session, if it takes none.
    pub async fn why_unavailable(&self, store: &Store) -> Result<Option<&'static str>> {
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

    /// Never returns. It calls `abort_sessions` with the reason whenever this host is cut off.
    pub async fn run(&self, services: &Arc<Services>, abort_sessions: impl Fn(&str)) {
        tokio::join!(
            self.send_heartbeats(services, abort_sessions),
            self.watch_others(services),
            self.relay_changes(services)
        );
    }

    async fn send_heartbeats(&self, services: &Arc<Services>, abort_sessions: impl Fn(&str)) {
        let mut deadline = Instant::now() + self.lost_after / 2;
        loop {
            let asked = Instant::now();
            match timeout_at(deadline, services.store.beat(&self.name, &self.url)).await {
                Ok(Ok(true)) => deadline = asked + self.lost_after / 2,
                Ok(Err(error)) if Instant::now() < deadline => {
                    tracing::warn!("cannot reach the database: {error}")
                }
                _ => {
                    tracing::error!("this host is cut off, and stops its sessions");
                    self.is_member.store(false, Relaxed);
                    abort_sessions(CUT_OFF);
                    while !matches!(
                        timeout(self.lost_after, self.register(&services.store)).await,
                        Ok(Ok(()))
                    ) {
                        sleep(self.interval()).await;
                    }
                    self.is_member.store(true, Relaxed);
                    let services = services.clone();
                    tokio::spawn(async move {
                        let deleted = retention::delete_stale_copies(&services).await;
                        deleted.unwrap_or_else(|error| tracing::error!("cannot delete recordings: {error:#}"))
                    });
                    deadline = Instant::now() + self.lost_after / 2;
                }
            }
            sleep(self.interval()).await;
        }
    }

    async fn watch_others(&self, services: &Services) {
        let mut seen = HashMap::new();
        loop {
            // A host that could not reach the database cannot say that another was silent meanwhile.
            if !matches!(
                timeout(self.lost_after / 2, self.mark_silent_hosts_lost(services, &mut seen)).await,
                Ok(Ok(()))
            ) {
                seen.clear();
            }
            sleep(self.interval()).await;
        }
    }

    async fn mark_silent_hosts_lost(
        &self,
        services: &Services,
        seen: &mut HashMap<String, (i64, Instant)>,
    ) -> Result<()> {
        for host in
            services.store.hosts().await?.into_iter().filter(|host| !host.is_lost && host.name != self.name)
        {
            let last = seen.entry(host.name.clone()).or_insert((host.beat, Instant::now()));
            if last.0 != host.beat {
                *last = (host.beat, Instant::now());
            } else if last.1.elapsed() > self.lost_after {
                tracing::warn!(host = host.name, "a host is lost");
                services.store.mark_lost(&host).await?;
            }
        }
        for session in services.store.sessions_of_lost_hosts().await? {
            services.store.abandon_session(session, LOST).await?;
            services.metrics.count("session", "lost");
            services.changed();
        }
        Ok(())
    }

    async fn relay_changes(&self, services: &Services) {
        let announce = async {
            loop {
                services.local_change.notified().await;
                let _ = services.store.tell_of_change(&self.name).await;
                sleep(NOTIFY_PAUSE).await;
            }
        };
        let listen = async {
            loop {
                if let Ok(mut changes) = Changes::listen(&self.database).await {
                    services.changes.send_replace(());
                    while let Ok(host) = changes.next().await {
                        services.changes.send_if_modified(|()| host != self.name);
                    }
                }
                sleep(self.interval()).await;
            }
        };
        tokio::join!(announce, listen);
    }
}
