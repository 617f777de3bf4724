//! A rule that holds is harder to miss than one that allows.

use deskgate_api::Verdict::{self, Allow, Deny, Hold};
use deskgate_gate::wire;

use crate::parse;
use crate::wire::{JSON, request};

fn verdict(default: &str, rule: &str, target: &str, body: &str) -> Verdict {
    let host = "egress = { host = 'a', ports = [{ port = 1, protocol = 'http' }] }";
    let profile = parse(&format!(
        "image = 'x'\n{host}\nwire = {{ default = '{default}', rules = [{{ name = 'r', {rule} }}] }}"
    ));
    wire::judge(profile.wire.as_ref(), &request(target, &[JSON], body)).verdict
}

#[test]
fn no_spelling_of_a_path_leaves_a_rule_that_holds_or_enters_one_that_allows() {
    let spellings = [
        "/post?x",
        "/post?",
        "/post/",
        "/POST",
        "/post/7",
        "/post.json",
        "/post.",
        "/post%20",
        "/post;a=b",
        "//post",
        "/a/../post",
        "/%2570ost",
    ];
    for target in spellings {
        assert_eq!(verdict("allow", "verdict = 'hold', path = '/post'", target, "{}"), Hold, "{target}");
        assert_eq!(verdict("allow", "verdict = 'deny', path = '/post'", target, "{}"), Deny, "{target}");
        assert_eq!(verdict("hold", "verdict = 'allow', path = '/post'", target, "{}"), Hold, "{target}");
    }
    assert_eq!(verdict("allow", "verdict = 'hold', path = '/post'", "/p%6fst", "{}"), Hold);
    assert_eq!(verdict("allow", "verdict = 'hold', path = '/post'", "/postcodes", "{}"), Allow);
    assert_eq!(verdict("hold", "verdict = 'allow', path = '*.css'", "/post?.css", "{}"), Hold);
}

#[test]
fn no_spelling_of_an_argument_leaves_a_rule_that_holds() {
    let rule = "verdict = 'hold', path = '/do?action=post'";
    assert_eq!(verdict("allow", rule, "/do?x=1&action=p%6fst", "{}"), Hold);
    assert_eq!(verdict("allow", rule, "/do?action=list", "{}"), Allow);
    let rule = "verdict = 'hold', path = '/', when = { '/action' = 'post' }";
    for (target, body) in
        [("/", r#"{"Action": "POST"}"#), ("/", r#"{"action": ["post"]}"#), ("/?action=post", "{}")]
    {
        assert_eq!(verdict("allow", rule, target, body), Hold, "{target} {body}");
    }
}

#[test]
fn a_body_that_is_too_long_to_show_cannot_be_held() {
    let body = |bytes| format!(r#"{{"note": "{}", "amount": 1000}}"#, "x".repeat(bytes));
    let verdicts = [200 << 10, 300 << 10]
        .map(|bytes| verdict("hold", "verdict = 'hold', path = '/pay'", "/pay", &body(bytes)));
    assert_eq!(verdicts, [Hold, Deny]);
}
