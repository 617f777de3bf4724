//! The ways to write one amount. A screen, a request and a database each have their own.

const GROUP_MARKS: [&str; 8] = ["", ",", ".", " ", "'", "’", "\u{a0}", "\u{202f}"];
const MAX_DIGITS: usize = 15;
const MAX_DECIMALS: usize = 4;

/// The digits before and after the decimal mark. One mark before three digits is taken for a group's.
fn digits(text: &str) -> Option<(String, &str)> {
    let text = text.trim_matches(|c: char| "$€£¥ ".contains(c));
    let (whole, fraction) = match text.rsplit_once(['.', ',']) {
        Some((whole, fraction)) if fraction.len() != 3 => (whole, fraction),
        _ => (text, ""),
    };
    let groups: Vec<_> = whole.split(|c| GROUP_MARKS.iter().any(|mark| mark.starts_with(c))).collect();
    let is_number =
        groups.iter().chain([&fraction]).all(|part| part.bytes().all(|byte| byte.is_ascii_digit()))
            && groups[1..].iter().all(|group| group.len() == 3)
            && (groups[0] == "0" || groups[0].starts_with(|c| c != '0'));
    Some((groups.concat(), fraction)).filter(|(whole, _)| is_number && whole.len() <= MAX_DIGITS)
}

/// Each spelling of the amount that `text` is, with or without zeros at its end. None for other text.
pub fn of_amount(text: &str) -> Vec<String> {
    let Some((whole, fraction)) = digits(text) else { return Vec::new() };
    let (fraction, mut all) = (fraction.trim_end_matches('0'), Vec::new());
    for group_mark in &GROUP_MARKS[..if whole.len() > 3 { GROUP_MARKS.len() } else { 1 }] {
        let groups = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
        let grouped = Vec::from_iter(groups).join(group_mark);
        all.extend(fraction.is_empty().then(|| grouped.clone()));
        for decimal_mark in [".", ","].into_iter().filter(|mark| mark != group_mark) {
            let lengths = fraction.len().max(1)..=MAX_DECIMALS.max(fraction.len());
            all.extend(lengths.map(|length| format!("{grouped}{decimal_mark}{fraction:0<length$}")));
        }
    }
    all
}

/// Each amount that stands as a word in `text`, without its currency or sign.
pub fn amounts_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split([' ', '(', ')', '“', '”', ';']).chain([text]);
    let bare = words.map(|word| word.trim_matches(|c: char| "$€£¥ +-,".contains(c)).trim_end_matches('.'));
    bare.filter(move |word| word.len() < text.len() && digits(word).is_some())
}
