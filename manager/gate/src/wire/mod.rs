//! The wire gate: reads an HTTP request in one way only, and judges it by method and arguments.
//!
//! ```text
//! request ─▶ decode ─▶ a protocol's Arguments ─▶ the first rule that fits ─▶ Effect: records and changes
//! answer  ─▶ whether the host confirmed those changes, and the rows that it listed
//! ```
//! Only `rpc` and `documents` know how a protocol spells records, lines and success.

mod answer;
mod arguments;
mod content_encoding;
mod decode;
mod documents;
pub(crate) mod json;
mod judge;
mod learning;
mod matching;
mod media_type;
mod redact;
mod rpc;
mod target;
pub mod title;

pub use answer::Answer;
pub use content_encoding::unpack;
pub use decode::{Decoded, MAX_BODY_BYTES, MAX_PARSED_BYTES, Packing, RawRequest, decode};
pub(crate) use judge::{IN_DOUBT, NO_RULES, UNLISTED_REQUEST, turns_on_arguments};
pub use judge::{WireJudgement, denies_every_body, judge};
pub(crate) use matching::is_exactly_at;
pub(crate) use media_type::media_type;
pub use redact::Redactor;

pub use crate::change::{Effect, RecordId};
pub use crate::field_paths::label_of;
pub use crate::records::Records;
