//! XML-RPC as JSON values. Servers are lax and each in its own way, so this takes only the
//! specification's exact shape.

use deskgate_api::RpcCall;
use roxmltree::{Document, Node};
use serde_json::{Map, Value};

pub fn parse_call(document: &Document) -> Result<RpcCall, String> {
    check_plain(document)?;
    let root = expect(document.root_element(), "methodCall")?;
    let (name, params) = match *elements(root)?.as_slice() {
        [name] => (name, Vec::new()),
        [name, list] => (name, params(list)?),
        _ => return Err(unexpected(root)),
    };
    Ok(RpcCall { method: text(expect(name, "methodName")?)?, params: Value::Array(params) })
}

/// Gives the answer in JSON-RPC's form: `{"result": …}` or `{"error": …}`.
pub fn parse_answer(document: &Document) -> Result<Value, String> {
    check_plain(document)?;
    let content = only_child(expect(document.root_element(), "methodResponse")?)?;
    Ok(match content.has_tag_name("fault") {
        true => serde_json::json!({"error": value(only_child(content)?)?}),
        false => serde_json::json!({"result": params(content)?.pop()}),
    })
}

fn check_plain(document: &Document) -> Result<(), String> {
    let is_extra = |node: Node| {
        node.is_comment() || node.is_pi() || node.attributes().len() + node.namespaces().len() > 0
    };
    match document.descendants().any(is_extra) || document.input_text().contains("<![CDATA[") {
        true => Err("XML-RPC with a comment, attribute, CDATA section or instruction".into()),
        false => Ok(()),
    }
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
