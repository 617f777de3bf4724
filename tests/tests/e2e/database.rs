//! The database gate in a whole session, with `psql` in the guest. It is judged by what the database then holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use deskgate_api::*;
use deskgate_tests::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::{changes, contains};

const DATA_PROXY: &str = include_str!("../../../golden-images/workbench/profiles/data-proxy.toml");
const RENAME: &str = r#"psql -h books.test books -c "UPDATE vendors SET name = 'Mill' WHERE id = '000002'""#;
const NAME: &str = "SELECT name FROM vendors WHERE id = '000002'";

/// `more` goes on from a `[sql]` that holds every write.
fn holding(more: &str) -> String {
    let login = &DATA_PROXY[..DATA_PROXY.find("reads =").unwrap()];
    login.replace("default = \"deny\"", "").replace("get = \"hold\"", "get = true") + more
}

async fn hold_renaming(manager: &Manager, key: &str) -> (Desktop, Approval) {
    let new = NewSession { profile: "test".into(), key: Some(key.into()), ..Default::default() };
    let desktop = Desktop::start_as(manager, &manager.operator, new).await;
    desktop.start_script(RENAME).await;
    let approval = desktop.next_pending().await;
    assert_eq!(changes(&approval), ["name: Paper Mill → Mill"]);
    (desktop, approval)
}

async fn assert_nothing_saved(demo: &BooksDemo, desktop: &Desktop, why: &str) {
    let reason = desktop.end_reason().await;
    let posting = desktop.posting().await;
    assert!(posting.starts_with("Not posted") && posting.ends_with("nothing was saved"), "{posting}");
    assert!(reason.contains(why) || posting.contains(why), "{reason}; {posting}");
    // The lock is free again, too.
    assert_eq!(demo.query(&format!("{NAME} FOR UPDATE")), "Paper Mill");
}

#[tokio::test]
async fn rows_are_committed_on_an_approval_and_on_nothing_else() {
    let demo = BooksDemo::start();
    let manager = demo.serve(&holding(""));
    // Each takes the same business key, which is free again only if nothing was posted.
    let (desktop, approval) = hold_renaming(&manager, "K").await;
    assert_eq!(
        (demo.query(NAME), desktop.attempt(vec![Action::key("a")]).await.status),
        ("Paper Mill".into(), ActionStatus::Denied)
    );
    desktop.reject(&approval).await;
    assert_nothing_saved(&demo, &desktop, "rejected").await;

    let (desktop, _) = hold_renaming(&manager, "K").await;
    manager.operator.freeze(&desktop.id).await.ok();
    assert_nothing_saved(&demo, &desktop, "frozen").await;

    let (desktop, _) = hold_renaming(&manager, "K").await;
    desktop.end().await;
    assert_nothing_saved(&demo, &desktop, "ended").await;

    let (desktop, _) = hold_renaming(&manager, "K").await;
    demo.query("UPDATE vendors SET notes = 'a colleague'");
    assert_nothing_saved(&demo, &desktop, "clerk waited 3 s for its locks").await;

    let (desktop, approval) = hold_renaming(&manager, "K").await;
    desktop.approve(&approval).await;
    assert_eq!((demo.query(NAME), desktop.posting().await), ("Mill".into(), "Posted".into()));
    assert_eq!(desktop.shell(&format!("psql -Ath books.test books -c \"{NAME}\"")).await.trim(), "Mill");
    assert_eq!(desktop.end().await.posting.unwrap().state, PostingState::Posted);
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn an_expiry_and_a_draft_that_is_never_posted_save_nothing() {
    let demo = BooksDemo::start();
    let manager = demo.serve(&holding("[limits]\napproval_seconds = 5"));
    let desktop = Desktop::start(&manager, "test").await;
    desktop.start_script(RENAME).await;
    assert_nothing_saved(&demo, &desktop, "expired").await;

    let manager = demo.serve(&holding("default = 'defer'"));
    let desktop = Desktop::start(&manager, "test").await;
    let seen = desktop.shell(&format!("{RENAME}; psql -Ath books.test books -c \"{NAME}\"")).await;
    assert_eq!(seen.trim(), "UPDATE 1\nMill");
    desktop.end().await;
    assert_nothing_saved(&demo, &desktop, "ended").await;
}

/// Passes bytes to the database. While `swallows` is set, the answer to a `COMMIT` never comes.
async fn relay(listener: TcpListener, port: u16, swallows: Arc<AtomicBool>) {
    while let Ok((mut gateway, _)) = listener.accept().await {
        let (mut server, swallows) =
            (TcpStream::connect(("127.0.0.1", port)).await.unwrap(), swallows.clone());
        tokio::spawn(async move {
            let (mut asked, mut answered, mut is_mute) = (vec![0; 1 << 16], vec![0; 1 << 16], false);
            loop {
                tokio::select! {
                    read = gateway.read(&mut asked) => {
                        let Ok(length @ 1..) = read else { return };
                        is_mute |= swallows.load(SeqCst) && contains(&asked[..length], "\0COMMIT\0");
                        let _ = server.write_all(&asked[..length]).await;
                    }
                    read = server.read(&mut answered), if !is_mute => {
                        let Ok(length @ 1..) = read else { return };
                        let _ = gateway.write_all(&answered[..length]).await;
                    }
                }
            }
        });
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_crash_the_database_says_what_was_saved() {
    let (demo, listener) = (BooksDemo::start(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (port, swallows) = (listener.local_addr().unwrap().port(), Arc::<AtomicBool>::default());
    tokio::spawn(relay(listener, demo.port(), swallows.clone()));
    let manager = demo.serve(&holding("").replace("upstream_port = 5432", &format!("upstream_port={port}")));
    let (desktop, _) = hold_renaming(&manager, "K").await;
    let manager = manager.crash_and_restart();
    let posting = manager.operator.session(&desktop.id).await.unwrap().posting.unwrap();
    assert!(
        posting.describe().ends_with("nothing was saved")
            && demo.query(&format!("{NAME} FOR UPDATE")) == "Paper Mill"
    );

    let (desktop, approval) = hold_renaming(&manager, "K").await;
    swallows.store(true, SeqCst);
    let commit = eventually("the commit", async || (demo.query(NAME) == "Mill").then_some(()));
    tokio::select! {
        () = commit => {}
        decided = desktop.decide_as(&manager.reviewer, &approval, true) => panic!("{decided:?}"),
    }
    let manager = manager.crash_and_restart();
    let is_settled = |session: &Session| {
        session.posting.as_ref().is_some_and(|posting| posting.state == PostingState::Posted)
    };
    let session = eventually("the outcome", async || {
        manager.operator.session(&desktop.id).await.ok().filter(is_settled)
    })
    .await;
    assert_eq!(session.resolution.unwrap().by, "the database");
    assert_eq!(manager.auditor.approval(&approval.id).await.unwrap().outcome, Some(Outcome::Done));
}

#[tokio::test]
async fn the_data_proxy_reads_its_tables_with_a_password_that_the_guest_never_has() {
    let demo = BooksDemo::start();
    let manager = demo.serve(&DATA_PROXY.replace("get = \"hold\"", "get = true"));
    let desktop = Desktop::start(&manager, "test").await;
    let script = r#"python3 -c 'import psycopg2
query = psycopg2.connect("host=books.test dbname=books sslmode=require").cursor()
query.execute("SELECT count(*) FROM accounts WHERE name = %s", ["Bank"])
print(query.fetchall())'
psql -h books.test books -c 'TABLE vendors' -c 'DELETE FROM accounts'"#;
    let printed = desktop.shell(script).await;
    for words in ["[(1,)]", "does not list vendors", "denied: no rule is for this delete in accounts"] {
        assert!(printed.contains(words), "{printed}");
    }
    desktop.end().await;
    let recorded = desktop.recorded_text().await;
    assert!(contains(&recorded, "WHERE name = 'Bank'") && !contains(&recorded, demo.password()));
    assert_eq!(demo.query("SELECT count(*) FROM accounts"), "6");
}
