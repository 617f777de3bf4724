//! What the scripted agent is asked to do in each demo, and how it does it.

use anyhow::Result;
use deskgate_api::{Action, Expected, ExpectedValue, NewSession};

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
        match self {
            Self::Receipt => prepare_receipt(agent).await,
            Self::Bill => prepare_bill(agent).await,
        }
    }

    pub async fn finish(self, agent: &Agent) -> Result<()> {
        match self {
            Self::Receipt => {
                // The approval covers this click and the request that follows.
                println!("  agent: answering “Are you sure?” with Yes");
                agent.click("button", "Yes", 1).await?;
                agent.find("button", "Done").await.map(drop)
            }
            Self::Bill => agent.find("tab", "View Bill - B-77").await.map(drop),
        }
    }
}

async fn prepare_receipt(agent: &Agent) -> Result<String> {
    println!("  agent: opening shipment {SHIPMENT}");
    agent.click("cell", SHIPMENT, 2).await?;
    println!("  agent: correcting the quantity of hex bolts to 96");
    agent.find("button", "Receive").await?;
    agent.click("cell", "Hex bolt M8x40", 2).await?;
    agent.fill("Quantity", "96\n").await?;
    println!("  agent: correcting the reference");
    agent.fill("Reference", "PO-4711 / DN-2291").await?;
    println!("  agent: clicking Receive");
    agent.click_to_post("Receive", "Four bolts are missing, as the delivery note says.").await
}

async fn prepare_bill(agent: &Agent) -> Result<String> {
    println!("  agent: opening a new bill");
    for (role, name) in [("menu", "Business"), ("menu", "Vendor"), ("menu item", "New Bill...")] {
        agent.click(role, name, 1).await?;
    }
    agent.fill("Vendor", "Paper Mill\t").await?;
    agent.fill("Bill ID", "B-77").await?;
    agent.click("button", "OK", 1).await?;
    println!("  agent: typing its line");
    agent.find("button", "Post").await?;
    agent.run(vec![Action::type_text("\tPrinter paper\t\tSupplies\t10\t4.50\n")]).await?;
    println!("  agent: clicking Post, and OK in its dialog");
    agent.click("button", "Post", 1).await?;
    agent.click_to_post("OK", "The bill has one line and no tax.").await
}
