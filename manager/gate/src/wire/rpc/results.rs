//! Reads an RPC answer, in JSON-RPC's form: whether the host confirmed the calls, and the rows that it lists.

use deskgate_api::WriteOutcome;
use serde_json::{Map, Value};

use crate::records::Row;
use crate::wire::json;

fn outcome_of_call(answer: &Value) -> WriteOutcome {
    match (answer.get("result"), json::is_given(&answer["error"])) {
        (None | Some(Value::Null), true) => WriteOutcome::Refused,
        (Some(result), false) if *result != false => WriteOutcome::Confirmed,
        _ => WriteOutcome::Unknown,
    }
}

/// What the answer says of a request with this many calls.
pub fn outcome(answer: &Value, calls: usize) -> WriteOutcome {
    if calls == 1 {
        return outcome_of_call(answer.as_array().and_then(|batch| batch.first()).unwrap_or(answer));
    }
    let is_confirmed = match (answer.as_array(), answer["result"].as_array()) {
        (Some(batch), _) => {
            batch.len() == calls && batch.iter().all(|one| outcome_of_call(one) == WriteOutcome::Confirmed)
        }
        (_, Some(multicall)) => multicall.len() == calls && multicall.iter().all(Value::is_array),
        _ => false,
    };
    // Part of a batch may have run, so it is never simply refused.
    if is_confirmed { WriteOutcome::Confirmed } else { WriteOutcome::Unknown }
}

/// Each listed object that has a whole number under `id_field`, with that number as its key.
pub fn rows<'a>(answer: &'a Value, id_field: &'a str) -> impl Iterator<Item = (String, Row)> + 'a {
    let objects = answer["result"].as_array().into_iter().flatten().filter_map(Value::as_object);
    objects.filter_map(move |members| Some((key(members.get(id_field)?)?, row(members, id_field))))
}

/// The lines that the listed objects hold themselves.
pub fn nested_rows<'a>(answer: &'a Value, id_field: &'a str) -> impl Iterator<Item = (String, Row)> + 'a {
    let objects = answer["result"].as_array().into_iter().flatten().filter_map(Value::as_object);
    let lines =
        objects.flat_map(Map::values).filter_map(Value::as_array).flatten().filter_map(Value::as_object);
    lines.filter_map(move |members| Some((key(members.get(id_field)?)?, row(members, id_field))))
}

fn key(id: &Value) -> Option<String> {
    id.as_i64().map(|id| id.to_string())
}

fn row(members: &Map<String, Value>, id_field: &str) -> Row {
    let mut row = Row::default();
    for (field, value) in members {
        match value {
            Value::Array(lines) => {
                let keys = lines.iter().filter_map(|line| key(line.get(id_field).unwrap_or(line)));
                row.lists.push((field.trim_end_matches('.').to_owned(), keys.collect()))
            }
            // Tryton describes what `product` refers to in an object under `product.`.
            Value::Object(inner) => row.values.extend(inner.iter().filter_map(|(name, value)| {
                let is_plain = !value.is_array() && !value.is_object();
                is_plain.then(|| (format!("{}.{name}", field.trim_end_matches('.')), json::text(value)))
            })),
            plain => row.values.push((field.clone(), json::text(plain))),
        }
    }
    row
}
