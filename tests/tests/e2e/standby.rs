//! Clones that are made before anyone asks: logged-in ones, and the spare domain.

use deskgate_api::*;
use deskgate_tests::*;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

/// The terminal "logs in", "refreshes" and "logs out" by telling the host.
fn terminal_profile(host: &TcpListener, pool: &str) -> String {
    let say = |word| format!(r#"{{ type = "echo {word} ${{user}} >/dev/tcp/echo.test/7\n" }}"#);
    format!(
        "{}{}setup = [{}]\nteardown = [{}]\nlimits = {{ idle_seconds = 4 }}\n{}\n\
         accounts = {{ secret = 'password', pool = [{{ user = 'ann', password = {{ file = 'password' }} }}] }}",
        crate::OFFLINE,
        crate::egress_to(host, "tcp"),
        say("login"),
        say("logout"),
        pool.replace("REFRESH", &say("refresh"))
    )
}

async fn heard(host: &TcpListener) -> String {
    let mut line = String::new();
    host.accept().await.unwrap().0.read_to_string(&mut line).await.unwrap();
    line.trim().to_owned()
}

async fn standing_by(manager: &Manager) -> Session {
    let search = Search { standby: Some(true), live: Some(true), ..Search::default() };
    eventually("a logged-in clone", async || {
        let is_ready = manager.operator.profiles().await.unwrap().iter().any(|profile| profile.warm == 1);
        manager.auditor.search(&search).await.unwrap().pop().filter(|_| is_ready)
    })
    .await
}

#[tokio::test]
async fn a_logged_in_clone_is_replaced_in_time_serves_one_task_and_gives_up_its_account() {
    let host = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let pool = "warm = { clones = 1, logged_in = { refresh = [REFRESH], replace_seconds = 20 } }";
    let (pooled, plain) = (terminal_profile(&host, pool), terminal_profile(&host, ""));
    let manager = Manager::serve(&[("pooled.toml", &pooled), ("plain.toml", &plain), ("password", "secret")]);
    assert_eq!(heard(&host).await, "login ann");
    let first = standing_by(&manager).await;
    assert_eq!(refusal(manager.reviewer.take_over(&first.id).await), 409);
    assert_eq!(refusal(manager.admin.act(&first.id, vec![Action::key("x")]).await), 409);
    assert_eq!(manager.auditor.sessions().await.unwrap(), []);

    assert_eq!([heard(&host).await, heard(&host).await], ["logout ann", "login ann"]);
    let reason = manager.auditor.session(&first.id).await.unwrap().end_reason.unwrap();
    assert_eq!(reason, "it got no task: it is replaced before the ERP would log it out");

    let second = standing_by(&manager).await;
    let new = json!({"profile": "pooled", "task": "Count", "key": "K-1", "screenshots": {"max_width": 640}});
    let desktop = Desktop::start_as(&manager, &manager.operator, serde_json::from_value(new).unwrap()).await;
    assert_eq!((&desktop.id, heard(&host).await.as_str()), (&second.id, "refresh ann"));
    let session = desktop.agent.session(&desktop.id).await.unwrap();
    assert_eq!(
        (session.account.as_deref(), session.screen.width, session.standby),
        (Some("ann"), 640, false)
    );
    let again = NewSession { profile: "pooled".into(), key: Some("k-1".into()), ..NewSession::default() };
    assert_eq!(refusal(manager.operator.start_session(&again).await), 409);
    assert_eq!(desktop.end_reason().await, "the session reached its limit of 4 s without a call");
    assert_eq!([heard(&host).await, heard(&host).await], ["logout ann", "login ann"]);

    let story: Vec<_> = desktop.events().await.iter().map(EventKind::describe).collect();
    let place = |start: &str| story.iter().position(|line| line.starts_with(start)).unwrap();
    let order = ["the pool started", "Set-up", "operator took the session", "Ready"].map(place);
    assert!(order.is_sorted() && story[order[2] + 1].starts_with("Set-up"), "{story:#?}");
    assert!(desktop.verified().contains("whole and untouched"));
    let ledger = manager.auditor.ledger(&desktop.id).await.unwrap();
    assert!(
        ledger
            .iter()
            .any(|entry| matches!(&entry.fact, LedgerFact::SessionAssigned { by, .. } if by == "operator"))
    );

    let third = standing_by(&manager).await;
    let other = Desktop::start(&manager, "plain").await;
    assert!(![&first.id, &second.id].contains(&&third.id) && other.id != third.id);
    assert_eq!([heard(&host).await, heard(&host).await], ["logout ann", "login ann"]);
}

const POOL: &str = "warm = { clones = 1, logged_in.refresh = [{ key = 'ctrl+r' }] }\n";

#[tokio::test]
async fn a_clone_that_logged_in_earlier_posts_a_shipment_that_is_newer_than_its_login() {
    let demo = Demo::start();
    let manager = demo.serve(&format!("{POOL}{}", stock_profile("goods-receipt", &[])));
    let (waiting, draft) = (standing_by(&manager).await, demo.erp.new_draft().await);
    let values = json!({"shipment": draft.number, "reference": "DN-1", "product": HOSE, "quantity": 8});
    let expected = json!([{"label": "Quantity", "row": HOSE, "value": 8}]);
    let job = json!({"profile": "test", "key": "DN-1", "procedure": "receive", "values": values, "expected": expected});
    let job = manager.operator.add_job(&serde_json::from_value(job).unwrap()).await.unwrap();
    let parked = crate::queue::comes_to(&manager, &job, JobState::Parked).await;
    assert_eq!((&parked.sessions[0], demo.erp.postings().await), (&waiting.id, 0));
    let approval = manager.reviewer.approval(&parked.review.as_ref().unwrap().approval).await.unwrap();
    let compared = approval.evidence.fields.iter().filter(|field| field.check.is_some());
    assert_eq!((approval.key.as_deref(), compared.count()), (Some("DN-1"), 1));
    crate::queue::post(&manager, &parked).await;
    let posted = demo.erp.shipment(&draft.number).await;
    assert_eq!((posted.state.as_str(), posted.quantities), ("received", vec![8.0]));
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_pool_with_a_wrong_password_stops_before_the_erp_would_lock_the_account() {
    let mut demo = Demo::start();
    demo.erp.password = "wrong".into();
    let manager =
        demo.serve(&format!("{POOL}limits.setup_step_seconds = 15\n{}", stock_profile("goods-receipt", &[])));
    let stopped =
        eventually("the stop", async || manager.operator.profiles().await.unwrap().remove(0).stopped).await;
    assert_eq!(stopped, "2 logins of its account failed in a row");
    let tries = manager.auditor.search(&Search { standby: Some(true), ..Search::default() }).await.unwrap();
    assert_eq!(tries.len(), 2);
    eventually("the alert", async || manager.operator.alerts().await.unwrap().pop()).await;
}

#[tokio::test]
async fn a_start_leaves_a_spare_domain_which_the_next_takes_with_its_own_clock_and_randomness() {
    let manager = Manager::serve_with(&[("test.toml", crate::OFFLINE)], &["--max-sessions", "2"]);
    let first = Desktop::start(&manager, "test").await;
    let spare = eventually("a spare", async || {
        let names = std::fs::read_dir(sockets_of(&first.id)).unwrap().map(|file| file.unwrap().file_name());
        names
            .filter_map(|name| Some(name.to_str()?.strip_suffix(".vnc")?.to_owned()))
            .find(|id| *id != first.id)
    })
    .await;
    let script = "date +%s; head -c 16 /dev/urandom | md5sum";
    let (first_said, before) = (first.shell(script).await, Timestamp::now().as_second());
    // A start does not wait for a spare that is still being made.
    let second = eventually("the spare to be taken", async || {
        let next = Desktop::start(&manager, "test").await;
        if next.id != spare {
            next.end().await;
        }
        Some(next).filter(|next| next.id == spare)
    })
    .await;
    let second_said = second.shell(script).await;
    assert!(second_said[..10].parse::<i64>().unwrap() >= before - 1 && first_said[10..] != second_said[10..]);
    assert_eq!(manager.operator.profiles().await.unwrap()[0].warm, 0);
}
