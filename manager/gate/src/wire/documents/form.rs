//! `application/x-www-form-urlencoded`.

use deskgate_api::BodyFormat;
use encoding_rs::{Encoding, WINDOWS_1252};
use mime::Mime;
use percent_encoding::percent_decode;
use serde_json::Map;

use super::body::{Body, add_field};
use super::xml::charset;

/// A browser sends a form in its page's character set, and does not say which that is.
pub fn text(declared: Option<&'static Encoding>, bytes: &[u8]) -> String {
    let encoding =
        declared.unwrap_or(if str::from_utf8(bytes).is_ok() { encoding_rs::UTF_8 } else { WINDOWS_1252 });
    encoding.decode_without_bom_handling(bytes).0.into_owned()
}

/// For a body that a server might read as a form, in a way of its own.
pub fn unread(body: &[u8], why: String) -> Result<Body, String> {
    let plain: Vec<_> = percent_decode(body).map(|byte| byte.to_ascii_lowercase()).collect();
    if memchr::memmem::find(&plain, b"_method").is_some() { Err(why) } else { Ok(Body::unread(why)) }
}

pub fn read(media: &Mime, body: &[u8]) -> Result<Body, String> {
    if body.iter().any(|byte| b";{<".contains(byte)) {
        return unread(body, "a form with a bare ; { or <".into());
    }
    let (declared, mut fields) = (charset(media)?, Map::new());
    if declared.is_some_and(|declared| !declared.is_ascii_compatible()) {
        return Err("a form in a character set that is not based on ASCII".into());
    }
    let plain = |part: &[u8]| {
        let spaced: Vec<_> = part.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect();
        text(declared, &percent_decode(&spaced).collect::<Vec<_>>())
    };
    for pair in body.split(|byte| *byte == b'&').filter(|pair| !pair.is_empty()) {
        let mut halves = pair.splitn(2, |byte| *byte == b'=').map(plain);
        add_field(&mut fields, halves.next().unwrap_or_default(), halves.next().unwrap_or_default().into());
    }
    Ok(Body::of_fields(BodyFormat::Form, fields))
}
