//! A restored database cannot know what happened after its backup, so it assumes the worst.

use deskgate_api::{ApprovalState, JobRecord, Lapse, Session, Timestamp};
use sqlx::AnyConnection;

use crate::rows::parse_all;
use crate::{Error, Result, Store, keys, terms};

/// A time of which a restored database knows nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub known_until: Timestamp,
    pub restored: Timestamp,
}

fn gap((known_until, restored): (i64, i64)) -> Result<Gap> {
    let time = |time| Timestamp::from_microsecond(time).map_err(|error| Error::Damaged(error.to_string()));
    Ok(Gap { known_until: time(known_until)?, restored: time(restored)? })
}

impl Store {
    /// Revokes every token, since any may have been revoked meanwhile, and opens a gap for every team.
    pub async fn mark_restored(&self) -> Result<Gap> {
        let mut transaction = self.pool.begin().await?;
        let add = "INSERT INTO restores (number, known_until, restored) VALUES (
                       (SELECT COUNT(*) + 1 FROM restores),
                       COALESCE((SELECT MAX(created) FROM sessions), (SELECT MAX(created) FROM tokens), 0), $1)
                   RETURNING known_until, restored";
        let add = sqlx::query_as(add).bind(Timestamp::now().as_microsecond());
        let opened = gap(add.fetch_one(&mut *transaction).await?)?;
        for statement in ["DELETE FROM tokens", "UPDATE hosts SET is_lost = 1"] {
            sqlx::query(statement).execute(&mut *transaction).await?;
        }
        self.hold_back_jobs(&mut transaction).await?;
        transaction.commit().await?;
        Ok(opened)
    }

    /// A job may have been cancelled or corrected meanwhile, or have saved a draft.
    async fn hold_back_jobs(&self, database: &mut AnyConnection) -> Result<()> {
        let list = sqlx::query_scalar("SELECT body FROM jobs WHERE finished IS NULL AND is_approved = 1");
        for approval in parse_all::<JobRecord>(list.fetch_all(&mut *database).await?)?
            .into_iter()
            .filter_map(|record| record.job.approval)
        {
            let reason = "the database was restored from a backup".into();
            self.let_lapse(
                database,
                &Lapse { approval, state: ApprovalState::Stale, reason, replaced_by: None },
            )
            .await?;
        }
        for statement in [
        "UPDATE jobs SET wake = 0 WHERE state = 'parked'",
        "INSERT INTO queues (team, profile, paused_by) SELECT DISTINCT team, profile, 'a restore' FROM jobs WHERE finished IS NULL
         ON CONFLICT (team, profile) DO UPDATE SET paused_by = excluded.paused_by",
    ] {
        sqlx::query(statement).execute(&mut *database).await?;
    }
        Ok(())
    }

    pub async fn gaps(&self) -> Result<Vec<Gap>> {
        let list = sqlx::query_as("SELECT known_until, restored FROM restores ORDER BY number");
        list.fetch_all(&self.pool).await?.into_iter().map(gap).collect()
    }

    /// The earliest for which the team has not said what was posted.
    pub async fn open_gap(&self, team: &str) -> Result<Option<Gap>> {
        let find = "SELECT known_until, restored FROM restores
                    WHERE number > COALESCE((SELECT restore_number FROM caught_up WHERE team = $1), 0)
                    ORDER BY known_until LIMIT 1";
        sqlx::query_as(find).bind(team).fetch_optional(&self.pool).await?.map(gap).transpose()
    }

    /// Closes the team's gaps. Each of `posted` is an ended and resolved session with no recording,
    /// which stands for one that was lost and takes its key.
    pub async fn catch_up(&self, team: &str, posted: &[Session]) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        for session in posted {
            let add = "INSERT INTO sessions (id, team, host, profile, state, created, ended, body, resolution, has_terms, recording, kept_approvals)
                       VALUES ($1, $2, '', '', 'ended', $3, $3, $4, $5, 1, 'deleted', '[]')";
            let add = sqlx::query(add).bind(&session.id).bind(team).bind(session.created.as_microsecond());
            let resolution = session.resolution.as_ref().map(serde_json::to_string).transpose()?;
            add.bind(serde_json::to_string(session)?).bind(resolution).execute(&mut *transaction).await?;
            terms::add(&mut transaction, &session.id, terms::of_session(session)).await?;
            // A session that was open in the backup would give the key up when it is closed.
            let free = sqlx::query("DELETE FROM business_keys WHERE team = $1 AND business_key = $2");
            free.bind(team).bind(session.key.as_deref().map(keys::folded)).execute(&mut *transaction).await?;
            keys::take(&mut transaction, team, session).await?;
        }
        let close =
            "INSERT INTO caught_up (team, restore_number) VALUES ($1, (SELECT COUNT(*) FROM restores))
                     ON CONFLICT (team) DO UPDATE SET restore_number = excluded.restore_number";
        sqlx::query(close).bind(team).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }
}
