//! GnuCash, whose registers draw themselves. Each gate is judged by the book in PostgreSQL.

use deskgate_api::*;
use deskgate_tests::*;

use crate::{changes, shown};

const BOOKED: &str = "SELECT to_char(post_date, 'MM/DD/YY'), t.num, t.description, a.name, round(1.0 * value_num / value_denom, 2)
    FROM splits JOIN transactions t ON t.guid = tx_guid JOIN accounts a ON a.guid = account_guid WHERE value_num > 0 ORDER BY 2";

/// Enters a bill of one line, and gives the approval that its posting waits for.
async fn hold_bill(desktop: &Desktop, number: &str, price: &str) -> Approval {
    for (role, name) in [("menu", "Business"), ("menu", "Vendor"), ("menu item", "New Bill...")] {
        desktop.click(role, name, 1).await;
    }
    desktop.fill("Vendor", "Paper Mill\t").await;
    desktop.fill("Bill ID", number).await;
    desktop.click("button", "OK", 1).await;
    let post = desktop.on("button", "Post", 1).await;
    desktop.run(vec![Action::type_text(&format!("\tPaper {number}\t\tSupplies\t10\t{price}\n"))]).await;
    desktop.run(post).await;
    desktop.hold(desktop.on("button", "OK", 1).await).await
}

#[tokio::test]
async fn two_bills_in_a_row_are_each_posted_on_one_approval_and_as_it_showed() {
    allow_long_run();
    let (demo, mut booked) = (BooksDemo::start(), Vec::new());
    for (number, price, total) in [("B-77", "4.50", "45.00"), ("B-78", "12.25", "122.50")] {
        let desktop = Desktop::start(&demo.manager, "gnucash").await;
        let mut approval = hold_bill(&desktop, number, price).await;
        if booked.is_empty() {
            desktop.reject(&approval).await;
            assert_eq!(demo.query(BOOKED), "");
            approval = desktop.hold(desktop.on("button", "OK", 1).await).await;
        }
        let changed = changes(&approval);
        for change in [
            "Vendor: - → Paper Mill".to_owned(),
            format!("Bill ID: - → {number}"),
            format!("Total: $0.00 → ${total}"),
            format!("Description: - → Paper {number}"),
            "Expense Account: - → Supplies".to_owned(),
            "Quantity: - → 10.00".to_owned(),
            format!("Unit Price: - → {price}"),
        ] {
            assert!(changed.contains(&change), "{change} is not in {changed:#?}");
        }
        assert!(
            !changed.iter().any(|change| change.starts_with("Post to Account")),
            "a default: {changed:#?}"
        );
        booked.push(format!("{}|{number}|Paper Mill|Supplies|{total}", shown(&approval, "Post Date")));

        desktop.approve(&approval).await;
        assert_eq!(desktop.posting().await, format!("Posted as {number}"));
        assert_eq!(demo.query(BOOKED), booked.join("\n"));
        desktop.end().await;
    }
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
async fn with_the_stock_profile_a_row_of_the_register_costs_one_approval() {
    allow_long_run();
    let demo = BooksDemo::start();
    let expected = Expected {
        label: "Description".into(),
        row: None,
        value: ExpectedValue::Text("Printer paper".into()),
    };
    let new = NewSession {
        profile: "gnucash".into(),
        task: "a test".into(),
        expected: vec![expected],
        ..Default::default()
    };
    let desktop = Desktop::start_as(&demo.manager, &demo.manager.operator, new).await;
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
    let manager = demo
        .serve(&format!("{}\n[screen]", stock_profile("gnucash", &["screen"]).replace("ungated = true", "")));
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
