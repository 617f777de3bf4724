//! A profile: one TOML file with the image, the one host, the set-up steps, the rules and the
//! limits. `docs/profiles.md` describes each key.

mod accounts;
mod check;
mod egress;
mod instruction;
mod procedure;
mod queue;
mod roles;
mod routes;
mod rule_parts;
mod screen_rule;
mod screens;
mod secrets;
mod sql_rules;
mod text;
mod values;
mod warm;
mod wire_rules;

use std::collections::BTreeMap;

use deskgate_api::{FieldChange, Route, Verdict};
pub use egress::*;
pub use instruction::*;
pub use procedure::{LINES, Procedure, is_value_name};
pub use queue::QueueSettings;
pub use roles::*;
pub use routes::{Groups, RouteRule};
pub use rule_parts::{OutcomeRule, Reviewers, Sign};
pub use screen_rule::*;
pub use screens::*;
pub use secrets::*;
use serde::Deserialize;
pub use sql_rules::*;
pub use text::{MAX_PROFILE_BYTES, Mistake, decode_text, parse_toml};
use toml::Spanned;
pub use values::{AnyOf, Bounded, Parsed, Pattern};
pub use warm::{LoggedIn, Warm};
pub use wire_rules::*;

use self::values::parsed;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(deserialize_with = "image_name")]
    pub image: String,
    /// Without it, every team has the profile.
    #[serde(default)]
    pub team: AnyOf<String>,
    pub egress: Option<Spanned<Egress>>,
    #[serde(default, deserialize_with = "parsed")]
    pub on_denial: OnDenial,
    #[serde(default)]
    pub secrets: BTreeMap<String, Secret>,
    #[serde(default)]
    pub broker: BrokerRules,
    #[serde(default)]
    pub setup: Instructions,
    #[serde(default)]
    pub teardown: Instructions,
    /// The file of each procedure that it offers, by name.
    #[serde(default, rename = "procedures")]
    pub procedure_files: BTreeMap<String, String>,
    /// Whoever reads the profile from disk fills this in.
    #[serde(skip)]
    pub procedures: BTreeMap<String, std::sync::Arc<Procedure>>,
    /// The control behind every key is recorded, though no rule asks for it.
    #[serde(skip)]
    pub is_for_lesson: bool,
    pub accounts: Option<Spanned<Accounts>>,
    #[serde(default)]
    pub admission: Admission,
    #[serde(default)]
    pub queue: QueueSettings,
    #[serde(default)]
    pub groups: Groups,
    #[serde(default)]
    pub routes: Vec<Spanned<RouteRule>>,
    pub warm: Option<Spanned<Warm>>,
    /// Says that the guest may reach its host with no gate in the way.
    #[serde(default)]
    pub ungated: bool,
    pub screen: Option<ScreenRules>,
    pub wire: Option<WireRules>,
    pub sql: Option<Spanned<SqlRules>>,
    #[serde(default)]
    pub evidence: EvidenceSettings,
    #[serde(default)]
    pub files: Files,
    #[serde(default)]
    pub limits: Limits,
    /// The file's text.
    #[serde(skip)]
    pub source: String,
    /// Where the file is, and its secrets' commands run.
    #[serde(skip)]
    pub folder: std::path::PathBuf,
}

impl Profile {
    /// Hashes the profile's text, followed by the hash of each anchor's picture and of each procedure.
    pub fn blake3(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.source.as_bytes());
        let screens = self.screen.iter().flat_map(|screen| screen.known.values());
        for anchor in screens.flat_map(|screen| &screen.get_ref().anchors) {
            if let Anchor::Picture { png, .. } = anchor {
                hasher.update(blake3::hash(png).as_bytes());
            }
        }
        for procedure in self.procedures.values() {
            hasher.update(blake3::hash(procedure.source.as_bytes()).as_bytes());
        }
        hasher.finalize().to_string()
    }

    pub fn egress(&self) -> Option<&Egress> {
        self.egress.as_ref().map(Spanned::get_ref)
    }

    pub fn sql(&self) -> Option<&SqlRules> {
        self.sql.as_ref().map(Spanned::get_ref)
    }

    pub fn warm(&self) -> Option<&Warm> {
        self.warm.as_ref().map(Spanned::get_ref)
    }

    pub fn logged_in(&self) -> Option<&LoggedIn> {
        self.warm()?.logged_in.as_ref()
    }

    pub fn route(&self, fields: &[FieldChange]) -> Option<Route> {
        routes::route(&self.routes, &self.groups, fields)
    }

    /// Without a pool, every job would use the same account.
    pub fn jobs_at_once(&self) -> u32 {
        let accounts = Some(self.pool().len() as u32).filter(|count| *count > 0);
        let wanted = self.queue.at_once.map(|limit| limit.0);
        [wanted, accounts, self.admission.max_sessions.map(|limit| limit.0)]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(1)
    }

    /// Whether the gateway learns of each draft that the application saves.
    pub fn sees_all_writes(&self) -> bool {
        let reads_http = self.wire.as_ref().is_some_and(|wire| wire.default != Verdict::Allow);
        let mut ports = self.egress().into_iter().flat_map(|egress| &egress.ports);
        ports.all(|port| port.protocol == Protocol::Postgres || (port.protocol.is_http() && reads_http))
    }

    /// Whether anything stands between the guest and a posting.
    pub fn has_gate(&self) -> bool {
        self.screen.is_some() || self.sees_all_writes()
    }

    /// Whether the gateway puts this secret in, so that the guest needs only a placeholder.
    pub fn brokers(&self, secret: &str) -> bool {
        self.broker.puts(secret)
            || self.sql().and_then(|sql| sql.password.as_ref()).is_some_and(|name| name.0 == secret)
    }
}

/// An image's name becomes that of a folder.
pub fn image_name_mistake(name: &str) -> Option<String> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (!is_plain || !(1..=64).contains(&name.len()))
        .then(|| format!("{name:?} is not an image name: use up to 64 letters, digits, - and _"))
}

fn image_name<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let name: String = parsed(deserializer)?;
    image_name_mistake(&name).map_or(Ok(name), |mistake| Err(serde::de::Error::custom(mistake)))
}

/// When a new session is told to come back later.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Admission {
    pub max_sessions: Option<Bounded<1, 10_000>>,
    pub needs_reviewer: bool,
    pub max_waiting: Option<Bounded<1, 10_000>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EvidenceSettings {
    /// The labels of the fields that together identify a record.
    pub record: AnyOf<String>,
    /// The labels of fields that change by themselves, such as a clock.
    pub volatile: AnyOf<Pattern>,
    /// The labels of numbers that are given at posting.
    pub provisional: AnyOf<Pattern>,
    /// The labels of counters and balances that other postings move too.
    pub counters: AnyOf<Pattern>,
    /// Read by OCR.
    pub regions: BTreeMap<String, Region>,
    /// Each names the fields and cells whose middle lies in it.
    pub labels: BTreeMap<String, Region>,
    /// Parts of the screen that change by themselves.
    pub volatile_regions: Vec<Region>,
    pub locale: Option<Parsed<crate::locale::Locale>>,
}

impl EvidenceSettings {
    pub fn label_at(&self, place: deskgate_api::Rect) -> Option<&String> {
        self.labels.iter().find(|(_, region)| region.rect().contains(place.centre())).map(|(label, _)| label)
    }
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
    pub parked_seconds: Bounded<1, { 90 * DAY }>,
    pub escalate_seconds: Option<Bounded<1, DAY>>,
    pub pass_seconds: Bounded<1, 3600>,
    pub outcome_seconds: Bounded<1, 600>,
    pub teardown_seconds: Bounded<1, 600>,
    pub failed_logins: Option<Bounded<1, 100>>,
    pub settle_seconds: Bounded<1, 60>,
    pub find_seconds: Bounded<1, 300>,
    pub wait_seconds: Bounded<1, 300>,
    pub file_mib: Bounded<1, 64>,
    pub inputs_mib: Bounded<1, 65536>,
    pub recording_mib: Bounded<1, 65536>,
    /// Overrides the image's number of processors.
    pub vcpus: Option<Bounded<1, 16>>,
    pub memory_mib: Option<Bounded<256, 65536>>,
    pub disk_mib: Option<Bounded<1, { 1 << 20 }>>,
    pub processes: Option<Bounded<32, 65536>>,
    pub idle_seconds: Option<Bounded<1, DAY>>,
    pub actions_per_minute: Option<Bounded<1, 100_000>>,
    pub sent_mib: Option<Bounded<1, { 1 << 20 }>>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            session_seconds: Bounded(3600),
            setup_step_seconds: Bounded(120),
            approval_seconds: Bounded(900),
            parked_seconds: Bounded(7 * DAY),
            escalate_seconds: None,
            pass_seconds: Bounded(120),
            outcome_seconds: Bounded(30),
            teardown_seconds: Bounded(30),
            failed_logins: None,
            settle_seconds: Bounded(10),
            find_seconds: Bounded(5),
            wait_seconds: Bounded(30),
            file_mib: Bounded(16),
            inputs_mib: Bounded(1024),
            recording_mib: Bounded(1024),
            vcpus: None,
            memory_mib: None,
            disk_mib: None,
            processes: None,
            idle_seconds: None,
            actions_per_minute: None,
            sent_mib: None,
        }
    }
}
