use std::time::Duration;

use deskgate_api::WriteOutcome::{self, Confirmed, Refused, Unknown};
use deskgate_api::{Action, Evidence, FieldChange, Point, Source, Timestamp, Write};
use deskgate_gate::pass::Pass;
use deskgate_gate::profile::WireRules;
use deskgate_gate::screen::ScreenGate;
use deskgate_gate::stored::{self, StoredRecord};
use deskgate_gate::wire::{Answer, RecordId, Records};
use serde_json::{Value, json};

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
    /// Those that the store would give for IN-7.
    writes: Vec<Write>,
}

fn shipment() -> RecordId {
    RecordId::new("shipment", "1")
}

/// Each row is a product, with its quantity before and after.
fn table(rows: [(&str, &str, &str); 2]) -> Vec<FieldChange> {
    let cells = rows.into_iter().enumerate().flat_map(|(number, (product, before, after))| {
        [field("Product", product, product), field("Quantity", before, after)]
            .map(|cell| FieldChange { row: Some(number.to_string()), ..cell })
    });
    [field("Number", "IN-7", "IN-7")].into_iter().chain(cells).collect()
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
        Self::showing([("Bolt", "100", "1,096"), ("Washer", "250", "250")])
    }

    /// The rows are the lines 3 and 4.
    fn showing(rows: [(&str, &str, &str); 2]) -> Self {
        let profile = parse(DEMO_PROFILE);
        let (screen, wire) = (profile.screen.unwrap(), profile.wire.unwrap());
        let mut records = Records::default();
        let line = |id, (product, quantity, _): (&str, &str, &str)| json!({"id": id, "quantity": quantity.parse::<f64>().unwrap(), "product.": {"rec_name": product}});
        for (model, result) in [
            (
                "shipment.in",
                json!([{"id": 1, "number": "IN-7", "incoming_moves": [3, 4]}, {"id": 7, "number": "IN-8"}]),
            ),
            ("move", json!([line(3, rows[0]), line(4, rows[1]), line(9, rows[0])])),
        ] {
            let body = json!({"result": result}).to_string();
            let answer = Answer { status: 200, body: body.as_bytes() };
            records.learn(&wire, &format!("model.stock.{model}.read"), &answer, Timestamp::UNIX_EPOCH);
        }
        let evidence = Evidence { fields: table(rows), reviewers: 1, ..Default::default() };
        let pass =
            Pass::grant(screen.rules[0].get_ref(), &evidence, records.shown_in(&wire, &evidence.fields));
        Self { pass, gate: ScreenGate::new(Some(screen)), wire, records, writes: Vec::new() }
    }

    fn confirmed(mut self) -> Self {
        assert!(!self.meets("Are you sure you want to receive the shipment?"));
        self.click("Yes")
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
        let effect = &write_call(id, line, quantity).effects[0];
        self.pass.take_if(|pass| pass.admits(&self.wire, effect).is_err());
        self.was_sent("own", (id, line, quantity), Some(Confirmed))
    }

    /// Not under the pass: before the approval, or in another session.
    fn was_sent(
        mut self,
        session: &str,
        (id, line, quantity): (i64, i64, f64),
        outcome: Option<WriteOutcome>,
    ) -> Self {
        let effect = &write_call(id, line, quantity).effects[0];
        let time = Timestamp::UNIX_EPOCH + Duration::from_secs(1 + self.writes.len() as u64);
        let answered = outcome.map(|_| time);
        let base = Write {
            time,
            session: session.into(),
            values: effect.values.clone(),
            outcome,
            answered,
            ..Write::default()
        };
        let subjects = stored::subjects(&self.records, &[shipment()]);
        let filed = stored::file(effect, &base)
            .filter(|(_, own)| subjects.iter().any(|subject| own.contains(subject)));
        self.writes.extend(filed.map(|(write, _)| write));
        self
    }

    fn covers_receiving(&mut self, ids: Value) -> bool {
        self.pass.as_mut().is_some_and(|pass| {
            pass.take_request(
                &self.wire,
                &self.records,
                &call("receive", json!([ids, {}])),
                ("own", &self.writes),
            )
            .is_ok()
        })
    }

    /// The quantities in a held request's evidence, and whether any is in doubt.
    fn stored(&self) -> (Vec<String>, bool) {
        let id = shipment();
        let stored = StoredRecord::new(&self.wire, &self.records, &id, &self.writes);
        (stored.as_evidence().filter_map(|field| field.after).collect(), !stored.doubts().is_empty())
    }
}

fn write_call(id: i64, line: i64, quantity: f64) -> deskgate_gate::wire::WireJudgement {
    call(
        "write",
        json!([[id], {"incoming_moves": [["add", [line]], ["write", [line], {"quantity": quantity}]]}, {}]),
    )
}

#[test]
fn only_a_confirmed_write_changes_what_is_known() {
    for outcome in [Some(Refused), Some(Unknown), None] {
        let approved = Approved::new().click("Yes").was_sent("own", (1, 3, 1000.0), Some(Confirmed));
        let mut approved = approved.was_sent("own", (1, 3, 1096.0), outcome);
        assert!(!approved.covers_receiving(json!([1])), "{outcome:?}");
        assert_eq!(approved.stored(), (vec!["1000.0".into(), "250.0".into()], true));
    }
    let unanswered = Approved::new().click("Yes").was_sent("own", (1, 3, 1000.0), None);
    assert!(!unanswered.write(1, 1096.0).covers_receiving(json!([1])), "it may yet take effect");
}

#[test]
fn a_line_belongs_to_its_record_whichever_call_names_it() {
    for session in ["own", "other"] {
        let untouched = || Approved::showing([("Bolt", "40", "40"), ("Washer", "250", "250")]).confirmed();
        let mut approved = untouched().was_sent(session, (7, 3, 1000.0), Some(Confirmed));
        assert!(!approved.covers_receiving(json!([1])));
        assert_eq!(approved.stored(), (vec!["1000.0".into(), "250.0".into()], true));
        assert!(untouched().was_sent(session, (7, 9, 1000.0), Some(Confirmed)).covers_receiving(json!([1])));
    }
}

#[test]
fn lines_that_began_with_the_same_value_are_told_apart_or_not_covered() {
    let covers = |second, line| {
        let approved = Approved::showing([("Bolt", "100", "96"), (second, "100", "100")]).confirmed();
        approved.write_line(1, line, 96.0).covers_receiving(json!([1]))
    };
    assert_eq!([covers("Washer", 3), covers("Washer", 4), covers("Bolt", 3)], [true, false, false]);
}

#[test]
fn a_pass_covers_its_follow_ups_once() {
    let mut approved = Approved::new()
        .act(Action::move_to(deskgate_api::Point { x: 1, y: 1 }, Vec::new()), "Other")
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

#[test]
fn a_value_in_doubt_gives_no_pass() {
    let screen = parse(DEMO_PROFILE).screen.unwrap();
    for doubt in [None, Some("its picture differs".to_owned())] {
        let fields = vec![FieldChange { doubt: doubt.clone(), ..field("Quantity", "100", "96") }];
        let pass =
            Pass::grant(screen.rules[0].get_ref(), &Evidence { fields, ..Default::default() }, Vec::new());
        assert_eq!(pass.is_some(), doubt.is_none());
    }
}
