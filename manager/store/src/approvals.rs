//! Approvals. Every change is a compare-and-set on the state, so a step is claimed at most once.

use deskgate_api::{
    Approval, ApprovalState, Outcome, Posting, PostingState, Session, SessionState, Timestamp,
};
use futures_util::TryStreamExt;
use sqlx::AnyConnection;

use crate::rows::{MAX_LISTED_MIB, amend_session, parse_all};
use crate::{Error, Identity, MAX_LISTED, Result, Store, terms};

/// Reads it, and keeps others from changing it until the transaction ends.
pub async fn lock(database: &mut AnyConnection, id: &str) -> Result<Approval> {
    let read = sqlx::query_scalar("UPDATE approvals SET state = state WHERE id = $1 RETURNING body");
    let body: String = read.bind(id).fetch_one(database).await?;
    Ok(serde_json::from_str(&body)?)
}

impl Store {
    pub async fn create_approval(&self, approval: &Approval) -> Result<()> {
        sqlx::query("INSERT INTO approvals (id, session, state, created, body, may_post) VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(&approval.id)
            .bind(&approval.session)
            .bind(approval.state.as_str())
            .bind(approval.created.as_microsecond())
            .bind(serde_json::to_string(approval)?)
            .bind(i64::from(approval.may_post()))
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// False, and nothing changed, unless the stored approval was in the state `from`. Claiming one that
    /// carries a parked approval's decisions claims that too.
    pub async fn update_approval(&self, approval: &Approval, from: ApprovalState) -> Result<bool> {
        let mut transaction = self.pool.begin().await?;
        if let Some(parked) = approval.uses.as_ref().filter(|_| approval.state == ApprovalState::Approved) {
            let parked = lock(&mut transaction, parked).await?;
            let is_free = parked.state == ApprovalState::Approved && parked.used_by.is_none();
            if !is_free && parked.used_by.as_ref() != Some(&approval.id) {
                return Ok(false);
            }
            let Approval { id, outcome, posting, .. } = approval.clone();
            let used = Approval { used_by: Some(id), outcome, posting, ..parked };
            self.write_approval(&mut transaction, &used, ApprovalState::Approved).await?;
        }
        if !self.write_approval(&mut transaction, approval, from).await? {
            return Ok(false);
        }
        Ok(transaction.commit().await.map(|()| true)?)
    }

    pub(crate) async fn write_approval(
        &self,
        database: &mut AnyConnection,
        approval: &Approval,
        from: ApprovalState,
    ) -> Result<bool> {
        let approval = &approval.clone().stamped(Timestamp::now());
        let result = sqlx::query(
            "UPDATE approvals SET state = $1, body = $2, may_post = $5, parked = $6 WHERE id = $3 AND state = $4",
        )
        .bind(approval.state.as_str())
        .bind(serde_json::to_string(approval)?)
        .bind(&approval.id)
        .bind(from.as_str())
        .bind(i64::from(approval.may_post()))
        .bind(i64::from(approval.parked && approval.state == ApprovalState::Pending))
        .execute(&mut *database)
        .await?;
        if result.rows_affected() == 0 {
            return Ok(false);
        }
        let fields = terms::of_evidence(&approval.evidence).filter(|_| from == ApprovalState::Preparing);
        terms::add(database, &approval.session, terms::of_reviewers(approval).chain(fields).collect())
            .await?;
        let posting = approval.posting.as_ref().map(|posting| posting.state);
        let news = match approval.state {
            // The parked approval tells of it.
            _ if approval.uses.is_some() => None,
            ApprovalState::Pending if from != approval.state => Some("approval.pending"),
            _ if from != approval.state => Some("approval.closed"),
            _ if approval.is_settled() && posting.is_some_and(|state| state != PostingState::Awaited) => {
                Some("approval.posting")
            }
            _ => None,
        };
        if let Some(kind) = news {
            self.publish(database, &approval.session, kind, || serde_json::json!(approval.clone().brief()))
                .await?;
        }
        Ok(true)
    }

    /// `None` also for an approval that `viewer` may not see.
    pub async fn approval(&self, id: &str, viewer: &Identity) -> Result<Option<Approval>> {
        let bodies = sqlx::query_scalar("SELECT body FROM approvals WHERE id = $1")
            .bind(id)
            .fetch_all(&self.readers.lookups)
            .await?;
        let Some(approval): Option<Approval> = parse_all(bodies)?.pop() else { return Ok(None) };
        Ok(self.session(&approval.session, viewer).await?.map(|_| approval))
    }

    /// The newest ones, oldest first.
    pub async fn approvals(&self, viewer: &Identity, state: Option<ApprovalState>) -> Result<Vec<Approval>> {
        self.latest_approvals(viewer, state, MAX_LISTED, false, true).await
    }

    pub async fn latest_approvals(
        &self,
        viewer: &Identity,
        state: Option<ApprovalState>,
        limit: i64,
        is_brief: bool,
        with_parked: bool,
    ) -> Result<Vec<Approval>> {
        let only = (!with_parked).then_some("a.parked = 0");
        let mut bodies = self.newest_bodies("approvals", viewer, state, only, limit).await?;
        let (mut approvals, mut bytes) = (Vec::new(), 0);
        while let Some(body) = bodies.try_next().await? {
            bytes += body.len();
            if !is_brief && bytes > MAX_LISTED_MIB << 20 {
                return Err(Error::BadSearch(format!(
                    "a listing is limited to {MAX_LISTED_MIB} MiB; give `brief=true`, or a `limit` of {}",
                    approvals.len()
                )));
            }
            let approval: Approval = serde_json::from_str(&body)?;
            // It was decided before it was raised, so it is nobody's to decide.
            if approval.uses.is_some() && approval.state == ApprovalState::Pending {
                continue;
            }
            approvals.push(if is_brief { approval.brief() } else { approval });
        }
        approvals.reverse();
        Ok(approvals)
    }

    /// Oldest first.
    pub async fn approvals_of(&self, session: &str) -> Result<Vec<Approval>> {
        let query = sqlx::query_scalar("SELECT body FROM approvals WHERE session = $1 ORDER BY created");
        parse_all(query.bind(session).fetch_all(&self.pool).await?)
    }

    /// Ended sessions, with their teams, of which nobody has said yet whether they posted.
    pub async fn sessions_in_doubt(&self, since: Timestamp) -> Result<Vec<(String, Session)>> {
        let find = r#"SELECT team, body FROM sessions WHERE created > $1 AND state = 'ended' AND resolution IS NULL
                      AND body LIKE '%"state":"unknown"%'"#;
        let rows: Vec<(String, String)> =
            sqlx::query_as(find).bind(since.as_microsecond()).fetch_all(&self.pool).await?;
        rows.into_iter().map(|(team, body)| Ok((team, serde_json::from_str(&body)?))).collect()
    }

    /// Stores the posting of an approval whose session has ended, and the one that stands for that session.
    pub async fn settle_posting(&self, approval: &Approval, of_session: Option<Posting>) -> Result<()> {
        self.update_approval(approval, ApprovalState::Approved).await?;
        let mut transaction = self.pool.begin().await?;
        amend_session(&mut transaction, &approval.session, |session| session.posting = of_session).await?;
        Ok(transaction.commit().await?)
    }

    /// Closes the books on a session whose task is gone. Open approvals expire unless parked, and a step that was
    /// claimed but never reported gets an unknown outcome and an alert, and is never tried again.
    pub async fn abandon_session(&self, mut session: Session, reason: &str) -> Result<()> {
        // Its task may have been stored just before it was cut off.
        if session.standby {
            let body =
                sqlx::query_scalar::<_, String>("SELECT body FROM sessions WHERE id = $1").bind(&session.id);
            session = serde_json::from_str(&body.fetch_one(&self.pool).await?)?;
        }
        session.procedure =
            session.procedure.map(|run| if run.is_under_way() { run.cut_short(reason) } else { run });
        for mut approval in
            self.approvals_of(&session.id).await?.into_iter().filter(|approval| !approval.parked)
        {
            let (from, was_settled) = (approval.state, approval.is_settled());
            match approval.posting.as_mut().filter(|posting| posting.state == PostingState::Awaited) {
                Some(posting) => {
                    (posting.state, posting.message) = (PostingState::Unknown, Some(reason.to_owned()));
                    session.posting = Some(posting.clone());
                }
                None if was_settled => continue,
                None => {}
            }
            if !was_settled {
                match from {
                    ApprovalState::Approved => approval.outcome = Some(Outcome::Unknown),
                    _ => approval.state = ApprovalState::Expired,
                }
                approval.reason = Some(reason.to_owned());
            }
            // The database has rolled back what waited in it.
            if approval.state == ApprovalState::Expired && approval.evidence.transaction.is_some() {
                let message = Some(format!("{reason}; nothing was saved"));
                session.posting.get_or_insert(Posting::new(PostingState::Failed, message));
            }
            // The alert comes first: after a crash in between, this runs again.
            if approval.is_in_doubt() {
                self.alert_of_doubt(&approval, reason).await?;
            }
            self.update_approval(&approval, from).await?;
        }
        (session.state, session.ended, session.end_reason) =
            (SessionState::Ended, Some(Timestamp::now()), Some(reason.to_owned()));
        session.taken_over_by = None;
        self.update_session(&session).await
    }
}
