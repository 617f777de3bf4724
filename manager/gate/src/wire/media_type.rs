//! A Content-Type as real clients write it.

use std::collections::HashSet;

use mime::Mime;

/// `mime` alone refuses a space before a semicolon, an empty value, an escaped quote and a bare `urn:x`.
/// `None` if a parameter stands twice.
pub(crate) fn media_type(content_type: &str) -> Option<Mime> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let mut parts = content_type.split(|c| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        c == ';' && !is_quoted
    });
    let (mut plain, mut names) = (parts.next()?.trim().to_owned(), HashSet::new());
    for parameter in parts.map(str::trim).filter(|part| !part.is_empty()) {
        let (name, value) = parameter.split_once('=')?;
        let value = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value);
        // Servers differ on what these mean in a value that they use.
        let is_odd =
            value.contains(['"', '\\', ';', ',']) && ["boundary", "charset"].contains(&&*name.to_lowercase());
        if is_odd || !names.insert(name.to_lowercase()) {
            return None;
        } else if !value.is_empty() {
            plain += &format!("; {name}=\"{}\"", value.replace(['"', '\\'], ""));
        }
    }
    plain.parse().ok()
}
