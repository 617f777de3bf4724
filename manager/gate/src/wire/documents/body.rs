//! What is made of a request's body.

use deskgate_api::{BodyFormat, RpcCall};
use serde_json::{Map, Value};

/// Where an element with attributes has its own text.
pub const TEXT_KEY: &str = "#text";

#[derive(Default)]
pub struct Body {
    pub calls: Vec<RpcCall>,
    /// The fields, if there are no calls.
    pub content: Value,
    pub format: Option<BodyFormat>,
    pub action: Option<String>,
    /// Why rules cannot tell its values.
    pub unread: Option<String>,
}

impl Body {
    pub fn unread(why: String) -> Self {
        Self { unread: Some(why), ..Self::default() }
    }

    /// Of a name that stands twice, some servers take the first value and some the last.
    pub fn of_fields(format: BodyFormat, fields: Map<String, Value>) -> Self {
        let repeated = fields.iter().find(|(name, value)| value.is_array() && !name.ends_with("[]"));
        let unread = repeated.map(|(name, _)| format!("the field {name:.50} stands twice"));
        Self { content: fields.into(), format: Some(format), unread, ..Self::default() }
    }
}

pub fn add_field(fields: &mut Map<String, Value>, name: String, value: Value) {
    match fields.get_mut(&name) {
        Some(Value::Array(earlier)) => earlier.push(value),
        Some(earlier) => *earlier = vec![earlier.take(), value].into(),
        None => _ = fields.insert(name, value),
    }
}
