//! Which rule a call falls under. A server may take many spellings for one request, so a rule that
//! allows must fit exactly, while one that holds or denies fits every spelling that might be meant.

use deskgate_api::{RpcCall, Verdict};
use serde_json::Value;

use super::arguments::{Arguments, is_set_by};
use super::documents::{TEXT_KEY, fields, soap};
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
        (Value::Object(members), Some((step, rest))) => {
            let named =
                members.iter().filter(|(name, _)| name.trim_end_matches("[]").eq_ignore_ascii_case(step));
            named.for_each(|(_, member)| values_at(member, rest, found));
            // In XML a list of one is no list.
            if step == "0" {
                values_at(value, rest, found);
            }
        }
        (Value::Array(items), Some((step, rest))) => match step.parse::<usize>() {
            Ok(index) => items.get(index).into_iter().for_each(|item| values_at(item, rest, found)),
            Err(_) => items.iter().for_each(|item| values_at(item, steps, found)),
        },
        (Value::Array(items), None) => items.iter().for_each(|item| values_at(item, &[], found)),
        (file, None) if fields::is_file(file) => found.push(file),
        (Value::Object(members), None) => found.extend(members.get(TEXT_KEY)),
        (_, Some(_)) => {}
        (scalar, None) => found.push(scalar),
    }
}

impl Call<'_> {
    fn is_rpc(&self) -> bool {
        !self.request.shown.calls.is_empty()
    }

    /// Where the action and the element name different operations, a rule that names one must name both.
    fn has_exactly_the_names(&self, rule: &WireRule) -> bool {
        let action = self.request.shown.action.as_deref();
        let is_one_name = action.is_none_or(|action| soap::names_the_same(action, &self.call.method));
        let is_xml = self.request.shown.format.is_some();
        let is_named = |name: &Pattern| self.is_rpc() && name.matches_exactly(&self.call.method);
        (is_one_name || rule.element.is_given() == rule.action.is_given())
            && rule.method.admits(|method| !is_xml && is_named(method))
            && rule.element.admits(|element| is_xml && is_named(element))
            && rule.action.admits(|pattern| action.is_some_and(|action| pattern.matches_exactly(action)))
    }

    /// A server may go by either the action or the element.
    fn may_have_the_names(&self, rule: &WireRule) -> bool {
        let action = self.request.shown.action.as_deref();
        let by_method = |method: &Pattern| {
            (self.is_rpc() && method.matches(&self.call.method))
                || action.is_some_and(|action| {
                    method.matches(soap::operation(action)) || soap::names_the_same(action, method.as_str())
                })
        };
        let by_action = |pattern: &Pattern| {
            action.is_some_and(|action| pattern.matches(action))
                || (self.is_rpc() && soap::names_the_same(pattern.as_str(), &self.call.method))
        };
        !rule.names_calls()
            || rule.method.0.iter().chain(&rule.element.0).any(by_method)
            || rule.action.0.iter().any(by_action)
    }

    fn may_have_the_http_method(&self, rule: &WireRule) -> bool {
        // Servers answer HEAD by running what serves GET.
        let own = &self.request.shown.method;
        rule.http_method.admits(|method| {
            method.matches(own) || (own.eq_ignore_ascii_case("HEAD") && method.matches("GET"))
        })
    }

    /// Whether all that is known before the body fits the rule.
    pub fn may_be_addressed_to(&self, rule: &WireRule) -> bool {
        self.may_have_the_http_method(rule)
            && rule.path.admits(|path| may_be_at(path, &self.request.shown.path).is_some())
    }

    /// Whether a rule decides it, and would whatever its body holds.
    pub fn is_decided_without_values(&self, wire: &WireRules) -> bool {
        let Some(deciding) = self.rule(wire) else { return false };
        let could_matter = |rule: &WireRule| {
            let needs_body = if self.is_rpc() {
                rule.looks_at_values() && self.may_have_the_names(rule)
            } else {
                rule.looks_at_values() || rule.names_calls()
            };
            needs_body && self.may_be_addressed_to(rule)
        };
        let earlier =
            wire.rules.iter().map(toml::Spanned::get_ref).take_while(|rule| rule.name != deciding.name);
        let mut stricter = earlier.filter(|rule| rule.verdict != Verdict::Allow || rule.only_sets.is_some());
        !could_matter(deciding) && !stricter.any(could_matter)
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
            && rule.websocket == self.request.shown.websocket
            && self.has_exactly_the_names(rule)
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
            // Some servers give a file's content for the field's value.
            let has_file = found.iter().any(|value| value.is_object());
            let in_query =
                query.iter().filter(|(name, _)| steps.len() == 1 && name.eq_ignore_ascii_case(&steps[0]));
            let mut texts =
                found.into_iter().map(json::text).chain(in_query.map(|(_, value)| value.replace('+', " ")));
            let is_same_number = |a: &str, b: &str| a.parse::<f64>().is_ok_and(|a| b.trim().parse() == Ok(a));
            has_file
                || texts.any(|text| {
                    patterns
                        .admits(|pattern| pattern.matches(&text) || is_same_number(pattern.as_str(), &text))
                })
        };
        self.may_have_the_http_method(rule)
            && self.may_have_the_names(rule)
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
