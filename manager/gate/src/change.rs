//! The terms in which the gate thinks about a host's data, whichever protocol carries it.

use std::cmp::Ordering;
use std::fmt;

use deskgate_api::{Source, WrittenValue};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RecordId {
    pub kind: String,
    /// The host's key for the record, such as `7` or `PO-0042`.
    pub id: String,
}

impl RecordId {
    pub fn new(kind: &str, id: &str) -> Self {
        Self { kind: kind.to_owned(), id: id.to_owned() }
    }
}

/// A shorter key comes first, so that line 9 is listed before line 10.
impl Ord for RecordId {
    fn cmp(&self, other: &Self) -> Ordering {
        (&self.kind, self.id.len(), &self.id).cmp(&(&other.kind, other.id.len(), &other.id))
    }
}

impl PartialOrd for RecordId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.id)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Update,
    /// Claims that a line belongs to its parent, and sets no field.
    Link,
}

/// What a request does to one field of one record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub operation: Operation,
    /// The kind of record. A line's kind is the name under which its parent lists it.
    pub kind: String,
    /// A record that is being created may have no key yet.
    pub key: Option<String>,
    /// The record of which the changed one is a line.
    pub parent: Option<RecordId>,
    /// A link has an empty field.
    pub field: String,
    /// Only some protocols tell which value a write replaces.
    pub before: Option<String>,
    pub after: Option<String>,
    pub source: Source,
}

impl Change {
    /// The existing record that is changed.
    pub fn record(&self) -> Option<RecordId> {
        Some(RecordId::new(&self.kind, self.key.as_ref()?))
    }

    /// Whether it changes `record` or one of its lines.
    pub fn is_within(&self, record: &RecordId) -> bool {
        self.parent.clone().or_else(|| self.record()).as_ref() == Some(record)
    }
}

/// What one call would do, as the module for its protocol reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    /// The records that the call acts on, even if it sets none of their fields.
    pub records: Vec<RecordId>,
    /// There are none unless the call is understood and has records.
    pub changes: Vec<Change>,
    /// The call's values by their field paths, as the reviewer sees them and the store keeps them.
    pub values: Vec<WrittenValue>,
    /// Keys that are not known to be those of a record with lines, and so may be a line's.
    pub possible_lines: Vec<String>,
    /// Whether `records` and `changes` are all that the call says, and it says them in one way only.
    pub is_understood: bool,
    /// Whether the call is spelled exactly as its rule has it.
    pub is_as_named: bool,
    /// Whether the call matched a rule with `only_sets`.
    pub is_listed_write: bool,
}
