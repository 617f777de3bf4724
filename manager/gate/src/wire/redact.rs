//! Keeps secrets and passwords out of what is recorded and shown of a request.

use deskgate_api::{WireRequest, WrittenValue};
use deskgate_helper_protocol::MASK;
use percent_encoding::percent_decode_str;
use serde_json::Value;

const UNSHOWN_BODY: &str = "(not shown, because it seems to hold a password)";

pub struct Redactor<'a> {
    secrets: Vec<&'a str>,
}

fn names_password(name: &str) -> bool {
    name.to_lowercase().contains("password")
}

impl<'a> Redactor<'a> {
    pub fn new(secrets: impl Iterator<Item = &'a String>) -> Self {
        let mut secrets: Vec<_> = secrets.map(String::as_str).collect();
        // Or one that begins another would leave the other's end showing.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { secrets }
    }

    pub fn text(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
    }

    pub fn value(&self, written: &WrittenValue) -> WrittenValue {
        let value = if names_password(&written.field) { MASK.to_owned() } else { self.text(&written.value) };
        WrittenValue { field: self.text(&written.field), value, is_line_id: written.is_line_id }
    }

    pub fn request(&self, mut request: WireRequest) -> WireRequest {
        request.path = match request.path.split_once('?') {
            Some((path, query)) => format!("{}?{}", self.text(path), self.body(query)),
            None => self.text(&request.path),
        };
        request.calls.iter_mut().for_each(|call| self.json(&mut call.params));
        request.body = request.body.map(|body| self.body(&body));
        request
    }

    fn json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(members) => {
                for (name, member) in members {
                    // Only a plain value is masked, or the word could be used to hide fields below it.
                    if names_password(name) && member.is_string() {
                        *member = MASK.into()
                    } else {
                        self.json(member)
                    }
                }
            }
            _ => {}
        }
    }

    fn body(&self, body: &str) -> String {
        if self.hides(body) { UNSHOWN_BODY.to_owned() } else { body.to_owned() }
    }

    /// A raw body or query can hold a secret in any escaping, so one that seems to is left out whole.
    pub fn hides(&self, body: &str) -> bool {
        let letters = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric(), "");
        let plain = letters(&percent_decode_str(body).decode_utf8_lossy());
        let holds_secret =
            self.secrets.iter().any(|secret| body.contains(secret) || plain.contains(&letters(secret)));
        holds_secret || names_password(&plain)
    }
}
