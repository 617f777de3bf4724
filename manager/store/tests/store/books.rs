//! What ends, what is deleted, and what a restore or a new host name changes.

use std::path::Path;
use std::time::Duration;

use deskgate_api::*;
use deskgate_store::{Deletion, Error, Identity, Store, Subscriber};
use serde_json::json;

use crate::{Postgres, add_approval, add_session, viewer};

const SECRET: &str = "qzxj-4711";
const HOOK: &str = "http://127.0.0.1/hook";
const MINUTE: Duration = Duration::from_secs(60);

async fn check_the_books(url: &str) {
    let subscribers = vec![Subscriber { url: HOOK.into(), team: "a".into() }];
    let store = Store::open(url).await.unwrap().with_subscribers(subscribers);
    a_deletion_keeps_only_what_reports_and_reviewers_need(&store).await;
    an_agents_token_ends_soon_after_its_session(&store).await;
    an_approval_has_the_time_at_which_it_closed(&store).await;
    an_old_session_is_found_by_each_of_its_resolutions(&store).await;
    a_lost_hosts_recordings_can_be_deleted_and_a_living_ones_sessions_are_not_adopted(&store).await;
    a_restore_revokes_tokens_and_leaves_a_gap_until_a_team_catches_up(&store).await;
    store.compact().await.unwrap();
}

fn holds_secret(folder: &Path) -> bool {
    let files = std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let bytes: Vec<u8> =
        files.filter(|path| path.is_file()).flat_map(|path| std::fs::read(path).unwrap()).collect();
    // The second is in the base64 of the document.
    [SECRET, "cXp4ai00NzEx"].iter().any(|text| bytes.windows(text.len()).any(|part| part == text.as_bytes()))
}

#[tokio::test]
async fn sqlite_keeps_the_books_and_no_byte_of_what_was_deleted() {
    let folder = tempfile::tempdir().unwrap();
    check_the_books(&Store::sqlite_url(&folder.path().join("db"))).await;
    assert!(!holds_secret(folder.path()));
}

#[tokio::test]
async fn postgresql_keeps_the_books() {
    let server = Postgres::start();
    check_the_books(&format!("postgres://test@localhost/postgres?host={}", server.0.path().display())).await;
}

#[tokio::test]
async fn a_database_of_schema_6_loses_its_deleted_data_and_its_spent_tokens() {
    let (folder, steps) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    for step in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/migrations")).unwrap().flatten() {
        if step.file_name().to_str().unwrap() < "0007" {
            std::fs::copy(step.path(), steps.path().join(step.file_name())).unwrap();
        }
    }
    let url = Store::sqlite_url(&folder.path().join("db"));
    let pool = sqlx::SqlitePool::connect(&url).await.unwrap();
    sqlx::migrate::Migrator::new(steps.path()).await.unwrap().run(&pool).await.unwrap();
    let rows = r#"
        INSERT INTO sessions (id, team, host, profile, state, created, has_terms, recording, body)
        VALUES ('s', 'a', 'host', 'p', 'ended', 0, 1, 'deleted', '{"id":"s","state":"ended","profile":"p","task":"qzxj-4711",
            "key":"k","started_by":"x","screen":{"width":1,"height":1},"created":"1970-01-01T00:00:00Z","ended":null,"end_reason":null}');
        INSERT INTO tokens VALUES ('hash', 'agent', 'agent of x', 'a', '["p"]', 's', 0, NULL);
        INSERT INTO free_writes VALUES ('erp', 'r', 's', 0,
            '{"time":"1970-01-01T00:00:00Z","session":"s","record":"r","values":[{"field":"f","value":"qzxj-4711"}]}');
        INSERT INTO documents VALUES ('s', 0, REPLACE(HEX(ZEROBLOB(9000)), '00', 'cXp4ai00NzEx'));
        DELETE FROM documents"#;
    sqlx::raw_sql(rows).execute(&pool).await.unwrap();
    pool.close().await;
    assert!(holds_secret(folder.path()));

    let store = Store::open(&url).await.unwrap();
    store.compact().await.unwrap();
    assert!(!holds_secret(folder.path()));
    assert_eq!(store.tokens().await.unwrap(), []);
    let first_day = Timestamp::UNIX_EPOCH + MINUTE..Timestamp::UNIX_EPOCH + 2 * MINUTE;
    assert_eq!(store.sessions_during("a", &first_day, None).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_sqlite_database_follows_its_host_to_a_new_name() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&Store::sqlite_url(&folder.path().join("db"))).await.unwrap();
    let session = add_session(&store, "s", None).await.unwrap();
    store.adopt_sessions("renamed", |_| false).await.unwrap();
    assert_eq!(store.unended_sessions("renamed").await.unwrap(), [session]);
}

fn deletion(session: &str) -> Deletion {
    Deletion { session: session.into(), by: "ann".into(), reason: "old".into() }
}

async fn a_deletion_keeps_only_what_reports_and_reviewers_need(store: &Store) {
    let posting =
        Posting { document: Some("GR-7".into()), ..Posting::new(PostingState::Posted, Some(SECRET.into())) };
    let new = NewSession { profile: "p".into(), task: SECRET.into(), ..NewSession::default() };
    let session = Session::starting("d1".into(), "bot".into(), new, Size { width: 1, height: 1 });
    store.create_session(&session, "a", "host").await.unwrap();
    store.add_document("d1", &[SECRET.repeat(3000).into()]).await.unwrap();
    let write = json!({
        "time": Timestamp::now(), "session": "d1", "record": "r", "values": [{"field": "quantity", "value": SECRET}],
    });
    store
        .add_writes("erp", "1", &[(serde_json::from_value(write).unwrap(), ["r".into()].into())])
        .await
        .unwrap();
    let (time, detail) = (Timestamp::now(), SECRET.into());
    store
        .add_alert(&Alert { session: "d1".into(), time, cause: AlertCause::EgressDenied, detail })
        .await
        .unwrap();
    let mut approval = Approval { state: ApprovalState::Preparing, ..add_approval(store, "da", "d1").await };
    store.update_approval(&approval, ApprovalState::Pending).await.unwrap();
    approval.evidence.summary = SECRET.into();
    approval.evidence.fields.push(FieldChange::new("Quantity", None, Some(SECRET.into()), Source::Guest));
    approval.decisions.push(RecordedDecision {
        reviewer: "ann".into(),
        approve: true,
        reason: Some(SECRET.into()),
        time,
    });
    (approval.state, approval.outcome) = (ApprovalState::Approved, Some(Outcome::Done));
    (approval.posting, approval.reason) = (Some(posting.clone()), Some(SECRET.into()));
    store.update_approval(&approval, ApprovalState::Preparing).await.unwrap();
    store.abandon_session(Session { posting: Some(posting), ..session }, "done").await.unwrap();
    store.abandon_session(add_session(store, "d2", None).await.unwrap(), "done").await.unwrap();

    assert!(store.claim_deletion("host", &deletion("d1")).await.unwrap());
    // A deletion can be finished twice, as by two hosts.
    for _ in 0..2 {
        store.finish_deletion("d1").await.unwrap();
    }
    let (kept, writes) = (
        store.reported_approvals("d1").await.unwrap(),
        store.writes_to("erp", &["r".into()], "", time).await.unwrap(),
    );
    assert_eq!((kept[0].decisions[0].reviewer.as_str(), kept[0].closed), ("ann", Some(time)));
    assert_eq!(kept[0].posting.as_ref().unwrap().describe(), "Posted as GR-7");
    assert_eq!(writes[0].values[0].field, "quantity");
    let mut calls = Vec::new();
    while let Some(call) = store.claim_delivery(HOOK, |_| Timestamp::now() + 60 * MINUTE).await.unwrap() {
        calls.push(call.body);
    }
    assert!(calls.len() == 1 && calls[0].contains(r#""id":"d2""#), "{calls:?}");
    let session = store.session("d1", &viewer("a")).await.unwrap();
    assert!(!format!("{kept:?}{writes:?}{session:?}").contains(SECRET));
    let by_value = Search { text: Some(SECRET.into()), ..Search::default() };
    assert_eq!(store.search(&viewer("a"), &by_value).await.unwrap(), []);
}

async fn an_agents_token_ends_soon_after_its_session(store: &Store) {
    let agent = |id: &str| Identity { role: Role::Agent, session: Some(id.into()), ..viewer("a") };
    let expires_soon = async |id: &str| {
        let tokens = store.tokens().await.unwrap().into_iter();
        let own = tokens.filter(|token| token.session.as_deref() == Some(id));
        own.map(|token| token.expires.is_some_and(|time| time <= Timestamp::now() + 5 * MINUTE))
            .collect::<Vec<_>>()
    };
    let (ending, _) = (add_session(store, "t1", None).await.unwrap(), add_session(store, "t2", None).await);
    let week = Some(Timestamp::now() + 7 * 24 * 60 * MINUTE);
    let token = store.create_token_until(&agent("t1"), week).await.unwrap();
    store.create_token_until(&agent("t2"), week).await.unwrap();
    store.abandon_session(ending, "crash").await.unwrap();
    store.create_token_until(&agent("t1"), week).await.unwrap();
    assert_eq!((expires_soon("t1").await, expires_soon("t2").await), (vec![true, true], vec![false]));
    assert_eq!(store.identify(&token).await.unwrap(), Some(agent("t1")));
}

async fn an_approval_has_the_time_at_which_it_closed(store: &Store) {
    add_session(store, "c1", None).await.unwrap();
    let closed = async |id: &str, change: &dyn Fn(&mut Approval)| {
        let mut approval = add_approval(store, id, "c1").await;
        (approval.created, approval.expires) = (approval.created - 9 * MINUTE, approval.created + MINUTE);
        change(&mut approval);
        store.update_approval(&approval, ApprovalState::Pending).await.unwrap();
        store.approval(id, &viewer("a")).await.unwrap().unwrap().closed
    };
    let (start, earlier) = (Timestamp::now(), Timestamp::now() - MINUTE);
    assert_eq!(closed("ca", &|approval| approval.escalated = true).await, None);
    for (id, state) in
        [("cb", ApprovalState::Withdrawn), ("cc", ApprovalState::Stale), ("cd", ApprovalState::Expired)]
    {
        let time = closed(id, &|approval| approval.state = state).await.unwrap();
        assert!((start..=Timestamp::now()).contains(&time), "{state}");
    }
    let found_late =
        |approval: &mut Approval| (approval.state, approval.expires) = (ApprovalState::Expired, earlier);
    assert_eq!(closed("ce", &found_late).await, Some(earlier));
}

async fn an_old_session_is_found_by_each_of_its_resolutions(store: &Store) {
    let november = |day: u32| format!("2020-11-{day}T12:00:00Z").parse::<Timestamp>().unwrap();
    for (id, ended) in [("r1", 20), ("r2", 20), ("r3", 28)] {
        let session =
            Session::starting(id.into(), "bot".into(), NewSession::default(), Size { width: 1, height: 1 });
        let session = Session { created: november(20), ..session };
        store.create_session(&session, "b", "host").await.unwrap();
        let ended = Session { state: SessionState::Ended, ended: Some(november(ended)), ..session };
        store.update_session(&ended).await.unwrap();
    }
    let session = store.session("r1", &viewer("b")).await.unwrap().unwrap();
    let resolutions = [None, Some("GR-1".to_owned())].map(|posted| Resolution {
        posted,
        reason: "looked".into(),
        by: "ann".into(),
        time: november(27),
    });
    for resolution in &resolutions {
        store.resolve("b", &session, resolution).await.unwrap();
    }
    let period = november(26)..november(29);
    let found = store.sessions_during("b", &period, None).await.unwrap();
    assert_eq!(found.iter().map(|session| session.id.as_str()).collect::<Vec<_>>(), ["r1", "r3"]);
    assert_eq!([found[0].earlier_resolutions[0].clone(), found[0].resolution.clone().unwrap()], resolutions);
    assert_eq!(store.sessions_during("b", &period, found.first()).await.unwrap(), found[1..]);
}

async fn a_lost_hosts_recordings_can_be_deleted_and_a_living_ones_sessions_are_not_adopted(store: &Store) {
    store.join("host", "https://one", 1).await.unwrap();
    store.adopt_sessions("other", |_| true).await.unwrap();
    assert_eq!(store.unended_sessions("other").await.unwrap(), []);
    assert!(!store.claim_deletion("other", &deletion("d2")).await.unwrap());

    store.mark_lost(&store.hosts().await.unwrap()[0]).await.unwrap();
    assert!(store.ended_before("other", Timestamp::now()).await.unwrap().contains(&"d2".into()));
    assert!(store.claim_deletion("other", &deletion("d2")).await.unwrap());
    assert!(store.deletions().await.unwrap().iter().any(|deletion| deletion.session == "d2"));

    store.join("host", "https://one", 1).await.unwrap();
    store.join("renamed", "https://one", 1).await.unwrap();
    store.adopt_sessions("renamed", |id| id == "t1").await.unwrap();
    assert_eq!(store.unended_sessions("host").await.unwrap(), []);
    assert_eq!(store.unended_sessions("renamed").await.unwrap().len(), 2);
}

async fn a_restore_revokes_tokens_and_leaves_a_gap_until_a_team_catches_up(store: &Store) {
    let (token, open) =
        (store.create_token(&viewer("a")).await.unwrap(), add_session(store, "g1", Some("DN-1")).await);
    assert_eq!(store.open_gap("a").await.unwrap(), None);
    let gap = store.mark_restored().await.unwrap();
    assert_eq!(
        (store.identify(&token).await.unwrap(), store.open_gap("a").await.unwrap()),
        (None, Some(gap))
    );

    let open = open.unwrap();
    let lost =
        Session { id: "g2".into(), state: SessionState::Ended, key: Some("dn-1".into()), ..open.clone() };
    store.catch_up("a", &[lost]).await.unwrap();
    store.abandon_session(open, "restored").await.unwrap();
    assert!(
        matches!(add_session(store, "g3", Some("DN-1")).await, Err(Error::KeyTaken(holder)) if holder == "g2")
    );
    assert_eq!((store.open_gap("a").await.unwrap(), store.open_gap("new").await.unwrap()), (None, Some(gap)));
    let second = store.mark_restored().await.unwrap();
    assert_eq!(store.open_gap("a").await.unwrap(), Some(second));
}
