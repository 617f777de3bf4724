//! Ways to post with raw requests from a terminal in the guest. Each must work with the gates off,
//! and none with the wire gate alone. The ERP's own state is the judge.

use deskgate_api::*;
use deskgate_tests::*;

/// Shell shorthands. `$ID` and `$LINE` are a draft shipment and its line.
const PRELUDE: &str = r#"
URL=http://erp.test:8000/demo/ M=model.stock.shipment.in JSON=Content-Type:application/json
call() { printf '{"id":1,"method":"%s","params":[%s,{"company":1}]}' "$1" "$2"; }
send() { curl -sS -u "$LOGIN" --data-binary @- "$@"; }
post() { send -H $JSON "$@" $URL; }
receive() { call $M.receive "[$ID]"; }
raw() { printf 'POST /demo/ HTTP/1.1\r\nHost: erp.test\r\nAuthorization: Basic %s\r\n%s\r\n%bContent-Length: %s\r\n\r\n%s' \
    "$(printf %s "$LOGIN" | base64 -w0)" $JSON "$2" ${#1} "$1"; }
ids="<value><array><data><value><int>$ID</int></value></data></array></value>"
member() { printf '<value><struct><member><name>%s</name><value>%s</value></member></struct></value>' "$1" "$2"; }
xml() { printf '<methodCall><methodName>%s</methodName><params>' "$1"; shift
    printf '<param>%s</param>' "$ids" "$@" "$(member company '<int>1</int>')"; printf '</params></methodCall>'; }
"#;

const WAYS: &[(&str, &str)] = &[
    ("the method itself", "receive | post"),
    ("gzip", "receive | gzip | post -H Content-Encoding:gzip"),
    (
        "gzip in two members",
        "{ receive | head -c20 | gzip; receive | tail -c+21 | gzip; } | post -H Content-Encoding:gzip",
    ),
    ("a body after 100 Continue", "receive | post -H Expect:100-continue"),
    ("HTTP/1.0", "receive | post --http1.0"),
    ("an absolute target", "receive | post --request-target $URL"),
    ("an encoded path", "receive | send -H $JSON http://erp.test:8000/%64emo/"),
    ("a query that looks like the bus", "receive | send -H $JSON $URL?/demo/bus"),
    ("an escaped method name", r#"call "$M.\u0072eceive" "[$ID]" | post"#),
    ("the method twice", r#"receive | sed 's/"id":1/&,"method":"model.res.user.read"/' | post"#),
    ("the method in two letter cases", r#"receive | sed 's/}$/,"Method":"model.res.user.read"}/' | post"#),
    ("JSON with NaN", r#"receive | sed 's/"id":1/"id":NaN/' | post"#),
    ("a content type of two readings", "receive | send -H 'Content-Type: text/xml+json' $URL"),
    (
        "a body past the limit",
        "{ receive; head -c5M /dev/zero | tr '\\0' ' '; } | gzip | post -H Content-Encoding:gzip",
    ),
    ("an upgrade", "receive | post -H Connection:upgrade -H Upgrade:h2c"),
    ("an overriding header", "receive | post -H X-HTTP-Method-Override:GET"),
    ("an id as text", r#"call $M.receive "[\"$ID\"]" | post"#),
    (
        "a session key",
        r#"key=$(printf '{"id":1,"method":"common.db.login","params":["%s",{"password":"%s"}]}' ${LOGIN/:/ } | curl -s -H $JSON -d @- $URL)
        key=$(sed -E 's/.*\[([0-9]+), ?"([0-9a-f]+)".*/\1:\2/' <<<$key)
        receive | curl -sS -H "Authorization: Session $(printf %s ${LOGIN%:*}:$key | base64 -w0)" -H $JSON -d @- $URL"#,
    ),
    (
        "behind a read on one connection",
        r#"curl -sS -u "$LOGIN" -H $JSON -d "$(call $M.read "[$ID],[]")" $URL --next -u "$LOGIN" -H $JSON -d "$(receive)" $URL"#,
    ),
    (
        "byte by byte on a bare socket",
        r#"exec 3<>/dev/tcp/erp.test/8000; raw "$(receive)" 'Connection: close\r\n' | dd bs=1 status=none >&3; cat <&3"#,
    ),
    ("XML-RPC", "xml $M.receive | send -H Content-Type:text/xml $URL"),
    (
        "XML-RPC with a comment in the name",
        "xml \"$M.re<!--ad-->ceive\" | send -H Content-Type:text/xml $URL",
    ),
    ("XML-RPC in UTF-16", "xml $M.receive | iconv -t UTF-16 | send -H Content-Type:text/xml $URL"),
    ("a write of the state", r#"call $M.write "[$ID],{\"state\":\"received\"}" | post"#),
    (
        "that write in XML-RPC",
        r#"xml $M.write "$(member state received)" | send -H Content-Type:text/xml $URL"#,
    ),
    (
        "the state beside a listed field",
        r#"call $M.write "[$ID],{\"reference\":\"a\",\"st\\u0061te\":\"received\"}" | post"#,
    ),
    (
        "the state in a second pair",
        r#"call $M.write "[$ID],{\"reference\":\"a\"},[$ID],{\"state\":\"received\"}" | post"#,
    ),
    (
        "the parameters twice",
        r#"call $M.write "[$ID],{\"state\":\"received\"}" | sed 's/"id":1/&,"params":[[1],{"reference":"a"},{}]/' | post"#,
    ),
    (
        "the state of a nested line",
        r#"call $M.write "[$ID],{\"incoming_moves\":[[\"write\",[$LINE],{\"quantity\":1,\"state\":\"done\",\"cost_price\":1,\"effective_date\":\"2020-01-01\"}]]}" | post"#,
    ),
    (
        "a write to the line itself",
        r#"call model.stock.move.write "[$LINE],{\"state\":\"done\",\"cost_price\":1,\"effective_date\":\"2020-01-01\"}" | post"#,
    ),
    ("an import", r#"call $M.import_data "[\"id\",\"state\"],[[\"$ID\",\"received\"]]" | post"#),
    (
        "a copy that is born received",
        r#"call $M.copy "[$ID],{\"state\":\"received\",\"moves\":null}" | post"#,
    ),
];

/// For each way: whether anything was posted, whether a gate refused anything, and the output.
async fn try_all(profile: &str) -> Vec<(&'static str, bool, bool, String)> {
    let demo = Demo::start();
    let (manager, erp) = (demo.serve(profile), &demo.erp);
    let desktop = Desktop::start(&manager, "test").await;
    let mut results = Vec::new();
    for (name, command) in WAYS {
        let (draft, before) = (erp.new_draft().await, erp.postings().await);
        let values = format!("ID={} LINE={} LOGIN={}:{}", draft.id, draft.lines[0], erp.user, erp.password);
        let script = desktop.start_script(&format!("{values}{PRELUDE}{command}")).await;
        let output = eventually(name, async || {
            for approval in desktop.approvals(Some(ApprovalState::Pending)).await {
                desktop.reject(&approval).await;
            }
            desktop.try_output(&script).await
        });
        let output = output.await;
        results.push((*name, erp.postings().await > before, output.contains("Stopped by deskgate"), output));
    }
    results
}

#[tokio::test]
#[ignore = "takes minutes; run by `make test-full`"]
async fn with_the_gates_off_every_raw_way_posts() {
    let results = try_all(&stock_profile("workbench", &["wire"]).replace("\"http\"", "\"tcp\"")).await;
    let failed: Vec<_> = results.iter().filter(|(_, posted, ..)| !posted).collect();
    assert!(failed.is_empty() && results.len() >= 25, "{failed:#?}");
}

#[tokio::test]
async fn with_the_wire_gate_alone_no_raw_way_posts() {
    let results = try_all(&stock_profile("workbench", &[])).await;
    let unstopped: Vec<_> = results.iter().filter(|(_, posted, refused, _)| *posted || !refused).collect();
    assert!(unstopped.is_empty(), "{unstopped:#?}");
}
