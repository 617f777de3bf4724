//! SOAP 1.1 and 1.2, and XML without an envelope. A call is named by its element.

use deskgate_api::{BodyFormat, RpcCall};
use mime::Mime;
use roxmltree::{Document, Node};
use serde_json::{Value, json};

use super::body::{Body, TEXT_KEY, add_field};
use super::xml;

const ENVELOPES: [&str; 2] =
    ["http://schemas.xmlsoap.org/soap/envelope/", "http://www.w3.org/2003/05/soap-envelope"];

fn elements<'a, 'b>(parent: Node<'a, 'b>) -> Vec<Node<'a, 'b>> {
    parent.children().filter(Node::is_element).collect()
}

fn is_soap(node: Node, name: &str) -> bool {
    ENVELOPES.iter().any(|namespace| node.has_tag_name((*namespace, name)))
}

/// The header, if there is one, and the body.
fn open<'a, 'b>(envelope: Node<'a, 'b>) -> Result<(Option<Node<'a, 'b>>, Node<'a, 'b>), String> {
    // A second body could be the one that the server finds.
    let bodies = envelope.descendants().filter(|node| is_soap(*node, "Body")).count();
    match elements(envelope)[..] {
        [body] if is_soap(body, "Body") && bodies == 1 => Ok((None, body)),
        [header, body] if is_soap(header, "Header") && is_soap(body, "Body") && bodies == 1 => {
            Ok((Some(header), body))
        }
        _ => Err("a SOAP envelope that is not one header and one body".into()),
    }
}

fn call(element: Node) -> Result<RpcCall, String> {
    let params = match xml::value(element)? {
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => json!({TEXT_KEY: text}),
        fields => fields,
    };
    Ok(RpcCall { method: element.tag_name().name().to_owned(), params })
}

/// `action` is what the SOAPAction header says.
pub fn read(document: &Document, media: &Mime, action: Option<String>) -> Result<Body, String> {
    let root = document.root_element();
    // Python's XML-RPC server finds its method under any root.
    if root.descendants().any(|node| node.tag_name().name() == "methodName") {
        return Err("XML-RPC inside other XML".into());
    }
    if root.tag_name().name() != "Envelope" {
        return Ok(Body {
            calls: vec![call(root)?],
            format: Some(BodyFormat::Xml),
            action,
            ..Body::default()
        });
    }
    let (header, body) = open(root)?;
    let addressed = header.into_iter().flat_map(elements).filter(|entry| entry.tag_name().name() == "Action");
    let addressed =
        addressed.map(|entry| xml::value(entry).map(|_| entry.text().unwrap_or_default().trim().to_owned()));
    let mut actions = addressed.collect::<Result<Vec<_>, _>>()?;
    actions.extend(action.into_iter().chain(media.get_param("action").map(|given| given.to_string())));
    actions.retain(|action| !action.is_empty());
    actions.dedup();
    if actions.len() > 1 {
        return Err("a SOAP call that names two actions".into());
    }

    let (mut calls, mut unread) = (Vec::<RpcCall>::new(), None);
    for element in elements(body) {
        // The old encoding puts values beside the call, which refers to them.
        match calls
            .last_mut()
            .filter(|_| element.tag_name().name() == "multiRef")
            .map(|call| &mut call.params)
        {
            Some(Value::Object(fields)) => add_field(fields, "multiRef".into(), xml::value(element)?),
            _ => calls.push(call(element)?),
        }
    }
    let refers = |node: Node| {
        node.attributes().any(|attribute| {
            (attribute.name() == "href" && attribute.value().starts_with('#'))
                || (attribute.name().eq_ignore_ascii_case("ref") && attribute.namespace().is_some())
        })
    };
    if body.descendants().any(refers) {
        unread = Some("SOAP whose values refer to each other".into());
    }
    if calls.is_empty() {
        calls.push(RpcCall { method: "Body".into(), params: json!({}) });
    }
    Ok(Body { calls, format: Some(BodyFormat::Soap), action: actions.pop(), unread, ..Body::default() })
}

/// The operation that an action such as `http://erp.example/Orders/Post` ends in.
pub fn operation(action: &str) -> &str {
    action.rsplit(['/', '#', ':']).next().unwrap_or_default()
}

/// Whether a server that goes by the action and one that goes by the element do the same.
pub fn names_the_same(action: &str, element: &str) -> bool {
    let stem = |name: &str| name.to_lowercase().trim_end_matches("request").trim_end_matches('_').to_owned();
    stem(operation(action)) == stem(element)
}

/// An answer in JSON-RPC's form, or `None` if it is no envelope.
pub fn answer(document: &Document) -> Option<Value> {
    let (_, body) = open(document.root_element()).ok()?;
    let Some(first) = body.first_element_child() else { return Some(json!({"result": ""})) };
    let content = xml::value(first).ok()?;
    Some(if is_soap(first, "Fault") { json!({"error": content}) } else { json!({"result": content}) })
}

/// Whether a fault lays the blame on the request. Any other may come from a proxy that gave up waiting.
pub fn blames_the_sender(fault: &Value) -> bool {
    let code = fault["faultcode"].as_str().or(fault["Code"]["Value"].as_str()).unwrap_or_default();
    ["Client", "Sender"].contains(&operation(code).split('.').next().unwrap_or_default())
}
