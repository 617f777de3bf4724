//! A plain HTTP host behind a proxy: what reaches it, and what is made of its answers.

use std::sync::Arc;

use axum::http::{StatusCode, Uri};
use deskgate_api::*;
use deskgate_tests::*;
use tokio::sync::{Notify, mpsc};

use crate::{OFFLINE, egress_to};

const WIRE: &str = "[wire]\ndefault = 'allow'\nrules = [
    { name = 'post', verdict = 'hold', path = '/post', outcome = { posted.at = '/number', failed.at = '/error' } },
    { name = 'pay', verdict = 'hold', path = '/pay' },
]";

struct Site {
    manager: Manager,
    /// The targets that have reached the host.
    received: mpsc::UnboundedReceiver<String>,
    /// Lets it answer a request with the query `slow`.
    go_on: Arc<Notify>,
}

impl Site {
    async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let manager =
            Manager::serve(&[("test.toml", &format!("{OFFLINE}{}{WIRE}", egress_to(&listener, "http")))]);
        let ((receive, received), go_on) = (mpsc::unbounded_channel(), Arc::new(Notify::new()));
        let may_go_on = go_on.clone();
        let host = axum::Router::new().fallback(async move |uri: Uri| {
            receive.send(uri.to_string()).unwrap();
            match uri.query() {
                Some("proxy") => return (StatusCode::GATEWAY_TIMEOUT, r#"{"error": "Gateway Timeout"}"#),
                Some("slow") => may_go_on.notified().await,
                _ => {}
            }
            (StatusCode::OK, r#"{"number": "GR-7"}"#)
        });
        tokio::spawn(async { axum::serve(listener, host).await });
        Self { manager, received, go_on }
    }

    async fn session(&self, key: &str) -> deskgate_client::Result<StartedSession> {
        self.manager.operator.start_session(&keyed(key)).await
    }

    async fn desktop(&self, key: &str) -> Desktop {
        Desktop::start_as(&self.manager, &self.manager.operator, keyed(key)).await
    }

    async fn alerts_of_doubt(&self, desktop: &Desktop) -> usize {
        let alerts = self.manager.auditor.alerts().await.unwrap();
        alerts
            .iter()
            .filter(|alert| alert.session == desktop.id && alert.cause == AlertCause::PostingUnknown)
            .count()
    }
}

fn keyed(key: &str) -> NewSession {
    NewSession { profile: "test".into(), key: Some(key.into()), ..NewSession::default() }
}

async fn held(desktop: &Desktop, target: &str) -> Approval {
    desktop.start_script(&format!("curl -X POST 'echo.test:7{target}'")).await;
    desktop.approval(&desktop.next_pending().await.id).await
}

#[tokio::test]
async fn a_held_path_is_held_however_it_is_spelled_and_is_shown_whole_or_denied() {
    let mut site = Site::start().await;
    let desktop = site.desktop("a").await;
    for (target, shown) in [
        ("/post?x", "/post?x"),
        ("/p%6fst/", "/post/"),
        ("/pay?amount=1000&x=password", "/pay?amount=1000&x=password"),
        ("/pay?amount=1000&password=hunter2", "/pay?amount=1000&password=••••••"),
    ] {
        let approval = held(&desktop, target).await;
        assert_eq!(approval.evidence.request.as_ref().unwrap().path, shown);
        desktop.reject(&approval).await;
    }
    let hidden = desktop
        .shell("curl -d '<Password>a</Password><Sum>9</Sum>' echo.test:7/pay; curl echo.test:7/list")
        .await;
    assert!(hidden.contains("cannot be shown whole"), "{hidden}");
    assert_eq!((site.received.try_recv().unwrap().as_str(), site.received.is_empty()), ("/list", true));
}

#[tokio::test]
async fn a_proxys_time_out_is_no_refusal() {
    let site = Site::start().await;
    let desktop = site.desktop("DN-1").await;
    for (count, target) in [(1, "/post?proxy"), (2, "/pay?proxy")] {
        desktop.approve(&held(&desktop, target).await).await;
        assert_eq!(site.alerts_of_doubt(&desktop).await, count, "{target}");
    }
    assert_eq!(desktop.end().await.posting.unwrap().state, PostingState::Unknown);
    assert_eq!((site.received.len(), refusal(site.session("DN-1").await)), (2, 409));
}

#[tokio::test]
async fn ending_waits_briefly_for_an_approved_requests_answer_and_then_raises_the_alert() {
    let mut site = Site::start().await;
    for (key, state, alerts) in [("answered", PostingState::Posted, 0), ("silent", PostingState::Unknown, 1)]
    {
        let desktop = site.desktop(key).await;
        let (approval, other) = (held(&desktop, "/post?slow").await, desktop.agent.clone());
        let end = async {
            site.received.recv().await;
            // A question is withdrawn when the ending begins, which shows that it has.
            let question =
                other.ask(&desktop.id, &Question { text: "?".into(), hand_over: false }).await.unwrap();
            let answer = async {
                other.wait_for_approval(&question.id, 60).await.unwrap();
                (key == "answered").then(|| site.go_on.notify_one())
            };
            tokio::join!(desktop.end(), answer).0
        };
        let (decided, ended) = tokio::join!(desktop.decide_as(&desktop.reviewer, &approval, true), end);
        assert_eq!((decided.unwrap().posting.unwrap().state, ended.posting.unwrap().state), (state, state));
        assert_eq!((site.alerts_of_doubt(&desktop).await, refusal(site.session(key).await)), (alerts, 409));
    }
}
