//! Alerts.

use deskgate_api::Alert;
use futures_util::TryStreamExt;

use crate::{Identity, MAX_LISTED, Result, Store, parse_all};

impl Store {
    pub async fn add_alert(&self, alert: &Alert) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        sqlx::query("INSERT INTO alerts (session, created, body) VALUES ($1, $2, $3)")
            .bind(&alert.session)
            .bind(alert.time.as_microsecond())
            .bind(serde_json::to_string(alert)?)
            .execute(&mut *transaction)
            .await?;
        self.publish(&mut transaction, &alert.session, "alert", || serde_json::json!(alert)).await?;
        Ok(transaction.commit().await?)
    }

    /// Newest first.
    pub async fn alerts(&self, viewer: &Identity) -> Result<Vec<Alert>> {
        parse_all(self.newest_bodies("alerts", viewer, None, MAX_LISTED).await?.try_collect().await?)
    }
}
