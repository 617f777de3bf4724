//! A request's path and query, in the one spelling that rules match.

use percent_encoding::percent_decode_str;

/// Beside those with `sess` in them.
const SESSION_PARAMETERS: [&str; 3] = ["sid", "cfid", "cftoken"];

/// Text as it is, and each other byte as `prefix` with two hexadecimal digits, so that nothing is lost.
pub fn spelled_out(bytes: &[u8], prefix: &str) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("{prefix}{byte:02X}")));
    }
    text
}

/// Decodes a query, but for what would then look like the query's own punctuation.
fn plain_query(query: &str) -> String {
    let plain = |part: &str| {
        let bytes = percent_decode_str(part).flat_map(|byte| match byte {
            b'%' | b'&' | b'=' => format!("%{byte:02X}").into_bytes(),
            _ => vec![byte],
        });
        spelled_out(&bytes.collect::<Vec<_>>(), "%")
    };
    let pair = |pair: &str| pair.split('=').map(plain).collect::<Vec<_>>().join("=");
    query.split('&').map(pair).collect::<Vec<_>>().join("&")
}

fn is_token(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:!+=*$@~".contains(&byte))
}

/// A segment without the session that a client with no cookies keeps there, or `None` if it is only that.
fn without_session(segment: &str) -> Option<&str> {
    let is_session = |parameter: &str| {
        let (name, value) = parameter.split_once('=').unwrap_or_default();
        let name = name.to_lowercase();
        (name.contains("sess") || SESSION_PARAMETERS.contains(&&*name))
            && is_token(parameter)
            && !value.is_empty()
    };
    let inside = |start: &str| segment.strip_prefix(start)?.strip_suffix(')');
    let is_asp_net = |part: &str| {
        part.split_once('(')
            .is_some_and(|(kind, id)| "A F S".split(' ').any(|known| known == kind) && is_token(id))
    };
    match segment.split_once(';') {
        Some((name, parameters)) if parameters.split(';').all(is_session) => Some(name),
        _ if inside("sap(").is_some_and(is_token) => Some("sap"),
        _ if inside("(")
            .is_some_and(|parts| parts.ends_with(')') && parts.split_terminator(')').all(is_asp_net)) =>
        {
            None
        }
        _ => Some(segment),
    }
}

pub fn plain(target: &str) -> Result<String, String> {
    let (path, query) = target.split_at(target.find('?').unwrap_or(target.len()));
    let path = path.split('/').filter_map(without_session).collect::<Vec<_>>().join("/");
    let plain = percent_decode_str(&path).decode_utf8().map_err(|_| "a path that is not UTF-8")?;
    let is_odd = |c: char| c.is_control() || "%;\\?#".contains(c);
    if !plain.starts_with('/')
        || plain.contains(is_odd)
        || plain.contains("//")
        || plain.matches('/').count() != path.matches('/').count()
        || plain
            .split('/')
            .any(|segment| segment == "." || segment == ".." || without_session(segment) != Some(segment))
    {
        return Err("a path that servers resolve in different ways".into());
    }
    Ok(format!("{plain}{}", plain_query(query)))
}
