//! Who may call what, and how bad input is answered.

use deskgate_api::*;
use deskgate_tests::*;
use serde_json::{Value, json};

#[tokio::test]
async fn each_route_admits_only_its_roles_and_an_agent_only_its_own_session() {
    let manager = Manager::serve(&[("test.toml", "image = 'workbench'\nfiles = { put = true, get = true }")]);
    let (own, other) = tokio::join!(Desktop::start(&manager, "test"), Desktop::start(&manager, "test"));
    own.shell("touch ~/outbox/file").await;
    let batch = ActionBatch { actions: vec![Action::key("Enter")], review: true, ..Default::default() };
    let approval =
        own.approval(own.agent.act_batch(&own.id, &batch).await.unwrap()[0].approval.as_ref().unwrap()).await;

    let (session, held) = (format!("sessions/{}", own.id), format!("approvals/{}", approval.id));
    let everyone = "admin operator reviewer auditor agent";
    // Bodies that change nothing, with the status that they get from someone who is admitted.
    let routes = [
        ("POST", "sessions".to_owned(), json!({"profile": "none", "task": ""}), "admin operator", 404),
        ("GET", session.clone(), Value::Null, everyone, 200),
        ("GET", format!("{session}/screenshot"), Value::Null, everyone, 200),
        ("GET", format!("{session}/elements"), Value::Null, everyone, 200),
        ("POST", format!("{session}/actions"), json!({"actions": []}), "admin operator agent", 200),
        ("PUT", format!("{session}/files/file"), json!(""), "admin operator agent", 409),
        ("GET", format!("{session}/files/file"), Value::Null, "admin operator agent", 200),
        ("GET", format!("{session}/events"), Value::Null, "admin operator reviewer auditor", 200),
        ("GET", format!("{session}/recording"), Value::Null, "admin operator reviewer auditor", 200),
        ("GET", format!("{session}/export/csv"), Value::Null, "admin operator reviewer auditor", 200),
        ("GET", format!("{session}/ledger"), Value::Null, "admin operator reviewer auditor", 200),
        ("PUT", format!("{session}/legal-hold"), json!({"reason": "a"}), "admin", 200),
        ("DELETE", format!("{session}/legal-hold"), Value::Null, "admin", 200),
        ("DELETE", format!("{session}/recording"), json!({"reason": "a"}), "admin", 409),
        ("GET", held.clone(), Value::Null, everyone, 200),
        ("GET", format!("{held}/screenshots/now"), Value::Null, everyone, 200),
        (
            "POST",
            format!("{held}/decision"),
            json!({"approve": true, "evidence_digest": "other"}),
            "admin reviewer",
            409,
        ),
        ("GET", format!("{session}/files"), Value::Null, "admin operator agent", 200),
        ("POST", format!("{session}/tool-calls/openai"), json!([]), "admin operator agent", 200),
        ("GET", format!("{held}/file"), Value::Null, "admin reviewer", 404),
        ("GET", "alerts".to_owned(), Value::Null, "admin operator reviewer auditor", 200),
        (
            "PUT",
            "presence".to_owned(),
            json!({"approval": approval.id}),
            "admin operator reviewer auditor",
            200,
        ),
        (
            "POST",
            format!("{session}/takeover/actions"),
            json!({"actions": []}),
            "admin operator reviewer",
            409,
        ),
        ("DELETE", format!("{session}/takeover"), json!({"note": "a"}), "admin operator reviewer", 409),
        ("POST", format!("{session}/resume"), Value::Null, "admin reviewer", 409),
        ("POST", format!("{session}/freeze"), Value::Null, "admin operator reviewer", 200),
        ("DELETE", session.clone(), Value::Null, "admin operator", 200),
    ];
    let mut callers: Vec<_> =
        [("nobody", "dg_unknown"), ("other", &other.agent_token), ("agent", &own.agent_token)].into();
    callers.extend(
        ["auditor", "reviewer", "operator", "admin"]
            .map(|role| (role, manager.tokens[role].as_str().unwrap())),
    );
    for (method, path, body, admitted, admitted_status) in routes {
        for (caller, token) in &callers {
            let request = http()
                .request(method.parse().unwrap(), format!("{}/v1/{path}", manager.url))
                .bearer_auth(token);
            let answer = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
            let expected = match *caller {
                "nobody" => 401,
                "other" if admitted.contains("agent") => 404,
                _ if admitted.contains(caller) => admitted_status,
                _ => 403,
            };
            assert_eq!(answer.status(), expected, "{caller}: {method} {path}");
            assert!(expected == 200 || answer.headers()["content-type"] == "application/problem+json");
        }
    }
    assert_eq!(other.agent.sessions().await.unwrap().len(), 1);
    assert_eq!(other.approvals(None).await, []);
    assert_eq!(
        [
            refusal(other.agent.live_screen(&other.id).await.map(drop)),
            refusal(other.agent.changes().await.map(drop))
        ],
        [403; 2]
    );
    assert_eq!(manager.auditor.approval(&approval.id).await.unwrap().state, ApprovalState::Withdrawn);
    assert!(!crate::contains(&manager.database_bytes(), &own.agent_token[3..]));
}

#[tokio::test]
async fn bad_input_is_refused_by_its_cause_before_anything_runs() {
    let manager = Manager::serve(&[("test.toml", "image = 'workbench'")]);
    let desktop = Desktop::start(&manager, "test").await;
    let send = async |path: &str, body: String| {
        let answer = http()
            .post(format!("{}/v1/{path}", manager.url))
            .bearer_auth(manager.tokens["operator"].as_str().unwrap())
            .body(body);
        answer.send().await.unwrap().json::<Problem>().await.unwrap()
    };
    let act = format!("sessions/{}/actions", desktop.id);
    let after_a_key = |action: Value| json!({"actions": [{"type": "key", "keys": "a"}, action]}).to_string();
    for (path, body, status, cause) in [
        (act.as_str(), "{".to_owned(), 400, "EOF"),
        (&act, after_a_key(json!({"type": "jump"})), 422, "unknown variant `jump`"),
        (
            &act,
            after_a_key(json!({"type": "click", "x": 1, "y": 1, "buton": "left"})),
            422,
            "unknown field `buton`",
        ),
        (&act, after_a_key(json!({"type": "click", "x": -1, "y": 1})), 422, "outside the 1280x800 screen"),
        (&act, after_a_key(json!({"type": "key", "keys": "bogus"})), 422, "not a known key name"),
        (&act, " ".repeat((1 << 20) + 1), 413, "1048576 bytes"),
        (
            "sessions",
            json!({"profile": "test", "task": "x".repeat(4001)}).to_string(),
            422,
            "4000 characters",
        ),
        ("sessions/%00/actions", "{}".to_owned(), 404, "no such session"),
        ("sessions/%ff/actions", "{}".to_owned(), 400, "UTF-8"),
        ("shell", String::new(), 404, "no such route"),
    ] {
        let problem = send(path, body).await;
        assert!(problem.status == status && problem.detail.contains(cause), "{problem:?}");
    }
    assert!(!desktop.events().await.iter().any(|event| matches!(event, EventKind::Action { .. })));
    assert_eq!(http().get(format!("{}/healthz", manager.url)).send().await.unwrap().status(), 200);
}
