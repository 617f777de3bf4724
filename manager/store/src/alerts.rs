//! Alerts.

use deskgate_api::Alert;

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
        let list = "SELECT s.profile, a.body FROM alerts a JOIN sessions s ON s.id = a.session
                    WHERE s.team = $1 ORDER BY a.created DESC LIMIT $2";
        let rows: Vec<(String, String)> =
            sqlx::query_as(list).bind(&viewer.team).bind(MAX_LISTED).fetch_all(&self.pool).await?;
        parse_all(
            rows.into_iter().filter(|(profile, _)| viewer.may_use(profile)).map(|(_, body)| body).collect(),
        )
    }
}
