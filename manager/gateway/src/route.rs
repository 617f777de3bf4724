//! A session's way to its one host, with the rules and the secrets that apply on it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use deskgate_gate::broker::Broker;
use deskgate_gate::profile::{Port, Profile, WireRules};

use crate::host::Host;
use crate::postgres::inquiry;
use crate::postgres::login::Observer;
use crate::{Authority, Database, Traffic};

pub struct Route {
    pub(crate) host: Arc<Host>,
    pub(crate) wire_rules: Option<WireRules>,
    pub(crate) traffic: Traffic,
    pub(crate) broker: Mutex<Broker>,
    database: Option<Arc<Database>>,
}

impl Route {
    /// `None` for a profile with no host.
    pub async fn pin(
        profile: &Profile,
        secrets: &BTreeMap<String, String>,
        authority: &Authority,
    ) -> Result<Option<Self>> {
        let Some(egress) = profile.egress() else { return Ok(None) };
        let database = profile.sql().map(|rules| {
            Database::new(
                rules.clone(),
                rules.password.as_ref().and_then(|name| secrets.get(&name.0)).cloned(),
            )
            .into()
        });
        Ok(Some(Self {
            host: Host::pin(egress, authority).await?.into(),
            wire_rules: profile.wire.clone(),
            traffic: Traffic::default(),
            broker: Broker::new(profile.broker.clone(), secrets).into(),
            database,
        }))
    }

    pub fn traffic(&self) -> Traffic {
        self.traffic.clone()
    }

    pub fn database(&self) -> Option<Arc<Database>> {
        self.database.clone()
    }

    /// Whether the guest has to trust the installation's authority.
    pub fn reads_tls(&self) -> bool {
        self.host.egress.ports.iter().any(|port| port.protocol.has_own_certificate())
    }

    /// Connects as a session would, and sends nothing.
    pub async fn try_port(&self, port: Port) -> Result<()> {
        self.host.connect(port).await.map(drop)
    }

    fn observer(&self) -> Result<(Observer, &Database)> {
        let database = self.database.as_deref().context("the profile has no [sql]")?;
        let login = database.own_login().context("[sql] names no `user` and `database` to log in with")?;
        Ok((Observer::new(self.host.clone(), login), database))
    }

    /// Logs in, and says where the role is too strong or the profile does not fit the database.
    pub async fn database_warnings(&self) -> Result<Vec<String>> {
        let (observer, database) = self.observer()?;
        inquiry::warnings(&observer, &database.rules).await
    }

    /// Waits for as long as the database cannot say.
    pub async fn was_committed(&self, server: &str, transaction: &str) -> Result<bool> {
        let (observer, _) = self.observer()?;
        observer.login.observe(&self.host).await?;
        Ok(inquiry::outcome_of(&observer, server, transaction).await)
    }
}
