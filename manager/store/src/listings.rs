//! The newest approvals or alerts that a viewer may see.

use deskgate_api::ApprovalState;
use futures_util::{Stream, TryStreamExt};

use crate::conditions::Conditions;
use crate::{Identity, Result, Store};

/// With fewer, it is quicker to look at each of the viewer's sessions than to pass over everyone else's rows.
const MANY_SESSIONS: i64 = 1000;

impl Store {
    /// The `body` of each row, newest first.
    pub(crate) async fn newest_bodies(
        &self,
        table: &'static str,
        viewer: &Identity,
        state: Option<ApprovalState>,
        only: Option<&'static str>,
        limit: i64,
    ) -> Result<impl Stream<Item = Result<String>> + Unpin> {
        let is_inbox = matches!(state, Some(ApprovalState::Preparing | ApprovalState::Pending));
        let starts_at_sessions =
            viewer.session.is_some() || !(is_inbox || self.has_many_sessions(viewer).await?);
        // SQLite keeps the order of a CROSS JOIN. Left to itself, it may walk through every session.
        let select = match starts_at_sessions {
            true => format!("SELECT a.body FROM sessions s CROSS JOIN {table} a"),
            false => format!("SELECT a.body FROM {table} a CROSS JOIN sessions s"),
        };
        let mut query = Conditions::visible_to(viewer);
        query.all.push("s.id = a.session".into());
        query.all.extend(only.map(str::to_owned));
        // Not bound, so that PostgreSQL plans for this state and not for the usual one.
        query.all.extend(state.map(|state| format!("a.state = '{state}'")));
        let query = query.between::<(String,)>(&select, &format!("ORDER BY a.created DESC LIMIT {limit}"));
        let pool = if is_inbox { &self.readers.lookups } else { &self.readers.listings };
        Ok(query.fetch(pool).map_ok(|(body,)| body).err_into())
    }

    async fn has_many_sessions(&self, viewer: &Identity) -> Result<bool> {
        let count = Conditions::visible_to(viewer).between::<(i64,)>(
            "SELECT COUNT(*) FROM (SELECT 1 FROM sessions s",
            &format!("LIMIT {MANY_SESSIONS}) visible"),
        );
        Ok(count.fetch_one(&self.readers.listings).await?.0 == MANY_SESSIONS)
    }
}
