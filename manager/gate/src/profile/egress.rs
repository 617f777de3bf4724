//! The one host.

use std::net::IpAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;

use deskgate_api::named_enum;
use jiff::civil::Date;
use serde::de::{Deserialize, Deserializer, Error};

use super::values::{Parsed, parsed};

const WARNING_DAYS: i32 = 30;

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Egress {
    /// The name that the guest knows it by.
    #[serde(deserialize_with = "host_name")]
    pub host: String,
    /// Where it really is. Without this, the manager resolves `host` once per session.
    pub address: Option<Parsed<IpAddr>>,
    pub ports: Vec<Port>,
    /// The host's certificate or the authority that signed it, if the system does not trust it.
    pub ca_file: Option<PathBuf>,
    /// The host has only TLS 1.0 or 1.1, or keys and ciphers that count as weak.
    #[serde(default)]
    pub old_tls: bool,
    /// Who answers for this way out.
    pub owner: Option<Parsed<String>>,
    /// The last day, in UTC, on which sessions start.
    #[serde(default, deserialize_with = "date")]
    pub review_by: Option<Date>,
}

named_enum! {
    /// What happens when the gateway refuses the guest something. Each raises an alert too.
    #[derive(Default)]
    OnDenial {
        #[default]
        Alert = "alert",
        Freeze = "freeze",
        End = "end",
    }
}

named_enum! {
    Review {
        Good = "good",
        /// It lacks an owner or a date.
        Unowned = "unowned",
        Due = "due",
        Overdue = "overdue",
    }
}

impl Egress {
    pub fn review(&self, today: Date) -> Review {
        match self.review_by.map(|last| (last - today).get_days()) {
            Some(..0) => Review::Overdue,
            Some(..=WARNING_DAYS) => Review::Due,
            Some(_) if self.owner.as_ref().is_some_and(|owner| !owner.0.is_empty()) => Review::Good,
            _ => Review::Unowned,
        }
    }

    /// `None` if all is well.
    pub fn review_warning(&self, today: Date) -> Option<String> {
        let (host, date) = (&self.host, self.review_by.unwrap_or_default());
        let owner = self.owner.as_ref().map_or("its owner", |owner| &owner.0);
        Some(match self.review(today) {
            Review::Good => return None,
            Review::Unowned => format!("the way to {host} needs an `owner` and a `review_by` date"),
            Review::Due => {
                format!("{owner} must review the way to {host} by {date}; after that no session starts")
            }
            Review::Overdue => format!(
                "{owner} had to review the way to {host} by {date}; no session starts until `review_by` is renewed"
            ),
        })
    }
}

fn date<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Date>, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    text.trim()
        .parse()
        .map(Some)
        .map_err(|_| D::Error::custom(format!("{text:?} is not a date such as 2027-03-31")))
}

fn host_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let name = parsed::<String, D>(deserializer)?.trim_end_matches('.').to_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    if name.len() > 253 || !name.split('.').all(is_label) || name.parse::<IpAddr>().is_ok() {
        return Err(D::Error::custom(format!("{name:?} is not a host name; an address goes in `address`")));
    }
    Ok(name)
}

#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Port {
    pub port: NonZeroU16,
    #[serde(deserialize_with = "parsed")]
    pub protocol: Protocol,
    /// The host's real port, if it differs.
    pub upstream_port: Option<NonZeroU16>,
    /// The gateway speaks TLS to the host for a guest that does not.
    #[serde(default)]
    pub upstream_tls: bool,
}

impl Port {
    pub fn gateway_speaks_tls(&self) -> bool {
        self.upstream_tls || self.protocol == Protocol::Https
    }
}

named_enum! {
    Protocol {
        Tcp = "tcp",
        Tls = "tls",
        Http = "http",
        Https = "https",
        Postgres = "postgres",
    }
}

impl Protocol {
    /// Whether the gateway ends the guest's TLS.
    pub fn has_own_certificate(self) -> bool {
        matches!(self, Self::Https | Self::Postgres)
    }

    pub fn is_http(self) -> bool {
        matches!(self, Self::Http | Self::Https)
    }
}
