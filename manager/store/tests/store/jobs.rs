//! Jobs, their keys and their parked approvals.

use deskgate_api::*;
use deskgate_store::{Error, JobFile, Store};

use crate::{add_approval, add_session, viewer};

fn file(id: &str, key: &str) -> JobFile {
    let new = NewJob { profile: "p".into(), key: key.into(), ..NewJob::default() };
    JobFile {
        record: JobRecord::new(id.into(), "a".into(), "olga".into(), new),
        fingerprint: key.into(),
        document: Some("AA==".into()),
    }
}

pub async fn a_batch_is_added_whole_or_not_at_all(store: &Store) {
    let owner = viewer("a");
    let stage = async |batch, number, id, key| store.stage_job(&owner, batch, number, &file(id, key)).await;
    assert!(
        stage("b1", 0, "j1", "free").await.unwrap() && stage("b1", 1, "j2", "taken meanwhile").await.unwrap()
    );
    assert!(matches!(store.add_batch(&owner, "b1", 3).await, Err(Error::IncompleteBatch { .. })));
    add_session(store, "rival", Some("taken meanwhile")).await.unwrap();
    assert!(matches!(store.add_batch(&owner, "b1", 2).await, Err(Error::KeyTaken(_))));
    assert_eq!(store.jobs(&owner, &JobSearch::default()).await.unwrap(), []);

    assert!(stage("b2", 0, "j3", "free").await.unwrap());
    assert_eq!(store.add_batch(&owner, "b2", 1).await.unwrap(), ["j3"]);
    assert!(!stage("b3", 0, "j4", "free").await.unwrap(), "the same job again");
    assert!(matches!(stage("b3", 0, "j5", "FREE").await, Err(Error::KeyQueued(holder)) if holder == "j3"));
    assert!(matches!(add_session(store, "late", Some("free")).await, Err(Error::KeyQueued(_))));
    assert_eq!(store.job("j3", &viewer("b")).await.unwrap(), None);
}

pub async fn a_job_is_started_once_and_its_parked_approval_is_used_once(store: &Store) {
    let record = store.next_job("a", "p", true).await.unwrap().unwrap();
    let start = async |id: &str| {
        let new = NewSession { profile: "p".into(), key: Some("free".into()), ..NewSession::default() };
        let run = Some(JobRun { id: record.job.id.clone(), ..JobRun::default() });
        let session = Session {
            job: run,
            ..Session::starting(id.into(), "olga".into(), new, Size { width: 1, height: 1 })
        };
        let mut running = record.clone();
        (running.job.state, running.job.sessions) = (JobState::Running, vec![id.into()]);
        store.create_leasing(&session, "a", "host", &[], Some(&running)).await.map(|_| session)
    };
    let session = match tokio::join!(start("r1"), start("r2")) {
        (Ok(session), Err(Error::JobChanged)) | (Err(Error::JobChanged), Ok(session)) => session,
        both => panic!("{both:?}"),
    };
    let parked = Approval { parked: true, ..add_approval(store, "parked", &session.id).await };
    assert!(store.update_approval(&parked, ApprovalState::Pending).await.unwrap());
    store.abandon_session(session, "crash").await.unwrap();
    assert_eq!(store.woken_jobs(Timestamp::now()).await.unwrap().len(), 1);
    assert_eq!(store.approval("parked", &viewer("a")).await.unwrap(), Some(parked));

    let using = async |id| {
        let pending = add_approval(store, id, "rival").await;
        let claimed = Approval { state: ApprovalState::Approved, uses: Some("parked".into()), ..pending };
        store.update_approval(&claimed, ApprovalState::Pending).await.unwrap()
    };
    assert!(!using("early").await);
    let approve = |stored| Ok::<_, ()>(Approval { state: ApprovalState::Approved, ..stored });
    store.amend_parked("parked", approve).await.unwrap().unwrap();
    let (first, second) = tokio::join!(using("u1"), using("u2"));
    assert!(first != second);
}

pub async fn after_a_restore_no_job_runs_or_posts_by_itself(store: &Store) {
    let parked = Approval { parked: true, ..add_approval(store, "revived", "rival").await };
    store
        .update_approval(&Approval { state: ApprovalState::Approved, ..parked }, ApprovalState::Pending)
        .await
        .unwrap();
    let mut approved = file("j9", "cancelled after the backup");
    approved.record.job.approval = Some("revived".into());
    store.add_job(&approved).await.unwrap();
    store.mark_restored().await.unwrap();
    assert_eq!(store.approval("revived", &viewer("a")).await.unwrap().unwrap().state, ApprovalState::Stale);
    assert!(store.queue_state("a", "p").await.unwrap().paused_by.is_some());
}
