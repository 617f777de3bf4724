//! The wire gate: reads an HTTP request in one way only, and judges it by method and arguments.

mod decode;
mod fields;
pub(crate) mod json;
mod records;
mod redact;
mod xmlrpc;

pub use decode::{Decoded, MAX_BODY_BYTES, RawRequest, decode, inflate};
use deskgate_api::{FieldChange, RpcCall, Verdict, WrittenValue};
pub use records::{Line, RecordId, Records};
pub use redact::Redactor;
use serde_json::Value;

use self::fields::Arguments;
use crate::profile::{AnyOf, Pattern, WireRule, WireRules};
use crate::strictness;

/// A JSON answer as it is, and an XML-RPC one as `{"result": …}`.
pub(crate) fn parse_answer(body: &[u8]) -> Value {
    let as_result = |_| xmlrpc::parse_answer(body).map(|result| serde_json::json!({"result": result}));
    json::parse(body).or_else(as_result).unwrap_or_default()
}

pub(crate) const IN_DOUBT: &str = "it cannot be read in one way only: ";

/// What one call would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    pub records: Vec<RecordId>,
    pub values: Vec<WrittenValue>,
    /// Whether `records` and `values` are all that its arguments say.
    pub is_understood: bool,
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
    let Some(wire) = rules else { return plain(Verdict::Allow, "no wire rules apply") };
    let whole = [RpcCall { method: String::new(), params: request.content.clone() }];
    let calls = if request.shown.calls.is_empty() { whole.as_slice() } else { &request.shown.calls };

    let mut judgement = plain(Verdict::Allow, "");
    for (index, call) in calls.iter().enumerate() {
        let arguments = Arguments::of(&call.params, wire, !request.shown.calls.is_empty());
        let rule = wire
            .rules
            .iter()
            .map(toml::Spanned::get_ref)
            .find(|rule| matches(rule, request, call, &arguments));
        let (verdict, reason) =
            rule.map_or((wire.default, "no rule lists this request"), |rule| (rule.verdict, &rule.name));
        if index == 0 || strictness(verdict) > strictness(judgement.verdict) {
            (judgement.verdict, judgement.reason) = (verdict, reason.to_owned());
        }
        judgement.effects.push(arguments.into_effect(rule));
        judgement.rules.extend(rule.cloned());
    }
    if let Some(doubt) = &request.doubt
        && judgement.verdict != Verdict::Deny
    {
        // It might be a call that the profile denies, and nobody can approve what they cannot see.
        let may_be_denied = wire.default == Verdict::Deny
            || wire.rules.iter().any(|rule| rule.get_ref().verdict == Verdict::Deny);
        let verdict = if may_be_denied || request.is_cut_short() { Verdict::Deny } else { Verdict::Hold };
        judgement = plain(verdict, &format!("{IN_DOUBT}{doubt}"));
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
            matches(&bare, request, call, &Arguments::default())
        };
        let rule = wire.rules.iter().map(toml::Spanned::get_ref).find(by_name);
        rule.is_some_and(|rule| !rule.when.is_empty() || rule.sets.is_given() || rule.only_sets.is_some())
    })
}

fn matches(rule: &WireRule, request: &Decoded, call: &RpcCall, arguments: &Arguments) -> bool {
    // Letter case may matter to the server or not, so it never helps a request through.
    let fits = |patterns: &AnyOf<Pattern>, text: &str| {
        patterns.admits(|pattern| {
            if rule.verdict == Verdict::Allow { pattern.matches_exactly(text) } else { pattern.matches(text) }
        })
    };
    let holds = |(pointer, patterns): (&String, &AnyOf<Pattern>)| match call.params.pointer(pointer) {
        None | Some(Value::Array(_) | Value::Object(_)) => false,
        Some(scalar) => fits(patterns, &fields::text(scalar)),
    };
    rule.http_method.admits(|method| method.matches(&request.shown.method))
        && fits(&rule.path, &request.shown.path)
        && (!rule.method.is_given() || (!request.shown.calls.is_empty() && fits(&rule.method, &call.method)))
        && rule.when.iter().all(holds)
        && rule.sets.admits(|field| arguments.sets(field))
        && rule.only_sets.as_ref().is_none_or(|listed| arguments.sets_only(listed.keys()))
}

/// The screen's label for a field that passes freely.
pub fn label_of<'a>(wire: &'a WireRules, field: &str) -> Option<&'a str> {
    labelled_fields(wire).find(|(known, _)| *known == field).map(|(_, label)| label)
}

/// Each field that passes freely and has a label on the screen.
pub fn labelled_fields(wire: &WireRules) -> impl Iterator<Item = (&str, &str)> {
    let listed = wire.rules.iter().filter_map(|rule| rule.get_ref().only_sets.as_ref()).flatten();
    listed.map(|(field, label)| (field.as_str(), label.0.as_str())).filter(|(_, label)| !label.is_empty())
}
