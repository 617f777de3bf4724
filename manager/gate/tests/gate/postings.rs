use deskgate_api::WriteOutcome::{Confirmed, Refused, Unknown};
use deskgate_api::{Approval, Evidence, FieldChange, Source};
use deskgate_gate::expected::check;
use deskgate_gate::locale::Locale;
use deskgate_gate::outcome::OutcomeRule;
use deskgate_gate::profile::{Profile, Reviewers};
use deskgate_gate::wire::Answer;
use serde_json::{Value, json};

use crate::pass::field;

fn checked(mut fields: Vec<FieldChange>, expected: Value, locale: &str) -> Vec<FieldChange> {
    let locale = if locale.is_empty() { Locale::default() } else { locale.parse().unwrap() };
    check(&mut fields, 0, &serde_json::from_value::<Vec<_>>(expected).unwrap(), locale);
    fields
}

#[test]
fn numbers_and_dates_are_compared_by_the_locale_and_codes_as_text() {
    for (locale, shown, expected, matches) in [
        ("de-DE", "1.000,00", json!("1000"), true),
        ("de_de", "1.000,00", json!(1000), true),
        ("de-DE", "1.000", json!(1), false),
        ("de-DE", "1,125", json!(1.125), true),
        ("de-DE", "1.125", json!(1.125), false),
        ("de-CH", "1'000.50", json!(1000.5), true),
        ("fr-FR", "1\u{202f}000,5", json!("1000,50"), true),
        ("en-US", "1.000", json!("1000"), false),
        ("", "1.000", json!(1000), false),
        ("", "1.000", json!(1), false),
        ("de-DE", "03.04.2026", json!("2026-04-03"), true),
        ("en-US", "03/04/26", json!("2026-03-04"), true),
        ("en-GB", "03/04/2026", json!("2026-03-04"), false),
        ("", "03/04/2026", json!("2026-03-04"), false),
        ("en-US", "0047", json!("47"), false),
        ("en-US", "12345678901234567", json!("12345678901234568"), false),
        ("en-US", "Müller  & Söhne ", json!("MÜLLER & söhne"), true),
        ("en-US", "", json!(0), false),
    ] {
        let fields =
            checked(vec![field("A", "", shown)], json!([{"label": " a", "value": expected}]), locale);
        assert_eq!(fields[0].check.as_ref().unwrap().matches, matches, "{locale} {shown} {expected}");
    }
    assert!("en".parse::<Locale>().unwrap_err().contains("en-GB"));
}

#[test]
fn a_missing_field_and_a_second_row_are_mismatches_that_can_demand_a_second_reviewer() {
    let table = |rows: &[(&str, &str)]| {
        let cells = rows.iter().enumerate().flat_map(|(number, (product, quantity))| {
            [field("Product", "", product), field("Quantity", "", quantity)]
                .map(|cell| FieldChange { row: Some(number.to_string()), ..cell })
        });
        cells.collect()
    };
    let rule: Reviewers = toml::from_str("count = 2\non_mismatch = true").unwrap();
    let bolts = |quantity| json!({"label": "Quantity", "row": "bolt", "value": quantity});
    for (rows, expected, reviewers) in [
        (&[("Bolt", "96"), ("", "")][..], json!([bolts(96)]), 1),
        (&[("Bolt", "96"), ("Nut", "5")], json!([bolts(96)]), 2),
        (&[("Bolt", "5"), ("Nut", "96")], json!([bolts(96)]), 2),
        (&[("Nut", "96")], json!([bolts(96)]), 2),
        (&[("Bolt", "96"), ("Bolt", "96")], json!([bolts(96)]), 2),
        (&[("Bolt", "6"), ("Bolt", "90")], json!([bolts(90), bolts(6)]), 1),
        (&[("Bolt", "6")], json!([]), 1),
    ] {
        assert_eq!(rule.needed(&checked(table(rows), expected, "en-US")), reviewers, "{rows:?}");
    }
}

#[test]
fn an_outcome_is_unknown_unless_exactly_one_sign_shows() {
    let rule = |text| toml::from_str::<OutcomeRule>(text).unwrap();
    let json = rule("posted.at = '/result'\nfailed.at = '/error'");
    let page = rule("posted.text = 'Order * accepted*'\nfailed.text = 'Error: *'");
    let unknown = "Not known whether it was posted";
    for (rule, status, body, told) in [
        (&json, 200, r#"{"result": "GR-7", "error": null}"#, "Posted as GR-7"),
        (&json, 200, r#"{"result": null}"#, "Posted"),
        (&json, 200, r#"{"result": null, "error": ["Locked", ["by Ann"]]}"#, "Not posted: Locked by Ann"),
        (&json, 200, r#"{"result": 7, "error": "late"}"#, unknown),
        (&json, 200, r#"{"result": false}"#, unknown),
        (&json, 500, r#"{"result": 7}"#, unknown),
        (&json, 504, "Gateway Timeout", unknown),
        (&json, 504, r#"{"error": "Gateway Timeout"}"#, unknown),
        (&json, 408, r#"{"error": "Request Timeout"}"#, unknown),
        (&page, 200, "<p>ORDER 47 11 accepted, thanks</p>", "Posted as 47 11"),
        (&page, 422, "<b>Error: no stock</b>", "Not posted: no stock"),
    ] {
        let posting = rule.in_answer(&Answer { status, body: body.as_bytes() }).describe();
        assert!(posting == told || (told == unknown && posting.starts_with(told)), "{body}: {posting}");
    }
    assert_eq!(page.on_screen(&["Ready".into()], Source::Guest), None);
}

#[test]
fn mistakes_in_accounts_sequences_and_outcomes_are_named() {
    let account = "{ user = 'a', password = { env = 'A' } }";
    let rule = "[screen]\ndefault = 'allow'\n[[screen.rules]]\nname = 'r'\nverdict = 'hold'\nkeys = 'F10'";
    for (text, cause) in [
        (format!("accounts = {{ secret = 's', pool = [{account}, {account}] }}"), "listed twice"),
        ("secrets.s.env = 'A'\nteardown = [{ type_secret = 's' }]".into(), "types no secret"),
        (format!("{rule}\noutcome.posted.at = '/result'"), "is for a wire rule"),
        (format!("{rule}\nthen = [{{ dialog = {{ text = 'Sure?' }} }}]"), "after a dialog"),
    ] {
        let mistakes = Profile::parse(format!("image = 'x'\n{text}").as_bytes()).unwrap_err();
        assert!(mistakes[0].message.contains(cause), "{mistakes:?}");
    }
}

#[test]
fn a_write_is_confirmed_or_refused_only_by_an_answer_that_says_so() {
    let fault = "<methodResponse><fault><value><string>No</string></value></fault></methodResponse>";
    for (calls, status, body, outcome) in [
        (1, 200, r#"{"id": 1, "result": null}"#, Confirmed),
        (1, 200, r#"{"id": 1, "error": ["UserError", []]}"#, Refused),
        (1, 200, fault, Refused),
        (1, 403, "", Refused),
        (1, 200, "<p>Please log in</p>", Unknown),
        (1, 502, r#"{"error": "Bad Gateway"}"#, Unknown),
        (2, 200, r#"[{"result": 1}, {"result": 2}]"#, Confirmed),
        (2, 200, r#"[{"result": 1}, {"error": "no"}]"#, Unknown),
        (0, 204, "", Confirmed),
        (0, 302, "", Unknown),
        (0, 200, r#"{"errors": ["too many"]}"#, Unknown),
    ] {
        assert_eq!(Answer { status, body: body.as_bytes() }.outcome(calls), outcome, "{status} {body}");
    }
}

#[test]
fn nothing_that_the_agent_reads_depends_on_an_expected_value() {
    let approval = Approval::preparing("a".into(), "s".into(), Evidence::default(), Default::default());
    let shown = |expected: Value| {
        let fields = checked(vec![field("Quantity", "100", "96")], expected, "");
        let reviewers = 1 + u32::from(fields.iter().any(FieldChange::is_mismatch));
        let evidence = Evidence { fields, reviewers, ..Evidence::default() };
        Approval { evidence_digest: evidence.digest("a"), evidence, ..approval.clone() }.shown_to_agent()
    };
    for (label, value) in [("Quantity", 96), ("Quantity", 95), ("Price", 7)] {
        assert_eq!(shown(json!([{"label": label, "value": value}])), shown(json!([])));
    }
}

#[test]
fn an_expected_value_is_checked_where_it_was_edited_and_not_on_another_tab() {
    let on =
        |tab: &str, before, after| FieldChange { section: tab.into(), ..field("Description", before, after) };
    let mismatches = |fields| {
        let fields = checked(fields, json!([{"label": "Description", "value": "Paper"}]), "");
        fields.iter().filter(|field| field.is_mismatch()).count()
    };
    assert_eq!(mismatches(vec![on("Accounts", "Cash", "Cash"), on("Bank", "", "Paper")]), 0);
    assert_eq!(mismatches(vec![on("Accounts", "Paper", "Paper"), on("Bank", "", "Toner")]), 1);
    assert_eq!(mismatches(vec![on("Accounts", "Cash", "Gold"), on("Bank", "", "Paper")]), 1);
    assert_eq!(mismatches(vec![FieldChange { doubt: Some(String::new()), ..on("Bank", "", "Paper") }]), 1);
}
