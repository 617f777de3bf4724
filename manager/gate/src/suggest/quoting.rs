//! Writes the guest's text as TOML values.

use deskgate_api::visible;

/// A TOML string that holds nothing but visible text.
pub fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if visible(&c.to_string()).len() > c.len_utf8() => format!("\\U{:08X}", u32::from(c)),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

pub fn list<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    match texts.into_iter().map(|text| quoted(text)).collect::<Vec<_>>().as_slice() {
        [one] => one.clone(),
        few if few.concat().len() < 80 => format!("[{}]", few.join(", ")),
        many => format!("[\n    {},\n]", many.join(",\n    ")),
    }
}
