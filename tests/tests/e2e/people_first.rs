//! Whatever the agent or the guest keeps a session busy with, a person goes first. `make bench` has the times.

use deskgate_api::*;
use deskgate_tests::*;
use serde_json::json;

use crate::{OFFLINE, curl};

#[tokio::test]
async fn a_decision_and_a_freeze_pass_the_agents_waiting_calls() {
    let manager = Manager::serve(&[("test.toml", OFFLINE)]);
    let desktop = Desktop::start(&manager, "test").await;
    desktop.start_script("while :; do :; done & while :; do seq $RANDOM | tail -n 60 >/dev/tty; done").await;
    let question =
        desktop.agent.ask(&desktop.id, &Question { text: "?".into(), hand_over: false }).await.unwrap();
    let mut waiting = desktop.fill_queue(60.0).await;

    desktop.reject(&desktop.approval(&question.id).await).await;
    while waiting.try_join_next().is_some() {}
    assert!(waiting.len() > 20, "only {} calls were still waiting", waiting.len());
    assert_eq!(manager.reviewer.freeze(&desktop.id).await.unwrap().state, SessionState::Frozen);
}

#[tokio::test]
async fn a_write_to_thousands_of_records_is_filed_whole_and_a_larger_one_is_held() {
    let Demo { manager, erp, .. } = Demo::start();
    let desktop = Desktop::start(&manager, "workbench").await;
    let write = |count: i64| {
        curl(&erp, "write", json!([(1000..1000 + count).collect::<Vec<_>>(), {"reference": "x"}, {}]))
    };
    assert!(!desktop.shell(&write(4900)).await.contains("Stopped by deskgate"));
    desktop.start_script(&write(11_000)).await;
    let evidence = desktop.next_pending().await.evidence;
    assert_eq!((evidence.rule.as_str(), evidence.writes.len()), ("it writes more than can be listed", 4900));
    assert_eq!(manager.reviewer.freeze(&desktop.id).await.unwrap().state, SessionState::Frozen);
}
