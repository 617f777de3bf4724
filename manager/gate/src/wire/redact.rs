//! Keeps secrets and passwords out of what is recorded and shown of a request.

use deskgate_api::{WireRequest, WrittenValue};
use deskgate_helper_protocol::MASK;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::documents::TEXT_KEY;
use super::json;

const WITHHELD: &str = "(not shown, because it seems to hold a password)";
/// Fewer letters than this would be found in any text.
const MIN_DISTINCTIVE_LETTERS: usize = 6;

pub struct Redactor<'a> {
    secrets: Vec<&'a str>,
}

fn names_password(name: &str) -> bool {
    name.to_lowercase().contains("password")
}

fn mask(value: &mut Value) {
    match value {
        Value::String(text) => *text = MASK.into(),
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(members) => members.get_mut(TEXT_KEY).into_iter().for_each(mask),
        _ => {}
    }
}

/// What is left of a text under any escaping of its punctuation.
fn letters(text: &str) -> String {
    text.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase()
}

/// A secret with its letters outside ASCII as they are, as JSON and XML escape them, and left out.
fn spellings(secret: &str) -> [String; 5] {
    let spelled = |escape: fn(char) -> String| {
        secret.chars().map(|c| if c.is_ascii() { c.into() } else { escape(c) }).collect()
    };
    [
        secret.to_owned(),
        spelled(|c| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()),
        spelled(|c| format!("&#{};", u32::from(c))),
        spelled(|c| format!("&#x{:x};", u32::from(c))),
        spelled(|_| String::new()),
    ]
}

impl<'a> Redactor<'a> {
    pub fn new(secrets: impl Iterator<Item = &'a String>) -> Self {
        let mut secrets: Vec<_> = secrets.map(String::as_str).collect();
        // The longest go first, since masking a secret that begins another would leave that one's end showing.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { secrets }
    }

    pub fn text(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
    }

    pub fn value(&self, written: &WrittenValue) -> WrittenValue {
        let is_password = written.field.rsplit('.').next().is_some_and(names_password);
        let value = if is_password { MASK.to_owned() } else { self.text(&written.value) };
        WrittenValue { field: self.text(&written.field), value, is_line_id: written.is_line_id }
    }

    pub fn request(&self, mut request: WireRequest) -> WireRequest {
        request.path = match request.path.split_once('?') {
            Some((path, query)) => {
                format!("{}?{}", self.text(path), self.pairs(query).as_deref().unwrap_or(WITHHELD))
            }
            None => self.text(&request.path),
        };
        request.action = request.action.map(|action| self.text(&action));
        request.calls.iter_mut().for_each(|call| self.json(&mut call.params));
        request.body = request.body.map(|body| self.message(&body));
        request
    }

    /// A body or a WebSocket's message.
    pub fn message(&self, text: &str) -> String {
        self.body(text).unwrap_or_else(|| WITHHELD.to_owned())
    }

    /// Whether [`Self::request`] leaves out nothing but secrets.
    pub fn shows_whole(&self, request: &WireRequest) -> bool {
        request.path.split_once('?').is_none_or(|(_, query)| self.pairs(query).is_some())
            && request.body.as_ref().is_none_or(|body| self.body(body).is_some())
    }

    fn json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(members) => {
                for (name, member) in members {
                    // Only a plain value is masked, or the word could be used to hide fields below it.
                    if names_password(name) {
                        mask(member);
                    }
                    self.json(member)
                }
            }
            _ => {}
        }
    }

    /// Masks a query or a form. Gives `None` if a secret in it cannot be masked by itself.
    fn pairs(&self, text: &str) -> Option<String> {
        let masked = |pair: &str| {
            let Some((name, value)) = pair.split_once('=') else { return self.text(pair) };
            let plain = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
            // Behind a semicolon, some servers find another field.
            if names_password(&plain(name)) && !(value.contains(';') && value.contains('=')) {
                return format!("{name}={MASK}");
            }
            let readings = [plain(value), plain(&value.replace('+', " "))];
            let masked =
                readings.iter().map(|reading| self.text(reading)).find(|masked| masked.contains(MASK));
            format!("{name}={}", masked.map_or(value.to_owned(), |masked| masked.replace('&', "%26")))
        };
        let masked: Vec<_> = text.split('&').map(masked).collect();
        let is_bare = |pair: &String| {
            pair.split_once('=').is_some_and(|(name, value)| names_password(name) && value != MASK)
        };
        Some(masked.join("&")).filter(|text| !self.holds_secret(text) && !masked.iter().any(is_bare))
    }

    /// Gives `None` if a secret in it cannot be masked by itself.
    fn body(&self, body: &str) -> Option<String> {
        if let Ok(whole) = json::parse(body.as_bytes()) {
            let mut masked = whole.clone();
            self.json(&mut masked);
            let text = if masked == whole { body.to_owned() } else { masked.to_string() };
            Some(text).filter(|text| !self.holds_secret(text))
        } else if body.contains('=') && !body.contains(['<', '{', '"', '\n']) {
            self.pairs(body)
        } else {
            Some(body.to_owned()).filter(|body| !self.holds_secret(body) && !names_password(&letters(body)))
        }
    }

    /// Looks for each secret in every usual escaping, and in UTF-8 or Latin-1.
    fn holds_secret(&self, text: &str) -> bool {
        if self.secrets.is_empty() {
            return false;
        }
        let bytes: Vec<u8> = percent_decode_str(&text.replace("\\x", "%")).collect();
        let readings = [
            text.to_owned(),
            String::from_utf8_lossy(&bytes).into_owned(),
            encoding_rs::mem::decode_latin1(&bytes).into_owned(),
        ];
        let bare = readings.each_ref().map(|reading| letters(reading));
        self.secrets.iter().any(|secret| {
            let is_spelled = |spelling: &String| {
                let distinctive = Some(letters(spelling))
                    .filter(|letters| letters.chars().count() >= MIN_DISTINCTIVE_LETTERS);
                distinctive.is_some_and(|distinctive| bare.iter().any(|text| text.contains(&distinctive)))
            };
            let spellings = spellings(secret);
            spellings.iter().any(is_spelled)
                || spellings[..4].iter().any(|spelling| readings.iter().any(|text| text.contains(spelling)))
        })
    }
}
