//! The same checks on SQLite and on a PostgreSQL server that the test starts.

mod books;
mod finding;
mod jobs;
mod load;
mod standby;
mod writes;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use deskgate_api::*;
use deskgate_store::{Error, Identity, Store};

#[tokio::test]
async fn sqlite() {
    let folder = tempfile::Builder::new().prefix("odd ?#% name").tempdir().unwrap();
    let path = folder.path().join("db");
    let token = check_everything(&Store::sqlite_url(&path)).await;
    let bytes: Vec<u8> = std::fs::read_dir(&folder)
        .unwrap()
        .flat_map(|file| std::fs::read(file.unwrap().path()).unwrap())
        .collect();
    let holds = |text: &str| bytes.windows(text.len()).any(|window| window == text.as_bytes());
    assert!(holds("operator") && !holds(&token[3..]), "tokens are stored hashed");
}

#[tokio::test]
async fn programs_that_open_a_new_database_at_once_all_succeed() {
    let folder = tempfile::tempdir().unwrap();
    let url = Store::sqlite_url(&folder.path().join("db"));
    let (first, second, third) = tokio::join!(Store::open(&url), Store::open(&url), Store::open(&url));
    for store in [first, second, third] {
        store.unwrap().ping().await.unwrap();
    }
}

#[tokio::test]
async fn a_database_of_the_first_schema_opens_with_its_keys_still_taken() {
    let folder = tempfile::tempdir().unwrap();
    let url = Store::sqlite_url(&folder.path().join("db"));
    std::fs::write(folder.path().join("0001_initial.sql"), include_str!("../../migrations/0001_initial.sql"))
        .unwrap();
    let pool = sqlx::SqlitePool::connect(&url).await.unwrap();
    sqlx::migrate::Migrator::new(folder.path()).await.unwrap().run(&pool).await.unwrap();
    let rows = r#"
        INSERT INTO sessions VALUES ('s', 'a', 'host', 'p', 'running', 0, '{"id":"s","state":"running","profile":"p","task":"",
            "key":"k","started_by":"x","screen":{"width":1,"height":1},"created":"2026-01-01T00:00:00Z","ended":null,"end_reason":null}');
        INSERT INTO business_keys VALUES ('a', 'k', 's');
        INSERT INTO approvals VALUES ('a', 's', 'approved', 0, '{"id":"a","session":"s","state":"approved","created":"2026-01-01T00:00:00Z",
            "expires":"2026-01-01T00:00:00Z","evidence_digest":"","decisions":[],"reason":null,"outcome":"done","replaced_by":null}')"#;
    sqlx::raw_sql(rows).execute(&pool).await.unwrap();

    let store = Store::open(&url).await.unwrap();
    store.abandon_session(store.unended_sessions("host").await.unwrap().remove(0), "upgrade").await.unwrap();
    assert!(store.approval("a", &viewer("a")).await.unwrap().unwrap().has_run());
    assert!(matches!(add_session(&store, "t", Some("k")).await, Err(Error::KeyTaken(_))));
    let by_key = Search { label: Some("K".into()), ..Search::default() };
    assert_eq!(store.search(&viewer("a"), &by_key).await.unwrap().len(), 1);
}

#[tokio::test]
async fn postgresql() {
    let server = Postgres::start();
    let url = format!("postgres://test@localhost/postgres?host={}", server.0.path().display());
    check_everything(&url).await;
    load::searches_that_hang_hold_up_nothing_else(&url).await;
}

struct Postgres(tempfile::TempDir);

impl Postgres {
    fn start() -> Self {
        let server = Self(tempfile::tempdir().unwrap());
        if nix::unistd::geteuid().is_root() {
            std::os::unix::fs::chown(&server.0, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        assert!(server.run(
            "initdb",
            &["--auth=trust", "--username=test", "--no-sync", "--encoding=UTF8", "--locale=C"]
        ));
        let options = format!("-c listen_addresses='' -c fsync=off -k {}", server.0.path().display());
        assert!(server.run("pg_ctl", &["start", "--wait", "--log=log", "--options", &options]));
        server
    }

    fn run(&self, program: &str, arguments: &[&str]) -> bool {
        let versions = std::fs::read_dir("/usr/lib/postgresql")
            .expect("PostgreSQL is not installed; `make test` installs it");
        let programs = versions
            .map(|version| version.unwrap().path().join("bin"))
            .filter(|folder| folder.join("initdb").exists())
            .max()
            .unwrap();
        let mut command = Command::new(Path::new(&programs).join(program));
        if nix::unistd::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
            .args(arguments)
            .env("PGDATA", "data")
            .current_dir(&self.0)
            .stdout(Stdio::null())
            .status()
            .unwrap()
            .success()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.run("pg_ctl", &["stop", "--mode=immediate"]);
    }
}

const NOBODY: u32 = 65534;
const ODD_TEXT: &str = "'); DROP TABLE sessions; -- ü";

fn viewer(team: &str) -> Identity {
    Identity {
        role: Role::Operator,
        principal: ODD_TEXT.into(),
        team: team.into(),
        profiles: vec!["*".into()],
        session: None,
    }
}

async fn add_session(store: &Store, id: &str, key: Option<&str>) -> Result<Session, Error> {
    let labels = [("Order".into(), format!("PO-{id}"))].into();
    let new = NewSession {
        profile: "p".into(),
        task: ODD_TEXT.into(),
        key: key.map(Into::into),
        labels,
        ..Default::default()
    };
    let session = Session::starting(id.into(), "someone".into(), new, Size { width: 1, height: 1 });
    let session = Session { state: SessionState::Running, ..session };
    store.create_session(&session, "a", "host").await.map(|()| session)
}

async fn add_approval(store: &Store, id: &str, session: &str) -> Approval {
    let evidence = Evidence { summary: "a\0b".into(), ..Evidence::default() };
    let approval = Approval::preparing(id.into(), session.into(), evidence, Default::default());
    let approval = Approval { state: ApprovalState::Pending, evidence_digest: "digest".into(), ..approval };
    store.create_approval(&approval).await.unwrap();
    approval
}

/// Gives a token that it made.
async fn check_everything(url: &str) -> String {
    load::a_database_of_schema_6_keeps_its_inbox(url).await;
    let token = Store::open(url).await.unwrap().create_token(&viewer("a")).await.unwrap();
    let store = Store::open(url).await.unwrap();
    assert_eq!(store.identify(&token).await.unwrap(), Some(viewer("a")));
    assert_eq!(store.identify("dg_other").await.unwrap(), None);
    sessions_are_seen_only_by_their_own(&store).await;
    a_step_is_claimed_once_and_a_crash_leaves_it_unknown(&store).await;
    a_key_is_free_again_only_if_nothing_was_approved(&store).await;
    writes::check(&store).await;
    standby::check(&store).await;
    finding::sessions_are_found_and_paged(&store).await;
    finding::a_hold_and_a_deletion_exclude_each_other(&store).await;
    load::lists_filter_before_they_limit(&store).await;
    jobs::a_batch_is_added_whole_or_not_at_all(&store).await;
    jobs::a_job_is_started_once_and_its_parked_approval_is_used_once(&store).await;
    jobs::after_a_restore_no_job_runs_or_posts_by_itself(&store).await;
    token
}

async fn sessions_are_seen_only_by_their_own(store: &Store) {
    let (session, approval) =
        (add_session(store, "s1", None).await.unwrap(), add_approval(store, "a1", "s1").await);
    assert_eq!(store.sessions(&viewer("a")).await.unwrap(), [session]);
    assert_eq!(store.approvals(&viewer("a"), Some(ApprovalState::Pending)).await.unwrap(), [approval]);
    assert_eq!(store.approvals(&viewer("a"), Some(ApprovalState::Rejected)).await.unwrap(), []);
    let alert = Alert {
        session: "s1".into(),
        time: Timestamp::now(),
        cause: AlertCause::EgressDenied,
        detail: ODD_TEXT.into(),
    };
    store.add_alert(&alert).await.unwrap();
    assert_eq!(
        (store.alerts(&viewer("a")).await.unwrap(), store.alerts(&viewer("b")).await.unwrap()),
        (vec![alert], vec![])
    );
    let other_profile = Identity { profiles: vec!["q".into()], ..viewer("a") };
    let other_agent = Identity { session: Some("s2".into()), ..viewer("a") };
    for stranger in [viewer("b"), other_profile, other_agent] {
        assert!(
            store.session("s1", &stranger).await.unwrap().is_none()
                && store.sessions(&stranger).await.unwrap().is_empty()
        );
        assert!(
            store.approval("a1", &stranger).await.unwrap().is_none()
                && store.approvals(&stranger, None).await.unwrap().is_empty()
        );
    }
}

async fn a_step_is_claimed_once_and_a_crash_leaves_it_unknown(store: &Store) {
    let session = add_session(store, "s2", Some("posted")).await.unwrap();
    let claimed = Approval { state: ApprovalState::Approved, ..add_approval(store, "a2", "s2").await };
    add_approval(store, "a3", "s2").await;
    let claim = || store.update_approval(&claimed, ApprovalState::Pending);
    let (first, second) = tokio::try_join!(claim(), claim()).unwrap();
    assert!(first != second);

    assert!(store.unended_sessions("host").await.unwrap().contains(&session));
    assert_eq!(store.unended_sessions("other host").await.unwrap(), []);
    store.abandon_session(session, "crash").await.unwrap();
    let state_of = async |id| {
        store.approval(id, &viewer("a")).await.unwrap().map(|approval| (approval.state, approval.outcome))
    };
    assert_eq!(state_of("a2").await, Some((ApprovalState::Approved, Some(Outcome::Unknown))));
    assert_eq!(state_of("a3").await, Some((ApprovalState::Expired, None)));
}

async fn a_key_is_free_again_only_if_nothing_was_approved(store: &Store) {
    assert!(
        matches!(add_session(store, "s3", Some(" Posted")).await, Err(Error::KeyTaken(holder)) if holder == "s2")
    );
    assert_eq!(store.session("s3", &viewer("a")).await.unwrap(), None);
    let session = add_session(store, "s4", Some(ODD_TEXT)).await.unwrap();
    assert!(matches!(add_session(store, "s5", Some(ODD_TEXT)).await, Err(Error::KeyTaken(_))));
    let evidence = Evidence {
        file: Some(FileInfo { name: "f".into(), bytes: 0, blake3: String::new(), inputs_blake3: None }),
        ..Evidence::default()
    };
    let pending = add_approval(store, "a4", "s4").await;
    store
        .create_approval(&Approval { id: "a5".into(), state: ApprovalState::Approved, evidence, ..pending })
        .await
        .unwrap();
    store.abandon_session(session, "done").await.unwrap();
    add_session(store, "s5", Some(ODD_TEXT)).await.unwrap();
}
