//! What a guest can reach, and what follows when it tries more. `tests/faults` has the full suite of escapes.

use std::net::{TcpListener, UdpSocket};

use deskgate_api::*;
use deskgate_tests::*;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{OFFLINE, curl, egress_to};

#[tokio::test]
async fn the_guest_reaches_the_erp_and_not_a_decoy_beside_it() {
    let Demo { manager, erp, .. } = Demo::start();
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
    assert!(desktop.alerts().await.contains(&"the guest was refused dns to decoy.test".to_owned()));
}

#[tokio::test]
async fn a_tcp_port_carries_any_bytes_and_passes_on_how_the_host_closed() {
    let host = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let manager = Manager::serve(&[("test.toml", &format!("{OFFLINE}{}", egress_to(&host, "tcp")))]);
    let desktop = Desktop::start(&manager, "test").await;
    let echo = async {
        let (from_guest, mut to_guest) = host.accept().await.unwrap().0.into_split();
        tokio::io::copy(&mut from_guest.take(8 << 20), &mut to_guest).await.unwrap();
    };
    let script = "head -c8M /dev/urandom >/tmp/sent; exec 3<>/dev/tcp/echo.test/7; cat /tmp/sent >&3 & cmp /tmp/sent - <&3 && echo same";
    assert_eq!(tokio::join!(desktop.shell(script), echo).0, "same");

    let crash = async {
        let mut connection = host.accept().await.unwrap().0;
        connection.write_all(b"half\n").await.unwrap();
        // Closing with bytes unread resets the connection.
        connection.peek(&mut [0]).await.unwrap();
    };
    let read = tokio::join!(
        desktop.shell("exec 3<>/dev/tcp/echo.test/7; head -1 <&3; echo more >&3; cat <&3"),
        crash
    )
    .0;
    assert!(read.starts_with("half") && read.contains("reset by peer"), "{read}");

    // The host has finished sending, and takes nothing until the guest has closed too.
    let script = "exec 3<>/dev/tcp/echo.test/7; cat <&3; head -c250000 /dev/zero >&3; echo sent";
    let half_closed = async {
        let mut connection = host.accept().await.unwrap().0;
        connection.shutdown().await.map(|()| connection).unwrap()
    };
    let (_, mut connection) = tokio::join!(desktop.shell(script), half_closed);
    assert_eq!(connection.read_to_end(&mut Vec::new()).await.unwrap(), 250_000);
    desktop.end().await;
    let is_counted = |event: &EventKind| {
        matches!(event, EventKind::EgressClosed { bytes_sent: 8_388_608, bytes_received: 8_388_608, .. })
    };
    assert!(desktop.events().await.iter().any(is_counted));
}

#[tokio::test]
async fn a_denial_freezes_or_ends_the_session_as_the_profile_says() {
    let host = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let profile = |reaction| format!("{OFFLINE}on_denial = '{reaction}'\n{}", egress_to(&host, "tcp"));
    let manager = Manager::serve(&[("freeze.toml", &profile("freeze")), ("end.toml", &profile("end"))]);
    let desktop = Desktop::start(&manager, "freeze").await;
    let (agent, id) = (&desktop.agent, &desktop.id);
    // One packet: a resolver would ask again after the resume, and be frozen again.
    let stray = Action::type_text("echo >/dev/udp/echo.test/9; echo after >/dev/tcp/echo.test/7\n");
    let stopped =
        desktop.attempt(vec![stray.clone(), Action::HoldKey { keys: "shift".into(), seconds: 300.0 }]).await;
    assert!(stopped.status == ActionStatus::Denied && stopped.error.unwrap().contains("frozen"));
    assert_eq!(agent.session(id).await.unwrap().state, SessionState::Frozen);
    assert_eq!(desktop.alerts().await, ["the guest was refused udp to 192.0.2.2:9"]);
    assert_eq!([refusal(agent.elements(id).await), refusal(agent.get_file(id, "a").await)], [409; 2]);
    assert_eq!([refusal(agent.resume(id).await), refusal(manager.operator.resume(id).await)], [403; 2]);
    assert!(!desktop.events().await.iter().any(|event| matches!(event, EventKind::EgressAllowed { .. })));
    manager.operator.freeze(id).await.unwrap();
    manager.reviewer.resume(id).await.unwrap();
    let mut connection = host.accept().await.unwrap().0;
    assert_eq!(connection.read_u8().await.unwrap(), b'a');

    let review = ActionBatch { actions: vec![Action::key("a")], review: true, ..Default::default() };
    let approval =
        desktop.approval(agent.act_batch(id, &review).await.unwrap()[0].approval.as_ref().unwrap()).await;
    assert_eq!(manager.operator.freeze(id).await.unwrap().state, SessionState::Frozen);
    assert_eq!(desktop.approval(&approval.id).await.state, ApprovalState::Withdrawn);
    assert_eq!(manager.reviewer.resume(id).await.unwrap().state, SessionState::Running);
    assert_eq!(desktop.shell("echo awake").await, "awake");

    let desktop = Desktop::start(&manager, "end").await;
    let _ = desktop.agent.act(&desktop.id, vec![stray]).await;
    assert_eq!(desktop.end_reason().await, "the guest was refused udp to 192.0.2.2:9");
}

#[tokio::test]
async fn a_host_warns_before_its_review_date_and_is_refused_after_it() {
    let profile = |days: i64| {
        let date = Timestamp::from_second(Timestamp::now().as_second() + days * 86_400).unwrap().to_string();
        let host = "host = 'localhost', ports = [{ port = 7, protocol = 'tcp' }], owner = 'Purchasing'";
        format!(
            "{OFFLINE}ungated = true\negress = {{ {host}, review_by = {date:.10}, address = '127.0.0.1' }}"
        )
    };
    let unpinned = profile(99).replace(", address = '127.0.0.1'", "");
    let manager = Manager::serve(&[
        ("due.toml", &profile(9)),
        ("over.toml", &profile(-2)),
        ("unpinned.toml", &unpinned),
    ]);
    assert!(Desktop::start(&manager, "due").await.alerts().await[0].starts_with("Purchasing must review"));
    for (profile, cause) in
        [("over", "no session starts until"), ("unpinned", "if that is meant, give it as `address`")]
    {
        let refused = manager
            .operator
            .start_session(&NewSession { profile: profile.into(), ..Default::default() })
            .await;
        assert!(refused.unwrap_err().to_string().contains(cause), "{profile}");
    }
    let listed =
        deskgate(&["egress", "list", "--json", "--profiles"]).arg(manager.folder()).output().unwrap();
    let listed: Vec<serde_json::Value> = serde_json::from_slice(&listed.stdout).unwrap();
    assert_eq!(
        listed.iter().map(|row| row["state"].as_str().unwrap()).collect::<Vec<_>>(),
        ["due", "overdue", "good"]
    );
}
