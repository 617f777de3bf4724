//! Writes that passed freely, kept across sessions so that the next reviewer of a record sees them.

use deskgate_api::{FreeWrite, Timestamp};

use crate::{Result, Store, parse_all, terms};

impl Store {
    /// Files `write` under a record, or a line of one. `erp` tells apart hosts whose records have the same names.
    pub async fn add_write(&self, erp: &str, record: &str, write: &FreeWrite) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        terms::add(&mut transaction, &write.session, terms::of_write(write).collect()).await?;
        sqlx::query(
            "INSERT INTO free_writes (erp, record, session, created, body) VALUES ($1, $2, $3, $4, $5)",
        )
        .bind(erp)
        .bind(record)
        .bind(&write.session)
        .bind(write.time.as_microsecond())
        .bind(serde_json::to_string(write)?)
        .execute(&mut *transaction)
        .await?;
        Ok(transaction.commit().await?)
    }

    /// The writes of `session`, and those of any session to `records`, oldest first.
    pub async fn writes(&self, erp: &str, session: &str, records: &[String]) -> Result<Vec<FreeWrite>> {
        let mut bodies = sqlx::query_scalar("SELECT body FROM free_writes WHERE session = $1")
            .bind(session)
            .fetch_all(&self.pool)
            .await?;
        for record in records {
            let query = sqlx::query_scalar::<_, String>(
                "SELECT body FROM free_writes WHERE erp = $1 AND record = $2 AND session <> $3",
            );
            bodies.extend(query.bind(erp).bind(record).bind(session).fetch_all(&self.pool).await?);
        }
        let mut writes: Vec<FreeWrite> = parse_all(bodies)?;
        writes.sort_by(|a, b| (a.time, &a.record).cmp(&(b.time, &b.record)));
        writes.dedup();
        Ok(writes)
    }

    /// Forgets the writes to `records` up to `time`: a reviewer has approved a step with them in view.
    pub async fn clear_writes(&self, erp: &str, records: &[String], time: Timestamp) -> Result<()> {
        for record in records {
            let query =
                sqlx::query("DELETE FROM free_writes WHERE erp = $1 AND record = $2 AND created <= $3");
            query.bind(erp).bind(record).bind(time.as_microsecond()).execute(&self.pool).await?;
        }
        Ok(())
    }
}
