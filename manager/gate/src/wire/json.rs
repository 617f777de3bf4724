//! JSON that has one reading: parsers disagree on which of two equal keys wins.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Value, json};

pub fn parse(bytes: &[u8]) -> Result<Value, String> {
    let value = serde_json::from_slice::<DistinctKeys>(bytes).and_then(|_| serde_json::from_slice(bytes));
    value.map_err(|error| format!("JSON: {error}"))
}

/// A string without its quotes, and any other value as JSON.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Whether an `error` member says anything.
pub fn is_given(error: &Value) -> bool {
    ![Value::Null, false.into(), "".into(), json!([]), json!({})].contains(error)
}

struct DistinctKeys;

impl<'de> Deserialize<'de> for DistinctKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($kind:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<Self, E> {
            Ok(self)
        })*
    };
}

impl<'de> Visitor<'de> for DistinctKeys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some((key, Self)) = members.next_entry::<String, Self>()? {
            // Some servers match keys without letter case.
            if !seen.insert(key.to_uppercase().to_lowercase()) {
                return Err(de::Error::custom(format!(
                    "the key {:?} stands twice",
                    key.chars().take(50).collect::<String>()
                )));
            }
        }
        Ok(self)
    }
}
