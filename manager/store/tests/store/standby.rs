use deskgate_api::*;
use deskgate_store::{Error, Store};

pub async fn check(store: &Store) {
    let (account, screen) = (vec!["account of the pool".to_owned()], Size { width: 1, height: 1 });
    let session = |id: &str, key: Option<&str>| {
        let new = NewSession { key: key.map(Into::into), ..NewSession::default() };
        Session { standby: key.is_none(), ..Session::starting(id.into(), "ann".into(), new, screen) }
    };
    let (leases, waiting) = (std::slice::from_ref(&account), session("pool1", None));
    store.create_leasing(&waiting, "pool team", "pool host", leases, None).await.unwrap();
    assert_eq!(store.recall_standby(&["another".into()]).await.unwrap(), None);
    assert_eq!(store.recall_standby(&account).await.unwrap().as_deref(), Some("pool1"));
    assert!(store.is_recalled("pool1").await.unwrap());

    store.create_session(&session("pool3", Some("taken")), "pool team", "pool host").await.unwrap();
    let assign = async |key| store.assign_session(&session("pool1", Some(key)), "pool team", &[], None).await;
    assert!(matches!(assign("taken").await, Err(Error::KeyTaken(_))));
    assert!(assign("free").await.unwrap(), "a refusal changes nothing");
    assert!(!assign("a second task").await.unwrap() && !store.is_recalled("pool1").await.unwrap());
    assert_eq!(store.recall_standby(&account).await.unwrap(), None);

    // Its own task never heard of the assignment.
    store.abandon_session(waiting, "cut off").await.unwrap();
    let viewer = crate::viewer("pool team");
    let ended = store.session("pool1", &viewer).await.unwrap().unwrap();
    assert_eq!(
        (ended.state, ended.key.as_deref(), ended.standby),
        (SessionState::Ended, Some("free"), false)
    );
}
