//! Sessions in words.

use deskgate_api::Event;
use deskgate_recordings::Recording;
use deskgate_reports::story::{searchable_texts, steps, summary};
use serde_json::{Value, json};

fn sample(version: &str) -> Vec<Event> {
    let path = format!("{}/../../recordings/samples/{version}.dgrec", env!("CARGO_MANIFEST_DIR"));
    Recording::open(path.as_ref()).unwrap().events().to_vec()
}

fn told(events: &[Event]) -> Vec<String> {
    steps(events).into_iter().map(|step| step.words).collect()
}

fn events(kinds: Vec<Value>) -> Vec<Event> {
    let event = |mut kind: Value| {
        (kind["seq"], kind["time"]) = (1.into(), "2026-03-01T09:30:00Z".into());
        serde_json::from_value(kind).unwrap()
    };
    kinds.into_iter().map(event).collect()
}

fn control(role: &str, name: &str) -> Value {
    json!({"window": "Bill", "role": role, "name": name, "bounds": {"x": 1, "y": 1, "width": 9, "height": 9}, "point": null})
}

fn typing(actor: &str, field: &str, text: &str) -> [Value; 2] {
    let action = json!({"type": "type", "text": text});
    [
        json!({"kind": "action", "actor": actor, "action": action, "focus": control("text", field)}),
        result("done"),
    ]
}

fn set(row: &str, value: &str) -> [Value; 2] {
    let action = json!({"type": "set", "target": {"name": "Price", "row": row}, "value": value});
    [json!({"kind": "action_by_name", "actor": "bot", "action": action}), result("done")]
}

fn result(status: &str) -> Value {
    json!({"kind": "action_result", "status": status})
}

#[test]
fn a_receipt_by_coordinates_is_told_by_its_controls_and_values() {
    let (events, window) = (sample("v2"), "Goods receiver - Demo Machine Works [EUR] - Tryton");
    assert_eq!(
        told(&events),
        [
            &format!("Double-clicked IN-1041 in {window}"),
            "Double-clicked Hex bolt M8x40",
            "Set Quantity of Hex bolt M8x40 from 100 to 96",
            "Pressed Enter on Quantity in Supplier Shipments › Incoming Moves",
            "Set Reference from PO-4711 to “PO-4711 / DN-2291”",
            &format!("Clicked Receive in {window}, once that was approved"),
            "Clicked Yes in Question",
        ]
    );
    assert!(steps(&events).iter().all(|step| step.place.is_some()));
    let summary = summary(&events, &steps(&events)).join(" ");
    assert!(
        summary.contains("7 steps") && summary.contains("Quantity set to 96. no-person approved it"),
        "{summary}"
    );
    assert!(told(&sample("v1")).iter().any(|words| words == "Clicked Receive, once that was approved"));
}

#[test]
fn only_the_first_value_in_a_row_gets_the_value_before() {
    let field =
        |row| json!({"label": "Price", "row": row, "before": "1.00", "after": "2.50", "source": "guest"});
    let held = json!({"kind": "approval_requested", "approval": "a", "evidence_digest": "",
        "evidence": {"fields": [field("1 · Nut"), field("2 · Bolt")]}});
    let kinds = [set("Nut", "9"), set("Nut", "2.5"), set("Bolt", "2.5")].concat();
    assert_eq!(
        told(&events([kinds, vec![held]].concat())),
        ["Set Price of Nut to 9", "Set Price of Nut to 2.5", "Set Price of Bolt from 1.00 to 2.5"]
    );
}

#[test]
fn a_step_names_its_tab_when_that_or_the_window_has_changed() {
    let click = |window: &str, tab: &str| {
        let mut target = control("button", "Go");
        (target["window"], target["tab"]) = (window.into(), tab.into());
        [
            json!({"kind": "action", "actor": "bot", "action": {"type": "click", "x": 5, "y": 6}}),
            json!({"kind": "verdict", "verdict": "allow", "rule": "r", "target": target}),
            result("done"),
        ]
    };
    let places = [
        ("ERP", "Bills"),
        ("ERP", ""),
        ("ERP", "Bills"),
        ("ERP", "Orders"),
        ("Sure?", ""),
        ("ERP", "Orders"),
    ];
    assert_eq!(
        told(&events(places.into_iter().flat_map(|(window, tab)| click(window, tab)).collect())),
        [" in Bills", "", "", " in Orders", " in Sure?", " in Orders"]
            .map(|place| format!("Clicked Go{place}"))
    );
}

#[test]
fn a_step_that_never_ran_is_not_told_as_done() {
    let click = json!({"kind": "action", "actor": "bot", "action": {"type": "click", "x": 5, "y": 6}});
    let verdict =
        json!({"kind": "verdict", "verdict": "hold", "rule": "r", "target": control("button", "Post")});
    let closed = json!({"kind": "approval_closed", "approval": "a", "state": "rejected", "reason": null});
    let held = json!({"kind": "action_result", "status": "held", "approval": "a"});
    let denied = json!({"kind": "action_result", "status": "denied", "error": "no imports"});
    let kinds = vec![click.clone(), verdict, held, click.clone(), denied, closed, click];
    assert_eq!(
        told(&events(kinds)),
        [
            "Asked to click Post in Bill; the approval was rejected",
            "Tried to click at (5, 6): no imports",
            "Began to click at (5, 6)"
        ]
    );
}

#[test]
fn a_persons_keys_join_into_one_text_and_a_password_is_neither_told_nor_searched() {
    let kinds = [
        typing("bot", "Password", "••••••"),
        typing("ann", "Total", "4,1"),
        typing("ann", "Total", "00 \u{202e}"),
    ];
    let events = events(kinds.concat());
    assert_eq!(
        told(&events),
        ["Typed hidden text into Password in Bill", "ann: Typed “4,100 <U+202E>” into Total"]
    );
    assert_eq!(searchable_texts(&events), ["4,100 \u{202e}"]);
}
