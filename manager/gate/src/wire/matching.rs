//! Which rule a call falls under. A server may take many spellings for one request, so a rule that
//! allows must fit exactly, while one that holds or denies fits every spelling that might be meant.

use deskgate_api::{RpcCall, Verdict};
use serde_json::Value;

use super::arguments::{Arguments, is_set_by};
use super::{Decoded, json};
use crate::profile::{AnyOf, Pattern, WireRule, WireRules};

/// How many of a path's beginnings are tried, so that a long one costs little.
const MAX_SEGMENTS: usize = 32;

pub struct Call<'a> {
    pub request: &'a Decoded,
    pub call: &'a RpcCall,
    pub arguments: &'a Arguments,
}

/// A path or a pattern for one, and the pairs of its query.
fn split(target: &str) -> (&str, Vec<&str>) {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    (path, query.split('&').filter(|pair| !pair.is_empty()).collect())
}

/// In a pattern, a `?` begins the query if a `*` or a `=` follows. Otherwise it stands for one character.
fn split_pattern(pattern: &Pattern) -> (Pattern, Option<Vec<&str>>) {
    let has_query =
        pattern.as_str().split_once('?').is_some_and(|(_, query)| query == "*" || query.contains('='));
    let (path, pairs) = split(pattern.as_str());
    if has_query { (Pattern::new(path), Some(pairs)) } else { (pattern.clone(), None) }
}

fn name_of(pair: &str) -> &str {
    pair.split('=').next().unwrap_or_default()
}

pub(crate) fn is_exactly_at(pattern: &Pattern, target: &str) -> bool {
    let ((path, pairs), (own_path, own_pairs)) = (split(target), split_pattern(pattern));
    // A second value for the same name could be the one that the server takes.
    let stands_once = |own: &&str| {
        let named = pairs.iter().filter(|pair| name_of(pair).eq_ignore_ascii_case(name_of(own)));
        !own.contains('=') || named.count() <= 1
    };
    // The path must fit by itself, or `/post?.css` would pass for `*.css`.
    pattern.matches_exactly(target)
        && own_path.matches_exactly(path)
        && own_pairs.iter().flatten().all(stands_once)
}

fn trimmed(path: &str) -> &str {
    path.trim_end_matches(['/', '.', ' '])
}

/// The length of the path that `pattern` names, which may be only the start of the request's.
fn may_be_at(pattern: &Pattern, target: &str) -> Option<usize> {
    let ((path, pairs), (own_path, own_pairs)) = (split(target), split_pattern(pattern));
    let has_pair = |own: &&str| {
        let own = Pattern::new(&own.replace('+', " "));
        own.as_str() == "*" || pairs.iter().any(|pair| own.matches(&pair.replace('+', " ")))
    };
    if pattern.matches(target) {
        return Some(path.len());
    } else if !own_pairs.iter().flatten().all(has_pair) {
        return None;
    }
    let fits =
        |path: &str| own_path.matches(trimmed(path)) || own_path.matches(&format!("{}/", trimmed(path)));
    // Servers hand `/post/7` and `/post.json` to whatever serves `/post`.
    let starts = path.match_indices(['/', '.']).map(|(end, _)| end).filter(|end| *end > 0).take(MAX_SEGMENTS);
    [path.len()].into_iter().chain(starts).find(|end| fits(&path[..*end]))
}

/// Every plain value at or below a pointer, whatever the letter case of its keys.
fn values_at<'a>(value: &'a Value, steps: &[String], found: &mut Vec<&'a Value>) {
    match (value, steps.split_first()) {
        (Value::Object(members), Some((step, rest))) => members
            .iter()
            .filter(|(name, _)| name.trim_end_matches("[]").eq_ignore_ascii_case(step))
            .for_each(|(_, member)| values_at(member, rest, found)),
        (Value::Array(items), Some((step, rest))) => step
            .parse()
            .ok()
            .and_then(|index: usize| items.get(index))
            .into_iter()
            .for_each(|item| values_at(item, rest, found)),
        (Value::Array(items), None) => items.iter().for_each(|item| values_at(item, &[], found)),
        (Value::Object(_), None) | (_, Some(_)) => {}
        (scalar, None) => found.push(scalar),
    }
}

impl Call<'_> {
    fn is_rpc(&self) -> bool {
        !self.request.shown.calls.is_empty()
    }

    pub fn fits_exactly(&self, rule: &WireRule) -> bool {
        let fits =
            |patterns: &AnyOf<Pattern>, text: &str| patterns.admits(|pattern| pattern.matches_exactly(text));
        let holds = |(pointer, patterns): (&String, &AnyOf<Pattern>)| match self.call.params.pointer(pointer)
        {
            None | Some(Value::Array(_) | Value::Object(_)) => false,
            Some(scalar) => fits(patterns, &json::text(scalar)),
        };
        rule.http_method.admits(|method| method.matches(&self.request.shown.method))
            && rule.path.admits(|path| is_exactly_at(path, &self.request.shown.path))
            && (!rule.method.is_given() || (self.is_rpc() && fits(&rule.method, &self.call.method)))
            && rule.when.iter().all(holds)
            && rule.sets.admits(|field| self.arguments.sets(field))
            && rule.only_sets.as_ref().is_none_or(|listed| self.arguments.sets_only(listed.keys()))
    }

    /// Whether all of the rule but its path may fit.
    fn may_fit(&self, rule: &WireRule) -> bool {
        let shown = &self.request.shown;
        // Many servers read a form's fields from the query too.
        let query: Vec<_> =
            split(&shown.path).1.into_iter().map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect();
        let holds = |(pointer, patterns): (&String, &AnyOf<Pattern>)| {
            let steps: Vec<_> =
                pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
            let mut found = Vec::new();
            values_at(&self.call.params, &steps, &mut found);
            let in_query =
                query.iter().filter(|(name, _)| steps.len() == 1 && name.eq_ignore_ascii_case(&steps[0]));
            let mut texts =
                found.into_iter().map(json::text).chain(in_query.map(|(_, value)| value.replace('+', " ")));
            let is_same_number = |a: &str, b: &str| a.parse::<f64>().is_ok_and(|a| b.trim().parse() == Ok(a));
            texts.any(|text| {
                patterns.admits(|pattern| pattern.matches(&text) || is_same_number(pattern.as_str(), &text))
            })
        };
        // Servers answer HEAD by running what serves GET.
        let is_head = shown.method.eq_ignore_ascii_case("HEAD");
        rule.http_method.admits(|method| method.matches(&shown.method) || (is_head && method.matches("GET")))
            && rule.method.admits(|method| self.is_rpc() && method.matches(&self.call.method))
            && rule.when.iter().all(holds)
            && rule.sets.admits(|field| {
                self.arguments.sets(field) || query.iter().any(|(name, _)| is_set_by(field, name))
            })
            && rule.only_sets.as_ref().is_none_or(|listed| self.arguments.sets_only(listed.keys()))
    }

    /// The first rule that fits.
    pub fn rule<'r>(&self, wire: &'r WireRules) -> Option<&'r WireRule> {
        let rules = || wire.rules.iter().map(toml::Spanned::get_ref);
        let target = &self.request.shown.path;
        let whole = trimmed(split(target).0).len();
        // A rule on `/orders` does not reach `/orders/search`, where another rule spells that out.
        let is_named_below = |length: usize| {
            let spells_more = |path: &Pattern| {
                path.as_str().split(['*', '?']).next().unwrap_or_default().len() > length + 1
                    && is_exactly_at(path, target)
            };
            length < whole
                && rules().any(|other| other.path.0.iter().any(spells_more) && self.fits_exactly(other))
        };
        rules().find(|rule| match rule.verdict {
            Verdict::Allow => self.fits_exactly(rule),
            Verdict::Hold | Verdict::Deny => {
                self.may_fit(rule)
                    && rule
                        .path
                        .admits(|path| may_be_at(path, target).is_some_and(|length| !is_named_below(length)))
            }
        })
    }
}
