//! Webhook calls. Each is stored in the transaction of the change that it tells of, so a crash loses none.

use deskgate_api::{APPROVAL_LINK, Timestamp};
use serde_json::{Value, json};
use sqlx::AnyConnection;

use crate::{Error, Result, Store, Subscriber};

pub struct Delivery {
    pub id: String,
    pub body: String,
    /// How many attempts came before this one.
    pub attempts: i64,
}

impl Store {
    pub fn with_subscribers(self, subscribers: Vec<Subscriber>) -> Self {
        Self { subscribers: subscribers.into(), ..self }
    }

    pub(crate) async fn publish(
        &self,
        database: &mut AnyConnection,
        session: &str,
        kind: &str,
        data: impl Fn() -> Value,
    ) -> Result<()> {
        if self.subscribers.is_empty() {
            return Ok(());
        }
        let find = sqlx::query_scalar("SELECT team FROM sessions WHERE id = $1").bind(session);
        let team: String = find.fetch_one(&mut *database).await?;
        self.publish_to(database, &team, kind, data).await
    }

    pub(crate) async fn publish_to(
        &self,
        database: &mut AnyConnection,
        team: &str,
        kind: &str,
        data: impl Fn() -> Value,
    ) -> Result<()> {
        for Subscriber { url, .. } in self.subscribers.iter().filter(|subscriber| subscriber.team == team) {
            let (mut id, now) = ([0; 16], Timestamp::now());
            getrandom::fill(&mut id).map_err(Error::Random)?;
            let add = "INSERT INTO deliveries (id, url, body, attempts, due) VALUES ($1, $2, $3, 0, $4)";
            let mut body = json!({"type": kind, "timestamp": now, "data": data()});
            let approval = &body["data"][if kind.starts_with("approval.") { "id" } else { "approval" }];
            if let Some(approval) = approval.as_str() {
                body["link"] = format!("{APPROVAL_LINK}{approval}").into();
            }
            let body = body.to_string();
            let add = sqlx::query(add).bind(hex::encode(id)).bind(url).bind(body).bind(now.as_microsecond());
            add.execute(&mut *database).await?;
        }
        Ok(())
    }

    /// Takes the first that is due, and puts it off until `retry_at` says, in case this attempt fails.
    pub async fn claim_delivery(
        &self,
        url: &str,
        retry_at: impl Fn(i64) -> Timestamp,
    ) -> Result<Option<Delivery>> {
        let find = sqlx::query_as(
            "SELECT id, body, attempts FROM deliveries WHERE url = $1 AND due <= $2 ORDER BY due LIMIT 1",
        );
        let found = find.bind(url).bind(Timestamp::now().as_microsecond()).fetch_optional(&self.pool).await?;
        let Some((id, body, attempts)) = found else { return Ok(None) };
        let claim = sqlx::query(
            "UPDATE deliveries SET attempts = attempts + 1, due = $1 WHERE id = $2 AND attempts = $3",
        );
        let claim = claim.bind(retry_at(attempts).as_microsecond()).bind(&id).bind(attempts);
        Ok((claim.execute(&self.pool).await?.rows_affected() == 1).then_some(Delivery { id, body, attempts }))
    }

    pub async fn finish_delivery(&self, id: &str) -> Result<()> {
        Ok(sqlx::query("DELETE FROM deliveries WHERE id = $1")
            .bind(id)
            .execute(&self.pool)
            .await
            .map(drop)?)
    }
}
