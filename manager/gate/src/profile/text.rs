//! Reads the bytes of a file that a person wrote as text.

use std::fmt;

use encoding_rs::{Encoding, UTF_8};

pub const MAX_PROFILE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    pub line: usize,
    pub message: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for Mistake {}

pub(super) fn line_at(bytes: &[u8], offset: usize) -> usize {
    bytes.iter().take(offset).filter(|byte| **byte == b'\n').count() + 1
}

/// Takes UTF-8, or UTF-16 with a byte-order mark as Windows editors save it.
pub fn decode_text(bytes: &[u8]) -> Result<String, Mistake> {
    if bytes.len() > MAX_PROFILE_BYTES {
        return Err(Mistake { line: 1, message: "the file is limited to 1 MiB".into() });
    }
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    if is_malformed {
        let line = line_at(bytes, Encoding::utf8_valid_up_to(bytes));
        return Err(Mistake { line, message: "this is not UTF-8 text; save the file as UTF-8".into() });
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The mistake does not quote its line, which may hold a password. It names what pasting leaves behind.
pub fn parse_toml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, Mistake> {
    toml::from_str(text).map_err(|error| {
        let line = line_at(text.as_bytes(), error.span().unwrap_or_default().start);
        let hint = match text.lines().nth(line - 1).unwrap_or_default() {
            line if line.starts_with("```") => "; the line is a Markdown code fence, so delete it",
            line if line.contains('\u{a0}') => {
                "; the line holds a no-break space, which TOML does not take for a space"
            }
            _ => "",
        };
        Mistake { line, message: format!("{}{hint}", error.message()) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_pasting_leaves_behind_is_named() {
        for (text, line, cause) in
            [("```toml\na = 1\n```", 1, "code fence"), ("a = 1\nb\u{a0}= 2", 2, "no-break space")]
        {
            let mistake = parse_toml::<toml::Table>(text).unwrap_err();
            assert!(mistake.line == line && mistake.message.contains(cause), "{mistake}");
        }
    }
}
