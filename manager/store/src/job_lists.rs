//! Finding jobs.

use deskgate_api::{JobRecord, JobSearch};

use crate::conditions::Conditions;
use crate::job_rows::to_record;
use crate::search::{given, time};
use crate::{Error, Identity, MAX_LISTED, Result, Store};

/// [`Conditions`] knows a table with a team and a profile as `s`.
const SELECT: &str = "SELECT s.body, s.version, s.wake FROM jobs s";

impl Store {
    /// `None` also for a job that `viewer` may not see.
    pub async fn job(&self, id: &str, viewer: &Identity) -> Result<Option<JobRecord>> {
        let mut query = Conditions::visible_to(viewer);
        let id = query.bind(id);
        query.all.push(format!("s.id = {id}"));
        query.between(SELECT, "").fetch_optional(&self.readers.lookups).await?.map(to_record).transpose()
    }

    /// Oldest first.
    pub async fn jobs(&self, viewer: &Identity, search: &JobSearch) -> Result<Vec<JobRecord>> {
        let (mut query, limit) = (Conditions::visible_to(viewer), search.limit.map_or(MAX_LISTED, i64::from));
        if !(1..=MAX_LISTED).contains(&limit) {
            return Err(Error::BadSearch(format!("`limit` is from 1 to {MAX_LISTED}")));
        }
        for (name, column, text) in
            [("profile", "LOWER(s.profile)", &search.profile), ("key", "s.business_key", &search.key)]
        {
            if let Some(text) = given(name, text)?.map(|text| query.bind(&text)) {
                query.all.push(format!("{column} = {text}"));
            }
        }
        if let Some(state) = search.state {
            query.all.push(format!("s.state = '{state}'"));
            query.all.extend((!state.is_finished()).then(|| "s.finished IS NULL".into()));
        }
        let since = time("since", &search.since, 0)?;
        query.all.extend(since.map(|since| format!("(s.finished IS NULL OR s.finished >= {since})")));
        if let Some(after) = given("after", &search.after)? {
            let last = self
                .job(&after, viewer)
                .await?
                .ok_or_else(|| Error::BadSearch("`after` names no job".into()))?
                .job;
            let (created, id) = (last.created.as_microsecond(), query.bind(&last.id));
            query.all.push(format!("s.created >= {created} AND (s.created > {created} OR s.id > {id})"));
        }
        let query = query.between(SELECT, &format!("ORDER BY s.created, s.id LIMIT {limit}"));
        query.fetch_all(&self.readers.listings).await?.into_iter().map(to_record).collect()
    }

    /// The latest that were posted, against which a value can be told to be unusual.
    pub async fn posted_jobs(&self, team: &str, profile: &str, limit: i64) -> Result<Vec<JobRecord>> {
        let list =
            "SELECT body, version, wake FROM jobs WHERE team = $1 AND profile = $2 AND state = 'posted'
                    ORDER BY finished DESC LIMIT $3";
        let rows =
            sqlx::query_as(list).bind(team).bind(profile).bind(limit).fetch_all(&self.readers.listings);
        rows.await?.into_iter().map(to_record).collect()
    }
}
