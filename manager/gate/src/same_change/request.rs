//! A held request in two runs.

use std::collections::{BTreeMap, BTreeSet};

use deskgate_api::WireRequest;
use serde_json::Value;

use super::values::may_be_volatile;
use crate::profile::EvidenceSettings;

/// Frameworks give each session or message a value of its own under these names.
const TOKENS: [&str; 7] =
    ["csrf", "xsrf", "authenticity_token", "requestverificationtoken", "nonce", "messageid", "sessionid"];

fn add_leaves(value: &Value, pointer: String, leaves: &mut BTreeMap<String, Value>) {
    match value {
        Value::Array(items) if !items.is_empty() => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| add_leaves(item, format!("{pointer}/{index}"), leaves)),
        Value::Object(members) if !members.is_empty() => {
            for (name, member) in members {
                add_leaves(
                    member,
                    format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1")),
                    leaves,
                );
            }
        }
        leaf => _ = leaves.insert(pointer, leaf.clone()),
    }
}

/// Each part of the request by its name, which for a parameter is its JSON pointer.
fn parts(request: &WireRequest) -> BTreeMap<String, Value> {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let methods = Vec::from_iter(request.calls.iter().map(|call| &call.method));
    let head = serde_json::json!([request.method, path, request.action, methods, request.websocket]);
    let mut parts = BTreeMap::from([("its address".to_owned(), head)]);
    for (index, pair) in query.split('&').enumerate() {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        parts.insert(format!("?{index}/{name}"), value.into());
    }
    for (index, call) in request.calls.iter().enumerate() {
        add_leaves(
            &call.params,
            if index == 0 { String::new() } else { format!("call {index}") },
            &mut parts,
        );
    }
    // Text that is shown need not tell every two bodies apart.
    parts.extend(
        request.body.iter().map(|_| ("the hash of its body".to_owned(), request.body_blake3.clone().into())),
    );
    parts
}

pub(super) fn differences(
    approved: &WireRequest,
    now: &WireRequest,
    settings: &EvidenceSettings,
) -> Vec<String> {
    let [approved, now] = [approved, now].map(parts);
    let differs = |name: &&String| {
        let values = [approved.get(*name), now.get(*name)];
        let last = name.rsplit('/').next().unwrap_or_default().to_lowercase();
        let is_volatile = TOKENS.iter().any(|token| last.contains(token))
            || settings.volatile.0.iter().any(|pattern| pattern.matches(name));
        let is_excused = is_volatile
            && values.iter().all(|value| value.and_then(Value::as_str).is_some_and(may_be_volatile));
        let is_provisional = settings.provisional.0.iter().any(|pattern| pattern.matches(name));
        values[0] != values[1] && !is_excused && !is_provisional
    };
    let shown = |value: Option<&Value>| {
        value.map_or("not there".into(), |value| format!("{:.100}", value.to_string()))
    };
    let names: BTreeSet<_> = approved.keys().chain(now.keys()).collect();
    let describe = |name: &String| {
        format!(
            "in the request, {name:.100} was {}, and is now {}",
            shown(approved.get(name)),
            shown(now.get(name))
        )
    };
    names.into_iter().filter(differs).map(describe).collect()
}
