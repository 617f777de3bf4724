//! XML-RPC as JSON values. Servers are lax and each in its own way, so this takes only the
//! specification's exact shape.

use deskgate_api::RpcCall;
use roxmltree::{Document, Node};
use serde_json::{Map, Value};

const MAX_DEPTH: i32 = 100;

pub fn parse_call(bytes: &[u8]) -> Result<RpcCall, String> {
    let document = document(bytes)?;
    let root = expect(document.root_element(), "methodCall")?;
    let (name, params) = match *elements(root)?.as_slice() {
        [name] => (name, Vec::new()),
        [name, list] => (name, params(list)?),
        _ => return Err(unexpected(root)),
    };
    Ok(RpcCall { method: text(expect(name, "methodName")?)?, params: Value::Array(params) })
}

/// Gives the answer in JSON-RPC's form: `{"result": …}` or `{"error": …}`.
pub fn parse_answer(bytes: &[u8]) -> Result<Value, String> {
    let document = document(bytes)?;
    let content = only_child(expect(document.root_element(), "methodResponse")?)?;
    Ok(match content.has_tag_name("fault") {
        true => serde_json::json!({"error": value(only_child(content)?)?}),
        false => serde_json::json!({"result": params(content)?.pop()}),
    })
}

fn document(bytes: &[u8]) -> Result<Document<'_>, String> {
    let source = str::from_utf8(bytes).map_err(|_| "XML that is not UTF-8")?;
    let body = match source.strip_prefix("<?xml").and_then(|rest| rest.split_once("?>")) {
        Some((declaration, body)) => {
            let declaration = declaration.to_lowercase().replace([' ', '"', '\''], "");
            if !["version=1.0", "version=1.0encoding=utf-8"].contains(&declaration.as_str()) {
                return Err("an XML declaration other than version 1.0 in UTF-8".into());
            }
            body
        }
        None => source,
    };
    // The depth is checked first, since the parser recurses.
    let mut depth = 0;
    for tag in body.split('<').skip(1).map(|rest| rest.split('>').next().unwrap_or_default()) {
        depth += if tag.starts_with('/') { -1 } else { i32::from(!tag.ends_with('/')) };
        if tag.starts_with(['!', '?']) || tag.contains('=') {
            return Err("XML with a comment, attribute, CDATA section or instruction".into());
        } else if depth > MAX_DEPTH {
            return Err(format!("XML nested more than {MAX_DEPTH} deep"));
        }
    }
    Document::parse(source).map_err(|error| format!("XML: {error}"))
}

fn unexpected(node: Node) -> String {
    format!("XML-RPC does not allow this <{:.50}>", node.tag_name().name())
}

fn expect<'a, 'b>(node: Node<'a, 'b>, name: &str) -> Result<Node<'a, 'b>, String> {
    if node.has_tag_name(name) { Ok(node) } else { Err(unexpected(node)) }
}

fn elements<'a, 'b>(node: Node<'a, 'b>) -> Result<Vec<Node<'a, 'b>>, String> {
    let has_text =
        node.children().any(|child| child.is_text() && !child.text().unwrap_or_default().trim().is_empty());
    if has_text { Err(unexpected(node)) } else { Ok(node.children().filter(Node::is_element).collect()) }
}

fn only_child<'a, 'b>(node: Node<'a, 'b>) -> Result<Node<'a, 'b>, String> {
    match *elements(node)?.as_slice() {
        [child] => Ok(child),
        _ => Err(unexpected(node)),
    }
}

fn text(node: Node) -> Result<String, String> {
    node.children()
        .map(|child| child.text().filter(|_| child.is_text()).ok_or_else(|| unexpected(child)))
        .collect()
}

fn params(list: Node) -> Result<Vec<Value>, String> {
    elements(expect(list, "params")?)?
        .into_iter()
        .map(|param| value(only_child(expect(param, "param")?)?))
        .collect()
}

fn value(node: Node) -> Result<Value, String> {
    if let Ok(plain) = text(expect(node, "value")?) {
        return Ok(plain.into());
    }
    let typed = only_child(node)?;
    Ok(match typed.tag_name().name() {
        "string" | "dateTime.iso8601" | "base64" => text(typed)?.into(),
        "int" | "i4" | "i8" => text(typed)?.parse::<i64>().map_err(|_| unexpected(typed))?.into(),
        "double" => text(typed)?
            .parse()
            .ok()
            .and_then(serde_json::Number::from_f64)
            .ok_or_else(|| unexpected(typed))?
            .into(),
        "boolean" if ["0", "1"].contains(&text(typed)?.as_str()) => (text(typed)? == "1").into(),
        "nil" if !typed.has_children() => Value::Null,
        "array" => {
            elements(expect(only_child(typed)?, "data")?)?.into_iter().map(value).collect::<Result<_, _>>()?
        }
        "struct" => members(typed)?.into(),
        _ => return Err(unexpected(typed)),
    })
}

fn members(node: Node) -> Result<Map<String, Value>, String> {
    let mut members = Map::new();
    for member in elements(node)? {
        let [name, content] = *elements(expect(member, "member")?)?.as_slice() else {
            return Err(unexpected(member));
        };
        if members.insert(text(expect(name, "name")?)?, value(content)?).is_some() {
            return Err("an XML-RPC member stands twice".into());
        }
    }
    Ok(members)
}
