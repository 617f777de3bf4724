//! Whether two transactions make the same change, as the two runs of a parked job must.

use deskgate_api::{Evidence, Timestamp};
use deskgate_gate::profile::{EvidenceSettings, SqlRules};
use deskgate_gate::same_change::{differences, mark};
use deskgate_gate::sql::{Order, show};

use super::protocol::Raw;
use super::server::Server;
use crate::rig::eventually;

const TABLES: &str = "SET ROLE clerk;
    CREATE TABLE customers (id serial PRIMARY KEY, balance numeric);
    CREATE TABLE orders (id serial PRIMARY KEY, customer int REFERENCES customers, token uuid DEFAULT gen_random_uuid(),
        created timestamptz DEFAULT now(), note text);
    CREATE TABLE order_lines (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), order_id int, amount numeric);
    INSERT INTO customers VALUES (1, 100), (2, 100);";
const POSTING: &str = "BEGIN;
    INSERT INTO orders (customer, note) VALUES (1, 'first');
    INSERT INTO order_lines (order_id, amount) VALUES (lastval(), 5), (lastval(), 6);
    INSERT INTO orders (customer, note) VALUES (2, 'second');
    INSERT INTO order_lines (order_id, amount) VALUES (lastval(), 7);
    UPDATE customers SET balance = balance + 11 WHERE id = 1;
    COMMIT";

fn run(server: &Server, script: &str) -> Evidence {
    let (gate, began) = (server.gate(""), Timestamp::now());
    let mut client = Raw::connect(gate.0.port);
    client.send(&format!("query {script}"));
    let sealed = gate.try_to_seal().unwrap();
    let changes = sealed.rows.iter().map(|row| &row.change);
    let mut fields = show(&SqlRules::default(), changes, &sealed.names, &sealed.keys).fields;
    mark(&mut fields, &EvidenceSettings::default(), began..=Timestamp::now());
    gate.order(Order::RollBack);
    eventually(|| !server.has_open_transaction());
    Evidence { fields, ..Evidence::default() }
}

#[test]
fn new_rows_match_by_their_content_and_links_and_a_balance_by_its_difference() {
    let server = Server::start();
    // Both runs are on one day, whenever the test is.
    let hour = Timestamp::now().as_second() / 3600 % 24;
    let tables = TABLES.replace(
        "timestamptz DEFAULT now()",
        &format!("timestamp DEFAULT timezone('UTC', now()) + '{} h'", 12 - hour),
    );
    assert_eq!(server.query(&format!("GRANT ALL ON SCHEMA public TO clerk; {tables}")), "");
    let approved = run(&server, POSTING);
    server.query("UPDATE customers SET balance = 250");
    let news = |from: &str, to: &str| {
        differences(&approved, &run(&server, &POSTING.replace(from, to)), &EvidenceSettings::default(), false)
    };
    assert_eq!(news("5), (lastval(), 6", "6), (lastval(), 5"), [""; 0]);
    for (from, to, cause) in [
        ("+ 11", "+ 12", "balance"),
        ("WHERE id = 1", "WHERE id = 2", "customers"),
        ("(1, 'first')", "(2, 'first')", "customer"),
        ("(lastval(), 7)", "(lastval(), 70)", "amount"),
        ("(lastval(), 7)", "(lastval() - 1, 7)", "belong to other records"),
        ("(lastval(), 7)", "(1, 7)", "order_id"),
    ] {
        let news = news(from, to).join("; ");
        assert!(news.contains(cause), "{to}: {news}");
    }
}

#[test]
fn a_payment_that_a_colleague_has_entered_meanwhile_is_no_counter() {
    let server = Server::start();
    let tables = "GRANT ALL ON SCHEMA public TO clerk; SET ROLE clerk;
        CREATE TABLE invoices (id int PRIMARY KEY, paid numeric, status int, discount int);
        CREATE TABLE number_ranges (id int PRIMARY KEY, last_no int);
        CREATE TABLE stock (id int PRIMARY KEY, quantity numeric);
        INSERT INTO invoices VALUES (1, 0, 1, 0); INSERT INTO number_ranges VALUES (1, 7); INSERT INTO stock VALUES (1, 9)";
    assert_eq!(server.query(tables), "");
    for (table, column, is_counter) in [
        ("invoices", "paid", false),
        ("invoices", "status", false),
        ("invoices", "discount", false),
        ("number_ranges", "last_no", true),
        ("stock", "quantity", true),
    ] {
        let posting = format!("UPDATE {table} SET {column} = {column} + 1");
        let approved = run(&server, &posting);
        server.query(&posting);
        let news = differences(&approved, &run(&server, &posting), &EvidenceSettings::default(), false);
        assert_eq!(news.is_empty(), is_counter, "{column}: {news:?}");
    }
}
