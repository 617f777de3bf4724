//! Long histories and slow searches.

use deskgate_api::*;
use deskgate_store::{Deletion, Error, Identity, MAX_LISTED, Store};

use crate::{add_approval, add_session, viewer};

async fn add_with_alert(store: &Store, id: &str, profile: &str) -> Approval {
    let new = NewSession { profile: profile.into(), ..NewSession::default() };
    let session = Session::starting(id.into(), "someone".into(), new, Size { width: 1, height: 1 });
    store.create_session(&session, "busy", "other").await.unwrap();
    let (time, cause) = (Timestamp::now(), AlertCause::EgressDenied);
    store.add_alert(&Alert { session: id.into(), time, cause, detail: String::new() }).await.unwrap();
    add_approval(store, id, id).await
}

pub async fn lists_filter_before_they_limit(store: &Store) {
    let oldest = add_with_alert(store, "rare", "rare").await;
    for number in 0..MAX_LISTED {
        add_with_alert(store, &format!("usual{number}"), "usual").await;
    }
    let of_profile = Identity { profiles: vec!["rare".into()], ..viewer("busy") };
    for viewer in [of_profile, Identity { session: Some("rare".into()), ..viewer("busy") }] {
        for state in [None, Some(ApprovalState::Pending)] {
            assert_eq!(store.approvals(&viewer, state).await.unwrap(), std::slice::from_ref(&oldest));
        }
        assert_eq!(store.alerts(&viewer).await.unwrap().len(), 1);
        assert_eq!(store.sessions(&viewer).await.unwrap().len(), 1);
    }
    let newest = store.latest_approvals(&viewer("busy"), None, 2, false, true).await.unwrap();
    assert_eq!([&newest[0].id, &newest[1].id], ["usual998", "usual999"]);
    assert_eq!(store.waiting_approvals("busy", "rare").await.unwrap(), 1);
}

/// A lock that only searches meet stands in for a long history.
pub async fn searches_that_hang_hold_up_nothing_else(postgresql: &str) {
    let (store, other) =
        (Store::open(postgresql).await.unwrap(), sqlx::PgPool::connect(postgresql).await.unwrap());
    let session = add_session(&store, "beside", None).await.unwrap();
    let mut lock = other.begin().await.unwrap();
    sqlx::query("LOCK TABLE terms").execute(&mut *lock).await.unwrap();
    let (auditor, search) = (viewer("a"), Search { text: Some("nowhere".into()), ..Search::default() });
    let searches = futures_util::future::try_join_all((0..30).map(|_| store.search(&auditor, &search)));
    let meanwhile = async {
        store.update_session(&session).await?;
        store.session(&session.id, &auditor).await?;
        store.approvals(&auditor, Some(ApprovalState::Pending)).await?;
        store.search(&auditor, &Search { live: Some(true), ..Search::default() }).await?;
        Ok(lock.rollback().await?)
    };
    assert_eq!(tokio::try_join!(biased; searches, meanwhile).unwrap().0.concat(), []);
}

#[tokio::test]
async fn a_listing_of_huge_evidence_is_refused_unless_it_is_brief() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&Store::sqlite_url(&folder.path().join("db"))).await.unwrap();
    add_session(&store, "s", None).await.unwrap();
    let mut approval = add_approval(&store, "small", "s").await;
    let text = Some("a".repeat(17 << 20));
    approval.evidence.fields = vec![FieldChange::new("Note", text.clone(), text, Source::File)];
    store.create_approval(&Approval { id: "huge".into(), ..approval }).await.unwrap();
    let list = async |is_brief| store.latest_approvals(&viewer("a"), None, MAX_LISTED, is_brief, true).await;
    assert!(matches!(list(false).await, Err(Error::BadSearch(cause)) if cause.contains("32 MiB")));
    assert_eq!(list(true).await.unwrap().len(), 2);
}

#[tokio::test]
async fn deleted_rows_are_in_no_file_after_a_scrub() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&Store::sqlite_url(&folder.path().join("db"))).await.unwrap();
    let session = add_session(&store, "s", None).await.unwrap();
    let mut approval = add_approval(&store, "a", "s").await;
    approval.evidence.summary = "confidential".into();
    store.update_approval(&approval, ApprovalState::Pending).await.unwrap();
    store.abandon_session(session, "done").await.unwrap();
    let is_on_disk = || {
        let mut files =
            std::fs::read_dir(&folder).unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
        files.any(|bytes| String::from_utf8_lossy(&bytes).contains("confidential"))
    };
    let deletion = Deletion { session: "s".into(), by: "ann".into(), reason: "old".into() };
    assert!(store.claim_deletion("host", &deletion).await.unwrap() && is_on_disk());
    store.finish_deletion("s").await.unwrap();
    store.scrub().await.unwrap();
    assert!(!is_on_disk());
}

/// Leaves the database at the current schema, with one session of the team `upgraded`.
pub async fn a_database_of_schema_6_keeps_its_inbox(url: &str) {
    sqlx::any::install_default_drivers();
    let pool = sqlx::AnyPool::connect(url).await.unwrap();
    let released = std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/migrations"));
    let mut steps = sqlx::migrate::Migrator::new(released).await.unwrap();
    steps.migrations.to_mut().truncate(6);
    steps.run(&pool).await.unwrap();
    let rows = r#"
        INSERT INTO sessions (id, team, host, profile, state, created, body, has_terms) VALUES ('old', 'upgraded', 'old', 'p', 'held', 0, '', 1);
        INSERT INTO approvals (id, session, state, created, body) VALUES ('old', 'old', 'pending', 0, '{"id":"old","session":"old","state":"pending",
            "created":"2026-01-01T00:00:00Z","expires":"2026-01-01T00:00:00Z","evidence_digest":"","decisions":[]}')"#;
    sqlx::raw_sql(rows).execute(&pool).await.unwrap();
    pool.close().await;
    let store = Store::open(url).await.unwrap();
    assert_eq!(
        store.approvals(&viewer("upgraded"), Some(ApprovalState::Pending)).await.unwrap()[0].id,
        "old"
    );
}
