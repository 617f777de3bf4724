//! Uploads, and SOAP with attachments. Servers mend a damaged body each in their own way, so only a
//! well-formed one is read. A file counts by its name, size and hash.

use deskgate_api::BodyFormat;
use encoding_rs::Encoding;
use mime::Mime;
use serde_json::{Map, Value, json};

use super::body::{Body, add_field};
use super::{form, soap, xml};
use crate::wire::media_type::media_type;

const MAX_PARTS: usize = 10_000;
const MAX_PART_HEADERS: usize = 16;
const MAX_FIELD_BYTES: usize = 4 << 20;
const DAMAGED: &str = "a multipart body that is not well-formed";

struct Part<'a> {
    /// Names are in lower case, and none stands twice.
    headers: Map<String, Value>,
    content: &'a [u8],
}

impl Part<'_> {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    fn charset(&self) -> Result<Option<&'static Encoding>, String> {
        match self.header("content-type") {
            "" => Ok(None),
            given => xml::charset(&media_type(given).ok_or(DAMAGED)?),
        }
    }

    /// Delphi sends its fields so, and only some servers decode them.
    fn is_quoted_printable(&self) -> bool {
        self.header("content-transfer-encoding").eq_ignore_ascii_case("quoted-printable")
    }

    fn as_file(&self, name: &str) -> Value {
        json!({"name": name, "bytes": self.content.len(), "blake3": blake3::hash(self.content).to_string()})
    }
}

fn part(bytes: &[u8]) -> Option<Part<'_>> {
    let mut room = [httparse::EMPTY_HEADER; MAX_PART_HEADERS];
    let httparse::Status::Complete((length, given)) = httparse::parse_headers(bytes, &mut room).ok()? else {
        return None;
    };
    let head = &bytes[..length];
    let mut headers = Map::new();
    for header in given {
        headers.insert(header.name.to_lowercase(), form::text(None, header.value).into());
    }
    let part = Part { headers, content: &bytes[length..] };
    let is_plain =
        ["", "7bit", "8bit", "binary"].contains(&&*part.header("content-transfer-encoding").to_lowercase());
    let has_bare_newline = memchr::memchr_iter(b'\n', head).any(|at| !head[..at].ends_with(b"\r"));
    ((is_plain || part.is_quoted_printable()) && !has_bare_newline && part.headers.len() == given.len())
        .then_some(part)
}

/// The boundary may stand nowhere but between the parts.
fn parts<'a>(media: &Mime, body: &'a [u8]) -> Option<Vec<Part<'a>>> {
    let delimiter = format!("--{}", media.get_param(mime::BOUNDARY).filter(|text| *text != "")?);
    let starts: Vec<_> = memchr::memmem::find_iter(body, &delimiter).take(MAX_PARTS + 2).collect();
    let (preamble, end) = (&body[..*starts.first()?], &body[starts.last()? + delimiter.len()..]);
    if !preamble.trim_ascii().is_empty() || end.trim_ascii_end() != b"--" {
        return None;
    }
    let between = |[start, end]: &[usize; 2]| {
        body[start + delimiter.len()..*end].strip_prefix(b"\r\n")?.strip_suffix(b"\r\n")
    };
    starts.array_windows().map(|pair| part(between(pair)?)).collect()
}

/// A form part's name and its file's name, with or without quotes.
fn names(disposition: &str) -> Option<(String, Option<String>)> {
    let (kind, mut rest) = disposition.split_once(';')?;
    let mut given = Map::new();
    while let Some((key, after)) = rest.split_once('=') {
        let value;
        (value, rest) = match after.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').filter(|(value, _)| !value.ends_with('\\'))?,
            None => after.split_at(after.find(';').unwrap_or(after.len())),
        };
        rest = rest.strip_prefix(';').or(rest.is_empty().then_some(""))?;
        let key = key.trim().to_lowercase();
        let hides_a_name = value.to_lowercase().contains("name=");
        if hides_a_name
            || !["name", "filename", "filename*"].contains(&&*key)
            || given.insert(key, value.into()).is_some()
        {
            return None;
        }
    }
    let text = |key: &str| given.get(key)?.as_str().map(str::to_owned);
    let name = text("name").filter(|name| !name.contains(['\\', '"', '\'']) && name.trim() == name)?;
    let file = match (text("filename"), text("filename*")) {
        (Some(plain), Some(encoded)) if !encoded.ends_with(&format!("''{plain}")) => {
            Some(format!("{plain} or {encoded}"))
        }
        (plain, encoded) => plain.or(encoded),
    };
    (kind.eq_ignore_ascii_case("form-data") && rest.trim().is_empty()).then_some((name, file))
}

pub fn read(media: &Mime, action: Option<String>, body: &[u8]) -> Result<Body, String> {
    let parts = parts(media, body).ok_or(DAMAGED)?;
    let is_encoded = parts.iter().any(|part| part.is_quoted_printable() && part.content.contains(&b'='));
    let body = match media.subtype().as_str() {
        "form-data" => read_form(&parts),
        "related" => read_attached(media, action, &parts),
        // Such as a batch, whose parts are whole requests.
        other => Err(format!("a body of type multipart/{other:.50}")),
    }?;
    Ok(Body { unread: body.unread.or(is_encoded.then(|| "a part in quoted-printable".into())), ..body })
}

fn read_form(parts: &[Part]) -> Result<Body, String> {
    let (mut fields, mut bytes_left) = (Map::new(), MAX_FIELD_BYTES);
    for part in parts {
        let (name, file) = names(part.header("content-disposition")).ok_or(DAMAGED)?;
        // With an empty name for its file, a part is a field to some servers.
        let value = match file.filter(|file| !file.is_empty() || part.content.is_empty()) {
            Some(file) => part.as_file(&file),
            None => {
                bytes_left = bytes_left.checked_sub(part.content.len()).ok_or("more than 4 MiB to parse")?;
                let declared = part.charset()?;
                if declared.is_some_and(|declared| !declared.is_ascii_compatible()) {
                    return Err("a field in a character set that is not based on ASCII".into());
                }
                form::text(declared, part.content).into()
            }
        };
        add_field(&mut fields, name, value);
    }
    Ok(Body::of_fields(BodyFormat::Multipart, fields))
}

fn read_attached(media: &Mime, action: Option<String>, parts: &[Part]) -> Result<Body, String> {
    let (envelope, files) = parts.split_first().ok_or(DAMAGED)?;
    let id = envelope.header("content-id");
    if media.get_param("start").is_some_and(|start| start.as_str() != id)
        || files.iter().any(|file| file.header("content-id") == id)
        || envelope.content.len() > MAX_FIELD_BYTES
    {
        return Err("a multipart body whose first part is not plainly its envelope".into());
    }
    let source = xml::decode_text(envelope.charset()?, envelope.content)?;
    let mut body = soap::read(&xml::parse(&source)?, media, action)?;
    let Some(Value::Object(fields)) = body.calls.first_mut().map(|call| &mut call.params) else {
        return Err(DAMAGED.into());
    };
    files
        .iter()
        .for_each(|file| add_field(fields, "#attachment".into(), file.as_file(file.header("content-id"))));
    // An attachment can stand in for any element's text.
    body.unread = body.unread.or((!files.is_empty()).then(|| "SOAP with attachments".into()));
    Ok(body)
}
