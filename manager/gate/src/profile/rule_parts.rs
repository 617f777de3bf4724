//! What screen rules and wire rules have in common: a name, reviewers and an outcome.

use deskgate_api::FieldChange;
use serde::Deserialize;

use super::values::{AnyOf, Bounded, Parsed, Pattern, parsed};
use crate::diff::number;

pub(super) fn rule_name<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let name: String = parsed(deserializer)?;
    match name.contains(char::is_alphanumeric) {
        true => Ok(name),
        false => {
            Err(serde::de::Error::custom("a rule needs a `name`, which tells the reviewer why it applies"))
        }
    }
}

/// Demands more than one reviewer: always, when a field is above a value, or on a mismatch.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reviewers {
    pub count: Bounded<1, 5>,
    pub field: Option<Parsed<Pattern>>,
    pub above: Option<f64>,
    #[serde(default)]
    pub on_mismatch: bool,
}

impl Reviewers {
    pub fn needed(&self, fields: &[FieldChange]) -> u32 {
        if self.on_mismatch && fields.iter().any(FieldChange::is_mismatch) {
            return self.count.0;
        }
        let (Some(Parsed(label)), Some(limit)) = (&self.field, self.above) else {
            return if self.on_mismatch { 1 } else { self.count.0 };
        };
        if may_be_above(fields, label, limit) { self.count.0 } else { 1 }
    }
}

/// With the values that are replaced or removed, since taking a large amount away is as grave as entering it.
/// Empty if the field has no value now.
pub(super) fn values_of<'a>(fields: &'a [FieldChange], label: &Pattern) -> Vec<&'a str> {
    let own = || fields.iter().filter(|field| label.matches(&field.label));
    let mut values: Vec<_> = own().filter_map(|field| field.after.as_deref()).collect();
    if !values.is_empty() {
        values
            .extend(own().filter_map(|field| field.before.as_deref()).filter(|text| !text.trim().is_empty()));
    }
    values
}

/// A field that is missing, or that is not clearly a number, counts as above. A sign makes no amount small.
pub(super) fn may_be_above(fields: &[FieldChange], label: &Pattern, limit: f64) -> bool {
    let is_within = |text: &&str| {
        number::readings(text).into_iter().map(f64::abs).reduce(f64::max).is_some_and(|value| value <= limit)
    };
    let values = values_of(fields, label);
    values.is_empty() || !values.iter().all(is_within)
}

/// How to tell what came of an approved step.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutcomeRule {
    pub posted: Sign,
    pub failed: Option<Sign>,
    /// What shows that it is posted, when the record is read back.
    pub read_back: Option<Sign>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sign {
    /// A JSON pointer into the answer.
    pub at: Option<Parsed<String>>,
    /// What its first `*` stands for is the document's number, or the message.
    #[serde(default)]
    pub text: AnyOf<Pattern>,
}

impl OutcomeRule {
    pub fn signs(&self) -> impl Iterator<Item = &Sign> {
        self.failed.iter().chain([&self.posted]).chain(&self.read_back)
    }
}
