//! Bodies that are named fields throughout: SOAP, plain XML, forms and multipart. Each is read into
//! the same values as JSON, where a name that stands several times has a list.

mod body;
pub mod fields;
pub mod form;
pub mod multipart;
pub mod soap;
pub mod xml;

pub use body::{Body, TEXT_KEY};
