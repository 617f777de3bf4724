//! Documents an hour from the queue, and whose the host's time is meanwhile.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use deskgate_api::{Decision, JobSearch, JobState};
use deskgate_bench::{Figures, Target};
use deskgate_tests::*;
use serde_json::json;

const DOCUMENTS: usize = 12;
const TICKS_A_SECOND: f64 = 100.0;

/// The processor time of each guest and of the ERP, by process. It keeps the last that was seen of one that has gone.
fn note_ticks(known: &mut HashMap<String, f64>) {
    for folder in std::fs::read_dir("/proc").unwrap().flatten() {
        let read = |name| {
            String::from_utf8_lossy(&std::fs::read(folder.path().join(name)).unwrap_or_default()).into_owned()
        };
        let command = read("cmdline");
        if command.contains("qemu-system") || (command.contains("demo-erp") && command.contains("serve.py")) {
            let ticks = read("stat")
                .rsplit(") ")
                .next()
                .unwrap()
                .split(' ')
                .skip(11)
                .take(2)
                .flat_map(str::parse::<f64>)
                .sum();
            let seen = known.entry(folder.file_name().into_string().unwrap()).or_default();
            *seen = seen.max(ticks);
        }
    }
}

pub async fn measure(figures: &mut Figures) {
    let demo = Demo::start();
    let port = demo.erp.url.rsplit(':').next().unwrap();
    let manager = serve_with_pool(&demo.erp, port, &stock_profile("goods-receipt", &["secrets"]), &[]);
    let mut drafts = Vec::new();
    for _ in 0..DOCUMENTS {
        drafts.push(demo.erp.new_draft().await);
    }
    let mut ticks = HashMap::new();
    note_ticks(&mut ticks);
    let (before, start): (f64, _) = (ticks.values().sum(), Instant::now());
    for draft in &drafts {
        let values = json!({"shipment": draft.number, "reference": "DN-1", "product": HOSE, "quantity": 8});
        let job = json!({"profile": "test", "key": draft.number, "procedure": "receive", "values": values});
        manager.operator.add_job(&serde_json::from_value(job).unwrap()).await.unwrap();
    }
    loop {
        tokio::time::sleep(Duration::from_millis(250)).await;
        note_ticks(&mut ticks);
        let jobs = manager.operator.jobs(&JobSearch::default()).await.unwrap();
        for job in &jobs {
            match (job.state, job.review.clone()) {
                (JobState::Parked, Some(review)) => {
                    let decision =
                        Decision { approve: true, evidence_digest: review.evidence_digest, reason: None };
                    // It may be shown as parked for a moment after its decision.
                    let _ = manager.reviewer.decide(&review.approval, &decision).await;
                }
                (JobState::Queued | JobState::Running | JobState::Posted, _) => {}
                _ => panic!("{job:#?}"),
            }
        }
        if jobs.iter().all(|job| job.state == JobState::Posted) {
            break;
        }
    }
    let (seconds, theirs) =
        (start.elapsed().as_secs_f64(), (ticks.values().sum::<f64>() - before) / TICKS_A_SECOND);
    for draft in drafts {
        let posted = demo.erp.shipment(&draft.number).await;
        assert_eq!((posted.state.as_str(), posted.quantities), ("received", vec![8.0]));
    }
    let cores = std::thread::available_parallelism().unwrap().get() as f64;
    figures.report("The queue's rate", "documents an hour", &[DOCUMENTS as f64 * 3600.0 / seconds]);
    // They have 80% of it at 1.25x.
    let work = "The time of all the host's cores";
    figures.compare(
        work,
        "s",
        &[seconds * cores],
        ("the guests' and the ERP's", &[theirs]),
        Target::AtMost(1.25),
    );
}
