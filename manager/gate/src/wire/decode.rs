//! From an HTTP request to the calls in it, or to the reason why that is in doubt.

use std::io::Read;

use deskgate_api::WireRequest;
use mime::Mime;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::json;
use super::rpc::{json_rpc, xml_rpc};

/// The limit on a request's body, before and after gzip.
pub const MAX_BODY_BYTES: usize = 4 << 20;
const MAX_BATCH_CALLS: usize = 100;
/// Each value is listed under the keys above it, so long keys would multiply a request's size.
const MAX_KEY_PATH_BYTES: usize = 1000;
const MAX_VALUES: usize = 50_000;
const SHOWN_BODY_BYTES: usize = 256 << 10;
/// Headers that make a server act on another method or path than the request line gives.
const OVERRIDES: [&str; 5] =
    ["x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"];

pub struct RawRequest<'a> {
    pub method: &'a str,
    /// The path and query, as sent.
    pub target: &'a str,
    /// Names are in lower case.
    pub headers: Vec<(&'a str, &'a [u8])>,
    pub body: Vec<u8>,
}

#[derive(Clone, Debug, Default)]
pub struct Decoded {
    pub shown: WireRequest,
    /// A JSON or form body that is not RPC.
    pub content: Value,
    /// Why the server might read it otherwise. Such a request never passes freely.
    pub doubt: Option<String>,
    /// What to send on: the bytes that were judged, so no longer gzipped if `was_inflated`.
    pub body: Vec<u8>,
    pub was_inflated: bool,
}

impl Decoded {
    pub fn is_cut_short(&self) -> bool {
        self.shown.body.is_some() && self.body.len() > SHOWN_BODY_BYTES
    }
}

pub fn inflate(gzipped: &[u8]) -> Result<Vec<u8>, String> {
    let mut plain = Vec::new();
    let mut decoder = flate2::read::MultiGzDecoder::new(gzipped).take(MAX_BODY_BYTES as u64 + 1);
    decoder.read_to_end(&mut plain).map_err(|error| format!("gzip: {error}"))?;
    if plain.len() > MAX_BODY_BYTES { Err("gzip that unpacks to more than 4 MiB".into()) } else { Ok(plain) }
}

pub fn decode(mut raw: RawRequest) -> Decoded {
    let shown =
        WireRequest { method: raw.method.to_owned(), path: raw.target.to_owned(), ..WireRequest::default() };
    let mut request = Decoded { shown, body: std::mem::take(&mut raw.body), ..Decoded::default() };
    let (body, head) = (read_body(&raw, &mut request), read_head(&raw, &mut request));
    request.doubt = body.and(head).err();
    request.shown.body_blake3 = blake3::hash(&request.body).to_string();
    if request.shown.calls.is_empty() && !request.body.is_empty() {
        let start = &request.body[..request.body.len().min(SHOWN_BODY_BYTES)];
        request.shown.body = Some(spelled_out(start, "\\x"));
    }
    request
}

/// Text as it is, and each other byte as `prefix` with two hexadecimal digits, so that nothing is lost.
fn spelled_out(bytes: &[u8], prefix: &str) -> String {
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

fn header(raw: &RawRequest, name: &str) -> Result<String, String> {
    let mut values = raw.headers.iter().filter(|(known, _)| known.replace('_', "-") == name);
    match (values.next(), values.next()) {
        (first, None) => Ok(first
            .map(|(_, value)| String::from_utf8_lossy(value).trim().to_lowercase())
            .unwrap_or_default()),
        _ => Err(format!("the header {name} stands twice")),
    }
}

/// HTTP allows a space before a semicolon, which `mime` does not.
pub(crate) fn media_type(content_type: &str) -> Option<Mime> {
    content_type.replace(' ', "").parse().ok()
}

fn read_head(raw: &RawRequest, request: &mut Decoded) -> Result<(), String> {
    // WSGI and CGI servers read `_` in a header's name as `-`.
    if let Some((name, _)) =
        raw.headers.iter().find(|(name, _)| OVERRIDES.contains(name) || name.contains('_'))
    {
        return Err(format!("the header {name}"));
    }
    let (path, query) = raw.target.split_at(raw.target.find('?').unwrap_or(raw.target.len()));
    let plain = percent_decode_str(path).decode_utf8().map_err(|_| "a path that is not UTF-8")?;
    let is_odd = |c: char| c.is_control() || "%;\\?#".contains(c);
    if !plain.starts_with('/')
        || plain.contains(is_odd)
        || plain.contains("//")
        || plain.matches('/').count() != path.matches('/').count()
        || plain.split('/').any(|segment| segment == "." || segment == "..")
    {
        return Err("a path that servers resolve in different ways".into());
    }
    let query = plain_query(query);
    request.shown.path = format!("{plain}{query}");
    let fields =
        request.content.as_object().into_iter().flat_map(|members| members.keys().map(String::as_str));
    let names = query.split(['?', '&', ';']).map(|pair| pair.split('=').next().unwrap_or_default());
    match names.chain(fields).find(|name| name.eq_ignore_ascii_case("_method")) {
        Some(_) => Err("the field _method, which stands in for the request's own".into()),
        None if query.contains(';') && query.matches('=').count() > query.split('&').count() => {
            Err("a query that some servers split at its semicolons".into())
        }
        None => Ok(()),
    }
}

fn read_body(raw: &RawRequest, request: &mut Decoded) -> Result<(), String> {
    if !["", "chunked"].contains(&header(raw, "transfer-encoding")?.as_str()) {
        return Err("an unknown transfer encoding".into());
    }
    match header(raw, "content-encoding")?.as_str() {
        "" | "identity" => {}
        "gzip" => (request.body, request.was_inflated) = (inflate(&request.body)?, true),
        other => return Err(format!("the content encoding {other:.50}")),
    }
    if request.body.is_empty() {
        return Ok(());
    }
    let content_type = header(raw, "content-type")?;
    let is_utf8 = |media: &Mime| media.params().all(|param| param == (mime::CHARSET, mime::UTF_8));
    let (calls, content) = match media_type(&content_type)
        .filter(is_utf8)
        .as_ref()
        .map_or("", Mime::essence_str)
    {
        "application/json" | "application/json-rpc" | "text/json" => {
            json_rpc::calls(json::parse(&request.body)?)?
        }
        "text/xml" | "application/xml" => (vec![xml_rpc::parse_call(&request.body)?], Value::Null),
        "application/x-www-form-urlencoded" => (Vec::new(), form(&request.body)?),
        _ => {
            return Err(format!("a body of type {:?}", content_type.chars().take(50).collect::<String>()));
        }
    };
    let calls: Vec<_> = calls
        .into_iter()
        .map(json_rpc::unbundle)
        .collect::<Result<Vec<_>, _>>()?
        .into_iter()
        .flatten()
        .collect();
    if calls.len() > MAX_BATCH_CALLS {
        return Err(format!("a batch of more than {MAX_BATCH_CALLS} calls"));
    }
    let mut values_left = MAX_VALUES;
    calls
        .iter()
        .map(|call| &call.params)
        .chain([&content])
        .try_for_each(|value| check_size(value, 0, &mut values_left))?;
    (request.shown.calls, request.content) = (calls, content);
    Ok(())
}

fn check_size(value: &Value, path_bytes: usize, values_left: &mut usize) -> Result<(), String> {
    *values_left = values_left.checked_sub(1).ok_or_else(|| format!("more than {MAX_VALUES} values"))?;
    if path_bytes > MAX_KEY_PATH_BYTES {
        return Err(format!("nested keys of more than {MAX_KEY_PATH_BYTES} bytes"));
    }
    match value {
        Value::Object(members) => members
            .iter()
            .try_for_each(|(key, member)| check_size(member, path_bytes + key.len(), values_left)),
        Value::Array(items) => {
            let word = items.first().and_then(Value::as_str).map_or(0, str::len);
            items
                .iter()
                .skip(usize::from(word > 0))
                .try_for_each(|item| check_size(item, path_bytes + word, values_left))
        }
        _ => Ok(()),
    }
}

fn form(body: &[u8]) -> Result<Value, String> {
    let odd = || "a form that is not plain UTF-8 pairs with distinct names".to_owned();
    let text = str::from_utf8(body)
        .ok()
        .filter(|text| !text.contains([';', '{', '<']))
        .ok_or_else(odd)?
        .replace('+', " ");
    let plain = |part| percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| odd());
    let mut members = Map::new();
    for pair in text.split('&') {
        let (name, value) = pair.split_once('=').ok_or_else(odd)?;
        if members.insert(plain(name)?, plain(value)?.into()).is_some() {
            return Err(odd());
        }
    }
    Ok(members.into())
}
