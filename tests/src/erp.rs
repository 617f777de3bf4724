//! Asking the ERP server itself.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

/// The product on the one line of a new draft.
pub const HOSE: &str = "Hydraulic hose 2 m";

#[derive(Clone, Deserialize)]
pub struct Erp {
    pub url: String,
    pub database: String,
    pub user: String,
    pub password: String,
    /// Checking the password costs the server a quarter of a second, so it is done once.
    #[serde(skip)]
    authorization: OnceCell<String>,
}

#[derive(Debug, PartialEq)]
pub struct Shipment {
    pub id: i64,
    pub number: String,
    pub state: String,
    pub reference: String,
    /// In the order of their ids.
    pub lines: Vec<i64>,
    pub quantities: Vec<f64>,
}

impl Erp {
    /// The whole answer, with `result` or `error`. The context is added here.
    pub async fn call(&self, method: &str, mut params: Value) -> Value {
        params.as_array_mut().unwrap().push(json!({"company": 1}));
        let request = |method: &str, params: Value| {
            crate::http()
                .post(format!("{}/{}/", self.url, self.database))
                .json(&json!({"id": 1, "method": method, "params": params}))
        };
        let log_in = async || {
            let answer = request("common.db.login", json!([self.user, {"password": self.password}]))
                .send()
                .await
                .unwrap();
            let session = &answer.json::<Value>().await.unwrap()["result"];
            format!(
                "Session {}",
                BASE64_STANDARD.encode(format!(
                    "{}:{}:{}",
                    self.user,
                    session[0],
                    session[1].as_str().unwrap()
                ))
            )
        };
        let request = request(&format!("model.{method}"), params)
            .header("authorization", self.authorization.get_or_init(log_in).await);
        request.send().await.unwrap().json().await.unwrap()
    }

    pub async fn result(&self, method: &str, params: Value) -> Value {
        let answer = self.call(method, params).await;
        answer.get("result").unwrap_or_else(|| panic!("{method}: {answer}")).clone()
    }

    pub async fn shipment(&self, number: &str) -> Shipment {
        self.shipment_where("number", number.into()).await
    }

    async fn shipment_where(&self, field: &str, value: Value) -> Shipment {
        let fields = ["number", "state", "reference", "incoming_moves"];
        let found = &self
            .result("stock.shipment.in.search_read", json!([[[field, "=", value]], 0, null, null, fields]))
            .await[0];
        let lines = self
            .result(
                "stock.move.search_read",
                json!([[["id", "in", found["incoming_moves"]]], 0, null, [["id", "ASC"]], ["quantity"]]),
            )
            .await;
        let (lines, text) = (lines.as_array().unwrap().iter(), |field: &str| {
            found[field].as_str().unwrap_or_default().to_owned()
        });
        Shipment {
            id: found["id"].as_i64().unwrap(),
            number: text("number"),
            state: text("state"),
            reference: text("reference"),
            lines: lines.clone().map(|line| line["id"].as_i64().unwrap()).collect(),
            quantities: lines.map(|line| line["quantity"].as_f64().unwrap()).collect(),
        }
    }

    /// A copy of the last seeded draft.
    pub async fn new_draft(&self) -> Shipment {
        // On SQLite, Tryton gives the same number to copies that are made at once.
        static COPYING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let (_turn, original) = (COPYING.lock().await, self.shipment("IN-1044").await);
        let copies = self.result("stock.shipment.in.copy", json!([[original.id], {}])).await;
        self.shipment_where("id", copies[0].clone()).await
    }

    /// A new draft with one of each of these products.
    pub async fn draft_of(&self, products: &[String]) -> Shipment {
        let draft = self.new_draft().await;
        for name in products {
            let product =
                self.result("product.product.search", json!([[["name", "=", name]], 0, null, null])).await;
            self.result("stock.move.copy", json!([draft.lines, {"product": product[0], "quantity": 1}]))
                .await;
        }
        self.result("stock.move.delete", json!([draft.lines])).await;
        self.shipment(&draft.number).await
    }

    /// How many shipments and lines have left the draft state.
    pub async fn postings(&self) -> u64 {
        let count = async |model: &str| {
            self.result(&format!("{model}.search_count"), json!([[["state", "!=", "draft"]]]))
                .await
                .as_u64()
                .unwrap()
        };
        count("stock.shipment.in").await + count("stock.move").await
    }
}
