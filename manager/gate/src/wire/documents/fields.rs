//! A document's fields as arguments, and an answer's as rows.

use serde_json::{Map, Value};

use super::TEXT_KEY;
use crate::records::Row;
use crate::wire::arguments::{Argument, Arguments};
use crate::wire::json;

pub fn read(document: &Value) -> Arguments {
    let mut arguments = Arguments { has_key_in_a_field: true, ..Arguments::default() };
    add(&mut arguments, document, &mut Vec::new());
    arguments
}

/// Only multipart bodies have numbers, so no text can pose as a file.
pub fn is_file(value: &Value) -> bool {
    value["bytes"].is_u64() && value["blake3"].is_string()
}

fn add(arguments: &mut Arguments, value: &Value, path: &mut Vec<String>) {
    let text = match value {
        Value::Null => return,
        file if is_file(file) => {
            format!(
                "{} ({} bytes, BLAKE3 {})",
                json::text(&file["name"]),
                file["bytes"],
                json::text(&file["blake3"])
            )
        }
        Value::Object(members) => {
            for (name, member) in members {
                let depth = path.len();
                // Forms write `order.state` as `order[state]`.
                let parts = name.split(['.', '[', ']']).filter(|part| !part.is_empty() && *part != TEXT_KEY);
                path.extend(parts.map(str::to_owned));
                add(arguments, member, path);
                path.truncate(depth);
            }
            return;
        }
        Value::Array(items) => {
            // Nothing says which line a repeated element is, or which of two values the server takes.
            arguments.is_ambiguous = true;
            arguments.has_stray_value |= items.iter().any(Value::is_string);
            return items.iter().for_each(|item| add(arguments, item, path));
        }
        plain => json::text(plain),
    };
    arguments.has_stray_value |= path.is_empty();
    arguments.values.push(Argument { path: path.clone(), text, is_line_key: false });
}

/// Each outermost element of an answer that has `id_field`, with that field's text as its key.
pub fn rows(answer: &Value, id_field: &str, found: &mut Vec<(String, Row)>) {
    match answer {
        Value::Object(members) => match members.get(id_field).and_then(Value::as_str) {
            Some(key) => found.push((key.to_owned(), row(members))),
            None => members.values().for_each(|member| rows(member, id_field, found)),
        },
        Value::Array(items) => items.iter().for_each(|item| rows(item, id_field, found)),
        _ => {}
    }
}

fn row(members: &Map<String, Value>) -> Row {
    let single = members.iter().filter(|(_, member)| !member.is_array());
    let values = read(&single.map(|(name, member)| (name, member.clone())).collect()).values;
    Row {
        values: values.into_iter().map(|value| (value.path.join("."), value.text)).collect(),
        ..Row::default()
    }
}
