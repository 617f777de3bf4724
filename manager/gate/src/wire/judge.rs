//! Gives a decoded request its verdict, and says what each of its calls would change.

use deskgate_api::{FieldChange, RpcCall, Verdict};
use serde_json::Value;

use super::Decoded;
use super::arguments::Arguments;
use super::documents::fields;
use super::matching::Call;
use super::rpc::params;
use crate::change::Effect;
use crate::profile::{AnyOf, WireRule, WireRules};
use crate::strictness;

/// Each value goes to each record and line that a call names, so a small request can make many changes.
const MAX_CHANGE_BYTES: usize = 24 << 20;

pub(crate) const NO_RULES: &str = "no wire rules apply";
pub(crate) const UNLISTED_REQUEST: &str = "no rule lists this request";
const UNLISTED_WEBSOCKET: &str = "no rule with `websocket = true` allows this WebSocket";
pub(crate) const IN_DOUBT: &str = "it cannot be read in one way only: ";

#[derive(Clone, Debug)]
pub struct WireJudgement {
    pub verdict: Verdict,
    /// The rule's name, or why no rule decided.
    pub reason: String,
    /// Every rule that one of its calls matched.
    pub rules: Vec<WireRule>,
    /// Each call has one effect.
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

    let (mut judgement, mut bytes_left) = (plain(Verdict::Allow, ""), MAX_CHANGE_BYTES);
    let mut doubt = request.doubt.as_ref();
    for (index, call) in calls.iter().enumerate() {
        let mut arguments = match request.shown.format {
            Some(_) => fields::read(&call.params),
            None => params::read(&call.params, wire, !request.shown.calls.is_empty()),
        };
        arguments.is_ambiguous |= request.unread.is_some();
        let call = Call { request, call, arguments: &arguments };
        doubt = doubt.or(request.unread.as_ref().filter(|_| !call.is_decided_without_values(wire)));
        let rule = call.rule(wire);
        let is_as_named = rule.is_some_and(|rule| call.fits_exactly(rule));
        let (verdict, reason) =
            rule.map_or((wire.default, UNLISTED_REQUEST), |rule| (rule.verdict, &rule.name));
        if index == 0 || strictness(verdict) > strictness(judgement.verdict) {
            (judgement.verdict, judgement.reason) = (verdict, reason.to_owned());
        }
        judgement.effects.push(Effect { is_as_named, ..arguments.into_effect(wire, rule, &mut bytes_left) });
        judgement.rules.extend(rule.cloned());
    }
    if let Some(doubt) = doubt
        && judgement.verdict != Verdict::Deny
    {
        // It might be a call that the profile denies.
        let may_be_denied = wire.default == Verdict::Deny
            || wire.rules.iter().any(|rule| rule.get_ref().verdict == Verdict::Deny);
        judgement =
            plain(if may_be_denied { Verdict::Deny } else { Verdict::Hold }, &format!("{IN_DOUBT}{doubt}"));
    }
    // Its messages are not judged, so neither a default nor a reviewer can let it open.
    if request.shown.websocket && (judgement.verdict != Verdict::Allow || judgement.rules.is_empty()) {
        judgement = plain(Verdict::Deny, UNLISTED_WEBSOCKET);
    } else if judgement.verdict == Verdict::Hold && request.is_cut_short {
        judgement.verdict = Verdict::Deny;
        judgement.reason += "; a body of more than 256 KiB cannot be shown whole, so nobody can approve it";
    }
    judgement
}

/// Whether a request to this address would be denied whatever its body held.
pub fn denies_every_body(wire: &WireRules, request: &Decoded) -> bool {
    let whole = RpcCall { method: String::new(), params: Value::Null };
    let call = Call { request, call: &whole, arguments: &Arguments::default() };
    let rules = wire.rules.iter().map(toml::Spanned::get_ref).filter(|rule| call.may_be_addressed_to(rule));
    let mut deciding =
        rules.filter(|rule| rule.verdict != Verdict::Deny || !(rule.looks_at_values() || rule.names_calls()));
    deciding.next().map_or(wire.default, |rule| rule.verdict) == Verdict::Deny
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
        rule.is_some_and(WireRule::looks_at_values)
    })
}
