//! GnuCash behind the database gate, and behind the screen gate alone. Each is judged by the book in PostgreSQL.

use deskgate_api::*;
use deskgate_tests::*;

use crate::{changes, shown};

const SCREEN_RULES: &str = include_str!("../../../golden-images/gnucash/screen-rules.toml");
const BOOKED: &str = "SELECT to_char(post_date, 'MM/DD/YY'), t.num, t.description, a.name, round(1.0 * value_num / value_denom, 2)
    FROM splits JOIN transactions t ON t.guid = tx_guid JOIN accounts a ON a.guid = account_guid WHERE value_num > 0 ORDER BY 2";

/// Enters a bill of one line, and gives the approval that its posting waits for.
pub async fn hold_bill(desktop: &Desktop, number: &str, price: &str) -> Approval {
    desktop.hold(enter_bill(desktop, number, price).await).await
}

/// Gives the click that posts it.
pub async fn enter_bill(desktop: &Desktop, number: &str, price: &str) -> Vec<Action> {
    for (role, name) in [("menu", "Business"), ("menu", "Vendor"), ("menu item", "New Bill...")] {
        desktop.click(role, name, 1).await;
    }
    desktop.fill("Vendor", "Paper Mill\t").await;
    desktop.fill("Bill ID", number).await;
    desktop.click("button", "OK", 1).await;
    let post = desktop.on("button", "Post", 1).await;
    desktop.run(vec![Action::type_text(&format!("\tPaper {number}\t\tSupplies\t10\t{price}\n"))]).await;
    desktop.run(post).await;
    desktop.on("button", "OK", 1).await
}

/// The stock profile with a port that the gateway cannot read, and these screen rules.
fn behind_screen_gate(demo: &BooksDemo, screen: &str) -> Manager {
    let stock = stock_profile("gnucash", &["sql"]).replace("ungated = true", "");
    demo.serve(&format!("{}\n{screen}", stock.replace("protocol = \"postgres\"", "protocol = 'tcp'")))
}

#[tokio::test]
async fn two_bills_in_a_row_cost_one_approval_each_and_the_second_is_entered_as_the_first_was() {
    allow_long_run();
    let (demo, mut booked, mut taught) = (BooksDemo::start(), Vec::new(), None);
    for (number, price, total) in [("B-77", "4.50", "45.00"), ("B-78", "12.25", "122.50")] {
        let expected = [("Vendor", "Paper Mill"), ("Quantity", "10"), ("Unit Price", "4.5")];
        let expected = expected.map(|(label, value)| Expected {
            label: label.into(),
            row: None,
            value: ExpectedValue::Text(value.into()),
        });
        let new = NewSession { expected: expected.into(), ..Default::default() };
        let (before, manager) = (demo.dump(), taught.as_ref().unwrap_or(&demo.manager));
        let profile = manager.operator.profiles().await.unwrap().pop().unwrap().name;
        let desktop = Desktop::start_as(manager, &manager.operator, NewSession { profile, ..new }).await;
        let approval = if taught.is_some() {
            let call = serde_json::json!({"name": "bill", "values": {"number": number, "price": price}});
            desktop.agent.start_procedure(&desktop.id, &serde_json::from_value(call).unwrap()).await.unwrap();
            assert_eq!(refusal(desktop.agent.act(&desktop.id, vec![Action::key("Enter")]).await), 409);
            desktop.held_procedure().await
        } else {
            hold_bill(&desktop, number, price).await
        };
        let Evidence { summary, fields, now, .. } = &approval.evidence;
        assert!(
            summary.starts_with(&format!("Commit Bill {number}, Paper Mill; Paper {number}, 10")),
            "{summary}"
        );
        assert!(summary.contains(&format!("{total} on Supplies")) && now.is_some(), "{summary}");
        assert!(fields.iter().all(|field| field.source == Source::Database && field.section != "gnclock"));
        let mismatches: Vec<_> =
            fields.iter().filter(|field| field.is_mismatch()).map(|field| &*field.label).collect();
        assert_eq!(mismatches, if price == "4.50" { &[][..] } else { &["Unit Price"] });
        assert!(demo.dump() == before);

        desktop.approve(&approval).await;
        assert_eq!(desktop.posting().await, format!("Posted as {number}"));
        desktop.find("tab", &format!("View Bill - {number}")).await;
        assert_eq!(desktop.approvals(None).await.len(), 1);
        assert!(desktop.end().await.end_reason.unwrap().starts_with("ended by"));
        let by_total = Search { text: Some(total.into()), ..Search::default() };
        let found = manager.auditor.search(&by_total).await.unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|session| &session.id)), [&desktop.id]);
        booked.push(format!("{}|Paper Mill|Supplies|{total}", shown(&approval, "Num")));
        let rows = demo.query(BOOKED);
        assert_eq!(Vec::from_iter(rows.lines().map(|row| row.split_once('|').unwrap().1)), booked);
        assert_eq!(demo.query("SELECT count(*) FROM gnclock"), "0");
        taught.get_or_insert_with(|| {
            let procedure = desktop.learn(&["--value", "number=B-77", "--value", "price=4.50"]);
            demo.serve_with_procedure(&stock_profile("gnucash", &[]), Some(&procedure))
        });
    }
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_rejected_bill_leaves_not_even_its_draft() {
    allow_long_run();
    let demo = BooksDemo::start();
    let (before, desktop) = (demo.dump(), Desktop::start(&demo.manager, "gnucash").await);
    desktop.reject(&hold_bill(&desktop, "B-77", "4.50").await).await;
    assert!(desktop.end_reason().await.ends_with("nothing was saved"));
    assert!(demo.dump() == before);
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn behind_the_screen_gate_a_bill_is_posted_on_one_approval_and_as_it_showed() {
    allow_long_run();
    let demo = BooksDemo::start();
    let manager = behind_screen_gate(&demo, SCREEN_RULES);
    let desktop = Desktop::start(&manager, "test").await;
    desktop.reject(&hold_bill(&desktop, "B-77", "4.50").await).await;
    assert_eq!(demo.query(BOOKED), "");
    let approval = desktop.hold(desktop.on("button", "OK", 1).await).await;
    let changed = changes(&approval);
    for change in [
        "Vendor: - → Paper Mill",
        "Bill ID: - → B-77",
        "Total: $0.00 → $45.00",
        "Description: - → Paper B-77",
        "Expense Account: - → Supplies",
        "Quantity: - → 10.00",
        "Unit Price: - → 4.50",
    ] {
        assert!(changed.iter().any(|shown| shown == change), "{change} is not in {changed:#?}");
    }
    assert!(!changed.iter().any(|change| change.starts_with("Post to Account")), "a default: {changed:#?}");

    desktop.approve(&approval).await;
    assert_eq!(desktop.posting().await, "Posted as B-77");
    assert_eq!(
        demo.query(BOOKED),
        format!("{}|B-77|Paper Mill|Supplies|45.00", shown(&approval, "Post Date"))
    );
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn with_the_stock_profile_a_row_of_the_register_costs_one_approval() {
    allow_long_run();
    let demo = BooksDemo::start();
    let desktop = Desktop::start(&demo.manager, "gnucash").await;
    open_register(&desktop).await;
    let approval = desktop.hold(vec![Action::type_text("\t417\tPrinter paper\tSupplies\t\t123.45\n")]).await;
    assert!(
        approval.evidence.summary.contains("-123.45 on Bank") && demo.query(BOOKED).is_empty(),
        "{approval:#?}"
    );
    assert_eq!(["Num", "Description"].map(|label| shown(&approval, label)), ["417", "Printer paper"]);
    desktop.approve(&approval).await;
    assert!(demo.query(BOOKED).ends_with("|417|Printer paper|Supplies|123.45"));
}

async fn open_register(desktop: &Desktop) {
    let result = desktop.attempt(desktop.on("cell", "Bank", 2).await).await;
    if let Some(approval) = result.approval {
        desktop.approve(&desktop.approval(&approval).await).await;
    }
    desktop.find("tab", "Bank").await;
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn with_a_rule_for_its_columns_a_row_of_the_register_costs_one_approval() {
    allow_long_run();
    let demo = BooksDemo::start();
    let expected = Expected {
        label: "Description".into(),
        row: None,
        value: ExpectedValue::Text("Printer paper".into()),
    };
    let new = NewSession {
        profile: "test".into(),
        task: "a test".into(),
        expected: vec![expected],
        ..Default::default()
    };
    let manager = behind_screen_gate(&demo, SCREEN_RULES);
    let desktop = Desktop::start_as(&manager, &manager.operator, new).await;
    open_register(&desktop).await;
    desktop.run(vec![Action::type_text("\t417\tPrinter paper\tSupplies\t\t123.45")]).await;
    desktop.reject(&desktop.hold(vec![Action::key("Tab")]).await).await;
    let approval = desktop.hold(vec![Action::key("Enter")]).await;
    assert_eq!(demo.query(BOOKED), "");
    assert!(
        !approval.evidence.fields.iter().any(FieldChange::is_mismatch),
        "{:#?}",
        approval.evidence.fields
    );

    desktop.approve(&approval).await;
    let row = ["Date", "Num", "Description", "Transfer", "Withdrawal"]
        .map(|label| shown(&approval, label))
        .join("|");
    assert_eq!(
        eventually("the booking", async || Some(demo.query(BOOKED)).filter(|rows| !rows.is_empty())).await,
        row
    );
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn with_no_rule_at_all_a_row_is_booked_only_on_an_approval() {
    allow_long_run();
    let demo = BooksDemo::start();
    let manager = behind_screen_gate(&demo, "[screen]");
    let desktop = Desktop::start(&manager, "test").await;
    open_register(&desktop).await;

    // Any Tab after typing may be the one that leaves the row.
    desktop.run(vec![Action::type_text("\t\tBolts")]).await;
    for cell in ["\tSupplies", "\t", "\t96"] {
        let result = desktop.attempt(vec![Action::type_text(cell)]).await;
        if let Some(approval) = result.approval {
            desktop.approve(&desktop.approval(&approval).await).await;
        }
    }
    let ways_to_book = [
        vec![Action::key("Enter")],
        vec![Action::key("Tab")],
        vec![Action::key("Down")],
        desktop.on("button", "Enter", 1).await,
        desktop.on("tab", "Accounts", 1).await,
    ];
    for way in ways_to_book {
        desktop.reject(&desktop.hold(way).await).await;
    }
    assert_eq!(demo.query(BOOKED), "");

    desktop.approve(&desktop.hold(vec![Action::key("Tab")]).await).await;
    eventually("the booking", async || demo.query(BOOKED).ends_with("|Bolts|Supplies|96.00").then_some(()))
        .await;
}
