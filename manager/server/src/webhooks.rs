//! Sending webhooks, signed as the Standard Webhooks specification has it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::Timestamp;
use deskgate_client::tls;
use deskgate_store::{Delivery, Subscriber};
use ring::hmac;

use crate::config::{Config, Webhook};
use crate::services::Services;

const ANSWER_LIMIT: Duration = Duration::from_secs(4);
/// This is longer than an attempt can take, so that two hosts do not make the same one.
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(3600);
/// These take about three days.
const MAX_ATTEMPTS: i64 = 80;

pub struct Receiver {
    pub subscriber: Subscriber,
    key: hmac::Key,
    http: reqwest::Client,
}

impl Receiver {
    pub async fn new(Webhook { url, secret, team }: &Webhook, config: &Config) -> Result<Self> {
        let secret = config.secret(secret).await.context("cannot use a webhook's secret")?;
        let key = secret
            .strip_prefix("whsec_")
            .map_or(Ok(secret.clone().into()), |key| BASE64_STANDARD.decode(key))?;
        let team = crate::tokens::name(team.as_deref().unwrap_or(crate::tokens::DEFAULT_TEAM))?;
        Ok(Self {
            subscriber: Subscriber { url: url.0.to_string(), team },
            key: hmac::Key::new(hmac::HMAC_SHA256, &key),
            http: tls::http_client(&*tls::configuration().map_err(anyhow::Error::msg)?)?,
        })
    }

    async fn send(&self, Delivery { id, body, .. }: &Delivery) -> Result<()> {
        let time = Timestamp::now().as_second();
        let signature =
            BASE64_STANDARD.encode(hmac::sign(&self.key, format!("{id}.{time}.{body}").as_bytes()));
        let request = self
            .http
            .post(&self.subscriber.url)
            .timeout(ANSWER_LIMIT)
            .header("content-type", mime::APPLICATION_JSON.as_ref());
        let request = request
            .header("webhook-id", id)
            .header("webhook-timestamp", time)
            .header("webhook-signature", format!("v1,{signature}"));
        // An address can hold a secret.
        let status = request.body(body.clone()).send().await.map_err(reqwest::Error::without_url)?.status();
        ensure!(status.is_success(), "it answered {status}");
        Ok(())
    }

    async fn send_all_due(&self, services: &Services) -> Result<()> {
        let retry_at =
            |attempts: i64| Timestamp::now() + (FIRST_RETRY * (1 << attempts.min(10))).min(LONGEST_RETRY);
        while let Some(delivery) = services.store.claim_delivery(&self.subscriber.url, retry_at).await? {
            let (sent, is_last) = (self.send(&delivery).await, delivery.attempts + 1 >= MAX_ATTEMPTS);
            services.metrics.count("webhook", if sent.is_ok() { "sent" } else { "failed" });
            if let Err(error) = &sent {
                tracing::warn!(delivery = delivery.id, is_last, "a webhook failed: {error:#}");
            }
            if sent.is_ok() || is_last {
                services.store.finish_delivery(&delivery.id).await?;
            }
        }
        Ok(())
    }

    pub async fn serve(self, services: Arc<Services>) {
        let mut changes = services.changes.subscribe();
        loop {
            if let Err(error) = self.send_all_due(&services).await {
                tracing::warn!("cannot read the webhooks that are due: {error:#}");
            }
            let _ = tokio::time::timeout(FIRST_RETRY / 2, changes.changed()).await;
        }
    }
}
