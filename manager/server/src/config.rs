//! `deskgate.toml`. `docs/deployment.md` describes each key.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use deskgate_api::Role;
use deskgate_gate::profile::{Bounded, MAX_PROFILE_BYTES, Parsed, Secret, decode_text, parse_toml};
use deskgate_recordings::Recipient;
use deskgate_recordings::keyring::MAX_RECIPIENTS;
use reqwest::Url;
use serde::Deserialize;

use crate::age::Age;

const USUAL_PATH: &str = "/etc/deskgate/deskgate.toml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listen: Option<Parsed<SocketAddr>>,
    pub database: Option<Parsed<String>>,
    pub max_sessions: Option<u32>,
    pub max_memory_mib: Option<u32>,
    pub retain: Option<Parsed<Age>>,
    pub insecure_no_tls: bool,
    pub tls: Option<Tls>,
    pub oidc: Option<Oidc>,
    pub cluster: Option<Cluster>,
    pub store: Option<ObjectStore>,
    pub webhooks: Vec<Webhook>,
    pub encryption: Encryption,
    pub timestamps: Option<Timestamps>,
    /// The folder of the configuration file, which its paths are relative to.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Oidc {
    pub issuer: Parsed<Url>,
    pub client_id: Parsed<String>,
    pub client_secret: Option<Secret>,
    pub scope: Option<Parsed<String>>,
    pub name_claim: Option<Parsed<String>>,
    pub groups_claim: Option<Parsed<String>>,
    pub token_lasts: Option<Parsed<Age>>,
    pub groups: Vec<Group>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub name: Parsed<String>,
    pub role: Parsed<Role>,
    pub team: Option<String>,
    pub profiles: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    pub name: Option<Parsed<String>>,
    pub url: Parsed<Url>,
    pub lost_after_seconds: Option<Bounded<6, 3600>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ObjectStore {
    pub bucket: Parsed<String>,
    pub endpoint: Option<Parsed<Url>>,
    pub region: Option<Parsed<String>>,
    pub access_key_id: Parsed<String>,
    pub secret_access_key: Secret,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: Parsed<Url>,
    pub secret: Secret,
    pub team: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Encryption {
    pub recipients: Vec<Parsed<Reader>>,
}

/// The public key of someone who may open recordings.
#[derive(Clone)]
pub struct Reader(pub Recipient);

impl std::str::FromStr for Reader {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse()
            .map(Self)
            .map_err(|_| "give a public key of age, which starts with age1, as `age-keygen` prints it")
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Timestamps {
    pub url: Parsed<Url>,
    pub certificate: PathBuf,
    pub every: Option<Parsed<Age>>,
}

impl Config {
    /// Reads `DESKGATE_CONFIG`, or else the usual file if this user may read it.
    pub fn load() -> Result<Self> {
        let usual = || std::fs::File::open(USUAL_PATH).ok().map(|_| USUAL_PATH.into());
        let Some(path) = std::env::var_os("DESKGATE_CONFIG").filter(|path| !path.is_empty()).or_else(usual)
        else {
            return Ok(Self::default());
        };
        Self::read(Path::new(&path)).with_context(|| format!("cannot use {}", path.display()))
    }

    fn read(path: &Path) -> Result<Self> {
        let config: Self = parse_toml(&decode_text(&crate::profiles::read_start(path, MAX_PROFILE_BYTES)?)?)?;
        let issuer = config.oidc.iter().map(|oidc| &oidc.issuer.0);
        let urls = issuer
            .chain(config.cluster.iter().map(|cluster| &cluster.url.0))
            .chain(config.webhooks.iter().map(|hook| &hook.url.0));
        for url in urls.chain(config.store.iter().flat_map(|store| &store.endpoint).map(|url| &url.0)) {
            let is_allowed = url.scheme() == "https"
                || (url.scheme() == "http" && (is_loopback(url) || config.insecure_no_tls));
            ensure!(is_allowed, "{url} needs https://, unless it is on loopback or `insecure_no_tls` is set");
        }
        // Only a hash goes out, and the answer is signed, so most authorities speak plain HTTP.
        let is_web = |settings: &Timestamps| ["http", "https"].contains(&settings.url.0.scheme());
        ensure!(config.timestamps.iter().all(is_web), "the `url` of [timestamps] needs http:// or https://");
        ensure!(
            config.encryption.recipients.len() <= MAX_RECIPIENTS,
            "[encryption] takes at most {MAX_RECIPIENTS} `recipients`"
        );
        ensure!(
            config.cluster.is_none() || config.store.is_some(),
            "[cluster] needs a [store], for recordings to outlive their host"
        );
        let mut groups = config.oidc.iter().flat_map(|oidc| &oidc.groups);
        ensure!(
            groups.all(|group| group.role.0 != Role::Agent),
            "an agent's token comes with its session, not with a group"
        );
        Ok(Self { folder: std::path::absolute(path)?.with_file_name(""), ..config })
    }

    /// The files that it names.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let secrets = (self.oidc.iter().flat_map(|oidc| &oidc.client_secret))
            .chain(self.store.iter().map(|store| &store.secret_access_key))
            .chain(self.webhooks.iter().map(|webhook| &webhook.secret));
        let tls = self.tls.iter().flat_map(|tls| [tls.certificate.clone(), tls.key.clone()]);
        let tls = tls.chain(self.timestamps.iter().map(|settings| settings.certificate.clone()));
        tls.chain(secrets.filter_map(Secret::file)).map(|file| self.folder.join(file))
    }

    pub async fn secret(&self, secret: &Secret) -> Result<String> {
        let secret = if let Secret::File(file) = secret {
            Secret::File(self.folder.join(file))
        } else {
            secret.clone()
        };
        crate::secrets::read(&secret, &self.folder).await
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}
