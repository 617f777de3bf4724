//! A text whose last line signs all before it.

use std::io::Read;
use std::path::Path;

use crate::{PublicKey, SigningKey};

pub const NOT_STAMPED: &str =
    "a report has no timestamp of its own; check its bundle, or leave --authority out";
const LABEL: &[u8] = b"deskgate report";
const MAX_BYTES: u64 = 1 << 30;
const MARK: &str = "deskgate-signature";

fn message(body: &[u8]) -> Vec<u8> {
    [LABEL, blake3::hash(body).as_bytes()].concat()
}

fn last_line(is_html: bool, id: &str, signature: &str) -> String {
    if is_html {
        format!("<!-- {MARK} {id} {signature} -->\n")
    } else {
        format!("{MARK} {id} {signature}\r\n")
    }
}

pub fn sign(body: String, key: &SigningKey) -> String {
    let signature = hex::encode(key.sign(&message(body.as_bytes())));
    let line = last_line(body.starts_with('<'), &hex::encode(key.public().id()), &signature);
    body + &line
}

/// `None` for a file that is no report.
pub fn signer_of_file(path: &Path, trusted: &[PublicKey]) -> Option<Result<PublicKey, &'static str>> {
    let (mut file, mut text) = (std::fs::File::open(path).ok()?, vec![0; 9]);
    file.read_exact(&mut text).ok()?;
    ["<!DOCTYPE", "\u{feff}kind,", "kind,"].iter().find(|start| text.starts_with(start.as_bytes()))?;
    file.take(MAX_BYTES).read_to_end(&mut text).ok()?;
    Some(signer(&text, trusted).unwrap_or(Err("it does not end in a signature")))
}

/// The key that signed exactly this text. `None` if it has no signature at all.
pub fn signer(text: &[u8], trusted: &[PublicKey]) -> Option<Result<PublicKey, &'static str>> {
    let start = text.trim_ascii_end().iter().rposition(|byte| *byte == b'\n')? + 1;
    let (body, line) = (&text[..start], String::from_utf8_lossy(&text[start..]));
    let mut words = line.split_once(MARK)?.1.split_whitespace();
    let (id, signature) = (words.next()?, words.next()?);
    let Some(key) = trusted.iter().find(|key| hex::encode(key.id()) == id) else {
        return Some(Err("signed by an unknown key"));
    };
    let is_whole = line == last_line(body.starts_with(b"<"), id, signature)
        && hex::decode(signature).is_ok_and(|signature| key.accepts(&message(body), &signature));
    Some(if is_whole { Ok(*key) } else { Err("altered since it was signed, perhaps by saving it again") })
}
