//! From an HTTP request to the calls in it, or to the reason why that is in doubt.

use deskgate_api::{BodyFormat, RpcCall, WireRequest};
use serde_json::Value;

use super::content_encoding::unpack;
use super::documents::{Body, form, multipart, soap, xml};
use super::media_type::media_type;
use super::rpc::{json_rpc, xml_rpc};
use super::{json, target};

/// The limit on a request's body, packed and unpacked.
pub const MAX_BODY_BYTES: usize = 32 << 20;
/// The limit on what is parsed, which leaves out uploaded files.
pub const MAX_PARSED_BYTES: usize = 4 << 20;
const MAX_BATCH_CALLS: usize = 100;
/// Each value is listed under the keys above it, so long keys would multiply a request's size.
const MAX_KEY_PATH_BYTES: usize = 1000;
const MAX_VALUES: usize = 50_000;
const SHOWN_BODY_BYTES: usize = 256 << 10;
/// Headers that make a server act on another method or path than the request line gives.
const OVERRIDES: [&str; 5] =
    ["x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"];
/// The other headers that decide how a request is read.
const READ_HEADERS: [&str; 5] =
    ["content-type", "content-length", "content-encoding", "transfer-encoding", "soapaction"];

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
    /// The fields of a body that has no calls.
    pub content: Value,
    /// Why the server might read it otherwise. Such a request never passes freely.
    pub doubt: Option<String>,
    /// Why rules cannot tell its values. That is a doubt too, unless a rule decides without them.
    pub unread: Option<String>,
    /// The bytes that were judged, unpacked.
    pub body: Vec<u8>,
    pub packing: Packing,
    /// Only the start of its body is shown.
    pub is_cut_short: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Packing {
    #[default]
    AsSent,
    /// The host unpacks the guest's bytes to the same body.
    Packed,
    /// It might not, so it must get the body unpacked.
    Ambiguous,
}

pub fn decode(mut raw: RawRequest) -> Decoded {
    let shown =
        WireRequest { method: raw.method.to_owned(), path: raw.target.to_owned(), ..WireRequest::default() };
    let mut request = Decoded { shown, body: std::mem::take(&mut raw.body), ..Decoded::default() };
    let (body, head) = (read_body(&raw, &mut request), read_head(&raw, &mut request));
    request.doubt = body.and(head).err();
    request.shown.body_blake3 = blake3::hash(&request.body).to_string();
    if request.shown.calls.is_empty() && !request.body.is_empty() {
        let fields =
            (request.shown.format == Some(BodyFormat::Multipart)).then(|| request.content.to_string());
        let whole = fields.as_ref().map_or(&request.body[..], String::as_bytes);
        request.is_cut_short = whole.len() > SHOWN_BODY_BYTES;
        request.shown.body = Some(target::spelled_out(&whole[..whole.len().min(SHOWN_BODY_BYTES)], "\\x"));
    }
    request
}

fn header(raw: &RawRequest, name: &str) -> Result<String, String> {
    let mut values = raw.headers.iter().filter(|(known, _)| *known == name);
    match (values.next(), values.next()) {
        (first, None) => {
            Ok(first.map(|(_, value)| String::from_utf8_lossy(value).trim().to_owned()).unwrap_or_default())
        }
        _ => Err(format!("the header {name} stands twice")),
    }
}

fn read_head(raw: &RawRequest, request: &mut Decoded) -> Result<(), String> {
    let upgrade = header(raw, "upgrade").unwrap_or_default();
    request.shown.websocket = raw.method == "GET"
        && request.body.is_empty()
        && upgrade.split(',').any(|offer| offer.trim().eq_ignore_ascii_case("websocket"));
    let is_misleading = |name: &str| {
        // WSGI and CGI servers read `_` in a header's name as `-`.
        let dashed = name.replace('_', "-");
        OVERRIDES.contains(&&*dashed) || (dashed != name && READ_HEADERS.contains(&&*dashed))
    };
    if let Some((name, _)) = raw.headers.iter().find(|(name, _)| is_misleading(name)) {
        return Err(format!("the header {name}"));
    }
    request.shown.path = target::plain(raw.target)?;
    let query = request.shown.path.split_once('?').unwrap_or_default().1;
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
    if !["", "chunked"].contains(&header(raw, "transfer-encoding")?.to_lowercase().as_str()) {
        return Err("an unknown transfer encoding".into());
    }
    if let Some(unpacked) = unpack(&header(raw, "content-encoding")?, &request.body, MAX_BODY_BYTES)? {
        request.packing = if unpacked.has_one_reading { Packing::Packed } else { Packing::Ambiguous };
        request.body = unpacked.bytes;
    }
    let action =
        Some(header(raw, "soapaction")?.trim_matches('"').to_owned()).filter(|action| !action.is_empty());
    request.shown.action = action.clone();
    if request.body.is_empty() {
        return Ok(());
    }
    let Body { calls, content, format, action, unread } =
        parse(&header(raw, "content-type")?, action, &request.body)?;
    if calls.len() > MAX_BATCH_CALLS {
        return Err(format!("a batch of more than {MAX_BATCH_CALLS} calls"));
    }
    let mut values_left = MAX_VALUES;
    calls
        .iter()
        .map(|call| &call.params)
        .chain([&content])
        .try_for_each(|value| check_size(value, 0, &mut values_left))?;
    (request.shown.calls, request.shown.format) = (calls, format);
    request.shown.action = action.or(request.shown.action.take());
    (request.content, request.unread) = (content, unread);
    Ok(())
}

fn parse(content_type: &str, action: Option<String>, body: &[u8]) -> Result<Body, String> {
    let described = format!("a body of type {:?}", content_type.chars().take(50).collect::<String>());
    if content_type.is_empty() {
        // Some servers take it for a form.
        return form::unread(body, "a body of no type".into());
    }
    let media = media_type(content_type).ok_or(&described)?;
    let is = |name: &str| media.subtype() == name || media.suffix().is_some_and(|suffix| suffix == name);
    let is_form = media.subtype() == mime::WWW_FORM_URLENCODED;
    let is_json = is("json") || media.subtype() == "json-rpc";
    // Some servers look for these words anywhere in the header.
    let names_other = |word: &str| content_type.to_lowercase().contains(word);
    match () {
        () if media.type_() == mime::MULTIPART => multipart::read(&media, action, body),
        () if !(is_form || is_json || is("xml")) => Ok(Body::unread(described)),
        () if (is_json && names_other("xml")) || (is("xml") && names_other("json") && !is("soap")) => {
            Err(described)
        }
        () if body.len() > MAX_PARSED_BYTES => Err("more than 4 MiB to parse".into()),
        () if is_form => form::read(&media, body),
        () if is_json => {
            if xml::charset(&media)?.is_some_and(|charset| {
                charset != encoding_rs::UTF_8 && !(charset.is_ascii_compatible() && body.is_ascii())
            }) {
                return Err(described);
            }
            let (calls, content) = json_rpc::calls(json::parse(body)?)?;
            Ok(Body { calls: unbundled(calls)?, content, ..Body::default() })
        }
        () => {
            let source = xml::decode_text(xml::charset(&media)?, body)?;
            match xml::parse(&source)? {
                document if document.root_element().tag_name().name() == "methodCall" => {
                    Ok(Body { calls: unbundled(vec![xml_rpc::parse_call(&document)?])?, ..Body::default() })
                }
                document => soap::read(&document, &media, action),
            }
        }
    }
}

fn unbundled(calls: Vec<RpcCall>) -> Result<Vec<RpcCall>, String> {
    Ok(calls.into_iter().map(json_rpc::unbundle).collect::<Result<Vec<_>, _>>()?.concat())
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
