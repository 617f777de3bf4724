//! A model's arguments, taken as they were meant wherever they have one meaning.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

/// A fraction of these is a fraction of a pixel. Any other whole number must be given as one.
const PIXELS: [&str; 4] = ["x", "y", "width", "height"];

/// The schema in the few words that every model API takes: no references, no alternatives, one type each.
pub fn plain_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    plain(settings.into_generator().into_root_schema_for::<T>().as_value())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn plain(schema: &Value) -> Value {
    let choices = ["oneOf", "anyOf"].into_iter().flat_map(|key| items(&schema[key]));
    let choices = choices.filter(|choice| choice["type"] != "null").map(plain);
    let mut result = choices.map(describe_kind).reduce(merge).unwrap_or_else(|| json!({}));
    for (key, value) in members(schema) {
        let (key, value) = match key.as_str() {
            "type" => ("type", items(value).find(|name| *name != "null").unwrap_or(value).clone()),
            "const" => ("enum", json!([value])),
            "enum" => ("enum", items(value).filter(|item| !item.is_null()).cloned().collect()),
            "items" => ("items", plain(value)),
            "properties" => {
                ("properties", members(value).map(|(name, member)| (name, plain(member))).collect())
            }
            "description" | "required" | "minimum" | "maximum" | "minItems" | "maxItems" => {
                (key.as_str(), value.clone())
            }
            _ => continue,
        };
        result[key] = value;
    }
    result
}

/// What one kind of a tagged object needs is lost when the kinds are merged, so its tag's description says it.
fn describe_kind(mut choice: Value) -> Value {
    let Some(kind) = choice["properties"]["type"]["enum"][0].as_str() else { return choice };
    let is_needed = |name: &str| items(&choice["required"]).any(|needed| needed == name);
    let names = members(&choice["properties"]).map(|(name, _)| name).filter(|name| *name != "type");
    let names: Vec<_> =
        names.map(|name| format!("{name}{}", if is_needed(name) { "" } else { "?" })).collect();
    let about = choice["description"].as_str().map(|about| format!(": {about}")).unwrap_or_default();
    choice["properties"]["type"]["description"] = format!("{kind}({}){about}", names.join(", ")).into();
    choice.as_object_mut().map(|choice| choice.remove("description"));
    choice
}

/// A schema that admits what either does. Of two types, the later one stands.
fn merge(mut first: Value, second: Value) -> Value {
    if first["type"] != second["type"] {
        return second;
    }
    for (key, value) in members(&second) {
        let own = &mut first[key];
        *own = match (key.as_str(), own.take()) {
            (_, Value::Null) => value.clone(),
            ("enum", own) => items(&own)
                .chain(items(value).filter(|new| items(&own).all(|old| old != *new)))
                .cloned()
                .collect(),
            ("required", own) => {
                items(&own).filter(|name| items(value).any(|other| other == *name)).cloned().collect()
            }
            ("description", Value::String(own)) if !own.contains(value.as_str().unwrap_or_default()) => {
                format!("{own}\n{}", value.as_str().unwrap_or_default()).into()
            }
            ("properties", mut own) => {
                for (name, member) in members(value) {
                    own[name] = merge(own[name].take(), member.clone());
                }
                own
            }
            (_, own) => own,
        };
    }
    first
}

/// Mends what does not fit a [`plain_schema`] but can mean only one thing. The rest is left for the error message.
pub fn as_meant(value: Value, schema: &Value) -> Value {
    mend("", value, schema)
}

/// A list, an object, a number or a truth value that was sent as the text of its JSON.
pub fn unquoted(value: Value) -> Value {
    let inner = value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    inner.filter(|inner| !inner.is_string()).unwrap_or(value)
}

fn mend(name: &str, value: Value, schema: &Value) -> Value {
    let Some(kind) = schema["type"].as_str() else { return value };
    match (kind, if kind == "string" { value } else { unquoted(value) }) {
        ("object", Value::Object(given)) => {
            let mended = given.into_iter().map(|(name, member)| {
                let member = mend(&name, member, &schema["properties"][&name]);
                (name, member)
            });
            mended.filter(|(_, member)| !member.is_null()).collect::<Map<_, _>>().into()
        }
        ("object", Value::Array(pair)) if pair.len() == 2 && schema["required"] == json!(["x", "y"]) => {
            mend(name, json!({"x": pair[0], "y": pair[1]}), schema)
        }
        ("array", Value::Array(given)) => {
            given.into_iter().map(|item| mend(name, item, &schema["items"])).collect()
        }
        ("array", Value::String(none)) if none.is_empty() => json!([]),
        ("array", one @ (Value::String(_) | Value::Object(_))) => json!([mend(name, one, &schema["items"])]),
        ("integer", Value::Number(number)) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(real) if real.fract() == 0.0 || PIXELS.contains(&name) => (real.round() as i64).into(),
            _ => number.into(),
        },
        // A number with a fraction may have lost its last zeros on the way.
        ("string", Value::Number(whole)) if !whole.is_f64() => whole.to_string().into(),
        ("string", Value::Array(keys)) if name == "keys" && keys.iter().all(Value::is_string) => {
            keys.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("+").into()
        }
        ("string", Value::String(text)) => {
            let is_spelled =
                |word: &&Value| word.as_str().is_some_and(|word| word.eq_ignore_ascii_case(text.trim()));
            items(&schema["enum"]).find(is_spelled).cloned().unwrap_or(text.into())
        }
        (_, other) => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ActionBatch;

    fn read(given: Value) -> Result<ActionBatch, String> {
        serde_json::from_value(as_meant(given, &plain_schema::<ActionBatch>()))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_models_habits_give_the_same_batch() {
        let click = json!({"type": "click", "x": 300, "y": 200, "modifiers": ["ctrl"]});
        let clean = read(json!({"actions": [click]})).unwrap();
        for habit in [
            json!({"actions": json!([click]).to_string()}),
            json!({"actions": click}),
            json!({"actions": [click.to_string()], "note": null, "review": null, "screenshot": null}),
            json!({"actions": [{"type": "Click", "x": 300.0, "y": 200.4, "modifiers": "[\"ctrl\"]"}]}),
            json!({"actions": [{"type": "click", "x": "300", "y": "200", "modifiers": "ctrl", "count": 1.0}]}),
            json!({"actions": [{"type": "click", "x": 300, "y": 200, "modifiers": ["ctrl"], "button": null, "text": null}]}),
        ] {
            assert_eq!(read(habit.clone()).as_ref(), Ok(&clean), "{habit}");
        }
        let one =
            |action: Value| read(json!({"actions": [action]})).map(|batch| batch.actions[0].to_string());
        for text in ["[\"ctrl\"]", "null", "4.50"] {
            assert_eq!(one(json!({"type": "type", "text": text})), Ok(format!("type “{text}”")));
        }
        assert_eq!(one(json!({"type": "key", "keys": ["ctrl", "s"]})).unwrap(), "press ctrl+s");
        assert_eq!(
            one(json!({"type": "drag", "path": [[1, 2], [3.2, 4]]})).unwrap(),
            "drag through 2 points"
        );
        assert!(read(json!({"actions": [], "review": "true"})).unwrap().needs_review());

        assert!(one(json!({"type": "type", "text": null})).unwrap_err().contains("`text`"));
        assert!(one(json!({"type": "click", "x": 1, "y": 1, "count": 1.5})).is_err());
        assert!(one(json!({"type": "type", "text": 4.5})).is_err());
    }

    #[test]
    fn the_plain_schema_says_what_each_kind_of_action_needs() {
        let action = &plain_schema::<ActionBatch>()["properties"]["actions"]["items"];
        assert_eq!(action["required"], json!(["type"]));
        assert_eq!(action["properties"]["x"]["type"], "integer");
        let kinds = &action["properties"]["type"];
        assert_eq!(
            kinds["enum"].as_array().unwrap().len(),
            kinds["description"].as_str().unwrap().lines().count()
        );
        assert!(kinds["description"].as_str().unwrap().contains("wait(seconds)"), "{kinds}");
    }
}
