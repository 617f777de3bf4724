//! The rules that send an approval to a group of reviewers.

use deskgate_api::{FieldChange, Group, Route};
use serde::Deserialize;
use toml::Spanned;

use super::rule_parts::{may_be_above, values_of};
use super::values::{AnyOf, Bounded, Parsed, Pattern};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteRule {
    pub group: Parsed<String>,
    /// Without one, the rule takes every approval that no earlier rule has.
    pub field: Option<Parsed<Pattern>>,
    pub above: Option<f64>,
    #[serde(default)]
    pub is: AnyOf<Pattern>,
    pub escalate_seconds: Option<Bounded<1, { 30 * 86_400 }>>,
    pub escalate_to: Option<Parsed<String>>,
}

/// Each group's members, by its name.
pub type Groups = std::collections::BTreeMap<String, AnyOf<String>>;

impl RouteRule {
    /// A field that the evidence lacks could have any value, so it matches.
    fn matches(&self, fields: &[FieldChange]) -> bool {
        let Some(Parsed(label)) = &self.field else { return true };
        let values = values_of(fields, label);
        let is_named = |value: &&str| self.is.admits(|pattern| pattern.matches(value));
        self.above.is_none_or(|limit| may_be_above(fields, label, limit))
            && (values.is_empty() || values.iter().any(is_named))
    }

    pub(super) fn mistakes(&self, groups: &Groups) -> Vec<String> {
        let has_condition = self.above.is_some() || self.is.is_given();
        let named = [&self.group].into_iter().chain(&self.escalate_to);
        let mut mistakes: Vec<_> = named
            .filter(|name| !groups.contains_key(&name.0))
            .map(|name| format!("[groups] has no {:?}", name.0))
            .collect();
        mistakes.extend(
            (self.field.is_some() != has_condition).then(|| "`field` goes with `above` or `is`".into()),
        );
        let lacks_time = self.escalate_to.is_some() && self.escalate_seconds.is_none();
        mistakes.extend(lacks_time.then(|| "`escalate_to` needs `escalate_seconds`".into()));
        mistakes
    }
}

/// The first rule that matches decides.
pub(super) fn route(rules: &[Spanned<RouteRule>], groups: &Groups, fields: &[FieldChange]) -> Option<Route> {
    let rule = rules.iter().map(Spanned::get_ref).find(|rule| rule.matches(fields))?;
    let group = |Parsed(name): &Parsed<String>| {
        let members = groups.get(name).into_iter().flat_map(|members| &members.0);
        Group { name: name.clone(), members: members.map(|member| member.to_lowercase()).collect() }
    };
    Some(Route {
        group: group(&rule.group),
        escalate_seconds: rule.escalate_seconds.map(|seconds| seconds.0),
        escalate_to: rule.escalate_to.as_ref().map(group),
    })
}
