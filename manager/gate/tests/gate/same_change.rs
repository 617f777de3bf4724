//! Whether a job's second run has arrived at what was approved. The gateway's tests have the database's rows.

use deskgate_api::{Evidence, FieldChange, RpcCall, Source, Timestamp, WireRequest};
use deskgate_gate::same_change::{differences, mark};
use serde_json::{Value, json};

use crate::parse;

const SETTINGS: &str = "image = 'a'\n[evidence]\nlocale = 'en-US'\nprovisional = 'Number'\ncounters = 'Balance'\nvolatile = ['Tip', 'Total', 'Date', '*/client', '*/amount']";
const FORM: [[&str; 3]; 8] = [
    ["Supplier", "Nordic", "Nordic"],
    ["Quantity", "100", "96"],
    ["Number", "", "GR-7"],
    ["Balance", "1,000.10", "1,096.20"],
    ["Tip", "Press F1", "Press F1"],
    ["Total", "", "96.00"],
    ["Date", "", "03/01/2026"],
    ["Saved", "", "2026-03-01 10:00:30"],
];

/// The form as a run at this time finds it, with one field in place of its usual one.
fn seen(time: &str, other: [&str; 3], params: &Value) -> Evidence {
    let field = |usual: [&str; 3]| {
        let [label, before, after] = if usual[0] == other[0] { other } else { usual };
        FieldChange::new(
            label,
            Some(before.into()),
            Some(after.replace("2026-03-01 10:00", time)),
            Source::Guest,
        )
    };
    let [start, end] = ["00", "59"].map(|second| format!("{time}:{second}Z").parse().unwrap());
    let mut fields = FORM.map(field).to_vec();
    mark(&mut fields, &parse(SETTINGS).evidence, start..=end);
    let request = WireRequest {
        calls: vec![RpcCall { method: "post".into(), params: params.clone() }],
        ..WireRequest::default()
    };
    Evidence { fields, request: Some(request), ..Evidence::default() }
}

#[test]
fn numbers_counters_and_clocks_may_move_but_no_amount_date_or_record() {
    let params = json!([{"id": 7, "amount": "96", "client": "a1", "csrf_token": "x"}]);
    let approved = seen("2026-03-01 10:00", [""; 3], &params);
    let news = |time, other, params: &Value| {
        differences(&approved, &seen(time, other, params), &parse(SETTINGS).evidence, false).join("; ")
    };
    for same in
        [[""; 3], ["Number", "", "GR-9"], ["Balance", "7.00", "103.10"], ["Tip", "Save often", "Save often"]]
    {
        assert_eq!(news("2026-03-01 14:07", same, &params), "", "{same:?}");
    }
    for other in [
        ["Supplier", "Harbour", "Harbour"],
        ["Quantity", "100", "69"],
        ["Quantity", "90", "96"],
        ["Balance", "7.00", "103.11"],
        ["Total", "", "960.00"],
        ["Date", "", "03/02/2026"],
        ["Saved", "", "2026-03-01 03:33:33"],
    ] {
        assert!(
            news("2026-03-01 14:07", other, &params).starts_with(&format!("{} was", other[0])),
            "{other:?}"
        );
    }
    assert!(
        news("2026-03-02 09:00", [""; 3], &params).starts_with("Saved was"),
        "it may be the posting's date"
    );

    let with = |name: &str, value: Value| {
        let mut params = params.clone();
        params[0][name] = value;
        news("2026-03-01 14:07", [""; 3], &params)
    };
    assert_eq!([with("client", "b2".into()), with("csrf_token", "y".into())], ["", ""]);
    assert_eq!(with("id", 8.into()), "in the request, /0/id was 7, and is now 8");
    assert!(
        with("amount", "97".into()).contains("amount") && with("more", true.into()).contains("was not there")
    );
}

#[test]
fn a_doubtful_value_is_never_the_same() {
    let mut evidence = seen("2026-03-01 10:00", [""; 3], &json!([]));
    evidence.fields[1].doubt = Some("the pixels say 69".into());
    assert_eq!(differences(&evidence, &evidence, &parse(SETTINGS).evidence, false).len(), 1);
}

#[test]
fn the_same_button_in_another_row_is_another_step() {
    let [approved, now] = ["IN-1", "IN-2"].map(|row| Evidence {
        target: Some(deskgate_api::Target {
            name: "Post".into(),
            row: vec![row.into()],
            ..Default::default()
        }),
        ..seen("2026-03-01 10:00", [""; 3], &json!([]))
    });
    assert!(differences(&approved, &now, &parse(SETTINGS).evidence, false)[0].starts_with("another step"));
}

#[test]
fn a_value_before_that_the_reviewer_saw_on_the_wire_must_be_seen_again() {
    let is_same = |befores: [Option<&str>; 2], has_draft| {
        let [approved, now] = befores.map(|before| Evidence {
            fields: vec![FieldChange::new("qty", before.map(Into::into), Some("96".into()), Source::Wire)],
            ..Evidence::default()
        });
        differences(&approved, &now, &parse(SETTINGS).evidence, has_draft).is_empty()
    };
    assert!(is_same([Some("100"), Some("100.0")], false) && is_same([None, Some("100")], false));
    assert!(!is_same([Some("100"), Some("90")], false) && !is_same([Some("100"), None], false));
    assert!(is_same([Some("100"), None], true) && !is_same([Some("100"), Some("90")], true));
}

#[test]
fn a_time_that_is_counted_from_1970_may_not_move_to_another_day() {
    for unit in [1, 1000] {
        let run = |time: &str| {
            let now: Timestamp = time.parse().unwrap();
            let count = (now.as_second() * unit).to_string();
            let mut fields = vec![FieldChange::new("posted_at", None, Some(count), Source::Database)];
            mark(&mut fields, &parse(SETTINGS).evidence, now..=now);
            Evidence { fields, ..Evidence::default() }
        };
        let news =
            |time| differences(&run("2026-01-31T09:00Z"), &run(time), &parse(SETTINGS).evidence, false);
        assert_eq!([news("2026-01-31T16:00Z").len(), news("2026-02-02T09:00Z").len()], [0, 1]);
    }
}

#[test]
fn another_key_under_the_same_rule_is_another_step() {
    let [approved, now] = ["Press F9", "Press F8"]
        .map(|input| Evidence { input: Some(input.into()), ..seen("2026-03-01 10:00", [""; 3], &json!([])) });
    assert!(differences(&approved, &now, &parse(SETTINGS).evidence, false)[0].starts_with("another step"));
}
