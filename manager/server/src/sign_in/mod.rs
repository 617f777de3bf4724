//! Signing in through OpenID Connect's device flow. The manager talks to the provider, so a client needs no
//! set-up.
//!
//! `openidconnect` checks the ID token. The requests are made here, because its device flow polls until
//! the person is done, whereas each call of a client must get one answer.

mod claims;
mod id_token;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use deskgate_api::{DeviceGrant, visible};
use deskgate_client::tls;
use deskgate_gate::rate::Rate;
use deskgate_store::Identity;
use openidconnect::IssuerUrl;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::{Config, Oidc};

const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const ANSWER_LIMIT: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// Anyone can call the sign-in routes, and each call is passed on to the provider.
const CALLS_PER_MINUTE: u32 = 1200;

#[derive(Deserialize)]
struct Discovery {
    issuer: IssuerUrl,
    device_authorization_endpoint: Option<String>,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SignInError {
    #[error("too many are signing in")]
    TooMany { wait: Duration },
    #[error("the identity provider: {0:#}")]
    Provider(anyhow::Error),
    #[error("the identity provider says: {0}")]
    Declined(String),
    /// The provider vouches for the person, but their claims give them no role here.
    #[error("{0}")]
    NoRole(anyhow::Error),
}

pub enum Polled {
    Pending,
    SlowDown,
    Done(Identity),
}

pub struct Provider {
    settings: Oidc,
    secret: Option<String>,
    http: reqwest::Client,
    discovery: tokio::sync::OnceCell<Discovery>,
    rate: Mutex<Rate>,
}

async fn read<T: DeserializeOwned>(request: reqwest::RequestBuilder) -> Result<T> {
    let (mut answer, mut body) = (request.timeout(ANSWER_LIMIT).send().await?, Vec::new());
    while let Some(chunk) = answer.chunk().await? {
        body.extend(chunk);
        ensure!(body.len() <= MAX_ANSWER_BYTES, "its answer is larger than 1 MiB");
    }
    serde_json::from_slice(&body).with_context(|| {
        format!("it answered {}, with {:.200}", answer.status(), visible(&String::from_utf8_lossy(&body)))
    })
}

impl Provider {
    pub async fn new(settings: Oidc, config: &Config) -> Result<Self> {
        let secret = match &settings.client_secret {
            Some(secret) => Some(config.secret(secret).await.context("cannot use `client_secret`")?),
            None => None,
        };
        let http = tls::http_client(&*tls::configuration().map_err(anyhow::Error::msg)?)?;
        Ok(Self {
            settings,
            secret,
            http,
            discovery: Default::default(),
            rate: Rate::new(CALLS_PER_MINUTE, Instant::now()).into(),
        })
    }

    pub fn issuer(&self) -> &str {
        self.settings.issuer.0.as_str().trim_end_matches('/')
    }

    pub fn token_lasts(&self) -> Duration {
        self.settings.token_lasts.as_ref().map_or(Duration::from_secs(10 * 3600), |lasts| lasts.0.duration)
    }

    async fn discover(&self) -> Result<&Discovery, SignInError> {
        let turn = self.rate.lock().expect("no holder panics").take(1, Instant::now());
        turn.map_err(|wait| SignInError::TooMany { wait })?;
        let fetch = async || {
            let found: Discovery =
                read(self.http.get(format!("{}/.well-known/openid-configuration", self.issuer()))).await?;
            ensure!(found.issuer.trim_end_matches('/') == self.issuer(), "it calls itself {}", *found.issuer);
            Ok(found)
        };
        self.discovery.get_or_try_init(fetch).await.map_err(SignInError::Provider)
    }

    fn post(&self, url: &str, fields: &[(&str, &str)]) -> reqwest::RequestBuilder {
        let client = [("client_id", self.settings.client_id.0.as_str())]
            .into_iter()
            .chain(self.secret.as_deref().map(|secret| ("client_secret", secret)));
        self.http.post(url).form(&client.chain(fields.iter().copied()).collect::<Vec<_>>())
    }

    pub async fn begin(&self) -> Result<DeviceGrant, SignInError> {
        let discovery = self.discover().await?;
        let url = discovery.device_authorization_endpoint.as_ref();
        let url = url.context("it has no device flow").map_err(SignInError::Provider)?;
        let usual = claims::usual_scope(&discovery.scopes_supported);
        let scope = self.settings.scope.as_ref().map_or(&usual, |scope| &scope.0);
        read(self.post(url, &[("scope", scope)])).await.map_err(SignInError::Provider)
    }

    pub async fn poll(&self, device_code: &str) -> Result<Polled, SignInError> {
        let discovery = self.discover().await?;
        let request = self
            .post(&discovery.token_endpoint, &[("grant_type", DEVICE_GRANT), ("device_code", device_code)]);
        let answer: Value = read(request).await.map_err(SignInError::Provider)?;
        match answer["error"].as_str() {
            Some("authorization_pending") => Ok(Polled::Pending),
            Some("slow_down") => Ok(Polled::SlowDown),
            Some(error) => Err(SignInError::Declined(error.to_owned())),
            None => {
                let claims = self.claims(discovery, &answer).await.map_err(SignInError::Provider)?;
                claims::identity(&self.settings, &claims).map(Polled::Done).map_err(SignInError::NoRole)
            }
        }
    }

    async fn claims(&self, discovery: &Discovery, answer: &Value) -> Result<Value> {
        let token = answer["id_token"].as_str().context("it gave no ID token; `scope` needs openid")?;
        let keys = read(self.http.get(&discovery.jwks_uri)).await?;
        let claims = id_token::verified_claims(token, &discovery.issuer, &self.settings.client_id.0, keys)
            .context("its ID token is refused")?;
        let lacks_some = claims::lacks_some(&self.settings, &claims);
        let (Some(url), Some(access), true) =
            (&discovery.userinfo_endpoint, answer["access_token"].as_str(), lacks_some)
        else {
            return Ok(claims);
        };
        let mut more: serde_json::Map<_, _> = read(self.http.get(url).bearer_auth(access)).await?;
        ensure!(more.get("sub") == claims.get("sub"), "it described someone else");
        more.extend(claims.as_object().cloned().unwrap_or_default());
        Ok(more.into())
    }
}
