//! Finds the calls in a JSON-RPC request, and in the `system.multicall` that XML-RPC shares with it.

use deskgate_api::RpcCall;
use serde_json::Value;

/// The calls of a JSON-RPC request or batch, or else the plain content.
pub fn calls(body: Value) -> Result<(Vec<RpcCall>, Value), String> {
    let names_method = |item: &Value| {
        item.as_object().is_some_and(|members| members.keys().any(|key| key.eq_ignore_ascii_case("method")))
    };
    let items = match body {
        Value::Array(items) if items.iter().any(names_method) => items,
        single if names_method(&single) => vec![single],
        content => return Ok((Vec::new(), content)),
    };
    let calls =
        items.into_iter().map(|item| call(item, "method", &["id", "jsonrpc"])).collect::<Result<_, _>>()?;
    Ok((calls, Value::Null))
}

fn call(item: Value, method_key: &str, harmless_keys: &[&str]) -> Result<RpcCall, String> {
    let odd = || "a call with other members than RPC defines".to_owned();
    let Value::Object(mut members) = item else { return Err(odd()) };
    let (method, params) = (members.remove(method_key), members.remove("params").unwrap_or_default());
    match method {
        Some(Value::String(method)) if members.keys().all(|key| harmless_keys.contains(&key.as_str())) => {
            Ok(RpcCall { method, params })
        }
        _ => Err(odd()),
    }
}

/// The calls inside `system.multicall`, or else the call itself.
pub fn unbundle(bundle: RpcCall) -> Result<Vec<RpcCall>, String> {
    let is_plain =
        |call: &RpcCall| call.method.len() <= 200 && call.method.bytes().all(|byte| byte.is_ascii_graphic());
    let is_bundle = |call: &RpcCall| call.method.eq_ignore_ascii_case("system.multicall");
    let calls = match bundle.params.as_array().map(Vec::as_slice) {
        Some([Value::Array(items)]) if is_bundle(&bundle) => {
            items.iter().map(|item| call(item.clone(), "methodName", &[])).collect::<Result<_, _>>()?
        }
        _ => vec![bundle],
    };
    if calls.iter().all(|call| is_plain(call) && !is_bundle(call)) {
        Ok(calls)
    } else {
        Err("an odd method name or a nested batch".into())
    }
}
