//! What a report on a period reads.

use std::ops::Range;

use deskgate_api::{Approval, Session, Timestamp};

use crate::rows::to_session;
use crate::{Result, Store};

/// For sessions whose end has no column: a session lasts a day at most, and so does its last approval.
const LONGEST_SESSION_US: i64 = 2 * 24 * 60 * 60 * 1_000_000;

impl Store {
    /// A page of the team's sessions in which something may have happened during `period`, oldest first.
    pub async fn sessions_during(
        &self,
        team: &str,
        period: &Range<Timestamp>,
        after: Option<&Session>,
    ) -> Result<Vec<Session>> {
        let list = "SELECT body, legal_hold, recording, resolution FROM sessions
                    WHERE team = $1 AND standby = 0 AND created < $2 AND created >= $3 AND (created > $3 OR id > $4)
                    AND (state <> 'ended' OR resolution IS NOT NULL OR COALESCE(ended, created + $5) >= $6
                         OR EXISTS (SELECT 1 FROM jobs WHERE jobs.id = sessions.job AND COALESCE(finished, $6) >= $6))
                    ORDER BY created, id LIMIT 500";
        let (created, id) = after.map_or((i64::MIN, ""), |last| (last.created.as_microsecond(), &last.id));
        let list = sqlx::query_as(list).bind(team).bind(period.end.as_microsecond()).bind(created).bind(id);
        let rows = list.bind(LONGEST_SESSION_US).bind(period.start.as_microsecond()).fetch_all(&self.pool);
        rows.await?.into_iter().map(to_session).collect()
    }

    /// Oldest first. Those of a deleted recording say only who decided when, and what was posted.
    pub async fn reported_approvals(&self, session: &str) -> Result<Vec<Approval>> {
        let approvals = self.approvals_of(session).await?;
        if !approvals.is_empty() {
            return Ok(approvals);
        }
        let kept = sqlx::query_scalar("SELECT COALESCE(kept_approvals, '[]') FROM sessions WHERE id = $1");
        let kept: String = kept.bind(session).fetch_one(&self.pool).await?;
        Ok(serde_json::from_str(&kept)?)
    }
}
