use std::io::Write;

use deskgate_api::Verdict::{self, Allow, Deny, Hold};
use deskgate_gate::wire::{self, Decoded, RawRequest, Redactor, WireJudgement};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{DEMO_PROFILE, parse, seeded};

pub const JSON: (&str, &str) = ("content-type", "application/json");
const XML: (&str, &str) = ("content-type", "text/xml");
const READ: &str = r#"{"id":1,"method":"model.stock.shipment.in.read","params":[[1],["number"],{}]}"#;

pub fn request(target: &str, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Decoded {
    let headers = headers.iter().map(|(name, value)| (*name, value.as_bytes())).collect();
    wire::decode(RawRequest { method: "POST", target, headers, body: body.into() })
}

fn verdict(request: &Decoded) -> Verdict {
    wire::judge(parse(DEMO_PROFILE).wire.as_ref(), request).verdict
}

pub fn call(method: &str, params: Value) -> WireJudgement {
    let body = json!({"id": 1, "method": format!("model.stock.shipment.in.{method}"), "params": params});
    wire::judge(parse(DEMO_PROFILE).wire.as_ref(), &request("/demo/", &[JSON], body.to_string()))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn xml_call(method: &str, param: &str) -> String {
    let params = format!(
        "<param><value><array><data><value><int>1</int></value></data></array></value></param><param>{param}</param>"
    );
    format!(
        "<?xml version='1.0'?>\n<methodCall><methodName>{method}</methodName><params>{params}<param><value><struct/></value></param></params></methodCall>"
    )
}

#[test]
fn a_write_passes_only_with_its_listed_fields() {
    let free = json!({"reference": "x", "incoming_moves": [["write", [7], {"quantity": 96}]]});
    assert_eq!(call("write", json!([[1], free, {"any": "context"}])).verdict, Allow);
    for params in [
        json!([[1], {"state": "received"}, {}]),
        json!([[1], {"reference": "x"}, [1], {"state": "received"}, {}]),
        json!([[1], {"incoming_moves": [["write", [7], {"state": "done"}]]}, {}]),
        json!([[1], {"incoming_moves": [["delete", [7]]]}, {}]),
        json!([[1], {"incoming_moves": [["create", [{"quantity": 1}]]]}, {}]),
        json!([[1], {"incoming_moves": []}, {}]),
        json!([[1], {"incoming_moves.write.quantity": 1}, {}]),
        json!([[1], {"reference": {"state": "received"}}, {}]),
        json!([[1], {"state": {}}, {}]),
        json!([["1"], {"reference": "x"}, {}]),
    ] {
        assert_eq!(call("write", params.clone()).verdict, Hold, "{params}");
    }
    assert_eq!(
        [
            call("receive", json!([[1], {}])).verdict,
            call("import_data", json!([])).verdict,
            call("READ", json!([])).verdict
        ],
        [Hold; 3]
    );
}

#[test]
fn gzip_batches_and_xml_rpc_are_read() {
    let receive = READ.replace(".read", ".receive");
    let zipped = |bytes| verdict(&request("/demo/", &[JSON, ("content-encoding", "GZIP")], bytes));
    assert_eq!(zipped([gzip(&READ.as_bytes()[..9]), gzip(&READ.as_bytes()[9..])].concat()), Allow);
    assert_eq!(zipped(gzip(receive.as_bytes())), Hold);
    assert_eq!(verdict(&request("/demo/", &[JSON], format!("[{READ},{READ}]"))), Allow);
    assert_eq!(verdict(&request("/demo/", &[JSON], format!("[{READ},{receive}]"))), Hold);

    let bundle = |method| {
        json!({"method": "system.multicall", "params": [[{"methodName": method, "params": []}]]}).to_string()
    };
    assert_eq!(verdict(&request("/demo/", &[JSON], bundle("model.a.read"))), Allow);
    assert_eq!(verdict(&request("/demo/", &[JSON], bundle("model.a.delete"))), Hold);

    let write = |field| {
        xml_call(
            "model.stock.shipment.in.write",
            &format!("<value><struct><member><name>{field}</name><value>x</value></member></struct></value>"),
        )
    };
    assert_eq!(verdict(&request("/demo/", &[XML], write("r&#101;ference"))), Allow);
    assert_eq!(verdict(&request("/demo/", &[XML], write("st&#97;te"))), Hold);
}

#[test]
fn other_xml_does_not_pass_for_an_rpc_method() {
    let wrapped =
        xml_call("model.stock.shipment.in.receive", "<value/>").replace("methodCall", "model.a.read");
    for body in [wrapped, "<model.a.read/>".into()] {
        assert_eq!(verdict(&request("/demo/", &[XML], body)), Hold);
    }
}

#[test]
fn a_content_type_is_read_in_any_case_and_spacing() {
    for spelling in ["Application/JSON;charset=UTF-8", "application/json ; charset=\"utf-8\"", "text/json"] {
        assert_eq!(verdict(&request("/demo/", &[("content-type", spelling)], READ)), Allow, "{spelling}");
    }
}

#[test]
fn what_has_two_readings_never_passes_even_where_everything_else_does() {
    let open = parse("image = 'x'\n[wire]\ndefault = 'allow'").wire;
    let xml = |param: &str| request("/demo/", &[XML], xml_call("model.a.read", param));
    let member = "<member><name>a</name><value/></member>";
    let doubtful = [
        request("/demo/", &[JSON], READ.replace("\"id\":1", r#""m\u0065thod":"x""#)),
        request("/demo/", &[JSON], READ.replace("\"id\":1", r#""Method":"x""#)),
        request("/demo/", &[JSON], READ.replace("{}", r#"{"a":1,"a":2}"#)),
        request("/demo/", &[JSON], READ.replace("\"id\"", "\"__class__\"")),
        request("/demo/", &[JSON], READ.repeat(2)),
        request("/demo/", &[JSON], "[".repeat(100_000)),
        request("/demo/", &[JSON], format!("[{}]", [READ; 101].join(","))),
        request("/demo/", &[JSON, XML], READ),
        request("/demo/", &[], READ),
        request("/demo/", &[("content-type", "application/json; charset=utf-16")], READ),
        request("/demo/", &[("content-type", "application/json; charset=utf-8; charset=utf-16")], READ),
        request("/demo/", &[("content-type", "application/json; as=xml")], READ),
        request("/demo/", &[("content-type", "application/json+xml")], READ),
        request("/demo/", &[("content-type", "application/json, text/xml")], READ),
        request("/demo/", &[("content-type", "application/x-www-form-urlencoded")], "a=1&a=2"),
        request("/demo/", &[JSON, ("content-encoding", "br")], READ),
        request("/demo/", &[JSON, ("content_encoding", "gzip")], gzip(READ.as_bytes())),
        request("/demo/", &[JSON, ("content-encoding", "gzip")], gzip(&vec![b' '; 5 << 20])),
        request("/demo/", &[JSON, ("x-http-method-override", "DELETE")], READ),
        request("/demo/bus/../", &[JSON], READ),
        request("/demo%2f", &[JSON], READ),
        request("//demo/", &[JSON], READ),
        xml("<value>a<!-- -->b</value>"),
        xml("<value>a<int>1</int></value>"),
        xml(&format!("<value><struct>{member}{member}</struct></value>")),
        xml(&"<value>".repeat(100_000)),
    ];
    for (index, request) in doubtful.iter().enumerate() {
        // What is too long to show cannot be approved either.
        let expected = if request.body.len() > 256 << 10 { Deny } else { Hold };
        assert_eq!(wire::judge(open.as_ref(), request).verdict, expected, "case {index}");
    }
    for plain in [request("/demo/", &[JSON], READ), xml("<value>a</value>")] {
        assert_eq!(wire::judge(open.as_ref(), &plain).verdict, Allow);
    }
}

#[test]
fn rules_match_on_http_method_path_and_arguments() {
    let profile = parse(
        "image = 'x'\negress = { host = 'a', ports = [{ port = 1, protocol = 'http' }] }\n[wire]\ndefault = 'hold'\nrules = [
        { name = 'a', verdict = 'deny', sets = ['state', '*.state'] },
        { name = 'b', verdict = 'allow', method = 'execute', when = { '/1' = 'read' } },
        { name = 'c', verdict = 'allow', http_method = 'post', path = '/notes/*', only_sets = { text = '' } },
        { name = 'd', verdict = 'allow', http_method = 'GET' }]",
    );
    let verdict = |path, body: Value| {
        wire::judge(profile.wire.as_ref(), &request(path, &[JSON], body.to_string())).verdict
    };
    assert_eq!(verdict("/", json!({"method": "execute", "params": ["order", "read"]})), Allow);
    assert_eq!(verdict("/", json!({"method": "execute", "params": ["order", "unlink"]})), Hold);
    assert_eq!(verdict("/notes/1", json!({"text": "a"})), Allow);
    assert_eq!(verdict("/notes/1", json!({"text": "a", "owner": 2})), Hold);
    assert_eq!(verdict("/notes/1", json!({"line": {"State": "done"}})), Deny);
}

#[test]
fn secrets_and_passwords_are_not_shown() {
    let secrets = ["s3cr&t".to_owned()];
    let shown = |headers, body: &str| {
        serde_json::to_string(&Redactor::new(secrets.iter()).request(request("/", headers, body).shown))
            .unwrap()
    };
    let rpc = shown(
        &[JSON],
        r#"{"method":"m","params":["a s3cr\u0026t", {"new_password":"hunter2","kept":"visible"}]}"#,
    );
    assert!(!rpc.contains("s3cr") && !rpc.contains("hunter2") && rpc.contains("visible"), "{rpc}");
    for (path, masked) in [
        ("/pay?amount=1000&key=s3cr%26t", "/pay?amount=1000&key=••••••"),
        ("/pay?amount=1000&pass%77ord=hunter2", "/pay?amount=1000&password=••••••"),
        ("/pay?amount=1000&x=password", "/pay?amount=1000&x=password"),
    ] {
        let (redactor, request) = (Redactor::new(secrets.iter()), request(path, &[], "").shown);
        assert!(redactor.shows_whole(&request));
        assert_eq!(redactor.request(request).path, masked);
    }
    assert!(!shown(&[], "key=s3cr%26t").contains("s3cr"));
    assert!(
        !Redactor::new(secrets.iter())
            .shows_whole(&request("/", &[], "<Password>a</Password><Sum>9</Sum>").shown)
    );
}

#[test]
fn a_secret_with_letters_outside_ascii_hides_only_itself() {
    for secret in ["пароль-тайна", "Grüße aus Köln"] {
        let secrets = [secret.to_owned()];
        let body =
            |body: String| Redactor::new(secrets.iter()).request(request("/", &[], body).shown).body.unwrap();
        assert_eq!(body("<Sum>9</Sum>".into()), "<Sum>9</Sum>");
        assert!(body(format!("<Key>{secret}</Key>")).starts_with("(not shown"));
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn no_damage_makes_a_posting_pass(is_xml: bool, damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..3)) {
        let method = "model.stock.shipment.in.receive";
        let mut body = if is_xml { xml_call(method, "<value/>") } else { READ.replace(".read", ".receive") }.into_bytes();
        damage.into_iter().for_each(|(index, byte)| *index.get_mut(&mut body) = byte);
        prop_assert_eq!(verdict(&request("/demo/", &[if is_xml { XML } else { JSON }], body)), Hold);
    }
}
