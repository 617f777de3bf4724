//! A call's arguments as ids and named values.
//!
//! Object keys make up a value's path. Lists add nothing to it, except that a list which starts
//! with a string is a command and adds that word: `{"lines": [["write", [7], {"quantity": 96}]]}`
//! sets `lines.write.quantity`, on the line `lines.write` = 7.

use deskgate_api::WrittenValue;
use serde_json::Value;

use super::{Effect, RecordId};
use crate::profile::{Pattern, WireRule, WireRules};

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
}

pub fn text(scalar: &Value) -> String {
    scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned)
}

impl Arguments {
    pub fn of(params: &Value, wire: &WireRules, is_rpc: bool) -> Self {
        let mut arguments = Self::default();
        match params {
            Value::Array(params) if is_rpc => {
                let end = params.len().saturating_sub(wire.trailing_params.into());
                params[..end]
                    .iter()
                    .skip(wire.leading_params.into())
                    .for_each(|param| arguments.add(param, &mut Vec::new(), false));
            }
            Value::Null => {}
            whole => arguments.add(whole, &mut Vec::new(), false),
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
        self.leaves
            .iter()
            .any(|leaf| (1..=leaf.path.len()).any(|length| field.matches(&leaf.path[..length].join("."))))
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

    pub fn into_effect(self, rule: Option<&WireRule>) -> Effect {
        let kind = rule.and_then(|rule| rule.record.as_ref());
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
            is_understood: !self.has_stray_value,
            is_listed_write: rule.is_some_and(|rule| rule.only_sets.is_some()),
        }
    }
}
