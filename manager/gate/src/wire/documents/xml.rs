//! XML as values: an element by its local name, an attribute as `@name`.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use mime::Mime;
use quick_xml::events::Event;
use roxmltree::{Attribute, Document, Node, ParsingOptions};
use serde_json::{Map, Value};

use super::body::{TEXT_KEY, add_field};

const MAX_DEPTH: usize = 100;
const MAX_NODES: u32 = 500_000;
/// The parser compares each of an element's attributes with the others.
const MAX_ATTRIBUTES: usize = 200;
/// The parser copies all namespaces in scope for each element that declares one.
const MAX_BINDINGS: usize = 1_000_000;
/// Attributes and types from these say how a value is written, and are no value themselves.
const NOTATIONS: [&str; 3] = [
    "http://www.w3.org/2001/XMLSchema",
    "http://schemas.xmlsoap.org/soap/",
    "http://www.w3.org/2003/05/soap-",
];
const INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";

fn encoding(label: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| format!("the character set {label:.50}"))
}

pub fn charset(media: &Mime) -> Result<Option<&'static Encoding>, String> {
    media.get_param(mime::CHARSET).map(|label| encoding(label.as_str())).transpose()
}

fn declared(source: &str) -> Result<Option<&'static Encoding>, String> {
    let Ok(Event::Decl(declaration)) = quick_xml::Reader::from_str(source).read_event() else {
        return Ok(None);
    };
    let label = declaration.encoding().transpose().map_err(|error| format!("XML: {error}"))?;
    label.map(|label| encoding(&String::from_utf8_lossy(&label))).transpose()
}

/// Servers differ on whether the header or the document says how it is encoded, so both must give the same text.
pub fn decode_text<'a>(
    in_header: Option<&'static Encoding>,
    bytes: &'a [u8],
) -> Result<Cow<'a, str>, String> {
    let (by_mark, bytes) =
        Encoding::for_bom(bytes).map_or((None, bytes), |(found, length)| (Some(found), &bytes[length..]));
    let is_utf16 = |encoding| encoding == UTF_16LE || encoding == UTF_16BE;
    let in_ascii = declared(&String::from_utf8_lossy(&bytes[..bytes.len().min(200)]))?;
    let used = by_mark.or(in_header).or(in_ascii.filter(|named| !is_utf16(*named))).unwrap_or(UTF_8);
    let read_as =
        |encoding: &'static Encoding| encoding.decode_without_bom_handling_and_without_replacement(bytes);
    let text = read_as(used).ok_or_else(|| format!("XML that is not {}", used.name()))?;
    // .NET often declares UTF-16 for what it sends as UTF-8, and no server can make a document of that.
    let mut others =
        in_header.into_iter().chain(declared(&text)?).filter(|other| *other != used && !is_utf16(*other));
    if others.any(|other| read_as(other).is_some_and(|reading| reading != text)) {
        return Err("XML whose header and declaration name different character sets".into());
    }
    Ok(text)
}

/// A document type is refused, since its entities and defaults would change the values.
pub fn parse(source: &str) -> Result<Document<'_>, String> {
    // The limits are checked first, since the parser recurses.
    let (mut reader, mut scopes, mut bindings) = (quick_xml::Reader::from_str(source), vec![0], 0);
    loop {
        match reader.read_event().map_err(|error| format!("XML: {error}"))? {
            ref event @ (Event::Start(ref tag) | Event::Empty(ref tag)) => {
                let names: Vec<_> = tag
                    .attributes()
                    .with_checks(false)
                    .map_while(Result::ok)
                    .take(MAX_ATTRIBUTES + 1)
                    .map(|attribute| attribute.key)
                    .collect();
                let declared = names.iter().filter(|name| name.as_namespace_binding().is_some()).count();
                let in_scope = scopes.last().unwrap_or(&0) + declared;
                bindings += declared * in_scope;
                scopes.extend(matches!(event, Event::Start(_)).then_some(in_scope));
                if names.len() > MAX_ATTRIBUTES || in_scope > MAX_ATTRIBUTES || bindings > MAX_BINDINGS {
                    return Err("XML with too many attributes or namespaces".into());
                } else if scopes.len() > MAX_DEPTH {
                    return Err(format!("XML nested more than {MAX_DEPTH} deep"));
                }
            }
            Event::End(_) => _ = scopes.pop(),
            Event::DocType(_) => return Err("XML with a document type".into()),
            Event::Eof => break,
            _ => {}
        }
    }
    let options = ParsingOptions { nodes_limit: MAX_NODES, ..ParsingOptions::default() };
    Document::parse_with_options(source, options).map_err(|error| format!("XML: {error}"))
}

/// Some servers read only the first piece of a text that a comment or a CDATA section interrupts.
fn is_in_pieces(element: Node) -> bool {
    let source = &element.document().input_text()[element.range()];
    let has_text_beside_cdata = source.split_once("<![CDATA[").is_some_and(|(before, rest)| {
        let after = rest.split_once("]]>").unwrap_or_default().1;
        !before.trim_end().ends_with('>') || !after.trim_start().starts_with("</")
    });
    element.children().count() > 1 || has_text_beside_cdata
}

pub fn value(element: Node) -> Result<Value, String> {
    let mut fields = Map::new();
    let is_notation = |namespace: &str| NOTATIONS.iter().any(|known| namespace.starts_with(known));
    // A type of the application's own may decide what the call does.
    let is_value = |attribute: &Attribute| match (attribute.namespace(), attribute.name()) {
        (Some(INSTANCE), "type") => !element
            .lookup_namespace_uri(attribute.value().split_once(':').map(|(prefix, _)| prefix))
            .is_some_and(is_notation),
        (namespace, _) => !namespace.is_some_and(is_notation),
    };
    for attribute in element.attributes().filter(is_value) {
        add_field(&mut fields, format!("@{}", attribute.name()), attribute.value().into());
    }
    let text: String = element.children().filter(Node::is_text).filter_map(|piece| piece.text()).collect();
    let has_elements = element.first_element_child().is_some();
    if !text.trim().is_empty() && (has_elements || is_in_pieces(element)) {
        return Err(format!("the text of <{:.50}> is in several pieces", element.tag_name().name()));
    }
    if element.attribute((INSTANCE, "nil")).is_some_and(|nil| !["false", "0"].contains(&nil))
        && (has_elements || !text.is_empty())
    {
        return Err(format!("<{:.50}> is nil, yet has a value", element.tag_name().name()));
    }
    for child in element.children().filter(Node::is_element) {
        add_field(&mut fields, child.tag_name().name().to_owned(), value(child)?);
    }
    if fields.is_empty() {
        return Ok(text.into());
    } else if !text.trim().is_empty() {
        fields.insert(TEXT_KEY.into(), text.into());
    }
    Ok(fields.into())
}
