//! A host may quote what it was sent, in an error for one. This catches the usual spellings.

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use percent_encoding::utf8_percent_encode;

use super::places::{RESERVED, in_json};

fn spellings(real: &str) -> [String; 11] {
    let in_url = utf8_percent_encode(real, RESERVED).to_string();
    let ascii = |unit: u16| {
        if unit < 0x80 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") }
    };
    let in_html = real.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    [
        in_json(real).encode_utf16().map(ascii).collect(),
        in_json(real).replace('/', "\\/"),
        in_json(real),
        in_url.replace("%20", "+"),
        in_url,
        in_html.replace('"', "&quot;").replace('\'', "&#39;"),
        in_html.replace('"', "&quot;").replace('\'', "&#x27;"),
        in_html.replace('"', "&#34;").replace('\'', "&#39;"),
        in_json(real).replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e"),
        in_html,
        real.to_owned(),
    ]
}

/// Swaps secrets for their placeholders in one answer.
pub struct Hider {
    finder: AhoCorasick,
    spellings: Vec<String>,
    placeholders: Vec<String>,
    /// The end of a stream so far, where a secret may have begun.
    held_back: Vec<u8>,
}

impl Hider {
    pub fn new(swaps: &[(String, String)]) -> Self {
        let mut all: Vec<_> = swaps
            .iter()
            .flat_map(|(real, shown)| spellings(real).map(|real| (real, shown.clone())))
            .collect();
        all.sort();
        all.dedup();
        let (spellings, placeholders): (Vec<_>, _) = all.into_iter().unzip();
        let finder = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .match_kind(MatchKind::LeftmostLongest)
            .ascii_case_insensitive(true)
            .build(&spellings);
        Self { finder: finder.expect("a few short patterns"), spellings, placeholders, held_back: Vec::new() }
    }

    pub fn hide(&self, bytes: &[u8]) -> Vec<u8> {
        self.finder.replace_all_bytes(bytes, &self.placeholders)
    }

    /// Gives as much of a stream as can go on already.
    pub fn hide_more(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held_back.extend_from_slice(bytes);
        let all = &self.held_back;
        let begins_a_secret = |start: &usize| {
            let begins = |spelling: &String| {
                spelling.len() > all.len() - start
                    && spelling.as_bytes()[..all.len() - start].eq_ignore_ascii_case(&all[*start..])
            };
            self.spellings.iter().any(begins)
        };
        let unsure = (all.len().saturating_sub(self.finder.max_pattern_len())..all.len())
            .find(begins_a_secret)
            .unwrap_or(all.len());
        let across = self.finder.find_iter(all).find(|found| found.range().contains(&unsure));
        let rest = self.held_back.split_off(across.map_or(unsure, |found| found.start()));
        let ready = std::mem::replace(&mut self.held_back, rest);
        self.hide(&ready)
    }

    pub fn finish(self) -> Vec<u8> {
        self.hide(&self.held_back)
    }
}
