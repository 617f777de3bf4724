//! What a guest keeps, what it can reach, and how long it lives.

use std::net::{TcpListener, UdpSocket};

use deskgate_api::*;
use deskgate_tests::*;
use nix::sys::signal::Signal;
use serde_json::json;

use crate::{OFFLINE, curl};

/// The `/proc` folder of a session's QEMU.
pub fn qemu_of(session: &str) -> Option<std::path::PathBuf> {
    let is_its_qemu = |folder: &std::path::PathBuf| {
        std::fs::read(folder.join("cmdline"))
            .is_ok_and(|line| crate::contains(&line, &format!("guest={session}")))
    };
    std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).find(is_its_qemu)
}

pub fn overlay_exists(session: &str) -> bool {
    let runs = std::fs::read_dir(deskgate_recordings::installation_home().unwrap().join("run")).unwrap();
    runs.flatten().any(|run| run.path().join(format!("{session}.qcow2")).exists())
}

#[tokio::test]
async fn each_session_is_a_fresh_machine_that_is_gone_afterwards() {
    let manager = Manager::serve(&[("test.toml", OFFLINE)]);
    let random = "head -c16 /dev/urandom | od -An -tx1";
    let first = Desktop::start(&manager, "test").await;
    let first_random = first.shell(random).await;
    assert_eq!(first.shell("echo kept > ~/left-behind; sync; cat ~/left-behind").await, "kept");
    let owner = std::os::unix::fs::MetadataExt::uid(&std::fs::metadata(qemu_of(&first.id).unwrap()).unwrap());
    assert!(owner != 0 && overlay_exists(&first.id));
    first.end().await;
    eventually("the VM to go", async || {
        (qemu_of(&first.id).is_none() && !overlay_exists(&first.id)).then_some(())
    })
    .await;
    assert_eq!(refusal(first.agent.screenshot(&first.id).await), 409);

    let second = Desktop::start(&manager, "test").await;
    assert_ne!(second.shell(random).await, first_random);
    assert!(second.shell("cat ~/left-behind").await.contains("No such file"));
    // Neither leaves the desktop, or the commands below would go unanswered.
    second
        .run(vec![Action::key("ctrl+alt+F2"), Action::key("ctrl+alt+Backspace"), Action::key("ctrl+u")])
        .await;
    let earliest = Timestamp::now().as_second() - 5;
    let guest_time: i64 = second.shell("date +%s").await.parse().unwrap();
    assert!((earliest..=Timestamp::now().as_second() + 5).contains(&guest_time));
    assert_eq!(
        second.shell("id -un; find /usr -perm /6000 -type f; ps -e 2>/dev/null | grep getty").await,
        "desktop"
    );
}

#[tokio::test]
async fn the_guest_reaches_the_erp_and_not_a_decoy_beside_it() {
    let Demo { manager, erp } = Demo::start();
    let (tcp_decoy, udp_decoy) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (tcp, udp) = (tcp_decoy.local_addr().unwrap().port(), udp_decoy.local_addr().unwrap().port());
    let api = manager.url.rsplit(':').next().unwrap();
    let desktop = Desktop::start(&manager, "workbench").await;
    let read = curl(&erp, "read", json!([[1], ["number"], {"company": 1}]));
    assert!(desktop.shell(&read).await.contains("IN-1041"));

    // 192.0.2.1 is the gateway's own address. curl exits with 7 when refused, and 6 for an unknown name.
    let places = format!("erp.test:{tcp} 192.0.2.1:{tcp} erp.test:{api} decoy.test:8000");
    let script = format!(
        "echo hello >/dev/udp/erp.test/{udp}; for place in {places}; do curl -s http://$place/; echo $?; done"
    );
    assert_eq!(desktop.shell(&script).await, "7\n7\n7\n6");
    assert!(desktop.shell(&format!("{read} -H Host:decoy.test")).await.ends_with("403"));
    desktop.end().await;

    tcp_decoy.set_nonblocking(true).and(udp_decoy.set_nonblocking(true)).unwrap();
    assert!(tcp_decoy.accept().is_err() && udp_decoy.recv(&mut [0; 16]).is_err());
    let events: Vec<_> = desktop.events().await.iter().map(EventKind::describe).collect();
    for expected in [
        "Connected to erp.test:8000".to_owned(),
        format!("Refused tcp to erp.test:{tcp}"),
        format!("Refused tcp to 192.0.2.1:{tcp}"),
        format!("Refused udp to 192.0.2.2:{udp}"),
        "Refused dns to decoy.test".to_owned(),
        "Refused http to decoy.test on port 8000".to_owned(),
    ] {
        assert!(events.contains(&expected), "{expected} is not in {events:#?}");
    }
}

#[tokio::test]
async fn a_tcp_port_carries_any_bytes_both_ways() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        let (mut from_guest, mut to_guest) = listener.accept().await.unwrap().0.into_split();
        tokio::io::copy(&mut tokio::io::AsyncReadExt::take(&mut from_guest, 8 << 20), &mut to_guest)
            .await
            .unwrap();
    });
    let egress = format!(
        "egress = {{ host = 'echo.test', address = '127.0.0.1', ports = [{{ port = 7, protocol = 'tcp', upstream_port = {port} }}] }}"
    );
    let manager = Manager::serve(&[("test.toml", &format!("{OFFLINE}{egress}"))]);
    let desktop = Desktop::start(&manager, "test").await;
    let script = "head -c8M /dev/urandom >/tmp/sent; exec 3<>/dev/tcp/echo.test/7; cat /tmp/sent >&3 & cmp /tmp/sent - <&3 && echo same";
    assert_eq!(desktop.shell(script).await, "same");
    desktop.end().await;
    assert!(desktop.events().await.iter().any(|event| matches!(
        event,
        EventKind::EgressClosed { bytes_sent: 8_388_608, bytes_received: 8_388_608, .. }
    )));
}

#[tokio::test]
async fn a_vm_dies_with_its_manager() {
    let mut manager = Manager::serve(&[("test.toml", OFFLINE)]);
    let desktop = Desktop::start(&manager, "test").await;
    assert!(qemu_of(&desktop.id).is_some());
    manager.process.stop(Signal::SIGKILL);
    eventually("the VM to go", async || qemu_of(&desktop.id).is_none().then_some(())).await;
    let manager = manager.crash_and_restart();
    assert!(!overlay_exists(&desktop.id));
    assert_eq!(manager.auditor.session(&desktop.id).await.unwrap().state, SessionState::Ended);
}

#[tokio::test]
async fn a_caller_who_hangs_up_leaves_no_vm() {
    let manager =
        Manager::serve(&[("test.toml", "image = 'workbench'\nsetup = [{ wait_for = { name = 'never' } }]")]);
    let new = NewSession { profile: "test".into(), ..Default::default() };
    let booted = eventually("the VM", async || {
        manager.auditor.sessions().await.unwrap().pop().filter(|session| qemu_of(&session.id).is_some())
    });
    let session = tokio::select! {
        session = booted => session,
        started = manager.operator.start_session(&new) => panic!("{started:?}"),
    };
    eventually("the VM to go", async || {
        (qemu_of(&session.id).is_none() && !overlay_exists(&session.id)).then_some(())
    })
    .await;
    let reason =
        eventually("the end", async || manager.auditor.session(&session.id).await.unwrap().end_reason).await;
    assert!(reason.contains("hung up"), "{reason}");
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
    let reason =
        eventually("the end", async || manager.auditor.session(&desktop.id).await.unwrap().end_reason).await;
    assert!(reason.contains("the recorder cannot write"), "{reason}");
    assert_eq!(refusal(desktop.agent.act(&desktop.id, vec![Action::key("Enter")]).await), 409);
}
