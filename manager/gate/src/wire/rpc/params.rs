//! Reads a call's parameters as Tryton lays them out: whole numbers are ids, and objects hold the values.
//!
//! Object keys make up a value's path. Lists add nothing to it, except that a list which starts
//! with a string is a command and adds that word: `{"lines": [["write", [7], {"quantity": 96}]]}`
//! sets `lines.write.quantity`, on the line `lines.write` = 7. Odoo's numbered commands are ambiguous.

use serde_json::Value;

use crate::profile::WireRules;
use crate::wire::arguments::{Argument, Arguments};
use crate::wire::json;

fn is_id_list(value: &Value) -> bool {
    value.as_array().is_some_and(|ids| !ids.is_empty() && ids.iter().all(Value::is_i64))
}

/// Whether it is fields with their values. With `may_have_lines`, a value may be a list of commands.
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

/// Whether they are ids, and then at most one set of values for all of them.
fn are_regular(params: &[Value]) -> bool {
    let is_ids = |param: &Value| param.is_i64() || is_id_list(param);
    match params {
        [] => true,
        [only] => is_ids(only) || is_regular_object(only, true),
        [ids, values] => is_ids(ids) && is_regular_object(values, true),
        _ => false,
    }
}

/// A body that is not RPC is read as one object of values.
pub fn read(params: &Value, wire: &WireRules, is_rpc: bool) -> Arguments {
    let mut arguments = Arguments::default();
    match params {
        Value::Array(params) if is_rpc => {
            let end = params.len().saturating_sub(wire.trailing_params.into());
            let params = params.get(wire.leading_params.into()..end).unwrap_or_default();
            params.iter().for_each(|param| add(&mut arguments, param, &mut Vec::new(), false));
            arguments.is_ambiguous = !are_regular(params);
        }
        Value::Null => {}
        whole => {
            add(&mut arguments, whole, &mut Vec::new(), false);
            arguments.is_ambiguous = !is_regular_object(whole, true);
        }
    }
    arguments
}

fn add(arguments: &mut Arguments, value: &Value, path: &mut Vec<String>, in_command: bool) {
    let mut below = |name: &str, values: &[Value], in_command| {
        path.push(name.to_owned());
        values.iter().for_each(|value| add(arguments, value, path, in_command));
        path.pop();
    };
    match value {
        Value::Object(members) if !members.is_empty() => {
            members.iter().for_each(|(name, member)| below(name, std::slice::from_ref(member), false));
        }
        Value::Array(items) if !items.is_empty() => match items.as_slice() {
            [Value::String(word), rest @ ..] if !rest.is_empty() => below(word, rest, true),
            _ => items.iter().for_each(|item| add(arguments, item, path, in_command)),
        },
        Value::Object(_) | Value::Array(_) if path.is_empty() => {}
        _ if path.is_empty() => match value.as_i64() {
            Some(id) => arguments.keys.push(id.to_string()),
            None => arguments.has_stray_value = true,
        },
        _ => arguments.values.push(Argument {
            path: path.clone(),
            text: json::text(value),
            is_line_key: in_command && value.is_i64(),
        }),
    }
}
