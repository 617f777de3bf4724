//! Finding one place in a message, and changing nothing else.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::Message;
use crate::profile::Place;
use crate::wire::{json, media_type};

/// A body is parsed again for each copy of the placeholder in it, so only the first few are tried.
const MAX_JSON_CANDIDATES: usize = 4;
/// All of it becomes a pattern to hide in the answer.
const MAX_LOGIN_BYTES: usize = 1024;
pub const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// `None` unless the header stands exactly once, as text.
fn only_header<'a>(message: &'a mut Message, name: &str) -> Option<(&'a mut Vec<u8>, String)> {
    let mut values = message.headers.iter_mut().filter(|(known, _)| known.eq_ignore_ascii_case(name));
    let (Some((_, value)), None) = (values.next(), values.next()) else { return None };
    String::from_utf8(value.clone()).ok().map(|text| (value, text))
}

pub fn in_json(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Among pairs, the one with this name must stand once, and be the placeholder.
fn swap_pair(pairs: &str, separator: &str, name: &str, placeholder: &str, real: &str) -> Option<String> {
    let plain =
        |text: &str| percent_decode_str(&text.trim().replace('+', " ")).decode_utf8_lossy().into_owned();
    let mut pairs: Vec<_> = pairs.split(separator).map(str::to_owned).collect();
    let mut named =
        pairs.iter_mut().filter(|pair| pair.split('=').next().is_some_and(|key| plain(key) == name));
    let (Some(pair), None) = (named.next(), named.next()) else { return None };
    let (key, _) = pair.split_once('=').filter(|(_, value)| plain(value) == placeholder)?;
    *pair = format!("{key}={real}");
    Some(pairs.join(separator))
}

/// Gives the real value and the placeholder as they are spelled there, or `None` if it is not there.
pub fn put(at: &Place, placeholder: &str, real: &str, message: &mut Message) -> Option<(String, String)> {
    // Only at the end: as a user name, say, the host would log it.
    let swapped = |text: &str| text.strip_suffix(placeholder).map(|start| format!("{start}{real}"));
    let is_form = only_header(message, "content-type")
        .and_then(|(_, header)| media_type(&header))
        .is_some_and(|media| media.subtype() == mime::WWW_FORM_URLENCODED);
    let mut spelled = (real.to_owned(), placeholder.to_owned());
    match at {
        Place::Header(name) => {
            let (value, text) = only_header(message, &name.0)?;
            *value = swapped(&text)?.into();
        }
        Place::Base64Header(name) => {
            let (value, text) = only_header(message, &name.0)?;
            let encoded = text.rsplit(' ').next().filter(|encoded| encoded.len() <= MAX_LOGIN_BYTES)?;
            let plain = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
            plain.strip_suffix(placeholder)?.strip_suffix(':')?;
            spelled = (BASE64_STANDARD.encode(swapped(&plain)?), encoded.to_owned());
            *value = format!("{}{}", text.strip_suffix(encoded)?, spelled.0).into();
        }
        Place::Cookie(name) => {
            let (value, text) = only_header(message, "cookie")?;
            *value = swap_pair(&text, ";", &name.0, placeholder, real)?.into();
        }
        Place::Form(name) => {
            spelled.0 = utf8_percent_encode(real, RESERVED).to_string();
            let form = str::from_utf8(&message.body).ok().filter(|_| is_form)?;
            message.body = swap_pair(form, "&", &name.0, placeholder, &spelled.0)?.into();
        }
        // The bytes around it stay as they were judged. Parsing again proves which copy is the place.
        Place::Json(pointer) => {
            let (text, mut wanted) = (str::from_utf8(&message.body).ok()?, json::parse(&message.body).ok()?);
            *wanted.pointer_mut(&pointer.0).filter(|value| *value == placeholder)? = real.into();
            spelled.0 = in_json(real);
            let candidates = text.match_indices(placeholder).take(MAX_JSON_CANDIDATES);
            let mut bodies = candidates
                .map(|(start, _)| [&text[..start], &spelled.0, &text[start + placeholder.len()..]].concat());
            message.body =
                bodies.find(|body| json::parse(body.as_bytes()).is_ok_and(|parsed| parsed == wanted))?.into();
        }
    }
    Some(spelled)
}

/// Gives each credential at the place to `keep`, and puts what that returns there.
pub fn take(
    at: &Place,
    is_success: bool,
    answer: &mut Message,
    mut keep: impl FnMut(&str) -> Result<String, String>,
) -> Result<(), String> {
    let unreadable = || "the answer may hold a credential that cannot be read".to_owned();
    let (header, cookie) = match at {
        Place::Json(pointer) => {
            let Ok(mut body) = json::parse(&answer.body) else {
                return if is_success && !answer.body.is_empty() { Err(unreadable()) } else { Ok(()) };
            };
            match body.pointer_mut(&pointer.0) {
                Some(Value::String(real)) if !real.is_empty() => *real = keep(real)?,
                None | Some(Value::Null | Value::Bool(_) | Value::String(_)) => return Ok(()),
                Some(_) => return Err(unreadable()),
            }
            answer.body = body.to_string().into();
            return Ok(());
        }
        Place::Cookie(name) => ("set-cookie", Some(&name.0)),
        Place::Header(name) | Place::Base64Header(name) | Place::Form(name) => (name.0.as_str(), None),
    };
    for (_, value) in answer.headers.iter_mut().filter(|(name, _)| name.eq_ignore_ascii_case(header)) {
        let text = str::from_utf8(value).map_err(|_| unreadable())?;
        let (before, real, after) = match (cookie, text.split_at(text.find(';').unwrap_or(text.len()))) {
            (None, _) => (String::new(), text, ""),
            (Some(cookie), (pair, attributes)) => match pair.split_once('=') {
                Some((name, real)) if name.trim() == cookie => (format!("{name}="), real.trim(), attributes),
                _ => continue,
            },
        };
        if !real.is_empty() {
            *value = format!("{before}{}{after}", keep(real)?).into();
        }
    }
    Ok(())
}
