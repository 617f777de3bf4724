//! The writes that were sent to an ERP, kept across sessions so that a record's next reviewer sees them.
//!
//! A write is filed under its subjects: its record, and each line that it may have changed. `erp` tells
//! apart hosts whose records have the same names.

use std::collections::{BTreeSet, HashSet};

use deskgate_api::{Timestamp, Write, WriteOutcome};
use sqlx::AssertSqlSafe;

use crate::{Result, Store, terms};

const ROWS_AT_ONCE: usize = 200;

/// `body`, `outcome` and `answered`.
type Row = (String, Option<String>, Option<i64>);

/// Oldest first, and each once.
fn from_rows(rows: Vec<Row>) -> Result<Vec<Write>> {
    let from_row = |(body, outcome, answered): Row| {
        Ok(Write {
            outcome: outcome.map(|outcome| serde_json::from_value(outcome.into())).transpose()?,
            answered: answered.and_then(|time| Timestamp::from_microsecond(time).ok()),
            ..serde_json::from_str(&body)?
        })
    };
    let mut writes: Vec<Write> =
        BTreeSet::from_iter(rows).into_iter().map(from_row).collect::<Result<_>>()?;
    writes.sort_by_key(|write| write.time);
    Ok(writes)
}

/// `count` parameters, the first of them numbered `first`.
fn parameters(first: usize, count: usize) -> String {
    (first..first + count).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ")
}

impl Store {
    /// Files the writes of one request, before it is sent.
    pub async fn add_writes(
        &self,
        erp: &str,
        request: &str,
        writes: &[(Write, BTreeSet<String>)],
    ) -> Result<()> {
        let Some((first, _)) = writes.first() else { return Ok(()) };
        let bodies: Vec<_> = writes
            .iter()
            .map(|(write, _)| serde_json::to_string(write))
            .collect::<std::result::Result<_, _>>()?;
        let rows: Vec<_> = writes
            .iter()
            .zip(&bodies)
            .flat_map(|((write, subjects), body)| {
                subjects.iter().map(move |subject| (subject, write.time, body))
            })
            .collect();
        let mut transaction = self.pool.begin().await?;
        for call in writes.chunk_by(|(a, _), (b, _)| a.values == b.values) {
            terms::add(&mut transaction, &first.session, terms::of_write(&call[0].0).collect()).await?;
        }
        for rows in rows.chunks(ROWS_AT_ONCE) {
            let values: Vec<_> =
                (0..rows.len()).map(|row| format!("($1, $2, $3, {})", parameters(4 + 3 * row, 3))).collect();
            let insert = format!(
                "INSERT INTO free_writes (erp, session, request, record, created, body) VALUES {}",
                values.join(", ")
            );
            let query = sqlx::query(AssertSqlSafe(insert)).bind(erp).bind(&first.session).bind(request);
            let query = rows.iter().fold(query, |query, (subject, time, body)| {
                query.bind(*subject).bind(time.as_microsecond()).bind(*body)
            });
            query.execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Takes back a request's writes if another has locked one of their subjects. Each side writes before
    /// it looks, so of a write and a lock at the same moment, one sees the other.
    pub async fn withdraw_if_locked(&self, erp: &str, request: &str) -> Result<bool> {
        let withdraw = "DELETE FROM free_writes WHERE request = $2 AND EXISTS (
                            SELECT 1 FROM posting_locks WHERE erp = $1 AND expires > $3
                            AND record IN (SELECT record FROM free_writes WHERE request = $2))";
        let query = sqlx::query(withdraw).bind(erp).bind(request).bind(Timestamp::now().as_microsecond());
        Ok(query.execute(&self.pool).await?.rows_affected() > 0)
    }

    /// Keeps other requests from `subjects` until this one is answered or unlocked. False if one has them.
    /// Read their writes after this.
    pub async fn lock(
        &self,
        erp: &str,
        request: &str,
        subjects: &[String],
        expires: Timestamp,
    ) -> Result<bool> {
        let mut transaction = self.pool.begin().await?;
        for subjects in subjects.chunks(ROWS_AT_ONCE) {
            let values: Vec<_> =
                (0..subjects.len()).map(|row| format!("($1, $2, $3, ${})", row + 4)).collect();
            let insert = format!(
                "INSERT INTO posting_locks (erp, request, expires, record) VALUES {}",
                values.join(", ")
            );
            let query =
                sqlx::query(AssertSqlSafe(insert)).bind(erp).bind(request).bind(expires.as_microsecond());
            subjects
                .iter()
                .fold(query, |query, subject| query.bind(subject))
                .execute(&mut *transaction)
                .await?;
        }
        transaction.commit().await?;
        let others = sqlx::query_scalar(
            "SELECT record FROM posting_locks WHERE erp = $1 AND request <> $2 AND expires > $3",
        );
        let others = others.bind(erp).bind(request).bind(Timestamp::now().as_microsecond());
        let others: HashSet<String> = others.fetch_all(&self.pool).await?.into_iter().collect();
        let is_taken = subjects.iter().any(|subject| others.contains(subject));
        if is_taken {
            self.unlock(request).await?;
        }
        Ok(!is_taken)
    }

    pub async fn unlock(&self, request: &str) -> Result<()> {
        let query = sqlx::query("DELETE FROM posting_locks WHERE request = $1 OR expires < $2");
        Ok(query.bind(request).bind(Timestamp::now().as_microsecond()).execute(&self.pool).await.map(drop)?)
    }

    pub async fn answer_writes(&self, request: &str, outcome: WriteOutcome, time: Timestamp) -> Result<()> {
        let query = sqlx::query("UPDATE free_writes SET outcome = $1, answered = $2 WHERE request = $3");
        Ok(query
            .bind(outcome.as_str())
            .bind(time.as_microsecond())
            .bind(request)
            .execute(&self.pool)
            .await
            .map(drop)?)
    }

    /// The writes of `session` that no reviewer has dealt with.
    pub async fn unreviewed_writes(&self, session: &str) -> Result<Vec<Write>> {
        let query = sqlx::query_as(
            "SELECT body, outcome, answered FROM free_writes WHERE session = $1 AND reviewed IS NULL",
        );
        from_rows(query.bind(session).fetch_all(&self.pool).await?)
    }

    /// The writes to `subjects` that were not reviewed before `began`, and those to `recent_subject` since then.
    pub async fn writes_to(
        &self,
        erp: &str,
        subjects: &[String],
        recent_subject: &str,
        began: Timestamp,
    ) -> Result<Vec<Write>> {
        let began = began.as_microsecond();
        let recent = sqlx::query_as(
            "SELECT body, outcome, answered FROM free_writes WHERE erp = $1 AND record = $2 AND created >= $3",
        );
        let mut rows: Vec<Row> =
            recent.bind(erp).bind(recent_subject).bind(began).fetch_all(&self.pool).await?;
        for subjects in subjects.chunks(ROWS_AT_ONCE) {
            let select = format!(
                "SELECT body, outcome, answered FROM free_writes
                 WHERE erp = $1 AND (reviewed IS NULL OR reviewed >= $2) AND record IN ({})",
                parameters(3, subjects.len())
            );
            let query = sqlx::query_as::<_, Row>(AssertSqlSafe(select)).bind(erp).bind(began);
            rows.extend(
                subjects
                    .iter()
                    .fold(query, |query, subject| query.bind(subject))
                    .fetch_all(&self.pool)
                    .await?,
            );
        }
        from_rows(rows)
    }

    /// A posting that was sent at `time`, with the writes to `subjects` in its evidence, has gone through.
    pub async fn mark_reviewed(&self, erp: &str, subjects: &[String], time: Timestamp) -> Result<()> {
        let (mut transaction, now) = (self.pool.begin().await?, Timestamp::now().as_microsecond());
        for subjects in subjects.chunks(ROWS_AT_ONCE) {
            let update = format!(
                "UPDATE free_writes SET reviewed = $1 WHERE erp = $2 AND created <= $3 AND reviewed IS NULL AND record IN ({})",
                parameters(4, subjects.len())
            );
            let query = sqlx::query(AssertSqlSafe(update)).bind(now).bind(erp).bind(time.as_microsecond());
            subjects
                .iter()
                .fold(query, |query, subject| query.bind(subject))
                .execute(&mut *transaction)
                .await?;
        }
        let forget = "DELETE FROM free_writes WHERE reviewed < (SELECT MIN(created) FROM sessions WHERE state <> 'ended')";
        sqlx::query(forget).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }
}
