//! Search and retention.

use deskgate_api::*;
use deskgate_store::{Deletion, Error, Identity, Store};
use serde_json::{Value, json};

use crate::{ODD_TEXT, add_approval, add_session, viewer};

async fn found(store: &Store, viewer: &Identity, search: Value) -> Result<String, Error> {
    let sessions = store.search(viewer, &serde_json::from_value(search).unwrap()).await?;
    Ok(sessions.into_iter().map(|session| session.id).collect::<Vec<_>>().join(" "))
}

pub async fn sessions_are_found_and_paged(store: &Store) {
    let since = add_session(store, "f1", Some("DN-Ü1")).await.unwrap().created.to_string();
    add_session(store, "f2", None).await.unwrap();
    let until = add_session(store, "f3", None).await.unwrap().created.to_string();
    let mut approval = Approval { state: ApprovalState::Preparing, ..add_approval(store, "fa", "f2").await };
    store.update_approval(&approval, ApprovalState::Pending).await.unwrap();
    approval.evidence.fields = serde_json::from_value(json!([
        {"label": "Quantity", "before": "100", "after": "196", "source": "guest"},
        {"label": "Supplier\0", "before": null, "after": "MÜLLER 50%\0", "source": "guest"},
    ]))
    .unwrap();
    approval.decisions.push(RecordedDecision {
        reviewer: "ann".into(),
        approve: true,
        reason: None,
        time: Timestamp::now(),
    });
    store.update_approval(&approval, ApprovalState::Preparing).await.unwrap();
    store.add_denial("f3", "dns", "leak.test").await.unwrap();

    for (mut search, expected) in [
        (json!({"task": ODD_TEXT.to_uppercase(), "profile": " P", "field": ""}), "f3 f2 f1"),
        (json!({"limit": 2}), "f3 f2"),
        (json!({"limit": 2, "after": "f2"}), "f1"),
        (json!({"until": until}), "f2 f1"),
        (json!({"until": until[..10]}), "f3 f2 f1"),
        (json!({"profile": "other"}), ""),
        (json!({"label": "po-f2"}), "f2"),
        (json!({"label": "order = PO-f3"}), "f3"),
        (json!({"label": "dn-ü1"}), "f1"),
        (json!({"label": "PO-f"}), ""),
        (json!({"reviewer": "Ann"}), "f2"),
        (json!({"reviewer": "ann", "denied": "*"}), ""),
        (json!({"field": "müller 50%"}), "f2"),
        (json!({"field": "quantity=196"}), "f2"),
        (json!({"field": "quantity=96"}), ""),
        (json!({"field": "1_6"}), ""),
        (json!({"denied": "*"}), "f3"),
        (json!({"denied": "LEAK"}), "f3"),
        (json!({"text": "leak\0"}), "f3"),
        (json!({"text": "%"}), "f2"),
    ] {
        search["since"] = since.clone().into();
        assert_eq!(found(store, &viewer("a"), search.clone()).await.unwrap(), expected, "{search}");
    }
    for stranger in [viewer("b"), Identity { profiles: vec!["other".into()], ..viewer("a") }] {
        assert_eq!(found(store, &stranger, json!({"label": "po-f2"})).await.unwrap(), "");
    }
    for wrong in [
        json!({"since": "last week"}),
        json!({"limit": 0}),
        json!({"after": "none"}),
        json!({"text": "a".repeat(501)}),
    ] {
        assert!(matches!(found(store, &viewer("a"), wrong).await, Err(Error::BadSearch(_))));
    }
}

pub async fn a_hold_and_a_deletion_exclude_each_other(store: &Store) {
    let deletion = Deletion { session: "f2".into(), by: "ann".into(), reason: ODD_TEXT.into() };
    let session = async || store.session("f2", &viewer("a")).await.unwrap().unwrap();
    let is_due = async |time| store.ended_before("host", time).await.unwrap().contains(&"f2".to_owned());
    assert!(!store.claim_deletion("host", &deletion).await.unwrap(), "it has not ended");

    let (running, before_its_end) = (session().await, Timestamp::now());
    assert!(store.set_legal_hold("f2", Some("case 7")).await.unwrap());
    store.abandon_session(running, "done").await.unwrap();
    assert_eq!(session().await.legal_hold.as_deref(), Some("case 7"));
    assert!(!is_due(Timestamp::now()).await && !store.claim_deletion("host", &deletion).await.unwrap());

    store.set_legal_hold("f2", None).await.unwrap();
    assert!(is_due(Timestamp::now()).await && !is_due(before_its_end).await);
    assert!(
        !store.claim_deletion("other", &deletion).await.unwrap()
            && store.claim_deletion("host", &deletion).await.unwrap()
    );
    assert!(!store.set_legal_hold("f2", Some("too late")).await.unwrap());
    assert_eq!(store.claimed_deletions("host").await.unwrap()[0].reason, ODD_TEXT);
    store.finish_deletion("f2").await.unwrap();
    assert!(session().await.recording_deleted && store.approval("fa", &viewer("a")).await.unwrap().is_none());
    assert_eq!(found(store, &viewer("a"), json!({"field": "196"})).await.unwrap(), "");
    assert_eq!(found(store, &viewer("a"), json!({"label": "po-f2"})).await.unwrap(), "f2");
}
