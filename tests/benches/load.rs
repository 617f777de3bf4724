//! A reviewer's calls under each load, beside the same calls without it.

use deskgate_api::{ApprovalState, EventKind, JobSearch, Question, Search};
use deskgate_bench::{Figures, Target, timed};
use deskgate_client::Client;
use deskgate_tests::*;

const PROFILE: (&str, &str) = ("test.toml", "image = 'workbench'");

/// Each on a new connection.
async fn inbox_ms(manager: &Manager) -> Vec<f64> {
    let mut samples = Vec::new();
    for _ in 0..50 {
        let reviewer = Client::new(&manager.url, manager.tokens["reviewer"].as_str().unwrap()).unwrap();
        samples
            .push(timed(async { reviewer.approvals(Some(ApprovalState::Pending)).await.unwrap() }).await.0);
    }
    samples
}

async fn freeze_ms(desktop: &Desktop) -> Vec<f64> {
    let mut samples = Vec::new();
    for _ in 0..10 {
        samples.push(timed(async { desktop.reviewer.freeze(&desktop.id).await.unwrap() }).await.0);
        desktop.reviewer.resume(&desktop.id).await.unwrap();
    }
    samples
}

async fn strangers(figures: &mut Figures) {
    let manager = Manager::serve(&[PROFILE]).restart_with_open_files(1024);
    let (alone, before) = (inbox_ms(&manager).await, manager.memory_kib());
    let _first = manager.silent_connections(500).await;
    eventually("the connections", async || (manager.open_files() > 500).then_some(())).await;
    figures.report(
        "A silent connection",
        "KiB",
        &[manager.memory_kib().saturating_sub(before) as f64 / 500.0],
    );
    let _more = manager.silent_connections(550).await;
    let crowded = inbox_ms(&manager).await;
    figures.compare(
        "The inbox beside 1,050 silent connections",
        "ms",
        &crowded,
        ("none", &alone),
        Target::AtMost(3.0),
    );
}

/// What was measured, its unit, and the samples.
type Costs = Vec<(&'static str, &'static str, Vec<f64>)>;

async fn repeated<T>(work: impl AsyncFn() -> deskgate_client::Result<T>) -> Vec<f64> {
    let mut samples = Vec::new();
    for _ in 0..7 {
        samples.push(timed(async { work().await.unwrap() }).await.0);
    }
    samples
}

fn compare_sizes(figures: &mut Figures, (size, large): (&str, Costs), (tenth, small): (&str, Costs)) {
    for ((work, unit, large), (_, _, small)) in large.iter().zip(small) {
        figures.compare(&format!("{work} {size}"), unit, large, (tenth, &small), Target::AtMost(10.0));
    }
}

async fn store_costs(manager: &Manager) -> Costs {
    let missing = Search { text: Some("nowhere".into()), ..Search::default() };
    vec![
        ("The first page of sessions", "ms", repeated(async || manager.auditor.sessions().await).await),
        (
            "A search that finds nothing",
            "ms",
            repeated(async || manager.auditor.search(&missing).await).await,
        ),
        ("The manager's memory", "MiB", vec![manager.peak_memory_mib() as f64]),
    ]
}

async fn queue_costs(demo: &Demo, jobs: usize) -> Costs {
    let manager = demo.serve(&stock_profile("goods-receipt", &[]));
    manager.admin.pause_queue("test", true).await.unwrap();
    let rows: String = (0..jobs).map(|number| format!("IN-{number},DN-{number},{HOSE},8\n")).collect();
    std::fs::write(
        manager.folder().join("notes.csv"),
        format!("shipment,reference,product,quantity\n{rows}"),
    )
    .unwrap();
    let add =
        ["queue", "add", "notes.csv", "--profile", "test", "--procedure", "receive", "--key", "shipment"];
    let (adding, added) = timed(async { manager.command("operator", &add) }).await;
    assert!(added.status.success(), "{added:?}");
    let all = async || {
        manager.operator.jobs(&JobSearch::default()).await.inspect(|all| assert_eq!(all.len(), jobs))
    };
    vec![
        ("Adding a file", "ms", vec![adding]),
        ("The queue's status", "ms", repeated(async || manager.operator.queues().await).await),
        ("Listing every job", "ms", repeated(all).await),
        ("The manager's memory", "MiB", vec![manager.peak_memory_mib() as f64]),
    ]
}

async fn long_queue(figures: &mut Figures) {
    let demo = Demo::start();
    let (short, long) = (queue_costs(&demo, 300).await, queue_costs(&demo, 3000).await);
    compare_sizes(figures, ("at 3,000 jobs", long), ("at 300", short));
}

async fn history(figures: &mut Figures) {
    let manager = Manager::serve(&[PROFILE]);
    manager.add_history(0..10_000).await;
    let (short, manager) = (inbox_ms(&manager).await, manager.crash_and_restart());
    let small = store_costs(&manager).await;
    manager.add_history(10_000..100_000).await;
    let long = inbox_ms(&manager).await;
    let manager = manager.crash_and_restart();
    compare_sizes(figures, ("at 100,000 sessions", store_costs(&manager).await), ("at 10,000", small));
    figures.compare("The inbox at 100,000 sessions", "ms", &long, ("at 10,000", &short), Target::AtMost(1.5));

    let desktop = Desktop::start(&manager, "test").await;
    let quiet = freeze_ms(&desktop).await;
    let (before, _auditors) = (manager.bytes_read(), manager.searching_auditors());
    eventually("the searches", async || (manager.bytes_read() > before + (100 << 20)).then_some(())).await;
    let (inbox, freeze) = (inbox_ms(&manager).await, freeze_ms(&desktop).await);
    figures.compare("The inbox while 30 auditors search", "ms", &inbox, ("none", &long), Target::AtMost(3.0));
    figures.compare(
        "A freeze while 30 auditors search",
        "ms",
        &freeze,
        ("none", &quiet),
        Target::AtMost(3.0),
    );
}

/// A rejection of a fresh question, each time after `disturb`.
async fn decision_ms<T>(desktop: &Desktop, disturb: impl AsyncFn() -> T) -> Vec<f64> {
    let mut samples = Vec::new();
    for _ in 0..5 {
        let question = Question { text: "?".into(), hand_over: false };
        let id = eventually("room", async || desktop.agent.ask(&desktop.id, &question).await.ok()).await.id;
        let (approval, _load) = (desktop.approval(&id).await, disturb().await);
        samples.push(timed(desktop.reject(&approval)).await.0);
    }
    samples
}

async fn busy_session(figures: &mut Figures) {
    let Demo { manager, .. } = Demo::start();
    let desktop = Desktop::start(&manager, "workbench").await;
    let quiet = freeze_ms(&desktop).await;
    let call = r#"{"method":"model.stock.shipment.in.write","params":[['$(seq -s, 1000 5899)'],{"reference":"x"},{}]}"#;
    let mut after_writes = Vec::new();
    for count in 1..=3 {
        // The ERP asks for a login, so the same bytes again would count as the client's second try.
        let call = call.replace("\"x\"", &format!("\"{count}\""));
        desktop
            .start_script(&format!("curl -H Content-Type:application/json -d '{call}' erp.test:8000/demo/"))
            .await;
        let is_request = |event: &&EventKind| matches!(event, EventKind::Request { .. });
        eventually("the write", async || {
            (desktop.events().await.iter().filter(is_request).count() == count).then_some(())
        })
        .await;
        after_writes.push(timed(async { desktop.reviewer.freeze(&desktop.id).await.unwrap() }).await.0);
        desktop.reviewer.resume(&desktop.id).await.unwrap();
    }
    figures.compare(
        "A freeze after a write to 4,900 records",
        "ms",
        &after_writes,
        ("none", &quiet),
        Target::AtMost(3.0),
    );

    desktop.start_script("while :; do seq $RANDOM | tail -n 60 >/dev/tty; done").await;
    let alone = decision_ms(&desktop, async || ()).await;
    let crowded = decision_ms(&desktop, async || desktop.fill_queue(0.5).await).await;
    figures.compare(
        "A decision beside 40 waiting calls",
        "ms",
        &crowded,
        ("none", &alone),
        Target::AtMost(3.0),
    );
}

async fn large_inputs(figures: &mut Figures) {
    let manager = Manager::serve_with(&[PROFILE], &["--max-sessions", "1"]);
    let document = attachment(blank_png(8192, 8192));
    let new = deskgate_api::NewSession { profile: "test".into(), document, ..Default::default() };
    futures_util::future::join_all((0..10).map(|_| manager.operator.start_session(&new))).await;
    figures.report(
        "Peak memory of ten starts with 8192x8192 pixels",
        "MiB",
        &[manager.peak_memory_mib() as f64],
    );

    let report_ms = async |numbers| {
        let (request, mut samples) = (report_on(numbers), Vec::new());
        for _ in 0..3 {
            let (ms, report) = timed(manager.auditor.report(&request)).await;
            assert_eq!(report.is_ok(), numbers <= 100_000);
            samples.push(ms);
        }
        samples
    };
    let (short, long, refused) =
        (report_ms(10_000).await, report_ms(100_000).await, report_ms(1_400_000).await);
    figures.compare("A report with 100,000 numbers", "ms", &long, ("10,000", &short), Target::AtMost(15.0));
    figures.compare("Refusing 1.4 million", "ms", &refused, ("100,000", &long), Target::AtMost(1.0));
}

#[tokio::main]
async fn main() {
    allow_long_run();
    let mut figures = Figures::default();
    strangers(&mut figures).await;
    history(&mut figures).await;
    long_queue(&mut figures).await;
    busy_session(&mut figures).await;
    large_inputs(&mut figures).await;
    figures.save(concat!(env!("CARGO_MANIFEST_DIR"), "/../target/bench-load.json").as_ref()).unwrap();
}
