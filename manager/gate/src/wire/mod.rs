//! The wire gate: reads an HTTP request in one way only, and judges it by method and arguments.

mod answer;
mod decode;
mod fields;
pub(crate) mod json;
mod matching;
mod records;
mod redact;
mod xmlrpc;

pub use answer::Answer;
pub use decode::{Decoded, MAX_BODY_BYTES, RawRequest, decode, inflate};
use deskgate_api::{FieldChange, RpcCall, Verdict, WrittenValue};
pub(crate) use matching::is_exactly_at;
pub use records::{Line, Observed, RecordId, Records};
pub use redact::Redactor;
use serde_json::Value;

use self::fields::Arguments;
use self::matching::Call;
use crate::profile::{AnyOf, WireRule, WireRules};
use crate::strictness;

pub(crate) const NO_RULES: &str = "no wire rules apply";
pub(crate) const UNLISTED_REQUEST: &str = "no rule lists this request";
pub(crate) const IN_DOUBT: &str = "it cannot be read in one way only: ";

/// What one call would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    pub records: Vec<RecordId>,
    pub values: Vec<WrittenValue>,
    /// Ids that are not known to be those of a record with lines, and so may be a line's.
    pub possible_lines: Vec<i64>,
    /// Whether `records` and `values` are all that its arguments say, and say it in one way only.
    pub is_understood: bool,
    /// It is spelled exactly as its rule has it.
    pub is_as_named: bool,
    /// It matched a rule with `only_sets`.
    pub is_listed_write: bool,
}

#[derive(Clone, Debug)]
pub struct WireJudgement {
    pub verdict: Verdict,
    /// The rule's name, or why no rule decided.
    pub reason: String,
    /// Every rule that one of its calls matched.
    pub rules: Vec<WireRule>,
    /// One for each call.
    pub effects: Vec<Effect>,
}

impl WireJudgement {
    /// A request that no rule accounts for needs as many reviewers as the most demanding rule.
    pub fn reviewers(&self, wire: &WireRules, fields: &[FieldChange]) -> u32 {
        let is_unknown = self.rules.len() < self.effects.len().max(1);
        let all = wire.rules.iter().map(toml::Spanned::get_ref).filter(|_| is_unknown);
        all.chain(&self.rules)
            .filter_map(|rule| rule.reviewers.as_ref())
            .map(|demand| demand.needed(fields))
            .max()
            .unwrap_or(1)
    }
}

pub fn judge(rules: Option<&WireRules>, request: &Decoded) -> WireJudgement {
    let plain = |verdict, reason: &str| WireJudgement {
        verdict,
        reason: reason.to_owned(),
        rules: Vec::new(),
        effects: Vec::new(),
    };
    let Some(wire) = rules else { return plain(Verdict::Allow, NO_RULES) };
    let whole = [RpcCall { method: String::new(), params: request.content.clone() }];
    let calls = if request.shown.calls.is_empty() { whole.as_slice() } else { &request.shown.calls };

    let mut judgement = plain(Verdict::Allow, "");
    for (index, call) in calls.iter().enumerate() {
        let arguments = Arguments::of(&call.params, wire, !request.shown.calls.is_empty());
        let call = Call { request, call, arguments: &arguments };
        let rule = call.rule(wire);
        let is_as_named = rule.is_some_and(|rule| call.fits_exactly(rule));
        let (verdict, reason) =
            rule.map_or((wire.default, UNLISTED_REQUEST), |rule| (rule.verdict, &rule.name));
        if index == 0 || strictness(verdict) > strictness(judgement.verdict) {
            (judgement.verdict, judgement.reason) = (verdict, reason.to_owned());
        }
        judgement.effects.push(Effect { is_as_named, ..arguments.into_effect(wire, rule) });
        judgement.rules.extend(rule.cloned());
    }
    if let Some(doubt) = &request.doubt
        && judgement.verdict != Verdict::Deny
    {
        // It might be a call that the profile denies.
        let may_be_denied = wire.default == Verdict::Deny
            || wire.rules.iter().any(|rule| rule.get_ref().verdict == Verdict::Deny);
        judgement =
            plain(if may_be_denied { Verdict::Deny } else { Verdict::Hold }, &format!("{IN_DOUBT}{doubt}"));
    }
    if judgement.verdict == Verdict::Hold && request.is_cut_short() {
        judgement.verdict = Verdict::Deny;
        judgement.reason += "; a body of more than 256 KiB cannot be shown whole, so nobody can approve it";
    }
    judgement
}

/// Whether the first rule for one of its calls looks at more than the call's name and address.
pub(crate) fn turns_on_arguments(wire: &WireRules, request: &Decoded) -> bool {
    let whole = [RpcCall { method: String::new(), params: Value::Null }];
    let calls = if request.shown.calls.is_empty() { whole.as_slice() } else { &request.shown.calls };
    calls.iter().any(|call| {
        let by_name = |rule: &&WireRule| {
            let bare = WireRule {
                when: Default::default(),
                sets: AnyOf::default(),
                only_sets: None,
                ..(*rule).clone()
            };
            let alone = WireRules {
                rules: vec![toml::Spanned::new(0..0, bare)],
                records: Default::default(),
                ..*wire
            };
            Call { request, call, arguments: &Arguments::default() }.rule(&alone).is_some()
        };
        let rule = wire.rules.iter().map(toml::Spanned::get_ref).find(by_name);
        rule.is_some_and(|rule| !rule.when.is_empty() || rule.sets.is_given() || rule.only_sets.is_some())
    })
}

/// The screen's label for a field that passes freely.
pub fn label_of<'a>(wire: &'a WireRules, field: &str) -> Option<&'a str> {
    labelled_fields(wire).find(|(known, _)| fields::is_listed_as(known, field)).map(|(_, label)| label)
}

/// Each field that passes freely and has a label on the screen.
pub fn labelled_fields(wire: &WireRules) -> impl Iterator<Item = (&str, &str)> {
    let listed = wire.rules.iter().filter_map(|rule| rule.get_ref().only_sets.as_ref()).flatten();
    listed.map(|(field, label)| (field.as_str(), label.0.as_str())).filter(|(_, label)| !label.is_empty())
}
