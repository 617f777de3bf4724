//! The few headers that the gateway changes. All others keep their spelling and their order.

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};

/// `HeaderMap::remove` would move the last header into the gap.
pub fn remove(headers: &mut HeaderMap, is_unwanted: impl Fn(&str) -> bool) {
    if headers.keys().any(|name| is_unwanted(name.as_str())) {
        let kept = headers.iter().filter(|(name, _)| !is_unwanted(name.as_str()));
        *headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
    }
}

/// All its values, as one list.
pub fn text(headers: &HeaderMap, name: HeaderName) -> String {
    let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    values.collect::<Vec<_>>().join(", ")
}

pub fn set_length(headers: &mut HeaderMap, length: usize) {
    if headers.contains_key(header::CONTENT_LENGTH) {
        headers.insert(header::CONTENT_LENGTH, length.into());
    }
}

/// Leaves out whatever would let the two ends agree on something that the gateway cannot read.
pub fn prepare_request(headers: &mut HeaderMap, body_bytes: usize, is_websocket: bool) {
    let wants_trailers = text(headers, header::TE).eq_ignore_ascii_case("trailers");
    // A proxy before the host would drop any other header that is named here.
    let is_kept = |option: &&str| match option.to_lowercase().as_str() {
        "close" | "keep-alive" => true,
        "te" => wants_trailers,
        other => other == "upgrade" && is_websocket,
    };
    let given = text(headers, header::CONNECTION);
    let options: Vec<_> = given.split(',').map(str::trim).filter(is_kept).collect();
    if let Ok(kept) = HeaderValue::try_from(options.join(", "))
        && !kept.is_empty()
        && options.len() < given.split(',').count()
    {
        headers.insert(header::CONNECTION, kept);
    }
    if is_websocket && !text(headers, header::UPGRADE).eq_ignore_ascii_case("websocket") {
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
    let was_chunked = headers.contains_key(header::TRANSFER_ENCODING);
    remove(headers, |name| match name {
        "expect" | "trailer" | "http2-settings" | "sec-websocket-extensions" => true,
        "connection" => options.is_empty(),
        "te" => !wants_trailers,
        "upgrade" => !is_websocket,
        // Every host takes a length, and many take no chunks.
        "transfer-encoding" => true,
        _ => false,
    });
    if was_chunked {
        headers.insert(header::CONTENT_LENGTH, body_bytes.into());
    }
    set_length(headers, body_bytes);
}

/// `body_bytes` is `None` if the host has not said, or if no body may follow.
pub fn prepare_answer(headers: &mut HeaderMap, body_bytes: Option<u64>) {
    let is_chunked = headers.contains_key(header::TRANSFER_ENCODING);
    // Alt-Svc would send the guest to another port or to UDP, where it is refused.
    remove(headers, |name| name == "alt-svc" || (name == "content-length" && is_chunked));
    body_bytes.into_iter().for_each(|length| set_length(headers, length as usize));
}
