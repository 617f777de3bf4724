//! Who is connected, and which approval they have on view.

use std::time::Duration;

use deskgate_api::{Role, Timestamp, Viewers};

use crate::rows::parse_all;
use crate::{ALL_PROFILES, Identity, Result, Store};

const VIEW_LASTS: Duration = Duration::from_secs(10);
const CONNECTION_LASTS: Duration = Duration::from_secs(60);

impl Store {
    pub async fn announce(&self, who: &Identity, approval: Option<&str>) -> Result<()> {
        let note = "INSERT INTO presence (team, principal, role, profiles, approval, seen) VALUES ($1, $2, $3, $4, $5, $6)
                    ON CONFLICT (team, principal, role) DO UPDATE SET profiles = $4, approval = $5, seen = $6";
        let note = sqlx::query(note).bind(&who.team).bind(&who.principal).bind(who.role.as_str());
        let note = note.bind(serde_json::to_string(&who.profiles)?).bind(approval.unwrap_or_default());
        Ok(note.bind(Timestamp::now().as_microsecond()).execute(&self.pool).await.map(drop)?)
    }

    /// Apart from `viewer`.
    pub async fn viewers(&self, viewer: &Identity) -> Result<Viewers> {
        let list = "SELECT DISTINCT p.approval, p.principal, s.profile FROM presence p
                    CROSS JOIN approvals a CROSS JOIN sessions s WHERE a.id = p.approval AND s.id = a.session
                    AND p.team = $1 AND p.principal <> $2 AND p.seen > $3 ORDER BY p.principal";
        let list = sqlx::query_as(list).bind(&viewer.team).bind(&viewer.principal);
        let rows: Vec<(String, String, String)> = list
            .bind((Timestamp::now() - VIEW_LASTS).as_microsecond())
            .fetch_all(&self.readers.lookups)
            .await?;
        let mut viewers = Viewers::new();
        for (approval, principal, _) in rows.into_iter().filter(|(.., profile)| viewer.may_use(profile)) {
            viewers.entry(approval).or_default().push(principal);
        }
        Ok(viewers)
    }

    /// Whether someone is connected who could approve the steps of a session that `starter` starts.
    pub async fn has_reviewer(&self, starter: &Identity, profile: &str) -> Result<bool> {
        let list = "SELECT profiles FROM presence WHERE team = $1 AND principal <> $2 AND seen > $3 AND role IN ($4, $5)";
        let list = sqlx::query_scalar(list).bind(&starter.team).bind(&starter.principal);
        let list = list.bind((Timestamp::now() - CONNECTION_LASTS).as_microsecond());
        let lists =
            list.bind(Role::Reviewer.as_str()).bind(Role::Admin.as_str()).fetch_all(&self.pool).await?;
        Ok(parse_all::<Vec<String>>(lists)?
            .concat()
            .iter()
            .any(|listed| listed == profile || listed == ALL_PROFILES))
    }
}
