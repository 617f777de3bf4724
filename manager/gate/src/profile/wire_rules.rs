//! The `[wire]` table of a profile.

use std::collections::BTreeMap;

use deskgate_api::Verdict;
use serde::Deserialize;
use toml::Spanned;

use super::rule_parts::{OutcomeRule, Reviewers, rule_name};
use super::secrets::OwnRequest;
use super::values::{AnyOf, Parsed, Pattern, parsed};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WireRules {
    #[serde(deserialize_with = "parsed")]
    pub default: Verdict,
    /// How many of a call's first parameters hold neither ids nor fields.
    #[serde(default)]
    pub leading_params: u8,
    /// How many of its last parameters hold neither, such as Tryton's context.
    #[serde(default)]
    pub trailing_params: u8,
    /// The mark that the screen uses. Without it, `1.000` on the screen matches no number on the wire.
    #[serde(default, deserialize_with = "decimal_mark")]
    pub decimal_mark: Option<char>,
    #[serde(default)]
    pub records: BTreeMap<String, RecordKind>,
    #[serde(default)]
    pub rules: Vec<Spanned<WireRule>>,
}

fn decimal_mark<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<char>, D::Error> {
    match parsed(deserializer)? {
        mark @ ('.' | ',') => Ok(Some(mark)),
        _ => Err(serde::de::Error::custom("the decimal mark is \".\" or \",\"")),
    }
}

/// Ties ids on the wire to records on the screen, by reading the ERP's own answers.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordKind {
    /// The methods that answer with a list of such records.
    pub read_by: AnyOf<Pattern>,
    /// The key of the id in each record.
    pub id: Parsed<String>,
    /// The key of the value that the screen shows under `label`.
    pub key: Parsed<String>,
    pub label: Parsed<String>,
    /// The methods that answer with a list of its lines. Their values tell the lines apart.
    #[serde(default)]
    pub lines_read_by: AnyOf<Pattern>,
    /// How the gateway asks for one such record itself. `${id}` stands for its key.
    pub read_back: Option<OwnRequest>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WireRule {
    #[serde(deserialize_with = "rule_name")]
    pub name: String,
    #[serde(deserialize_with = "parsed")]
    pub verdict: Verdict,
    #[serde(default)]
    pub http_method: AnyOf<Pattern>,
    /// These patterns are matched against the path with its query.
    #[serde(default)]
    pub path: AnyOf<Pattern>,
    /// The JSON-RPC or XML-RPC method.
    #[serde(default)]
    pub method: AnyOf<Pattern>,
    /// The element that names a call in SOAP or plain XML.
    #[serde(default)]
    pub element: AnyOf<Pattern>,
    /// The SOAP action.
    #[serde(default)]
    pub action: AnyOf<Pattern>,
    /// It matches only a GET that asks for a WebSocket.
    #[serde(default)]
    pub websocket: bool,
    /// JSON pointers into the parameters, and what must be there.
    #[serde(default)]
    pub when: BTreeMap<String, AnyOf<Pattern>>,
    /// Matches a call that sets any of these fields.
    #[serde(default)]
    pub sets: AnyOf<Pattern>,
    /// Matches a call that sets no field but these. Each gives its label on the screen, or "".
    pub only_sets: Option<BTreeMap<String, Parsed<String>>>,
    /// The kind of record that the call's ids name.
    pub record: Option<Parsed<String>>,
    pub reviewers: Option<Reviewers>,
    /// The host answers when it has news, so a screenshot does not wait for it.
    #[serde(default)]
    pub long_poll: bool,
    pub outcome: Option<OutcomeRule>,
}

impl WireRule {
    pub fn names_calls(&self) -> bool {
        self.method.is_given() || self.element.is_given() || self.action.is_given()
    }

    pub fn looks_at_values(&self) -> bool {
        !self.when.is_empty() || self.sets.is_given() || self.only_sets.is_some()
    }
}
