//! Protocols turn traffic into changes, and nothing behind them needs a key to be a number.

use std::collections::BTreeSet;

use deskgate_api::{Evidence, FieldChange, Source, Timestamp, Verdict, Write};
use deskgate_gate::change::{Change, Effect, Operation, RecordId};
use deskgate_gate::pass::Pass;
use deskgate_gate::profile::WireRules;
use deskgate_gate::records::{Records, Row};
use deskgate_gate::stored::{self, StoredRecord};
use deskgate_gate::wire::{self, WireJudgement};
use serde_json::json;

use crate::pass::field;
use crate::wire::{call, request};
use crate::{DEMO_PROFILE, parse};

const ORDERS: &str = "
image = 'x'
egress = { host = 'a', ports = [{ port = 1, protocol = 'http' }] }
screen.rules = [{ name = 'Post', verdict = 'hold', keys = 'F9', then = [{ request = 'post' }] }]
[wire]
default = 'hold'
records.order = { read_by = 'read', id = 'code', key = 'code', label = 'Order' }
rules = [
    { name = 'post', verdict = 'hold', method = 'post', record = 'order' },
    { name = 'edit', verdict = 'allow', method = 'edit', only_sets = { 'lines.write.quantity' = 'Quantity' } },
]";

fn update(kind: &str, key: &str, field: &str, after: &str) -> Change {
    Change {
        operation: Operation::Update,
        kind: kind.into(),
        key: Some(key.into()),
        parent: None,
        field: field.into(),
        before: None,
        after: Some(after.into()),
        source: Source::Wire,
    }
}

fn order(key: &str) -> RecordId {
    RecordId::new("order", key)
}

fn set_quantity(parent: &str, line: &str, quantity: &str) -> Change {
    Change { parent: Some(order(parent)), ..update("lines", line, "quantity", quantity) }
}

/// PO-0042 has these lines, each with a quantity of 100, and PO-0043 has none.
fn orders(lines: &[&str]) -> (WireRules, Records) {
    let (mut records, time) = (Records::default(), Timestamp::UNIX_EPOCH);
    let row =
        |field: &str, value: &str| Row { values: vec![(field.into(), value.into())], lists: Vec::new() };
    let lists = vec![("lines".into(), lines.iter().map(|line| line.to_string()).collect())];
    records.observe_record(order("PO-0042"), "code", Row { lists, ..row("code", "PO-0042") }, time);
    records.observe_record(order("PO-0043"), "code", row("code", "PO-0043"), time);
    lines.iter().for_each(|line| records.observe_line("order", line, row("quantity", "100"), time));
    (parse(ORDERS).wire.unwrap(), records)
}

/// A write to a line of PO-0042, in the form in which the database and recordings hold it.
fn stored_write(line: &str, quantity: &str, outcome: &str) -> Write {
    let values = json!([
        {"field": "lines.write", "value": line, "is_line_id": true},
        {"field": "lines.write.quantity", "value": quantity, "is_line_id": false},
    ]);
    let time = "2026-01-01T00:00:00Z";
    let write = json!({"time": time, "session": "own", "record": "order PO-0042", "values": values, "outcome": outcome});
    serde_json::from_value(write).unwrap()
}

/// Posts an order, after an approval that showed the line A-1 of PO-0042 going from 100 to 96.
fn post(key: &str, writes: &[Write], changes: Vec<Change>) -> Result<(), String> {
    let (wire, records) = orders(&["A-1"]);
    let quantity = FieldChange { row: Some("1".into()), ..field("Quantity", "100", "96") };
    let fields = vec![field("Order", "PO-0042", "PO-0042"), quantity];
    let evidence = Evidence { fields, reviewers: 1, ..Evidence::default() };
    let shown = records.shown_in(&wire, &evidence.fields);
    let mut pass = Pass::grant(parse(ORDERS).screen.unwrap().rules[0].get_ref(), &evidence, shown).unwrap();
    let effect = Effect {
        records: vec![order(key)],
        changes,
        is_understood: true,
        is_as_named: true,
        ..Effect::default()
    };
    let rules = vec![wire.rules[0].get_ref().clone()];
    let request =
        WireJudgement { verdict: Verdict::Hold, reason: "post".into(), rules, effects: vec![effect] };
    pass.take_request(&wire, &records, &request, ("own", writes))
}

#[test]
fn a_pass_covers_a_record_with_a_text_key_only_as_the_reviewer_saw_it() {
    let saved =
        |line, quantity, outcome| post("PO-0042", &[stored_write(line, quantity, outcome)], Vec::new());
    let sent_along = |change| post("PO-0042", &[], vec![change]);
    assert_eq!(saved("A-1", "96", "confirmed"), Ok(()));
    assert_eq!(sent_along(set_quantity("PO-0042", "A-1", "96")), Ok(()));
    for (checked, cause) in [
        (saved("A-1", "960", "confirmed"), "the ERP holds 960 for Quantity of line A-1"),
        (saved("A-1", "96", "unknown"), "has not said what it made of a write"),
        (saved("B-1", "96", "confirmed"), "a line that the ERP does not list"),
        (post("PO-0043", &[], Vec::new()), "not for the record"),
        (sent_along(set_quantity("PO-0042", "A-1", "960")), "the ERP holds 960"),
        (sent_along(set_quantity("PO-0042", "B-1", "96")), "a line that the ERP does not list"),
        (sent_along(set_quantity("PO-0043", "A-1", "96")), "not for the record"),
        (sent_along(update("order", "PO-0042", "state", "paid")), "sets state, which has no field"),
    ] {
        assert!(checked.as_ref().is_err_and(|why| why.contains(cause)), "{cause}: {checked:?}");
    }
}

#[test]
fn evidence_takes_a_changes_earlier_value_and_source_and_lists_lines_in_order() {
    let ((wire, mut records), id) = (orders(&["A-10", "A-9"]), order("PO-0042"));
    let lists = vec![("lines".into(), ["A-10", "A-9", "A-11"].map(String::from).into())];
    records.observe_record(id.clone(), "code", Row { lists, values: Vec::new() }, Timestamp::UNIX_EPOCH);
    let unread =
        Change { before: Some("5".into()), source: Source::Guest, ..set_quantity("PO-0042", "A-11", "7") };
    let stored =
        StoredRecord::after(&wire, &records, &id, &[stored_write("A-9", "96", "confirmed")], &[unread]);
    let shown: Vec<_> = stored
        .as_evidence()
        .map(|field| json!([field.row, field.before, field.after, field.source]))
        .collect();
    assert_eq!(
        json!(shown),
        json!([
            ["line A-9", "100", "96", "wire"],
            ["line A-10", "100", "100", "wire"],
            ["line A-11", "5", "7", "guest"]
        ])
    );
}

#[test]
fn a_held_write_has_the_value_before_only_where_that_is_certain() {
    let ((wire, records), id) = (orders(&["A-1", "A-2"]), order("PO-0042"));
    let before = |line, earlier: &[Write]| {
        let held = stored_write(line, "90", "unknown").values;
        StoredRecord::new(&wire, &records, &id, earlier).values_before(&held, earlier).pop().unwrap()
    };
    assert_eq!(before("A-1", &[]).as_deref(), Some("100"));
    assert_eq!(before("A-1", &[stored_write("A-1", "96", "confirmed")]).as_deref(), Some("96"));
    assert_eq!(before("A-1", &[stored_write("A-1", "96", "unknown")]), None);
    assert_eq!(before("B-1", &[]), None);
}

#[test]
fn json_rpc_and_xml_rpc_give_the_same_changes() {
    let tag = |name: &str, content: &str| format!("<{name}>{content}</{name}>");
    let text = |text: &str| tag("value", text);
    let list = |items: &[String]| text(&tag("array", &tag("data", &items.concat())));
    let ids = |ids: &[&str]| list(&ids.iter().map(|id| text(&tag("int", id))).collect::<Vec<_>>());
    let object = |name, value: String| text(&tag("struct", &tag("member", &(tag("name", name) + &value))));
    let command = list(&[text("write"), ids(&["3", "4"]), object("quantity", text("96"))]);
    let params = [ids(&["1"]), object("incoming_moves", list(&[command])), text("<struct/>")];
    let params = tag("params", &params.map(|param| tag("param", &param)).concat());
    let xml = tag("methodCall", &(tag("methodName", "model.stock.shipment.in.write") + &params));

    let parent = Some(RecordId::new("shipment", "1"));
    let set = |line| Change { parent: parent.clone(), ..update("incoming_moves", line, "quantity", "96") };
    let link = |line| Change { operation: Operation::Link, field: String::new(), after: None, ..set(line) };
    for judgement in [
        call("write", json!([[1], {"incoming_moves": [["write", [3, 4], {"quantity": 96}]]}, {}])),
        wire::judge(
            parse(DEMO_PROFILE).wire.as_ref(),
            &request("/demo/", &[("content-type", "text/xml")], xml),
        ),
    ] {
        assert_eq!(judgement.effects[0].changes, [link("3"), link("4"), set("3"), set("4")]);
    }
}

#[test]
fn a_value_goes_to_each_record_or_to_its_new_line() {
    let changes = |params| call("write", params).effects.remove(0).changes;
    let reference = |key| update("shipment", key, "reference", "x");
    assert_eq!(changes(json!([[1, 2], {"reference": "x"}, {}])), [reference("1"), reference("2")]);
    let parent = Some(RecordId::new("shipment", "1"));
    let created =
        Change { operation: Operation::Create, key: None, parent, ..update("moves", "", "quantity", "5") };
    assert_eq!(changes(json!([[1], {"moves": [["create", [{"quantity": 5}]]]}, {}])), [created]);
}

#[test]
fn a_call_with_numbered_commands_or_too_many_changes_is_not_understood() {
    let ids: Vec<_> = (0..5000).collect();
    for params in [
        json!([[1], {"incoming_moves": [[1, 3, {"quantity": 96}]]}, {}]),
        json!([ids, {"incoming_moves": [["write", ids, {"quantity": 96}]]}, {}]),
        json!([ids, {"incoming_moves": [["add", vec![3; 5000]]]}, {}]),
    ] {
        let effect = call("write", params).effects.remove(0);
        assert_eq!((effect.is_understood, effect.changes.len()), (false, 0));
    }
    assert_eq!(call("write", json!([ids, {"reference": "x"}, {}])).effects[0].changes.len(), 5000);
}

#[test]
fn writes_are_filed_under_the_names_that_existing_databases_hold() {
    let effect = call("write", json!([[1], {"incoming_moves": [["add", [3]]]}, {}])).effects.remove(0);
    let base = Write { values: effect.values.clone(), ..Write::default() };
    let filed: Vec<_> =
        stored::file(&effect, &base).map(|(write, subjects)| (write.record, subjects)).collect();
    let subjects = BTreeSet::from(["shipment 1", "line 3", "line 3 of incoming_moves"].map(String::from));
    assert_eq!(filed, [("shipment 1".to_owned(), subjects)]);
}
