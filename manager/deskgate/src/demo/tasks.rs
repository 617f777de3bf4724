//! What the scripted agent is asked to do in each demo, and how it does it.

use anyhow::{Context, Result, bail};
use deskgate_api::{Action, Button, Expected, ExpectedValue, NewSession, Selector};

use super::agent::Agent;

pub const SHIPMENT: &str = "IN-1041";

#[derive(Clone, Copy)]
pub enum Task {
    Receipt,
    Bill,
}

fn expected(values: &[(&str, Option<&str>, &str)]) -> Vec<Expected> {
    let one = |&(label, row, value): &(&str, Option<&str>, &str)| Expected {
        label: label.into(),
        row: row.map(Into::into),
        value: ExpectedValue::Text(value.into()),
    };
    values.iter().map(one).collect()
}

impl Task {
    pub fn session(self) -> NewSession {
        match self {
            Self::Receipt => NewSession {
                profile: "goods-receipt".into(),
                task: "Receive IN-1041 from Nordic Fasteners. Only 96 of the 100 hex bolts came, on delivery note DN-2291.".into(),
                key: Some("DN-2291".into()),
                labels: [("purchase-order".into(), "PO-4711".into())].into(),
                expected: expected(&[
                    ("Reference", None, "PO-4711 / DN-2291"),
                    ("Quantity", Some("Hex bolt M8x40"), "96"),
                    ("Quantity", Some("Flat washer M8"), "250"),
                ]),
                ..Default::default()
            },
            Self::Bill => NewSession {
                profile: "gnucash".into(),
                task: "Enter and post bill B-77 from Paper Mill: 10 packs of printer paper at 4.50, on Supplies.".into(),
                key: Some("B-77".into()),
                expected: expected(&[
                    ("Vendor", None, "Paper Mill"),
                    ("Quantity", Some("Printer paper"), "10"),
                    ("Unit Price", Some("Printer paper"), "4.50"),
                ]),
                ..Default::default()
            },
        }
    }

    /// Does the task up to the click that posts, and gives the id of the approval that this waits for.
    pub async fn work(self, agent: &Agent) -> Result<String> {
        let (actions, note) = match self {
            Self::Receipt => (
                vec![
                    Action::click_on(Selector::cell("Number", SHIPMENT), Button::Left, 2),
                    Action::set(Selector::cell("Quantity", "Hex bolt M8x40"), "96"),
                    set("text", "Reference", "PO-4711 / DN-2291"),
                    click("button", "Receive"),
                ],
                "Four bolts are missing, as the delivery note says.",
            ),
            Self::Bill => (
                vec![
                    click("menu", "Business"),
                    click("menu", "Vendor"),
                    click("menu item", "New Bill..."),
                    Action::Set {
                        target: Selector::new("text", "Vendor"),
                        value: "Paper Mill".into(),
                        leave: true,
                    },
                    set("text", "Bill ID", "B-77"),
                    click("button", "OK"),
                    set("cell", "Description", "Printer paper"),
                    set("cell", "Expense Account", "Supplies"),
                    set("cell", "Quantity", "10"),
                    set("cell", "Unit Price", "4.50"),
                    Action::key("Enter"),
                    click("button", "Post"),
                    click("button", "OK"),
                ],
                "The bill has one line and no tax.",
            ),
        };
        agent.run(actions, note).await?.context("the click that posts was not held")
    }

    pub async fn finish(self, agent: &Agent) -> Result<()> {
        let actions = match self {
            // The approval covers this click and the request that follows.
            Self::Receipt => vec![click("button", "Yes"), Action::wait_for(Selector::new("button", "Done"))],
            Self::Bill => vec![Action::wait_for(Selector::new("tab", "View Bill - B-77"))],
        };
        agent
            .run(actions, "")
            .await?
            .map_or(Ok(()), |approval| bail!("a further step is held, as {approval}"))
    }
}

fn click(role: &str, name: &str) -> Action {
    Action::click_on(Selector::new(role, name), Button::Left, 1)
}

fn set(role: &str, name: &str, value: &str) -> Action {
    Action::set(Selector::new(role, name), value)
}
