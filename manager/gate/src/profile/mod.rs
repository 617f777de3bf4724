//! A profile: one TOML file with the image, the one host, the set-up steps, the rules and the
//! limits. `docs/profiles.md` describes each key.

mod check;
mod rules;
mod values;

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

pub use check::{MAX_PROFILE_BYTES, Mistake};
use deskgate_api::{Verdict, named_enum};
pub use rules::*;
use serde::Deserialize;
use toml::Spanned;
pub use values::{AnyOf, Bounded, Parsed, Pattern};

use self::values::parsed;
use crate::keys::Chord;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(deserialize_with = "parsed")]
    pub image: String,
    pub egress: Option<Spanned<Egress>>,
    #[serde(default)]
    pub secrets: BTreeMap<String, Secret>,
    #[serde(default)]
    pub setup: Vec<Spanned<SetupStep>>,
    pub screen: Option<ScreenRules>,
    pub wire: Option<WireRules>,
    #[serde(default)]
    pub evidence: EvidenceSettings,
    #[serde(default)]
    pub files: Files,
    #[serde(default)]
    pub limits: Limits,
    /// The file's text.
    #[serde(skip)]
    pub source: String,
}

impl Profile {
    pub fn egress(&self) -> Option<&Egress> {
        self.egress.as_ref().map(Spanned::get_ref)
    }
}

/// The one host.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Egress {
    /// The name that the guest knows it by.
    #[serde(deserialize_with = "host_name")]
    pub host: String,
    /// Where it really is. Without this, the manager resolves `host` once per session.
    pub address: Option<Parsed<IpAddr>>,
    pub ports: Vec<Port>,
    /// The authority that signed the host's certificate, if the system does not trust it.
    pub ca_file: Option<PathBuf>,
}

fn host_name<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let name = parsed::<String, D>(deserializer)?.trim_end_matches('.').to_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    if name.len() > 253 || !name.split('.').all(is_label) || name.parse::<IpAddr>().is_ok() {
        return Err(serde::de::Error::custom(format!(
            "{name:?} is not a host name; an address goes in `address`"
        )));
    }
    Ok(name)
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Port {
    pub port: std::num::NonZeroU16,
    #[serde(deserialize_with = "parsed")]
    pub protocol: Protocol,
    /// The host's real port, if it differs.
    pub upstream_port: Option<std::num::NonZeroU16>,
}

named_enum! {
    Protocol {
        Tcp = "tcp",
        Tls = "tls",
        Http = "http",
        Https = "https",
    }
}

impl Protocol {
    pub fn is_readable(self) -> bool {
        matches!(self, Self::Http | Self::Https)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Secret {
    /// Relative to the profile's folder.
    File(PathBuf),
    Env(String),
}

/// What the manager does before the agent gets the session.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SetupStep {
    WaitFor(ControlPattern),
    Click(ControlPattern),
    DoubleClick(ControlPattern),
    Key(Parsed<Chord>),
    Type(String),
    /// Names a secret. It is typed only if a password field has the focus.
    TypeSecret(Parsed<String>),
}

impl fmt::Display for SetupStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WaitFor(control) => write!(f, "wait for {control}"),
            Self::Click(control) => write!(f, "click {control}"),
            Self::DoubleClick(control) => write!(f, "double-click {control}"),
            Self::Key(chord) => write!(f, "press {}", chord.0),
            Self::Type(text) => write!(f, "type {text:?}"),
            Self::TypeSecret(name) => write!(f, "type the secret {}", name.0),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EvidenceSettings {
    /// The labels of the fields that together identify a record.
    pub record: AnyOf<String>,
    /// The labels of fields that change by themselves, such as a clock.
    pub volatile: AnyOf<Pattern>,
    /// Read by OCR where the application exposes no fields.
    pub regions: BTreeMap<String, Region>,
    /// Parts of the screen that change by themselves.
    pub volatile_regions: Vec<Region>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Files {
    pub put: bool,
    #[serde(deserialize_with = "flag_or_verdict")]
    pub get: Verdict,
}

impl Default for Files {
    fn default() -> Self {
        Self { put: false, get: Verdict::Deny }
    }
}

fn flag_or_verdict<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Verdict, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::Boolean(allowed) => Some(if allowed { Verdict::Allow } else { Verdict::Deny }),
        other => other.as_str().and_then(|verdict| verdict.parse().ok()),
    }
    .ok_or_else(|| serde::de::Error::custom("give true, false, or \"hold\" for an approval of each file"))
}

const DAY: u32 = 24 * 60 * 60;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub session_seconds: Bounded<1, DAY>,
    pub setup_step_seconds: Bounded<1, 3600>,
    pub approval_seconds: Bounded<1, DAY>,
    pub pass_seconds: Bounded<1, 3600>,
    pub settle_seconds: Bounded<1, 60>,
    pub file_mib: Bounded<1, 64>,
    pub inputs_mib: Bounded<1, 65536>,
    pub recording_mib: Bounded<1, 65536>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            session_seconds: Bounded(3600),
            setup_step_seconds: Bounded(120),
            approval_seconds: Bounded(900),
            pass_seconds: Bounded(120),
            settle_seconds: Bounded(10),
            file_mib: Bounded(16),
            inputs_mib: Bounded(1024),
            recording_mib: Bounded(1024),
        }
    }
}
