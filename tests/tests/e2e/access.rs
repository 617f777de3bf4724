//! Who may call what, and how bad input is answered.

use std::collections::BTreeSet;

use deskgate_api::*;
use deskgate_tests::*;
use serde_json::{Value, json};

/// Each route, who is admitted, the status that they get, and a body that changes little.
const ROUTES: &str = r#"
    POST auth/device anyone 404 -
    POST auth/token anyone 404 {"device_code": "a"}
    GET me all 200 -
    GET tokens admin 200 -
    DELETE tokens/{id} admin 404 -
    GET changes people 101 socket
    GET profiles people 200 -
    POST profiles/{name}/reopen admin 200 -
    GET alerts people 200 -
    PUT presence people 200 {}
    POST reports people 200 {"since": "2020-01-01", "until": "2020-01-01"}
    POST bundles people 200 {"report": {"since": "2020-01-01", "until": "2020-01-01"}}
    POST jobs admin,operator 404 {"profile": "none", "key": "a"}
    GET jobs people 200 -
    GET jobs/{id} people 200 -
    POST jobs/{id}/retry admin,operator,reviewer 422 {"reason": 1}
    DELETE jobs/{id} admin,operator,reviewer 409 -
    PUT batches/{id}/{number} admin,operator 404 {"profile": "none", "key": "a"}
    POST batches/{id} admin,operator 200 {"count": 0}
    POST queues/{name}/claim admin,operator 404 -
    PUT queues/{name}/pause admin,operator,reviewer 200 -
    GET queues people 200 -
    DELETE queues/{name}/pause admin,operator,reviewer 200 -
    GET approvals all 200 -
    GET approvals/{id} all 200 -
    GET approvals/{id}/screenshots/{moment} all 200 -
    GET approvals/{id}/file admin,reviewer 404 -
    POST approvals/{id}/decision admin,reviewer 409 {"approve": true, "evidence_digest": "other"}
    GET sessions all 200 -
    POST sessions admin,operator 404 {"profile": "none", "task": ""}
    GET sessions/{id} all 200 -
    GET sessions/{id}/screenshot all 200 -
    GET sessions/{id}/elements all 200 -
    GET sessions/{id}/outline all 200 -
    GET sessions/{id}/procedures all 200 -
    GET sessions/{id}/procedure all 404 -
    POST sessions/{id}/procedure admin,operator,agent 422 {"name": "none"}
    POST sessions/{id}/procedure/resume admin,operator,agent 409 {}
    GET sessions/{id}/live people 101 socket
    POST sessions/{id}/actions admin,operator,agent 200 {"actions": []}
    POST sessions/{id}/tool-calls/{vendor} admin,operator,agent 200 []
    POST sessions/{id}/questions admin,operator,agent 422 {"text": ""}
    GET sessions/{id}/files admin,operator,agent 200 -
    PUT sessions/{id}/files/{name} admin,operator,agent 409 ""
    GET sessions/{id}/files/{name} admin,operator,agent 200 -
    GET sessions/{id}/document people 404 -
    GET sessions/{id}/document/{page} people 404 -
    POST sessions/{id}/resolution admin,reviewer 409 {"reason": "a"}
    GET sessions/{id}/events people 200 -
    GET sessions/{id}/recording people 200 -
    GET sessions/{id}/recording/key people 200 -
    GET sessions/{id}/recording/timestamp people 404 -
    GET sessions/{id}/export/{format} people 200 -
    GET sessions/{id}/ledger people 200 -
    PUT sessions/{id}/legal-hold admin 200 {"reason": "a"}
    DELETE sessions/{id}/legal-hold admin 200 -
    DELETE sessions/{id}/recording admin 409 {"reason": "a"}
    POST sessions/{id}/takeover/actions admin,operator,reviewer 409 {"actions": []}
    DELETE sessions/{id}/takeover admin,operator,reviewer 409 {"note": "a"}
    POST sessions/{id}/resume admin,reviewer 409 -
    POST sessions/{id}/freeze admin,operator,reviewer 200 -
    DELETE sessions/{id} admin,operator 200 -
    POST sessions/{id}/takeover admin,operator,reviewer 409 -
"#;
const SOCKET: [(&str, &str); 4] = [
    ("connection", "upgrade"),
    ("upgrade", "websocket"),
    ("sec-websocket-version", "13"),
    ("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA=="),
];

#[tokio::test]
async fn each_route_admits_only_its_roles_a_team_only_its_own_and_an_agent_only_its_session() {
    let profile = "image = 'workbench'\nteam = 'default'\nfiles = { put = true, get = true }";
    let manager = Manager::serve(&[("test.toml", profile)]);
    let (own, other) = tokio::join!(Desktop::start(&manager, "test"), Desktop::start(&manager, "test"));
    own.shell("touch ~/outbox/file").await;
    let batch = ActionBatch { actions: vec![Action::key("Enter")], review: true, ..Default::default() };
    let approval =
        own.approval(own.agent.act_batch(&own.id, &batch).await.unwrap()[0].approval.as_ref().unwrap()).await;

    let job = NewJob { profile: "test".into(), key: "cancelled".into(), ..NewJob::default() };
    let job = manager.operator.cancel_job(&manager.operator.add_job(&job).await.unwrap().id).await.unwrap();

    let mut callers: Vec<_> =
        [("nobody", "dg_unknown"), ("other", &other.agent_token), ("agent", &own.agent_token)].into();
    let stranger = manager.token("--role admin --principal stranger --team elsewhere");
    callers.push(("stranger", &stranger));
    callers.extend(
        ["auditor", "reviewer", "operator", "admin"]
            .map(|role| (role, manager.tokens[role].as_str().unwrap())),
    );
    let places = [
        ("sessions/{id}", format!("sessions/{}", own.id)),
        ("approvals/{id}", format!("approvals/{}", approval.id)),
        ("profiles/{name}", "profiles/test".into()),
        ("tokens/{id}", "tokens/none".into()),
        ("jobs/{id}", format!("jobs/{}", job.id)),
        ("batches/{id}", "batches/a".into()),
        ("queues/{name}", "queues/test".into()),
    ];
    let parts = [
        ("{name}", "file"),
        ("{format}", "csv"),
        ("{moment}", "now"),
        ("{vendor}", "openai"),
        ("{page}", "1"),
        ("{number}", "1"),
    ];
    let mut walked = BTreeSet::new();
    for line in ROUTES.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let [method, route, admitted, status, body] = line.splitn(5, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        walked.insert(format!("{} /v1/{route}", method.to_lowercase()));
        let path = places.iter().fold(route.to_owned(), |path, (blank, place)| path.replace(blank, place));
        let path = parts.iter().fold(path, |path, (blank, part)| path.replace(blank, part));
        let admitted = match admitted {
            "all" => "admin,operator,reviewer,auditor,agent",
            "people" => "admin,operator,reviewer,auditor",
            roles => roles,
        };
        let is_owned = route.contains('{') && !line.starts_with("POST batches");
        for (caller, token) in &callers {
            let mut request = http()
                .request(method.parse().unwrap(), format!("{}/v1/{path}", manager.url))
                .bearer_auth(token);
            request = match body {
                "-" => request,
                "socket" => {
                    SOCKET.iter().fold(request, |request, (name, value)| request.header(*name, *value))
                }
                body => request.header("content-type", "application/json").body(body),
            };
            let answer = request.send().await.unwrap();
            let expected = match *caller {
                _ if admitted == "anyone" => status,
                "nobody" => "401",
                "other" if !admitted.contains("agent") => "403",
                "other" | "stranger" if is_owned => "404",
                "other" | "stranger" => status,
                _ if admitted.contains(caller) => status,
                _ => "403",
            };
            assert_eq!(answer.status().as_str(), expected, "{caller}: {line}");
            assert!(expected < "400" || answer.headers()["content-type"] == "application/problem+json");
            if *caller == "stranger" && expected == "200" {
                let text = answer.text().await.unwrap();
                assert!(
                    ![&own.id, "reviewer\"", "\"test\""].iter().any(|word| text.contains(word)),
                    "{line}: {text}"
                );
            }
        }
    }
    let document: Value =
        http().get(format!("{}/openapi.json", manager.url)).send().await.unwrap().json().await.unwrap();
    let operations = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| format!("{method} {path}"))
    });
    assert_eq!(walked, operations.collect());
    assert_eq!(other.agent.sessions().await.unwrap().len(), 1);
    assert_eq!(other.approvals(None).await, []);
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

#[tokio::test]
async fn an_admin_who_sends_input_as_an_agent_would_cannot_approve_it() {
    let manager = Manager::serve(&[("test.toml", "image = 'workbench'")]);
    let desktop = Desktop::start(&manager, "test").await;
    let batch = ActionBatch { actions: vec![Action::key("Enter")], review: true, ..Default::default() };
    let held = manager.admin.act_batch(&desktop.id, &batch).await.unwrap().remove(0).approval.unwrap();
    let approval = desktop.approval(&held).await;
    assert_eq!(refusal(desktop.decide_as(&manager.admin, &approval, true).await), 403);
    desktop.approve(&approval).await;
}
