//! Naming a control, in place of giving its coordinates.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::visible;

/// One control. Letter case is ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Selector {
    /// Such as `button`, `text`, `cell`, `tab` or `menu item`.
    #[serde(skip_serializing_if = "Alternatives::is_empty")]
    pub role: Alternatives,
    /// Its label or, with `row`, its column. `*` stands for any text.
    #[serde(skip_serializing_if = "Alternatives::is_empty")]
    pub name: Alternatives,
    /// The title of its window. `*` stands for any text.
    #[serde(skip_serializing_if = "Alternatives::is_empty")]
    pub window: Alternatives,
    /// The whole text of any cell in its row of a table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<String>,
    /// Which of several matches, counted from 1 in reading order.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub nth: Option<u32>,
}

/// A text, or a list of texts of which any will do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "OneOrMany")]
pub struct Alternatives(pub Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "give a string, or a list of strings")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl From<OneOrMany> for Alternatives {
    fn from(given: OneOrMany) -> Self {
        match given {
            OneOrMany::One(text) => text.into(),
            OneOrMany::Many(texts) => Self(texts),
        }
    }
}

/// A model leaves a key out by giving it as empty.
impl From<String> for Alternatives {
    fn from(text: String) -> Self {
        Self(Vec::from_iter(Some(text).filter(|text| !text.is_empty())))
    }
}

impl From<&str> for Alternatives {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Alternatives {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Serialize for Alternatives {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let [one] = &self.0[..] { one.serialize(serializer) } else { self.0.serialize(serializer) }
    }
}

/// Strict clients take one type for each key.
impl JsonSchema for Alternatives {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        String::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

impl fmt::Display for Alternatives {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "“{}”", visible(&self.0.join("” or “")))
    }
}

impl Selector {
    pub fn new(role: &str, name: &str) -> Self {
        Self { role: role.into(), name: name.into(), ..Self::default() }
    }

    pub fn cell(column: &str, row: &str) -> Self {
        Self { row: Some(row.to_owned()), ..Self::new("cell", column) }
    }

    /// Without a window, a wait or a read would look behind the one in front too.
    pub fn in_front(self) -> Self {
        Self { window: if self.window.is_empty() { "*".into() } else { self.window }, ..self }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.role.0[..] {
            [] => f.write_str(if self.row.is_some() { "the cell" } else { "the control" })?,
            roles => write!(f, "the {}", visible(&roles.join(" or ")))?,
        }
        if !self.name.is_empty() {
            write!(f, " {}", self.name)?;
        }
        self.row.iter().try_for_each(|row| write!(f, " in the row “{}”", visible(row)))?;
        self.nth.iter().try_for_each(|nth| write!(f, " (number {nth})"))?;
        if self.window.0.iter().all(|title| title == "*") {
            Ok(())
        } else {
            write!(f, " in the window {}", self.window)
        }
    }
}
