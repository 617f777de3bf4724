use std::time::Duration;

use deskgate_api::*;
use deskgate_store::Store;

use crate::{add_approval, add_session, viewer};

const MINUTE: Duration = Duration::from_secs(60);

pub async fn check(store: &Store) {
    let session = add_session(store, "w", None).await.unwrap();
    a_write_is_unconfirmed_until_its_answer_and_listed_until_it_is_reviewed(store).await;
    a_lock_keeps_out_other_writes_and_postings(store).await;
    an_approval_in_doubt_raises_one_alert(store, session).await;
}

async fn send(store: &Store, request: &str, record: &str, line: &str) -> Write {
    let write =
        Write { time: Timestamp::now(), session: "w".into(), record: record.into(), ..Write::default() };
    store.add_writes("erp", request, &[(write.clone(), [record.into(), line.into()].into())]).await.unwrap();
    write
}

async fn a_write_is_unconfirmed_until_its_answer_and_listed_until_it_is_reviewed(store: &Store) {
    let (began, subjects) = (Timestamp::now(), ["order 1".to_owned(), "line 7".to_owned()]);
    let listed = async |erp: &str, began| store.writes_to(erp, &subjects, "unknown", began).await.unwrap();
    let write = send(store, "1", "order 2", "line 7").await;
    assert_eq!((listed("erp", began).await, listed("other erp", began).await), (vec![write.clone()], vec![]));

    store.answer_writes("1", WriteOutcome::Refused, Timestamp::UNIX_EPOCH).await.unwrap();
    let refused =
        vec![Write { outcome: Some(WriteOutcome::Refused), answered: Some(Timestamp::UNIX_EPOCH), ..write }];
    assert_eq!(store.unreviewed_writes("w").await.unwrap(), refused);

    store.mark_reviewed("erp", &subjects, Timestamp::now()).await.unwrap();
    assert_eq!(listed("erp", began).await, refused, "a session that read the record before still needs it");
    assert_eq!(listed("erp", Timestamp::now() + MINUTE).await, []);
}

async fn a_lock_keeps_out_other_writes_and_postings(store: &Store) {
    let (subjects, later) = (["order 3".to_owned(), "line 8".to_owned()], Timestamp::now() + MINUTE);
    assert!(store.lock("erp", "2", &subjects, later).await.unwrap());
    assert!(!store.lock("erp", "3", &subjects[1..], later).await.unwrap());
    for (request, line, is_withdrawn) in [("4", "line 8", true), ("5", "line 9", false)] {
        send(store, request, "order 4", line).await;
        assert_eq!(store.withdraw_if_locked("erp", request).await.unwrap(), is_withdrawn);
    }
    assert_eq!(store.writes_to("erp", &subjects, "", later).await.unwrap(), []);
    store.unlock("2").await.unwrap();
    assert!(store.lock("erp", "6", &subjects, Timestamp::now() - MINUTE).await.unwrap());
    assert!(store.lock("erp", "7", &subjects, later).await.unwrap(), "a crashed holder's lock runs out");
}

async fn an_approval_in_doubt_raises_one_alert(store: &Store, session: Session) {
    let approval = Approval { state: ApprovalState::Approved, ..add_approval(store, "wa", "w").await };
    store.update_approval(&approval, ApprovalState::Pending).await.unwrap();
    for _ in 0..2 {
        store.abandon_session(session.clone(), "the host is lost").await.unwrap();
    }
    let alerts = store.alerts(&viewer("a")).await.unwrap();
    let causes: Vec<_> =
        alerts.iter().filter(|alert| alert.session == "w").map(|alert| alert.cause).collect();
    assert_eq!(causes, [AlertCause::PostingUnknown]);
}
