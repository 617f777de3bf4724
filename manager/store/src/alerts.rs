//! Alerts.

use deskgate_api::{Alert, AlertCause, Approval, Timestamp};
use futures_util::TryStreamExt;

use crate::rows::parse_all;
use crate::{Identity, MAX_LISTED, Result, Store};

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

    /// Unless the approval has that alert already.
    pub(crate) async fn alert_of_doubt(&self, approval: &Approval, reason: &str) -> Result<()> {
        let (cause, about) = (AlertCause::PostingUnknown, format!("approval {}:", approval.id));
        let query = sqlx::query_scalar("SELECT body FROM alerts WHERE session = $1").bind(&approval.session);
        let raised: Vec<Alert> = parse_all(query.fetch_all(&self.pool).await?)?;
        if raised.iter().any(|alert| alert.cause == cause && alert.detail.starts_with(&about)) {
            return Ok(());
        }
        let detail = format!("{about} it is not known whether it posted: {reason}");
        self.add_alert(&Alert { session: approval.session.clone(), time: Timestamp::now(), cause, detail })
            .await
    }

    /// Newest first.
    pub async fn alerts(&self, viewer: &Identity) -> Result<Vec<Alert>> {
        parse_all(self.newest_bodies("alerts", viewer, None, None, MAX_LISTED).await?.try_collect().await?)
    }
}
