//! A query's WHERE clause, which starts with the sessions that its viewer may see.

use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::QueryAs;
use sqlx::{Any, AssertSqlSafe, FromRow};

use crate::{ALL_PROFILES, Identity};

/// The SQL holds only this crate's own words and numbers. All text is bound.
#[derive(Clone, Default)]
pub struct Conditions {
    pub all: Vec<String>,
    texts: Vec<String>,
}

impl Conditions {
    /// For a query that names the sessions `s`.
    pub fn visible_to(viewer: &Identity) -> Self {
        let mut query = Self::default();
        let team = query.bind(&viewer.team);
        query.all.push(format!("s.team = {team}"));
        if !viewer.may_use(ALL_PROFILES) {
            let profiles: Vec<_> = viewer.profiles.iter().map(|profile| query.bind(profile)).collect();
            let profiles = if profiles.is_empty() { "NULL".into() } else { profiles.join(", ") };
            query.all.push(format!("s.profile IN ({profiles})"));
        }
        if let Some(own) = viewer.session.as_ref().map(|own| query.bind(own)) {
            query.all.push(format!("s.id = {own}"));
        }
        query
    }

    /// Gives the placeholder.
    pub fn bind(&mut self, text: &str) -> String {
        self.texts.push(text.to_owned());
        format!("${}", self.texts.len())
    }

    /// The query `{before} WHERE … {after}`.
    pub fn between<Row: for<'row> FromRow<'row, AnyRow>>(
        self,
        before: &str,
        after: &str,
    ) -> QueryAs<'static, Any, Row, AnyArguments> {
        let sql = format!("{before} WHERE {} {after}", self.all.join(" AND "));
        self.texts.into_iter().fold(sqlx::query_as(AssertSqlSafe(sql)), |query, text| query.bind(text))
    }
}
