//! SOAP, plain XML, forms and multipart, under rules by action, element and field.

use deskgate_api::Verdict::{self, Allow, Hold};
use deskgate_api::{PostingState, Timestamp, WriteOutcome};
use deskgate_gate::profile::WireRules;
use deskgate_gate::wire::{self, Answer, Decoded, RecordId, Records, Redactor};

use crate::parse;
use crate::wire::request;

const XML: (&str, &str) = ("content-type", "text/xml; charset=utf-8");
const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded; charset=UTF-8");
const UPLOAD: (&str, &str) = ("content-type", "multipart/form-data; boundary=Xy");

fn rules(default: &str) -> WireRules {
    let profile = format!(
        "image = 'x'\negress = {{ host = 'a', ports = [{{ port = 1, protocol = 'http' }}] }}\n[wire]\ndefault = '{default}'
        records.order = {{ read_by = 'GetOrder', id = 'No', key = 'No', label = 'Number' }}
        rules = [
        {{ name = 'post', verdict = 'hold', path = '/soap', element = 'PostOrder', outcome = {{ posted.at = '/result/Doc', failed.at = '/error/faultstring' }} }},
        {{ name = 'pay', verdict = 'hold', path = '/soap', action = 'urn:erp/Pay' }},
        {{ name = 'state', verdict = 'hold', path = ['/soap', '/do'], when = {{ '/Order/State' = 'done' }} }},
        {{ name = 'read', verdict = 'allow', path = '/soap', element = 'GetOrder' }},
        {{ name = 'find', verdict = 'allow', path = '/soap', element = 'OrderFind', action = 'urn:erp/find' }},
        {{ name = 'draft', verdict = 'allow', element = 'SaveOrder', path = '/soap', record = 'order', only_sets = {{ No = '', Qty = 'Quantity' }} }},
        {{ name = 'book', verdict = 'hold', path = '/do', when = {{ '/do' = 'book' }} }},
        {{ name = 'list', verdict = 'allow', path = '/do', when = {{ '/do' = 'list' }} }},
        {{ name = 'upload', verdict = 'allow', path = '/upload' }}]"
    );
    parse(&profile).wire.unwrap()
}

fn envelope(body: &str) -> String {
    format!(
        "<s:Envelope xmlns:s='http://schemas.xmlsoap.org/soap/envelope/' xmlns='urn:erp'><s:Body>{body}</s:Body></s:Envelope>"
    )
}

fn soap(action: &str, body: &str) -> Decoded {
    request("/soap", &[XML, ("soapaction", &format!("\"{action}\""))], envelope(body))
}

fn upload(target: &str, parts: &[(&str, &str)]) -> Decoded {
    let part = |(names, content): &(&str, &str)| {
        format!("--Xy\r\nContent-Disposition: form-data; {names}\r\n\r\n{content}\r\n")
    };
    request(target, &[UPLOAD], parts.iter().map(part).collect::<String>() + "--Xy--\r\n")
}

fn check(default: &str, expected: Verdict, requests: &[Decoded]) {
    for (index, request) in requests.iter().enumerate() {
        let judgement = wire::judge(Some(&rules(default)), request);
        assert_eq!(judgement.verdict, expected, "case {index}: {}", judgement.reason);
    }
}

#[test]
fn what_a_rule_allows_passes_however_real_clients_write_it() {
    let get = "<GetOrder><No>PO-7</No></GetOrder>";
    let newer = envelope(get)
        .replace("http://schemas.xmlsoap.org/soap/envelope/", "http://www.w3.org/2003/05/soap-envelope");
    let latin = [
        b"<?xml version='1.0' encoding='ISO-8859-1'?><!-- a --><GetOrder>M\xfcller</GetOrder>".to_vec(),
        b"do=list&name=M%FCller&flag&".to_vec(),
    ];
    let utf16: Vec<_> =
        format!("\u{feff}{}", envelope(get)).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let attached = format!(
        "\r\n--Xy\r\nContent-ID: <a>\r\n\r\n{}\r\n--Xy\r\nContent-ID: <b>\r\n\r\n%PDF\r\n--Xy--",
        envelope(get)
    );
    check(
        "hold",
        Allow,
        &[
            soap("urn:erp/GetOrder", get),
            soap("", "<GetOrder><No><![CDATA[<7>]]></No><Field>a</Field><Field>b</Field></GetOrder>"),
            soap("urn:erp/find", "<OrderFind/>"),
            request("/soap", &[("content-type", "application/soap+xml; action=\"\"")], envelope(get)),
            request(
                "/soap",
                &[("content-type", "application/soap+xml ; action=urn:GetOrder;")],
                envelope(get),
            ),
            upload("/do", &[("name=do\r\nContent-Transfer-Encoding: quoted-printable", "list")]),
            soap("urn:erp#SaveOrderRequest", "<SaveOrder><No>PO-7</No><Qty>96</Qty></SaveOrder>"),
            request(
                "/soap",
                &[("content-type", "application/soap+xml; charset=utf-8; action=\"urn:erp/GetOrder\"")],
                newer,
            ),
            request("/soap", &[("content-type", "text/xml")], latin[0].clone()),
            request("/soap", &[("content-type", "text/xml; charset=utf-16")], utf16),
            request(
                "/upload",
                &[(
                    "content-type",
                    "multipart/related; start-info=\"a/b; action=\\\"urn:x\\\"\"; boundary=\"Xy\"; start=\"<a>\"",
                )],
                attached,
            ),
            request("/do", &[("content-type", "application/x-www-form-urlencoded")], latin[1].clone()),
            request("/do", &[FORM], "do=list&tag[]=a&tag[]=b"),
            request("/upload", &[FORM], "tag=a&tag=b"),
            request("/upload", &[("content-type", "application/pdf")], vec![0xff; 300 << 10]),
            upload("/do", &[("name=do", "list"), ("name=\"scan\"; filename=\"C:\\a b.pdf\"", "%PDF")]),
            request("/(S(lit3py55))/upload", &[], ""),
            request("/upload;JSESSIONID=5F2A.node1", &[], ""),
        ],
    );
}

#[test]
fn no_spelling_leaves_a_rule_that_holds() {
    let smuggled = envelope("<GetOrder/>")
        .replace("<s:Body>", "<s:Header><s:Body><PostOrder/></s:Body></s:Header><s:Body>");
    let addressed = envelope("<GetOrder/>")
        .replace("<s:Body>", "<s:Header><Action>urn:erp/PostOrder</Action></s:Header><s:Body>");
    check(
        "allow",
        Hold,
        &[
            soap("urn:erp/GetOrder", "<PostOrder/>"),
            soap("urn:erp/PostOrder", "<GetOrder/>"),
            soap("", "<GetOrder/><postorder/>"),
            soap("", "<PayRequest/>"),
            soap(
                "",
                "<Set><Order><State xmlns:e='http://www.w3.org/2003/05/soap-encoding' e:ref='a'/></Order></Set>",
            ),
            soap("", "<Set><A xmlns:i='http://www.w3.org/2001/XMLSchema-instance' i:nil='true'>96</A></Set>"),
            soap(
                "",
                &format!(
                    "<Set {}>{}</Set>",
                    (0..150).map(|n| format!("xmlns:n{n}='u' ")).collect::<String>(),
                    "<a xmlns='u'/>".repeat(9000)
                ),
            ),
            upload("/do", &[("name= do", "book")]),
            upload("/do", &[("name='do'", "book")]),
            upload("/do", &[("name=do\r\nContent-Type: text/plain ; charset=utf-16le", "b\0o\0o\0k\0")]),
            upload("/do", &[("name=do\r\nContent-Transfer-Encoding: quoted-printable", "b=6Fok")]),
            request("/soap", &[("soapaction", "urn:erp/Pay")], ""),
            request("/soap", &[XML], smuggled),
            request("/soap", &[XML], addressed.clone()),
            request("/soap", &[XML, ("soapaction", "urn:erp/GetOrder")], addressed),
            request("/soap", &[("content-type", "text/plain")], envelope("<PostOrder/>")),
            request("/soap", &[XML], "<!DOCTYPE a [<!ENTITY b 'c'>]><a/>"),
            request("/soap", &[XML], "<?xml version='1.0' encoding='ISO-8859-1'?><a>ü</a>"),
            soap("", "<Set><Order><State a='b'>done</State></Order></Set>"),
            soap("", "<Set><Order/><Order><State>done</State></Order></Set>"),
            soap("", "<Set><Order><State>done<!-- -->?</State></Order></Set>"),
            soap("", "<Set><Order><State>done<![CDATA[?]]></State></Order></Set>"),
            soap("", "<Set><Order href='#a'/></Set><multiRef id='a'><State>done</State></multiRef>"),
            request("/do", &[FORM], "do=list&do=book"),
            request("/do", &[FORM], "a=1;do=book"),
            upload("/do", &[("name=do", "list"), ("name=\"do\"", "book")]),
            upload("/do", &[("name=do; filename=a", "book")]),
            upload("/do", &[("name=a; name=do", "book")]),
            upload("/do", &[("name=a", "1\n--Xy\nContent-Disposition: form-data; name=do\n\nbook")]),
            upload("/upload", &[("name=do\r\nContent-Transfer-Encoding: base64", "Ym9vaw==")]),
            upload("/upload", &[("name=_method", "DELETE")]),
            request("/(S(lit3py55))/do", &[FORM], "do=book"),
            request("/%28S%28a%29%29/do", &[FORM], "do=book"),
        ],
    );
    check(
        "hold",
        Hold,
        &[
            soap("urn:erp/DeleteOrder", "<GetOrder/>"),
            soap("urn:erp/find", "<OrderDelete/>"),
            soap("", "<SaveOrder><No>PO-7</No><Qty>96</Qty><Qty>1000</Qty></SaveOrder>"),
            soap("", "<SaveOrder><No>PO-7</No><Qty unit='t'>96</Qty></SaveOrder>"),
            upload("/elsewhere", &[("name=a; filename=b", "c")]),
        ],
    );
}

#[test]
fn a_soap_call_is_a_change_to_a_record_with_a_text_key() {
    let (wire, order) = (rules("hold"), RecordId::new("order", "PO-7"));
    let save = soap("", "<SaveOrder><No>PO-7</No><Qty>96</Qty></SaveOrder>");
    let [effect] = &wire::judge(Some(&wire), &save).effects[..] else { panic!() };
    let [change] = &effect.changes[..] else { panic!("{effect:?}") };
    assert_eq!(
        (change.record(), &*change.field, change.after.as_deref()),
        (Some(order.clone()), "Qty", Some("96"))
    );

    let read = |supplier| {
        envelope(&format!(
            "<GetOrderResponse><Order><No>PO-7</No><Supplier>{supplier}</Supplier></Order></GetOrderResponse>"
        ))
    };
    let (mut records, [first, changed]) = (Records::default(), ["Acme", "Other"].map(read));
    let [first, changed] = [&first, &changed].map(|body| Answer { status: 200, body: body.as_bytes() });
    records.learn(&wire, "GetOrder", &first, Timestamp::MIN);
    assert_eq!(records.key(&order), Some("PO-7"));
    let mut read_back = |answer| records.learn_read_back(&wire, &order, answer, Timestamp::MAX);
    assert_eq!(read_back(Some(&first)), Ok(()));
    assert!(read_back(Some(&changed)).unwrap_err().contains("Supplier was Acme, and is Other"));
    assert!(read_back(None).is_err());
}

#[test]
fn only_a_fault_that_blames_the_request_is_a_refusal() {
    let rule = rules("hold").rules[0].get_ref().outcome.clone().unwrap();
    let fault = |code| {
        envelope(&format!("<s:Fault><faultcode>s:{code}</faultcode><faultstring>No</faultstring></s:Fault>"))
    };
    for (status, body, posting, write) in [
        (200, envelope("<Posted><Doc>GR-7</Doc></Posted>"), PostingState::Posted, WriteOutcome::Confirmed),
        (500, fault("Client"), PostingState::Failed, WriteOutcome::Refused),
        (500, fault("Server"), PostingState::Unknown, WriteOutcome::Unknown),
        (200, "<result>error</result>".into(), PostingState::Unknown, WriteOutcome::Unknown),
    ] {
        let answer = Answer { status, body: body.as_bytes() };
        assert_eq!((rule.in_answer(&answer).state, answer.outcome(1)), (posting, write), "{body}");
    }
}

#[test]
fn passwords_and_the_session_in_a_path_are_not_shown() {
    let login = "<Login><Password Type='text'>hunter2</Password><User>ann</User></Login>";
    let parts = [("name=password", "hunter2"), ("name=password", "hunter2"), ("name=user", "ann")];
    for request in [request("/soap;jsessionid=hunter2", &[XML], envelope(login)), upload("/do", &parts)] {
        let shown = format!("{:?}", Redactor::new([].iter()).request(request.shown));
        assert!(shown.contains("ann") && !shown.contains("hunter2"), "{shown}");
    }
}
