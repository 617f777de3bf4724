//! Removing the database's copies of what a deleted recording held.

use deskgate_api::{Approval, Evidence, FileInfo, Posting, RecordedDecision, Write};
use sqlx::AnyConnection;

use crate::rows::{amend_session, parse_all};
use crate::{Result, Store, job_rows};

const DELETED_VALUE: &str = "(deleted with its recording)";

/// An ERP's message can quote a value.
fn without_message(posting: Posting) -> Posting {
    Posting { message: None, ..posting }
}

/// Who decided when, and what was posted. It names what stays, so a new field is dropped by default.
fn without_content(approval: Approval) -> Approval {
    let file = approval.evidence.file.map(|_| FileInfo {
        name: String::new(),
        bytes: 0,
        blake3: String::new(),
        inputs_blake3: None,
    });
    let evidence = Evidence { file, asks: approval.evidence.asks, ..Evidence::default() };
    let decisions = approval.decisions.into_iter();
    Approval {
        state: approval.state,
        created: approval.created,
        expires: approval.expires,
        closed: approval.closed,
        decisions: decisions.map(|decision| RecordedDecision { reason: None, ..decision }).collect(),
        outcome: approval.outcome,
        parked: approval.parked,
        uses: approval.uses,
        posting: approval.posting.map(without_message),
        ..Approval::preparing(approval.id, approval.session, evidence, Default::default())
    }
}

/// The record's next reviewer must still learn that these fields were written without an approval.
async fn blank_writes(database: &mut AnyConnection, session: &str) -> Result<()> {
    let list = sqlx::query_scalar("SELECT DISTINCT body FROM free_writes WHERE session = $1");
    let bodies: Vec<String> = list.bind(session).fetch_all(&mut *database).await?;
    for body in bodies {
        let mut write: Write = serde_json::from_str(&body)?;
        for written in write.values.iter_mut().filter(|written| !written.is_line_id) {
            written.value = DELETED_VALUE.into();
        }
        let blank = sqlx::query("UPDATE free_writes SET body = $1 WHERE session = $2 AND body = $3");
        blank.bind(serde_json::to_string(&write)?).bind(session).bind(body).execute(&mut *database).await?;
    }
    Ok(())
}

async fn purge(database: &mut AnyConnection, session: &str) -> Result<()> {
    amend_session(database, session, |stored| {
        (stored.task, stored.posting) = (String::new(), stored.posting.take().map(without_message))
    })
    .await?;
    let list = sqlx::query_scalar("SELECT body FROM approvals WHERE session = $1 ORDER BY created");
    let approvals: Vec<Approval> = parse_all(list.bind(session).fetch_all(&mut *database).await?)?;
    let kept = serde_json::to_string(&approvals.into_iter().map(without_content).collect::<Vec<_>>())?;
    let mark = "UPDATE sessions SET recording = 'deleted', kept_approvals = COALESCE(kept_approvals, $1) WHERE id = $2";
    sqlx::query(mark).bind(kept).bind(session).execute(&mut *database).await?;
    for statement in [
        "DELETE FROM approvals WHERE session = $1",
        "DELETE FROM documents WHERE session = $1",
        "DELETE FROM alerts WHERE session = $1",
        "DELETE FROM terms WHERE session = $1 AND kind NOT IN ('label', 'reviewer')",
        // Quotes inside a JSON string are escaped, so no other session's text can match.
        r#"DELETE FROM deliveries WHERE body LIKE '%"session":"' || $1 || '"%' OR body LIKE '%"id":"' || $1 || '"%'"#,
    ] {
        sqlx::query(statement).bind(session).execute(&mut *database).await?;
    }
    // A job that was retried while this deletion was under way still needs its content.
    let find =
        "SELECT j.id FROM sessions s JOIN jobs j ON j.id = s.job WHERE s.id = $1 AND j.finished IS NOT NULL";
    if let Some(job) =
        sqlx::query_scalar::<_, String>(find).bind(session).fetch_optional(&mut *database).await?
    {
        job_rows::forget(database, &job).await?;
    }
    blank_writes(database, session).await
}

impl Store {
    /// The session's row stays, with its labels, its business key and what reports need.
    pub async fn finish_deletion(&self, session: &str) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        purge(&mut transaction, session).await?;
        let note = sqlx::query("INSERT INTO compaction_due (id) VALUES (1) ON CONFLICT DO NOTHING");
        note.execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// After a deletion, writes SQLite's file anew: moving rows between pages leaves scraps of them
    /// that no deletion overwrites. Every other call waits meanwhile, so call it while no session runs.
    pub async fn compact(&self) -> Result<()> {
        if sqlx::query("SELECT id FROM compaction_due").fetch_optional(&self.pool).await?.is_none() {
            return Ok(());
        }
        self.purge_earlier_deletions().await?;
        if self.is_sqlite {
            sqlx::raw_sql("VACUUM").execute(&self.pool).await?;
        }
        self.scrub().await?;
        Ok(sqlx::query("DELETE FROM compaction_due").execute(&self.pool).await.map(drop)?)
    }

    /// An earlier release left more behind.
    async fn purge_earlier_deletions(&self) -> Result<()> {
        let list = "SELECT id FROM sessions WHERE recording = 'deleted' AND kept_approvals IS NULL";
        let sessions: Vec<String> = sqlx::query_scalar(list).fetch_all(&self.pool).await?;
        for batch in sessions.chunks(500) {
            let mut transaction = self.pool.begin().await?;
            for session in batch {
                purge(&mut transaction, session).await?;
            }
            transaction.commit().await?;
        }
        Ok(())
    }
}
