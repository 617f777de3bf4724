//! A call's arguments as ids and named values.
//!
//! Object keys make up a value's path. Lists add nothing to it, except that a list which starts
//! with a string is a command and adds that word: `{"lines": [["write", [7], {"quantity": 96}]]}`
//! sets `lines.write.quantity`, on the line `lines.write` = 7.

use deskgate_api::WrittenValue;
use serde_json::Value;

use super::{Effect, RecordId};
use crate::profile::{Pattern, RecordKind, WireRule, WireRules};

/// So that a long name costs little.
const MAX_NAME_PARTS: usize = 32;

struct Leaf {
    path: Vec<String>,
    value: String,
    /// A whole number whose path ends in a command word.
    in_command: bool,
}

#[derive(Default)]
pub struct Arguments {
    ids: Vec<i64>,
    leaves: Vec<Leaf>,
    /// Something outside any object is not an id.
    has_stray_value: bool,
    /// It is not plain which value goes to which id.
    is_irregular: bool,
}

pub fn text(scalar: &Value) -> String {
    scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned)
}

/// Whether `path` is the field that `only_sets` lists, where `*` stands for one key.
pub fn is_listed_as(listed: &str, path: &str) -> bool {
    listed.split('.').count() == path.split('.').count()
        && listed.split('.').zip(path.split('.')).all(|(name, part)| name == "*" || name == part)
}

/// Whether a form's `name` sets `field` or something below it. Forms write `order.state` as `order[state]`.
pub fn names(field: &Pattern, name: &str) -> bool {
    let parts: Vec<_> = name.split(['.', '[', ']']).filter(|part| !part.is_empty()).collect();
    field.matches(name)
        || (1..=parts.len().min(MAX_NAME_PARTS)).any(|length| field.matches(&parts[..length].join(".")))
}

fn is_id_list(value: &Value) -> bool {
    value.as_array().is_some_and(|ids| !ids.is_empty() && ids.iter().all(Value::is_i64))
}

/// Fields and their values. With `may_have_lines`, a value may be a list of commands.
fn is_regular_object(value: &Value, may_have_lines: bool) -> bool {
    let is_regular = |member: &Value| match member {
        Value::Array(commands) => may_have_lines && commands.iter().all(is_regular_command),
        Value::Object(_) => is_regular_object(member, false),
        _ => true,
    };
    value.as_object().is_some_and(|members| members.values().all(is_regular))
}

/// Servers pass over what does not pair up, or pair it in ways of their own.
fn is_regular_command(command: &Value) -> bool {
    let Some([Value::String(word), rest @ ..]) = command.as_array().map(Vec::as_slice) else { return false };
    match (word.as_str(), rest) {
        ("add", [ids]) => is_id_list(ids),
        ("create", [Value::Array(lines)]) => lines.iter().all(|line| is_regular_object(line, false)),
        ("write", [_, ..]) => rest
            .chunks(2)
            .all(|pair| matches!(pair, [ids, values] if is_id_list(ids) && is_regular_object(values, false))),
        _ => false,
    }
}

/// Ids, and then at most one set of values for all of them.
fn are_regular(params: &[Value]) -> bool {
    let is_ids = |param: &Value| param.is_i64() || is_id_list(param);
    match params {
        [] => true,
        [only] => is_ids(only) || is_regular_object(only, true),
        [ids, values] => is_ids(ids) && is_regular_object(values, true),
        _ => false,
    }
}

impl Arguments {
    pub fn of(params: &Value, wire: &WireRules, is_rpc: bool) -> Self {
        let mut arguments = Self::default();
        match params {
            Value::Array(params) if is_rpc => {
                let end = params.len().saturating_sub(wire.trailing_params.into());
                let params = params.get(wire.leading_params.into()..end).unwrap_or_default();
                params.iter().for_each(|param| arguments.add(param, &mut Vec::new(), false));
                arguments.is_irregular = !are_regular(params);
            }
            Value::Null => {}
            whole => {
                arguments.add(whole, &mut Vec::new(), false);
                arguments.is_irregular = !is_regular_object(whole, true);
            }
        }
        arguments
    }

    fn add(&mut self, value: &Value, path: &mut Vec<String>, in_command: bool) {
        let mut below = |name: &str, values: &[Value], in_command| {
            path.push(name.to_owned());
            values.iter().for_each(|value| self.add(value, path, in_command));
            path.pop();
        };
        match value {
            Value::Object(members) if !members.is_empty() => {
                members.iter().for_each(|(name, member)| below(name, std::slice::from_ref(member), false));
            }
            Value::Array(items) if !items.is_empty() => match items.as_slice() {
                [Value::String(word), rest @ ..] if !rest.is_empty() => below(word, rest, true),
                _ => items.iter().for_each(|item| self.add(item, path, in_command)),
            },
            Value::Object(_) | Value::Array(_) if path.is_empty() => {}
            _ if path.is_empty() => match value.as_i64() {
                Some(id) => self.ids.push(id),
                None => self.has_stray_value = true,
            },
            _ => self.leaves.push(Leaf {
                path: path.clone(),
                value: text(value),
                in_command: in_command && value.is_i64(),
            }),
        }
    }

    pub fn sets(&self, field: &Pattern) -> bool {
        // A typed value, such as a date, is an object below its field.
        self.leaves.iter().any(|leaf| names(field, &leaf.path.join(".")))
    }

    pub fn sets_only<'a>(&self, listed: impl Iterator<Item = &'a String> + Clone) -> bool {
        let covers = |field: &String, leaf: &Leaf| {
            let names: Vec<_> = field.split('.').collect();
            let same_start = names.iter().zip(&leaf.path).all(|(name, part)| *name == "*" || name == part);
            same_start
                && (names.len() == leaf.path.len() || (leaf.in_command && names.len() > leaf.path.len()))
        };
        !self.has_stray_value
            && self.leaves.iter().all(|leaf| listed.clone().any(|field| covers(field, leaf)))
    }

    pub fn into_effect(self, wire: &WireRules, rule: Option<&WireRule>) -> Effect {
        let kind = rule.and_then(|rule| rule.record.as_ref());
        let is_read_as_line = |own: &RecordKind| {
            let of_lines = || wire.records.values().flat_map(|other| &other.lines_read_by.0);
            own.read_by.0.iter().any(|method| of_lines().any(|other| other.as_str() == method.as_str()))
        };
        let may_be_lines = kind.and_then(|kind| wire.records.get(&kind.0)).is_none_or(is_read_as_line);
        let value = |leaf: Leaf| WrittenValue {
            field: leaf.path.join("."),
            value: leaf.value,
            is_line_id: leaf.in_command,
        };
        Effect {
            records: kind
                .iter()
                .flat_map(|kind| self.ids.iter().map(|id| RecordId { kind: kind.0.clone(), id: *id }))
                .collect(),
            values: self.leaves.into_iter().map(value).collect(),
            possible_lines: if may_be_lines { self.ids } else { Vec::new() },
            is_understood: !self.has_stray_value && !self.is_irregular,
            is_as_named: false,
            is_listed_write: rule.is_some_and(|rule| rule.only_sets.is_some()),
        }
    }
}
