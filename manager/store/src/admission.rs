//! What decides whether a profile takes another session: leases, failed logins and waiting approvals.

use sqlx::AnyConnection;

use crate::{Error, Result, Store};

pub async fn lease(
    database: &mut AnyConnection,
    session: &str,
    wanted: &[Vec<String>],
) -> Result<Vec<usize>> {
    let mut leased = Vec::new();
    'lists: for list in wanted {
        let taken: Vec<String> =
            sqlx::query_scalar("SELECT resource FROM leases").fetch_all(&mut *database).await?;
        for (index, resource) in list.iter().enumerate().filter(|(_, resource)| !taken.contains(resource)) {
            let take =
                sqlx::query("INSERT INTO leases (resource, session) VALUES ($1, $2) ON CONFLICT DO NOTHING");
            if take.bind(resource).bind(session).execute(&mut *database).await?.rows_affected() == 1 {
                leased.push(index);
                continue 'lists;
            }
        }
        return Err(Error::AllLeased(leased.len()));
    }
    Ok(leased)
}

impl Store {
    /// Gives how many have now failed in a row.
    pub async fn count_failed_login(&self, profile: &str, account: &str) -> Result<i64> {
        let count = "INSERT INTO failed_logins (profile, account, failures) VALUES ($1, $2, 1)
                     ON CONFLICT (profile, account) DO UPDATE SET failures = failed_logins.failures + 1 RETURNING failures";
        Ok(sqlx::query_scalar(count).bind(profile).bind(account).fetch_one(&self.pool).await?)
    }

    pub async fn forget_failed_logins(&self, profile: &str, account: &str) -> Result<()> {
        let forget = sqlx::query("DELETE FROM failed_logins WHERE profile = $1 AND account = $2");
        Ok(forget.bind(profile).bind(account).execute(&self.pool).await.map(drop)?)
    }

    pub async fn stop_profile(&self, profile: &str, reason: &str) -> Result<()> {
        let stop = sqlx::query(
            "INSERT INTO stopped_profiles (profile, reason) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        );
        Ok(stop.bind(profile).bind(reason).execute(&self.pool).await.map(drop)?)
    }

    /// The count stays, so one more failure stops it again.
    pub async fn reopen_profile(&self, profile: &str) -> Result<()> {
        let reopen = sqlx::query("DELETE FROM stopped_profiles WHERE profile = $1");
        Ok(reopen.bind(profile).execute(&self.pool).await.map(drop)?)
    }

    pub async fn why_stopped(&self, profile: &str) -> Result<Option<String>> {
        let find = sqlx::query_scalar("SELECT reason FROM stopped_profiles WHERE profile = $1");
        Ok(find.bind(profile).fetch_optional(&self.readers.lookups).await?)
    }

    pub async fn waiting_approvals(&self, team: &str, profile: &str) -> Result<i64> {
        // SQLite keeps the order of a CROSS JOIN, and so starts at the few open approvals.
        let count = "SELECT COUNT(*) FROM approvals a CROSS JOIN sessions s WHERE s.id = a.session
                     AND a.state IN ('preparing', 'pending') AND a.parked = 0 AND s.team = $1 AND s.profile = $2";
        Ok(sqlx::query_scalar(count).bind(team).bind(profile).fetch_one(&self.pool).await?)
    }
}
