//! An HTTP message in the form in which the broker edits it.

/// A request or an answer. Header names are in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
}
