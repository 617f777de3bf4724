//! Procedures that are learned from one run. Each is judged by what the ERP holds.

use deskgate_api::*;
use deskgate_tests::*;
use serde_json::{Value, json};

use crate::gnucash::hold_bill;

/// How many lines each document has. The first few are entered on a screen of another size.
const LINES: [usize; 20] = [1, 30, 1, 3, 1, 1, 2, 1, 1, 5, 1, 2, 1, 1, 1, 2, 1, 1, 2, 1];
const ON_OTHER_SCREEN: usize = 3;
const BILLED: &str = "SELECT v.name, i.id, e.description, a.name, round(1.0 * quantity_num / quantity_denom),
    round(1.0 * b_price_num / b_price_denom, 2) FROM entries e JOIN invoices i ON i.guid = bill AND post_txn IS NOT NULL
    JOIN vendors v ON v.guid = owner_guid JOIN accounts a ON a.guid = b_acct";

/// A person who has taken over, and whose input comes a key at a time, as the console sends it.
struct Person<'a>(&'a Desktop);

impl Person<'_> {
    async fn send(&self, actions: Vec<Action>) -> ActionResult {
        self.0.operator.drive(&self.0.id, actions).await.unwrap().pop().unwrap()
    }

    async fn click(&self, role: &str, name: &str, count: u8) -> ActionResult {
        self.send(self.0.on(role, name, count).await).await
    }

    async fn replace(&self, field: &str, text: &str) {
        self.click("text", field, 1).await;
        self.send(vec![Action::key("ctrl+a"), Action::type_text("7"), Action::key("Backspace")]).await;
        for letter in text.chars() {
            self.send(vec![Action::type_text(&letter.to_string())]).await;
        }
    }
}

async fn learn_receipt(demo: &Demo) -> String {
    let desktop = Desktop::start(&demo.manager, "goods-receipt").await;
    desktop.operator.take_over(&desktop.id).await.unwrap();
    let person = Person(&desktop);
    person.click("cell", "PO-4711", 2).await;
    desktop.find("button", "Receive").await;
    for (old, new) in [("100 u", "96"), ("250 u", "240")] {
        person.click("cell", old, 2).await;
        person.replace("Quantity", new).await;
        person.send(vec![Action::key("Enter")]).await;
        desktop.find("cell", &format!("{new} u")).await;
    }
    person.replace("Reference", "DN-2291").await;
    let held = person.click("button", "Receive", 1).await.approval.unwrap();
    desktop.approve(&desktop.approval(&held).await).await;
    person.click("button", "Yes", 1).await;
    assert_eq!(desktop.posting().await, "Posted as IN-1041");
    desktop.end().await;
    let lines = ["product=Hex bolt M8x40", "quantity=96", "product=Flat washer M8", "quantity=240"];
    let lines = lines.into_iter().flat_map(|value| ["--line", value]);
    desktop.learn(&Vec::from_iter(
        ["--value", "shipment=IN-1041", "--value", "reference=DN-2291"].into_iter().chain(lines),
    ))
}

fn on_screen(stock: &str, width: u32, height: u32) -> String {
    stock_profile(stock, &[]).replace(
        &format!("image = \"{stock}\""),
        &format!("image = '{}'", build_with_screen(stock, width, height)),
    )
}

async fn post(manager: &Manager, procedure: &str, values: Value) {
    let desktop = Desktop::start_procedure(manager, "test", procedure, values).await;
    desktop.finish_procedure(&desktop.held_procedure().await).await;
    assert!(desktop.posting().await.starts_with("Posted as"));
    assert_eq!(desktop.approvals(None).await.len(), 1);
    desktop.end().await;
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn what_a_person_did_once_in_tryton_posts_twenty_receipts() {
    allow_long_run();
    let demo = Demo::start();
    let procedure = learn_receipt(&demo).await;
    println!("{procedure}");
    let profiles = [stock_profile("goods-receipt", &[]), on_screen("goods-receipt", 1024, 768)];
    let managers = profiles.map(|profile| demo.serve_with_procedure(&profile, Some(&procedure)));
    for (number, count) in LINES.into_iter().enumerate() {
        let products: Vec<_> =
            (0..count).map(|line| format!("Spacer {} mm", (number + 7 * line) % 30 + 1)).collect();
        let quantities: Vec<_> = (0..count).map(|line| 2 + 61 * number + line).collect();
        let (draft, reference) = (demo.erp.draft_of(&products).await, format!("DN-{number} *Müller* ${{x}}"));
        let line = |(product, quantity)| json!({"product": product, "quantity": quantity});
        let lines: Vec<_> = products.iter().zip(&quantities).map(line).collect();
        let values = json!({"shipment": draft.number, "reference": reference, "lines": lines});
        post(&managers[usize::from(number < ON_OTHER_SCREEN)], "receive", values).await;

        let quantities = quantities.into_iter().map(|quantity| quantity as f64).collect();
        assert_eq!(
            demo.erp.shipment(&draft.number).await,
            Shipment { state: "received".into(), reference, quantities, ..draft }
        );
    }
}

async fn learn_bill(demo: &BooksDemo) -> String {
    let desktop = Desktop::start(&demo.manager, "gnucash").await;
    desktop.approve(&hold_bill(&desktop, "B-77", "4.50").await).await;
    desktop.posting().await;
    desktop.end().await;
    let lines = ["description=Paper B-77", "account=Supplies", "quantity=10", "price=4.50"];
    let lines = lines.into_iter().flat_map(|value| ["--line", value]);
    desktop.learn(&Vec::from_iter(
        ["--value", "vendor=Paper Mill", "--value", "number=B-77"].into_iter().chain(lines),
    ))
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn what_an_agent_did_once_in_gnucash_posts_twenty_bills() {
    allow_long_run();
    let demo = BooksDemo::start();
    let procedure = learn_bill(&demo).await;
    println!("{procedure}");
    // On a narrower screen, GnuCash folds its Post button away.
    let profiles = [stock_profile("gnucash", &[]), on_screen("gnucash", 1360, 700)];
    let managers = profiles.map(|profile| demo.serve_with_procedure(&profile, Some(&procedure)));
    let mut billed = vec![demo.query(BILLED)];
    for (number, count) in LINES.into_iter().enumerate() {
        let (vendor, id) = (["Nordic Fasteners", "Paper Mill"][number % 2], format!("R-{number}"));
        let line = |line: usize| {
            // GnuCash completes each of these from an earlier one that begins like it.
            let (description, account) =
                (format!("Part {}", 40 - line - number % 3 * 5), ["Supplies", "Freight"][line % 2]);
            let description = if number % 4 == 3 && line == 0 { "Part".into() } else { description };
            let (quantity, price) = (1 + number + line, format!("{}.{:02}", 1 + 67 * number, line));
            billed.push(format!("{vendor}|{id}|{description}|{account}|{quantity}|{price}"));
            json!({"description": description, "account": account, "quantity": quantity, "price": price})
        };
        let values = json!({"vendor": vendor, "number": id, "lines": Vec::from_iter((0..count).map(line))});
        post(&managers[usize::from(number < ON_OTHER_SCREEN)], "bill", values).await;

        let mut stored: Vec<_> = demo.query(BILLED).lines().map(str::to_owned).collect();
        [&mut stored, &mut billed].into_iter().for_each(|rows| rows.sort());
        assert_eq!(stored, billed);
    }
}

async fn stop_of(desktop: &Desktop) -> (StepInfo, String) {
    let run = desktop.procedure(None).await;
    assert_eq!(run.state, ProcedureState::Stopped, "{}", run.describe());
    (run.step.unwrap(), run.error.unwrap())
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn at_an_unknown_product_and_a_renamed_button_a_person_takes_over_and_it_goes_on() {
    allow_long_run();
    let demo = Demo::start();
    let stock = include_str!("../../../golden-images/goods-receipt/procedures/receive.toml");
    let for_another_version = stock.replace("name = \"Receive\"", "name = \"Receive goods\"");
    let manager = demo.serve_with_procedure(&stock_profile("goods-receipt", &[]), Some(&for_another_version));
    let lines =
        json!([{"product": "Hex bolt M8x45", "quantity": 5}, {"product": "Flat washer M8", "quantity": 240}]);
    let desktop = Desktop::start_procedure(
        &manager,
        "test",
        "receive",
        json!({"shipment": "IN-1041", "reference": "DN-1", "lines": lines}),
    )
    .await;
    let take_over = async |expected: &str| {
        let asked = desktop.next_pending().await;
        assert!(asked.evidence.agent_note.as_ref().unwrap().contains(expected), "{asked:?}");
        assert_eq!(demo.erp.postings().await, 0);
        let decision =
            Decision { approve: true, evidence_digest: asked.evidence_digest, reason: Some("I will".into()) };
        desktop.reviewer.decide(&asked.id, &decision).await.unwrap();
    };

    let (step, error) = stop_of(&desktop).await;
    assert_eq!((step.line, step.document_line), (8, Some(1)));
    assert!(
        error.contains("“Hex bolt M8x45” does not show") && error.contains("has: cell “Hex bolt M8x40”"),
        "{error}"
    );
    take_over("Hex bolt M8x45").await;
    desktop.reviewer.hand_back(&desktop.id, "Skip".into()).await.unwrap();

    take_over("“Receive goods” does not show").await;
    assert!(stop_of(&desktop).await.1.contains("has: button “Receive”"));
    let click = Action::click_on(Selector::new("button", "Receive"), Button::Left, 1);
    let held = desktop.reviewer.drive(&desktop.id, vec![click]).await.unwrap().remove(0).approval.unwrap();
    desktop.decide_as(&manager.admin, &desktop.approval(&held).await, true).await.unwrap();
    desktop.reviewer.hand_back(&desktop.id, "skip".into()).await.unwrap();

    // A pass does not outlast a hand-back, so the request is held by itself.
    let approval = desktop.next_pending().await;
    desktop.decide_as(&manager.admin, &approval, true).await.unwrap();
    assert_eq!(desktop.procedure(Some(&approval.id)).await.state, ProcedureState::Done);
    let shipment = demo.erp.shipment("IN-1041").await;
    assert_eq!(
        (&*shipment.state, &*shipment.reference, shipment.quantities),
        ("received", "DN-1", vec![100.0, 240.0])
    );
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn at_an_unexpected_dialog_nothing_is_pressed_and_the_agent_lets_it_go_on() {
    allow_long_run();
    let demo = BooksDemo::start();
    let (before, desktop) = (demo.dump(), Desktop::start(&demo.manager, "gnucash").await);
    let call = |account: &str| {
        let line = json!({"description": "Lunch", "account": account, "quantity": 2, "price": "9.50"});
        serde_json::from_value(
            json!({"name": "bill", "values": {"vendor": "Paper Mill", "number": "B-5", "lines": [line]}}),
        )
        .unwrap()
    };
    let refused = desktop.agent.start_procedure(&desktop.id, &call("Supplies\n")).await.unwrap_err();
    assert!(refused.to_string().contains("line 1: `account`: a value cannot hold a line break"), "{refused}");
    desktop.agent.start_procedure(&desktop.id, &call("Meals")).await.unwrap();
    let (step, error) = stop_of(&desktop).await;
    assert!(step.text.contains("Quantity") && error.contains("Meals does not exist"), "{error}");
    assert!(demo.dump() == before && desktop.approvals(None).await.is_empty());

    let mend = json!([
        {"type": "click", "target": {"role": "button", "name": "No"}},
        {"type": "set", "target": {"name": "Expense Account"}, "value": "Supplies"},
    ]);
    desktop.agent.act(&desktop.id, actions(mend)).await.unwrap();
    desktop.agent.resume_procedure(&desktop.id, false).await.unwrap();
    desktop.finish_procedure(&desktop.held_procedure().await).await;
    assert_eq!(demo.query(BILLED), "Paper Mill|B-5|Lunch|Supplies|2|9.50");
}
