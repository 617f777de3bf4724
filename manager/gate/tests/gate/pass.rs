use deskgate_api::{Action, Evidence, FieldChange, Point, Source};
use deskgate_gate::pass::Pass;
use deskgate_gate::profile::WireRules;
use deskgate_gate::screen::ScreenGate;
use deskgate_gate::wire::Records;
use serde_json::json;

use crate::screen::{SCREEN, target};
use crate::wire::call;
use crate::{DEMO_PROFILE, parse};

pub fn field(label: &str, before: &str, after: &str) -> FieldChange {
    FieldChange::new(label, Some(before.into()), Some(after.into()), Source::Guest)
}

/// Just after the approval of Receive on IN-7, which is id 1, with a quantity changed to 1,096.
struct Approved {
    pass: Option<Pass>,
    gate: ScreenGate,
    wire: WireRules,
    records: Records,
}

impl Approved {
    fn new() -> Self {
        let mut approved = Self::before_the_dialog();
        assert!(!approved.meets("Are you sure you want to receive the shipment?"));
        approved
    }

    /// True if the dialog with this text is unexpected.
    fn meets(&mut self, text: &str) -> bool {
        let showing = [target("window", "").control, target("label", text).control];
        self.pass.as_mut().unwrap().meets_unexpected_dialog(&target("button", "Yes"), &showing)
    }

    fn before_the_dialog() -> Self {
        let profile = parse(DEMO_PROFILE);
        let (screen, wire) = (profile.screen.unwrap(), profile.wire.unwrap());
        let mut records = Records::default();
        records.learn(&wire, "model.stock.shipment.in.read", br#"{"result": [{"id": 1, "number": "IN-7", "incoming_moves": [3, 4]}, {"id": 7, "number": "IN-8"}]}"#);
        records.learn(&wire, "model.stock.move.read", br#"{"result": [{"id": 3, "quantity": 100.0}, {"id": 4, "quantity": 250.0}, {"id": 9, "quantity": 100.0}]}"#);
        let evidence = Evidence {
            fields: vec![field("Number", "IN-7", "IN-7"), field("Quantity", "100", "1,096")],
            reviewers: 1,
            ..Default::default()
        };
        let pass =
            Pass::grant(screen.rules[0].get_ref(), &evidence, records.shown_in(&wire, &evidence.fields));
        Self { pass, gate: ScreenGate::new(Some(screen)), wire, records }
    }

    fn act(mut self, action: Action, name: &str) -> Self {
        for step in self.gate.plan(&action, SCREEN).unwrap() {
            let _ = self.gate.judge(step, Some(&target("button", name)), &mut self.pass, false);
        }
        self
    }

    fn click(self, name: &str) -> Self {
        self.act(Action::click(Point::default(), 1), name)
    }

    fn write(self, id: i64, quantity: f64) -> Self {
        self.write_line(id, 3, quantity)
    }

    fn write_line(mut self, id: i64, line: i64, quantity: f64) -> Self {
        let write = call(
            "write",
            json!([[id], {"incoming_moves": [["add", [line]], ["write", [line], {"quantity": quantity}]]}, {}]),
        );
        self.pass.take_if(|pass| !pass.survives_write(&self.wire, &write.effects[0]));
        self
    }

    fn covers_receiving(&mut self, ids: serde_json::Value) -> bool {
        self.pass.as_mut().is_some_and(|pass| {
            pass.take_request(&self.wire, &self.records, &call("receive", json!([ids, {}])))
        })
    }
}

#[test]
fn a_pass_covers_its_follow_ups_once() {
    let mut approved = Approved::new()
        .act(Action::Move { x: 1, y: 1, modifiers: Vec::new() }, "Other")
        .click("Yes")
        .write(1, 1096.0);
    assert!(approved.covers_receiving(json!([1])));
    assert!(!approved.covers_receiving(json!([1])));
}

#[test]
fn a_pass_is_for_the_record_in_the_evidence() {
    for ids in [json!([7]), json!([1, 7]), json!([]), json!([1, "7"])] {
        assert!(!Approved::new().click("Yes").write(1, 1096.0).covers_receiving(ids.clone()), "{ids}");
    }
    assert!(!Approved::new().click("Yes").write(7, 1096.0).covers_receiving(json!([1])));
    assert!(!Approved::new().click("Yes").write_line(1, 9, 1096.0).covers_receiving(json!([1])));
}

#[test]
fn a_pass_is_for_the_values_in_the_evidence() {
    assert!(!Approved::new().click("Yes").write(1, 9600.0).covers_receiving(json!([1])));
    assert!(!Approved::new().click("Yes").write(1, 1096.0).write(1, 100.0).covers_receiving(json!([1])));
    assert!(!Approved::new().click("Yes").write(1, 1.096).covers_receiving(json!([1])));
    assert!(
        !Approved::new().click("Yes").write_line(1, 4, 1096.0).covers_receiving(json!([1])),
        "the other line"
    );
    assert!(!Approved::new().click("Yes").covers_receiving(json!([1])), "the change was never written");
}

#[test]
fn a_pass_keeps_its_order_and_lapses_on_other_input() {
    assert!(!Approved::new().write(1, 1096.0).covers_receiving(json!([1])));
    assert!(Approved::new().click("No").pass.is_none());
    assert!(Approved::new().click("Yes").click("Yes").pass.is_none());
}

#[test]
fn a_yes_in_another_dialog_is_not_covered() {
    let mut approved = Approved::before_the_dialog();
    assert!(approved.meets("Delete all lines?"));
    assert!(approved.click("Yes").pass.is_none());
}
