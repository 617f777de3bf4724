//! A profile's limits, a host's, and a neighbour that tries to use up both.

use deskgate_api::*;
use deskgate_tests::*;
use serde_json::json;
use tokio::io::AsyncReadExt;

use crate::{OFFLINE, egress_to};

fn with_limits(limits: &str) -> String {
    format!("{OFFLINE}limits = {{ {limits} }}\n")
}

/// The status and `Retry-After`.
async fn post(manager: &Manager, path: &str, body: serde_json::Value) -> (u16, bool) {
    let request = http()
        .post(format!("{}/v1/{path}", manager.url))
        .bearer_auth(manager.tokens["operator"].as_str().unwrap());
    let answer = request.json(&body).send().await.unwrap();
    (answer.status().as_u16(), answer.headers().contains_key("retry-after"))
}

#[tokio::test]
async fn a_session_ends_with_an_alert_at_its_time_its_disk_or_its_bytes() {
    let host = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let manager = Manager::serve(&[
        ("packed.toml", &(with_limits("sent_mib = 1") + &egress_to(&host, "http"))),
        ("time.toml", &with_limits("session_seconds = 1")),
        ("disk.toml", &with_limits("disk_mib = 20")),
        ("sent.toml", &(with_limits("sent_mib = 1") + &egress_to(&host, "tcp"))),
    ]);
    let _ =
        manager.operator.start_session(&NewSession { profile: "time".into(), ..Default::default() }).await;
    let alert = eventually("an alert", async || manager.auditor.alerts().await.unwrap().pop()).await;
    assert_eq!(
        (alert.cause, alert.detail.as_str()),
        (AlertCause::LimitReached, "the session reached its limit of 1 s")
    );

    let received = tokio::spawn(async move {
        let mut bytes = Vec::new();
        let _ = host.accept().await.unwrap().0.read_to_end(&mut bytes).await;
        bytes.len()
    });
    for (profile, command, limit) in [
        ("disk", "dd if=/dev/urandom of=big bs=1M oflag=sync\n", "20 MiB written to its disk"),
        (
            "packed",
            "head -c2M /dev/zero | gzip | curl -H Content-Encoding:gzip --data-binary @- echo.test:7\n",
            "1 MiB sent",
        ),
        ("sent", "cat /dev/zero >/dev/tcp/echo.test/7\n", "1 MiB sent"),
    ] {
        let desktop = Desktop::start(&manager, profile).await;
        let _ = desktop.agent.act(&desktop.id, vec![Action::type_text(command)]).await;
        let reason = desktop.end_reason().await;
        assert!(reason.ends_with(limit) && desktop.alerts().await == [reason.as_str()], "{reason}");
    }
    assert!((1..=1 << 20).contains(&received.await.unwrap()));
}

#[tokio::test]
async fn an_idle_session_ends_but_not_while_it_waits_for_a_person() {
    let manager = Manager::serve(&[("test.toml", &with_limits("idle_seconds = 3, approval_seconds = 8"))]);
    let desktop = Desktop::start(&manager, "test").await;
    let review = ActionBatch { actions: vec![Action::key("a")], review: true, ..Default::default() };
    let held = desktop.agent.act_batch(&desktop.id, &review).await.unwrap().remove(0).approval.unwrap();
    assert_eq!(desktop.end_reason().await, "the session reached its limit of 3 s without a call");
    assert_eq!(desktop.approval(&held).await.state, ApprovalState::Expired, "and was not withdrawn");
}

#[tokio::test]
async fn too_many_actions_sessions_or_memory_are_told_when_to_come_back() {
    let files = [
        ("test.toml", with_limits("actions_per_minute = 2")),
        ("large.toml", with_limits("memory_mib = 1024")),
    ];
    let flags = ["--max-sessions", "2", "--max-memory-mib", "1200"];
    let manager = Manager::serve_with(&files.each_ref().map(|(name, text)| (*name, text.as_str())), &flags);
    let start = async |profile| post(&manager, "sessions", json!({"profile": profile, "task": ""})).await;
    let desktop = Desktop::start(&manager, "test").await;
    assert_eq!(
        [start("large").await, start("test").await, start("test").await],
        [(503, true), (201, false), (503, true)]
    );

    let path = format!("sessions/{}/actions", desktop.id);
    let act = async |count| post(&manager, &path, json!({"actions": vec![Action::key("a"); count]})).await;
    assert_eq!([act(3).await, act(2).await, act(2).await], [(422, false), (200, false), (429, true)]);
    eventually("an alert", async || desktop.alerts().await.pop()).await;
    desktop.end().await;
    assert_eq!(start("test").await.0, 201);
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_fork_bomb_and_a_flood_of_pixels_harm_no_other_session() {
    let manager = Manager::serve(&[("test.toml", &with_limits("processes = 64"))]);
    let (rogue, neighbour) = tokio::join!(Desktop::start(&manager, "test"), Desktop::start(&manager, "test"));
    let flood = r"while :; do printf '\e]11;#%06x\a%s' $RANDOM $SRANDOM$SRANDOM; done >/dev/tty &";
    let count = "while :; do read -r count </sys/fs/cgroup/desktop/pids.events; echo $count >>~/outbox/refused; read -t1 <>/tmp/nap; done &";
    rogue.start_script(&format!("mkfifo /tmp/nap; {flood} {count} bomb() {{ bomb | bomb & }}; bomb")).await;
    let is_capped = async || {
        rogue.try_output("refused").await.filter(|counts| counts.lines().any(|line| line != "max 0"))
    };
    eventually("a refused fork", is_capped).await;

    let text = "The neighbour types on, and loses nothing.\n".repeat(5);
    assert_eq!(neighbour.received(vec![Action::type_text(&text)]).await, text.trim());
    rogue.end().await;
    assert!(rogue.verified().starts_with("whole"));
}

#[tokio::test]
#[ignore = "boots a template and writes 4 GB; run by make test-full"]
async fn a_profile_sizes_its_machine_and_a_full_guest_disk_is_the_guests_own_trouble() {
    let manager = Manager::serve(&[
        ("large.toml", &with_limits("vcpus = 2, memory_mib = 512")),
        ("test.toml", OFFLINE),
    ]);
    let (large, neighbour) =
        tokio::join!(Desktop::start(&manager, "large"), Desktop::start(&manager, "test"));
    let size = "echo $(nproc) $(($(grep -om1 '[0-9]*' /proc/meminfo) / 128000 + 1))";
    assert_eq!([large.shell(size).await, neighbour.shell(size).await], ["2 4", "1 3"]);
    // The answer needs room on the same disk. Removing the file would free none until the helper has
    // read its write events, which keep the file alive. Emptying it frees the room at once.
    let filled = large.shell("said=$(dd if=/dev/zero of=~/big bs=4M 2>&1); : >~/big; echo $said").await;
    assert!(filled.contains("No space left"), "{filled}");
    assert_eq!(neighbour.shell("echo fine").await, "fine");
}

#[tokio::test]
async fn nothing_more_happens_once_the_recorder_refuses() {
    let manager = Manager::serve(&[("test.toml", &format!("{OFFLINE}limits = {{ recording_mib = 1 }}"))]);
    let desktop = Desktop::start(&manager, "test").await;
    desktop
        .start_script(
            "while :; do [ -e ~/inbox/go ] && head -c3000 /dev/urandom | base64 -w0 >/dev/tty; done",
        )
        .await;
    desktop.agent.put_file(&desktop.id, "go", Vec::new()).await.unwrap();
    let reason = desktop.end_reason().await;
    assert!(reason.contains("the recorder cannot write") && desktop.alerts().await.len() == 1, "{reason}");
    assert_eq!(refusal(desktop.agent.act(&desktop.id, vec![Action::key("Enter")]).await), 409);
}
