//! The hosts that share a database, and the word between them that something has changed.

use sqlx::postgres::PgListener;

use crate::rows::parse_all;
use crate::{Result, Store};

const CHANNEL: &str = "deskgate";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    pub url: String,
    pub max_sessions: i64,
    pub sessions: i64,
    pub beat: i64,
    pub is_lost: bool,
    pub is_draining: bool,
}

pub struct Changes(PgListener);

impl Changes {
    pub async fn listen(url: &str) -> Result<Self> {
        let mut listener = PgListener::connect(url).await?;
        listener.listen(CHANNEL).await?;
        Ok(Self(listener))
    }

    /// The host that changed something. It is empty where word may have been missed.
    pub async fn next(&mut self) -> Result<String> {
        Ok(self.0.try_recv().await?.map(|word| word.payload().to_owned()).unwrap_or_default())
    }
}

impl Store {
    pub async fn tell_of_change(&self, host: &str) -> Result<()> {
        let tell = sqlx::query("SELECT 1 FROM pg_notify($1, $2)").bind(CHANNEL).bind(host);
        Ok(tell.execute(&self.pool).await.map(drop)?)
    }

    /// False if a living host at another address has the name. A host that was draining goes on with that.
    pub async fn join(&self, name: &str, url: &str, max_sessions: u32) -> Result<bool> {
        let join = "INSERT INTO hosts (name, url, max_sessions, beat, is_lost, is_draining) VALUES ($1, $2, $3, 0, 0, 0)
                    ON CONFLICT (name) DO UPDATE SET url = $2, max_sessions = $3, beat = hosts.beat + 1, is_lost = 0
                    WHERE hosts.url = $2 OR hosts.is_lost = 1";
        let join = sqlx::query(join).bind(name).bind(url).bind(i64::from(max_sessions));
        Ok(join.execute(&self.pool).await?.rows_affected() == 1)
    }

    /// False if the others have given it up.
    pub async fn beat(&self, name: &str, url: &str) -> Result<bool> {
        let beat =
            sqlx::query("UPDATE hosts SET beat = beat + 1 WHERE name = $1 AND url = $2 AND is_lost = 0");
        Ok(beat.bind(name).bind(url).execute(&self.pool).await?.rows_affected() == 1)
    }

    /// Does nothing if it has beaten since.
    pub async fn mark_lost(&self, host: &Host) -> Result<()> {
        let mark = sqlx::query("UPDATE hosts SET is_lost = 1 WHERE name = $1 AND beat = $2");
        Ok(mark.bind(&host.name).bind(host.beat).execute(&self.pool).await.map(drop)?)
    }

    /// False if there is no such host.
    pub async fn set_draining(&self, name: &str, is_draining: bool) -> Result<bool> {
        let set = sqlx::query("UPDATE hosts SET is_draining = $1 WHERE name = $2");
        Ok(set.bind(i64::from(is_draining)).bind(name).execute(&self.pool).await?.rows_affected() == 1)
    }

    pub async fn hosts(&self) -> Result<Vec<Host>> {
        let list = "SELECT name, url, max_sessions, beat, is_lost, is_draining,
                    (SELECT COUNT(*) FROM sessions s WHERE s.host = h.name AND s.state <> 'ended' AND s.standby = 0) FROM hosts h ORDER BY name";
        let rows: Vec<(String, String, i64, i64, i64, i64, i64)> =
            sqlx::query_as(list).fetch_all(&self.pool).await?;
        let host = |(name, url, max_sessions, beat, lost, draining, sessions)| Host {
            name,
            url,
            max_sessions,
            sessions,
            beat,
            is_lost: lost == 1,
            is_draining: draining == 1,
        };
        Ok(rows.into_iter().map(host).collect())
    }

    /// Gives `host` the sessions that it ran under an earlier name. A SQLite database has only one host.
    /// In a shared one, a name is its own if `is_here` holds for one of that name's sessions, and no
    /// host at another address lives under it.
    pub async fn adopt_sessions(&self, host: &str, is_here: impl Fn(&str) -> bool) -> Result<()> {
        let list = "SELECT host, id FROM sessions WHERE host <> $1 AND recording <> 'deleted' AND host NOT IN (
                        SELECT name FROM hosts WHERE is_lost = 0 AND url NOT IN (SELECT url FROM hosts WHERE name = $1))";
        let sessions: Vec<(String, String)> = sqlx::query_as(list).bind(host).fetch_all(&self.pool).await?;
        let own = sessions.into_iter().filter(|(_, id)| self.is_sqlite || is_here(id));
        for name in own.map(|(name, _)| name).collect::<std::collections::BTreeSet<_>>() {
            let rename = sqlx::query("UPDATE sessions SET host = $1 WHERE host = $2");
            rename.bind(host).bind(name).execute(&self.pool).await?;
        }
        Ok(())
    }

    /// In one statement, so that no session of a host that has just come back is among them.
    pub async fn sessions_of_lost_hosts(&self) -> Result<Vec<deskgate_api::Session>> {
        let list = "SELECT s.body FROM sessions s JOIN hosts h ON h.name = s.host WHERE h.is_lost = 1 AND s.state <> 'ended'";
        parse_all(sqlx::query_scalar(list).fetch_all(&self.pool).await?)
    }

    /// The name and the address of the host with this session or approval, unless that is lost.
    pub async fn host_of(&self, id: &str) -> Result<Option<(String, String)>> {
        let find = "SELECT h.name, h.url FROM sessions s JOIN hosts h ON h.name = s.host
                    WHERE h.is_lost = 0 AND s.id = COALESCE((SELECT session FROM approvals WHERE id = $1), $1)";
        Ok(sqlx::query_as(find).bind(id).fetch_optional(&self.pool).await?)
    }

    pub async fn waits_parked(&self, approval: &str) -> Result<bool> {
        let find = sqlx::query("SELECT id FROM approvals WHERE id = $1 AND parked = 1");
        Ok(find.bind(approval).fetch_optional(&self.pool).await?.is_some())
    }
}
