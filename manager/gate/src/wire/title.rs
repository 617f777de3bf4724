//! A held request in plain words. They come from the name of the call, which is what the ERP acts on.

use deskgate_api::WireRequest;

/// Parts of a method's name that say how it is called, and not what it does.
const FILLERS: [&str; 9] = ["model", "wizard", "api", "rpc", "do", "action", "button", "request", "bapi"];
/// These carry the real call in their parameters.
const CARRIERS: [&str; 5] = ["execute", "execute kw", "call", "call kw", "invoke"];
const MAX_NAMED_CALLS: usize = 3;

/// `PostGoodsReceipt` and `post_goods_receipt` both give `post goods receipt`.
fn words(name: &str) -> String {
    let (mut spaced, mut last) = (String::new(), ' ');
    for c in name.chars().take(200) {
        if c.is_uppercase() && last.is_lowercase() {
            spaced.push(' ');
        }
        spaced.extend(if "_-".contains(c) { ' ' } else { c }.to_lowercase());
        last = c;
    }
    Vec::from_iter(spaced.split_whitespace().filter(|word| !FILLERS.contains(word))).join(" ")
}

/// What a call does, and to which kind of thing if its name says so.
fn of_call(method: &str) -> Option<(String, String)> {
    let mut parts = Vec::from_iter(method.split(['.', '/', ':']).map(words).filter(|part| !part.is_empty()));
    parts.dedup();
    let verb = parts.pop().filter(|verb| !CARRIERS.contains(&verb.as_str()))?;
    Some((if verb == "write" { "change".into() } else { verb }, parts.join(" ")))
}

/// `about` names the request's records, such as `shipment IN-1041`, or is empty.
pub fn of(request: &WireRequest, about: &str) -> String {
    let (path, concerning) = (request.path.split('?').next().unwrap_or_default(), format!(" for {about}"));
    let concerning = if about.is_empty() { "" } else { &concerning };
    let calls: Option<Vec<_>> = request.calls.iter().map(|call| of_call(&call.method)).collect();
    let title = match calls.as_deref() {
        Some([(verb, _)]) if !about.is_empty() && !verb.contains(' ') => format!("{verb} {about}"),
        Some(calls @ [_, ..]) if calls.len() <= MAX_NAMED_CALLS => {
            let named = calls.iter().map(|(verb, thing)| format!("{verb} {thing}").trim_end().to_owned());
            Vec::from_iter(named).join(", then ") + concerning
        }
        _ if request.calls.len() > 1 => format!("make {} calls to the ERP{concerning}", request.calls.len()),
        _ if request.calls.len() == 1 => format!("call {:.100} in the ERP{concerning}", request.headline()),
        _ => match request.method.as_str() {
            "GET" | "HEAD" => format!("open {path:.200}{concerning}"),
            "DELETE" => format!("delete {path:.200}{concerning}"),
            "PUT" | "PATCH" => format!("change {path:.200}{concerning}"),
            "POST" => format!("submit data to {path:.200}{concerning}"),
            other => format!("send {other:.20} to {path:.200}{concerning}"),
        },
    };
    let mut letters = title.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use deskgate_api::RpcCall;

    use super::*;

    #[test]
    fn a_title_says_what_the_call_does_in_any_protocol() {
        for (calls, about, title) in [
            (&["model.stock.shipment.in.receive"][..], "shipment IN-1041", "Receive shipment IN-1041"),
            (&["model.stock.shipment.in.write"], "2 records", "Change 2 records"),
            (&["model.party.party.create"], "", "Create party"),
            (&["PostGoodsReceiptRequest"], "order 7", "Post goods receipt for order 7"),
            (&["BAPI_GOODSMVT_CREATE"], "", "Goodsmvt create"),
            (&["execute_kw"], "", "Call execute_kw in the ERP"),
            (&["order.save", "order.confirm"], "", "Save order, then confirm order"),
            (&["a", "b", "c", "d"], "", "Make 4 calls to the ERP"),
            (&[], "", "Submit data to /orders/7"),
        ] {
            let calls =
                calls.iter().map(|method| RpcCall { method: (*method).into(), params: ().into() }).collect();
            let request = WireRequest {
                method: "POST".into(),
                path: "/orders/7?x=1".into(),
                calls,
                ..Default::default()
            };
            assert_eq!(of(&request, about), title);
        }
    }
}
