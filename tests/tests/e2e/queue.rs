//! Parked jobs behind the database gate, by an agent, with a draft, and among several reviewers.

use deskgate_api::*;
use deskgate_client::Client;
use deskgate_tests::*;
use serde_json::{Value, json};

use crate::queue_soak::{FAKE_PROCEDURE, POSTING_CALL, fake_profile};

async fn add(manager: &Manager, key: &str, mut job: Value) -> Job {
    (job["profile"], job["key"]) = ("test".into(), key.into());
    manager.operator.add_job(&serde_json::from_value(job).unwrap()).await.unwrap()
}

fn receipt(draft: &Shipment, quantity: u32) -> Value {
    let values = json!({"shipment": draft.number, "reference": "DN-1", "lines": [{"product": HOSE, "quantity": quantity}]});
    json!({"procedure": "receive", "values": values, "expected": [{"label": "Quantity", "row": HOSE,   "value": 8}]})
}

pub async fn comes_to(manager: &Manager, job: &Job, state: JobState) -> Job {
    let look = async || {
        let job = manager.auditor.job(&job.id, 60).await.unwrap();
        (![JobState::Queued, JobState::Running].contains(&job.state)).then_some(job)
    };
    let job = eventually("the job to rest", look).await;
    assert_eq!(job.state, state, "{job:#?}");
    job
}

async fn approve(reviewer: &Client, job: &Job) -> deskgate_client::Result<Approval> {
    let Review { approval, evidence_digest, .. } = job.review.clone().unwrap();
    reviewer.decide(&approval, &Decision { approve: true, evidence_digest, reason: None }).await
}

pub async fn post(manager: &Manager, parked: &Job) -> Job {
    approve(&manager.reviewer, parked).await.unwrap();
    comes_to(manager, parked, JobState::Posted).await
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn parked_bills_leave_gnucash_untouched_and_post_although_their_keys_are_new() {
    allow_long_run();
    let demo = BooksDemo::start();
    let (manager, before) = (demo.serve(&stock_profile("gnucash", &[])), demo.dump());
    let mut parked = Vec::new();
    for (number, count) in [("B-1", 2), ("B-2", 1)] {
        let line = |line| json!({"description": format!("Part {line}"), "account": "Supplies", "quantity": 2, "price": "4.50"});
        let values =
            json!({"vendor": "Paper Mill", "number": number, "lines": Vec::from_iter((0..count).map(line))});
        let job = add(&manager, number, json!({"procedure": "bill", "values": values})).await;
        parked.push(comes_to(&manager, &job, JobState::Parked).await);
    }
    assert!(demo.dump() == before);
    assert_eq!(
        demo.query(
            "SELECT count(*) FROM pg_stat_activity WHERE xact_start IS NOT NULL AND usename = 'clerk'"
        ),
        "1"
    );
    for job in parked.iter().rev() {
        let posted = post(&manager, job).await;
        assert_eq!((posted.document, posted.sessions.len()), (Some(job.key.clone()), 2));
    }
    let bills = "SELECT id, count(*), count(post_txn) FROM invoices i JOIN entries ON bill = i.guid GROUP BY id ORDER BY id";
    assert_eq!(demo.query(bills), "B-1|2|2\nB-2|1|1");
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn an_agents_steps_are_parked_and_repeated_with_no_agent() {
    allow_long_run();
    let demo = BooksDemo::start();
    let manager = demo.serve(&stock_profile("gnucash", &[]));
    let job = add(&manager, "B-77", json!({"task": "Enter the bill"})).await;
    let StartedSession { session, agent_token } = manager.operator.claim_job("test").await.unwrap().session;
    assert_eq!(refusal(manager.operator.claim_job("test").await), 404);
    let (agent, operator, reviewer) =
        (manager.operator.with_token(&agent_token), manager.operator.clone(), manager.reviewer.clone());
    let desktop = Desktop { id: session.id, agent, agent_token, operator, reviewer };
    // The session may end before this call is answered.
    let _ = desktop.agent.act(&desktop.id, crate::gnucash::enter_bill(&desktop, "B-77", "4.50").await).await;
    assert!(desktop.end_reason().await.starts_with("its approval is parked"));

    let posted = post(&manager, &comes_to(&manager, &job, JobState::Parked).await).await;
    assert_eq!(demo.query("SELECT id FROM invoices WHERE post_txn IS NOT NULL"), "B-77");
    let second = manager.auditor.session(&posted.sessions[1]).await.unwrap().job.unwrap();
    assert_eq!(
        (second.id, second.earlier_sessions, second.approval),
        (job.id, vec![desktop.id], posted.review.map(|review| review.approval))
    );
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_draft_is_reopened_by_the_resume_steps_and_not_saved_twice() {
    allow_long_run();
    let demo = Demo::start();
    let cable = Cable::to(demo.erp.url.rsplit(':').next().unwrap().parse().unwrap());
    let stock = include_str!("../../../golden-images/goods-receipt/procedures/receive.toml");
    let steps = stock
        .lines()
        .filter(|line| line.starts_with("    { ") && !line.contains("{ set") && !line.contains("for_each"));
    let resume = format!("resume = [\n{}\n]\n#", Vec::from_iter(steps).join("\n"));
    let receive = r#"{ click = { role = "button", name = "Receive" } },"#;
    let procedure = stock
        .replace(receive, &format!("{{ key = 'ctrl+s' }}, {receive}"))
        .replace("repeatable = true #", &resume);
    let profile = stock_profile("goods-receipt", &["secrets"]).replace("stock:receive", "own-receive");
    let manager =
        serve_with_pool(&demo.erp, &cable.port.to_string(), &profile, &[("own-receive", &procedure)]);
    let draft = demo.erp.new_draft().await;
    let parked = comes_to(&manager, &add(&manager, "DN-1", receipt(&draft, 8)).await, JobState::Parked).await;
    assert_eq!(parked.drafts, [format!("shipment {}", draft.number)]);
    let wish =
        Retry { values: serde_json::from_value(json!({"reference": "DN-2"})).unwrap(), ..Retry::default() };
    assert!(
        manager
            .admin
            .retry_job(&parked.id, &wish)
            .await
            .unwrap_err()
            .to_string()
            .contains("do not set `reference`")
    );

    post(&manager, &parked).await;
    let shipment = demo.erp.shipment(&draft.number).await;
    assert_eq!((&*shipment.state, shipment.quantities), ("received", vec![8.0]));
    assert_eq!((cable.count("shipment.in.write"), cable.count(POSTING_CALL)), (1, 1));
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_job_goes_to_its_group_and_whoever_corrects_it_cannot_approve_it() {
    allow_long_run();
    let demo = Demo::start();
    let routes = "[groups]\nbuyers = ['bea']\nfinance = ['reviewer']\n\
        [[routes]]\nfield = 'Quantity'\nabove = 50\ngroup = 'buyers'\nescalate_seconds = 86400\nescalate_to = 'finance'\n\
        [[routes]]\ngroup = 'buyers'\nescalate_seconds = 1\nescalate_to = 'finance'\n";
    let port = demo.erp.url.rsplit(':').next().unwrap();
    let manager =
        serve_with_pool(&demo.erp, port, &(fake_profile() + routes), &[("fake-receive", FAKE_PROCEDURE)]);
    let (bea, draft) = (
        manager.admin.with_token(&manager.token("--role reviewer --principal bea")),
        demo.erp.new_draft().await,
    );
    manager.operator.pause_queue("test", true).await.unwrap();
    let job = add(&manager, "DN-1", receipt(&draft, 80)).await;
    assert_eq!(manager.auditor.job(&job.id, 3).await.unwrap().sessions, [""; 0]);
    manager.operator.pause_queue("test", false).await.unwrap();
    let first = comes_to(&manager, &job, JobState::Parked).await;
    assert!(first.review.as_ref().unwrap().concerns[0].ends_with("and 8 is expected"), "{first:#?}");
    assert!(approve(&manager.reviewer, &first).await.unwrap_err().to_string().contains("buyers"));

    let values = serde_json::from_value(receipt(&draft, 8)["values"].take()).unwrap();
    bea.retry_job(&job.id, &Retry { values, reason: "a slip".into(), ..Retry::default() }).await.unwrap();
    let second = comes_to(&manager, &job, JobState::Parked).await;
    let concerns = &second.review.as_ref().unwrap().concerns;
    assert_eq!(concerns[0], "bea corrected quantity of line 1 from “80” to “8”: a slip", "{concerns:?}");
    assert_eq!((refusal(approve(&bea, &first).await), refusal(approve(&bea, &second).await)), (409, 403));
    assert_eq!(demo.erp.postings().await, 0);
    eventually("the escalation", async || manager.auditor.alerts().await.unwrap().pop()).await;
    post(&manager, &second).await;
    let shipment = demo.erp.shipment(&draft.number).await;
    assert_eq!((&*shipment.state, shipment.quantities), ("received", vec![8.0]));
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn an_agent_cannot_slip_another_write_into_its_second_run() {
    let demo = Demo::start();
    let profile = stock_profile("goods-receipt", &["secrets", "screen", "broker"]);
    let manager = demo.serve(&format!("{}{}", crate::OFFLINE, &profile[profile.find("[egress]").unwrap()..]));
    let (draft, other) = (demo.erp.new_draft().await, demo.erp.new_draft().await);
    let job = add(&manager, "DN-1", json!({})).await;
    let receive = crate::curl(&demo.erp, "receive", json!([[draft.id], {"company": 1}]));
    let write =
        crate::curl(&demo.erp, "write", json!([[other.id], {"reference": "slipped in"}, {"company": 1}]));
    // Its script is a file, so its steps cannot be learned.
    let run = async |script: &str| {
        let StartedSession { session, agent_token } =
            manager.operator.claim_job("test").await.unwrap().session;
        let agent = manager.operator.with_token(&agent_token);
        agent.put_file(&session.id, "script", script.as_bytes().to_vec()).await.unwrap();
        let _ = agent.act(&session.id, vec![Action::type_text("bash inbox/script\n")]).await;
    };
    run(&receive).await;
    approve(&manager.reviewer, &comes_to(&manager, &job, JobState::Parked).await).await.unwrap();
    eventually("the approval", async || {
        (manager.auditor.job(&job.id, 0).await.unwrap().state == JobState::Queued).then_some(())
    })
    .await;
    run(&format!("{write}; {receive}")).await;
    let live =
        async || manager.reviewer.brief_approvals(Some(ApprovalState::Pending), 1).await.unwrap().pop();
    let warnings = eventually("a second approval", live).await.evidence.warnings;
    assert!(warnings[0].starts_with("Since this was approved: this run wrote reference"), "{warnings:?}");
    assert_eq!(demo.erp.postings().await, 0);
}
