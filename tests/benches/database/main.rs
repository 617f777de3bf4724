//! pgbench in a guest: reads through the database gate beside a `tcp` port, and a write to a small and a large table.

use std::process::Command;

use deskgate_tests::{BooksDemo, Desktop, Manager, deskgate};

const IMAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/database/image");
const ROUNDS: usize = 19;
const TABLES: [(&str, u32); 3] = [("small", 10_000), ("large", 1_000_000), ("scanned", 1_000_000)];

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn serve(demo: &BooksDemo, protocol: &str, gate: &str) -> Manager {
    demo.serve(&format!(
        "image = 'bench-database'\nfiles = {{ put = true, get = true }}\n{gate}\n[egress]\nhost = 'books.test'\n\
         address = '127.0.0.1'\nports = [{{ port = 5432, protocol = '{protocol}', upstream_port = 5432 }}]"
    ))
}

/// The mean latency of one client, in milliseconds.
async fn pgbench(demo: &BooksDemo, desktop: &Desktop, options: &str) -> f64 {
    let login = format!("PGSSLMODE=disable PGPASSWORD={} pgbench -hbooks.test -Uclerk", demo.password());
    let printed = desktop.shell(&format!("{login} -nT1 books {options}")).await;
    let latency =
        printed.split_once("latency average = ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    latency.unwrap_or_else(|| panic!("{printed}"))
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

#[tokio::main]
async fn main() {
    run(&mut deskgate(&["image", "build", "bench-database", "--from", IMAGE]));
    let demo = BooksDemo::start();
    let as_owner = |sql: &str| run(Command::new("psql").args(["-Xq", demo.owner(), "-c", sql]));
    run(Command::new("pgbench").args(["-iq", demo.owner()]));
    for (table, rows) in TABLES {
        as_owner(&format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, amount int); INSERT INTO {table} SELECT generate_series(1, {rows}), 0"
        ));
    }
    as_owner("GRANT SELECT, UPDATE ON ALL TABLES IN SCHEMA public TO clerk");
    as_owner("VACUUM ANALYZE");
    let managers = [
        serve(&demo, "tcp", "ungated = true"),
        serve(&demo, "postgres", "sql = { default = 'allow', user = 'clerk' }"),
    ];
    as_owner(&run(
        deskgate(&["profile", "triggers", "test.toml", "small", "large"]).current_dir(managers[1].folder())
    ));
    let (plain, gated) =
        (Desktop::start(&managers[0], "test").await, Desktop::start(&managers[1], "test").await);

    for mode in ["simple", "prepared"] {
        let (options, mut times) = (format!("-S -M{mode}"), (Vec::new(), Vec::new()));
        for _ in 0..ROUNDS {
            times.0.push(pgbench(&demo, &plain, &options).await);
            times.1.push(pgbench(&demo, &gated, &options).await);
        }
        let (baseline, through_gate) = (median(times.0), median(times.1));
        println!(
            "a read, {mode}: {through_gate:.3} ms; on a tcp port {baseline:.3} ms; {:.2}x",
            through_gate / baseline
        );
    }
    let mut first = None;
    for (table, rows) in TABLES {
        let script =
            format!("-f - <<<'UPDATE {table} SET amount = amount + 1 WHERE id BETWEEN 5001 AND 5010'");
        let time = pgbench(&demo, &gated, &script).await;
        println!("10 rows of {rows} in {table}: {time:.1} ms; {:.2}x", time / *first.get_or_insert(time));
    }
}
