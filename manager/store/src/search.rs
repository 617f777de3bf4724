//! Finding sessions.

use deskgate_api::{Search, Session, Timestamp};

use crate::conditions::Conditions;
use crate::rows::to_session;
use crate::terms::folded;
use crate::{Error, Identity, MAX_LISTED, Result, Store, spellings};

const MAX_QUERY_CHARACTERS: usize = 500;
const DAY_US: i64 = 24 * 60 * 60 * 1_000_000;

impl Conditions {
    /// What follows a column, for it to hold `text`.
    fn holding(&mut self, text: &str) -> String {
        let escaped = text.replace('!', "!!").replace('%', "!%").replace('_', "!_");
        format!("LIKE {} ESCAPE '!'", self.bind(&format!("%{escaped}%")))
    }

    /// Whether a term holds `text`, or is the same amount in another spelling.
    fn has_value(&mut self, text: &str) -> String {
        let spellings = Vec::from_iter(spellings::of_amount(text).iter().map(|amount| self.bind(amount)));
        let same = (!spellings.is_empty()).then(|| format!(" OR t.value IN ({})", spellings.join(", ")));
        format!("(t.value {}{})", self.holding(text), same.unwrap_or_default())
    }

    /// For `NAME=VALUE`.
    fn pair(&mut self, text: &str) -> String {
        let (name, value) = text.split_once('=').unwrap_or_default();
        format!("(t.name = {} AND t.value = {})", self.bind(name.trim()), self.bind(value.trim()))
    }

    fn has_term(&mut self, kind: &str, condition: &str) {
        self.all.push(format!(
            "EXISTS (SELECT 1 FROM terms t WHERE t.session = s.id AND t.kind = '{kind}' AND ({condition}))"
        ));
    }
}

/// An empty box of a search form asks for nothing.
pub fn given(name: &str, text: &Option<String>) -> Result<Option<String>> {
    match text.as_deref().unwrap_or_default() {
        long if long.chars().count() > MAX_QUERY_CHARACTERS => {
            Err(Error::BadSearch(format!("`{name}` is limited to {MAX_QUERY_CHARACTERS} characters")))
        }
        text => Ok(Some(folded(text)).filter(|text| !text.is_empty())),
    }
}

/// In microseconds. A date stands for the start of its day, plus `into_day`.
pub fn time(name: &str, text: &Option<String>, into_day: i64) -> Result<Option<i64>> {
    let parse = |text: String| {
        let (text, added) = if text.len() == 10 { (text + "T00:00:00Z", into_day) } else { (text, 0) };
        let time = text.to_uppercase().parse::<Timestamp>().map(|time| time.as_microsecond() + added);
        time.map_err(|_| {
            Error::BadSearch(format!(
                "`{name}` is a date such as 2026-03-01, or a time such as 2026-03-01T09:30:00Z"
            ))
        })
    };
    given(name, text)?.map(parse).transpose()
}

/// From its first moment to just after its last.
pub fn period(since: &str, until: &str) -> Result<std::ops::Range<Timestamp>> {
    let end = |name, text: &str, into_day| {
        let time = time(name, &Some(text.to_owned()), into_day)?
            .and_then(|time| Timestamp::from_microsecond(time).ok());
        time.ok_or_else(|| Error::BadSearch(format!("give `{name}` a date or a time")))
    };
    let period = end("since", since, 0)?..end("until", until, DAY_US)?;
    if period.is_empty() { Err(Error::BadSearch("`until` is before `since`".into())) } else { Ok(period) }
}

fn conditions(viewer: &Identity, search: &Search) -> Result<Conditions> {
    let mut query = Conditions::visible_to(viewer);
    query.all.extend(time("since", &search.since, 0)?.map(|since| format!("s.created >= {since}")));
    query.all.extend(time("until", &search.until, DAY_US)?.map(|until| format!("s.created < {until}")));
    query.all.extend((search.live == Some(true)).then(|| "s.state <> 'ended'".to_owned()));
    query.all.push(format!("s.standby {} 0", if search.standby == Some(true) { ">" } else { "=" }));
    if given("profile", &search.profile)?.is_some() {
        let profile = query.bind(&search.profile.as_deref().unwrap_or_default().trim().replace('\0', ""));
        query.all.push(format!("LOWER(s.profile) = LOWER({profile})"));
    }
    if let Some(task) = given("task", &search.task)?.map(|task| query.holding(&task)) {
        query.has_term("task", &format!("t.value {task}"));
    }
    if let Some(label) = given("label", &search.label)? {
        let labelled = "SELECT t.session FROM terms t WHERE t.kind = 'label' AND";
        let (value, pair) = (query.bind(&label), query.pair(&label));
        query.all.push(format!("s.id IN ({labelled} t.value = {value} UNION {labelled} {pair})"));
    }
    if let Some(reviewer) = given("reviewer", &search.reviewer)?.map(|reviewer| query.bind(&reviewer)) {
        query.has_term("reviewer", &format!("t.value = {reviewer}"));
    }
    if let Some(field) = given("field", &search.field)? {
        let (part, pair) = (query.has_value(&field), query.pair(&field));
        query.has_term("field", &format!("{part} OR {pair}"));
    }
    if let Some(denied) = given("denied", &search.denied)? {
        let part = query.holding(if denied == "*" { "" } else { &denied });
        query.has_term("denied", &format!("t.value {part}"));
    }
    if let Some(text) = given("text", &search.text)? {
        let (part, value) = (query.holding(&text), query.has_value(&text));
        let any_term = format!("EXISTS (SELECT 1 FROM terms t WHERE t.session = s.id AND {value})");
        query.all.push(format!("(s.id {part} OR LOWER(s.profile) {part} OR {any_term})"));
    }
    Ok(query)
}

/// Whether it may have to pass over the whole history to fill its page.
fn may_be_slow(viewer: &Identity, search: &Search) -> bool {
    let unfiltered = Search { after: search.after.clone(), limit: search.limit, ..Search::default() };
    // An index has a team's sessions in order, and one profile's, but not those of several.
    let is_in_order = *search == unfiltered && viewer.profiles.len() <= 1;
    !(is_in_order || viewer.session.is_some() || search.live == Some(true))
}

impl Store {
    /// Newest first.
    pub async fn search(&self, viewer: &Identity, search: &Search) -> Result<Vec<Session>> {
        let (mut query, limit) = (conditions(viewer, search)?, search.limit.map_or(MAX_LISTED, i64::from));
        if !(1..=MAX_LISTED).contains(&limit) {
            return Err(Error::BadSearch(format!("`limit` is from 1 to {MAX_LISTED}")));
        }
        if let Some(after) = given("after", &search.after)? {
            let last = self
                .session(&after, viewer)
                .await?
                .ok_or_else(|| Error::BadSearch("`after` names no session".into()))?;
            let (created, id) = (last.created.as_microsecond(), query.bind(&last.id));
            query.all.push(format!("s.created <= {created} AND (s.created < {created} OR s.id < {id})"));
        }
        let query = query.between(
            "SELECT s.body, s.legal_hold, s.recording, s.resolution FROM sessions s",
            &format!("ORDER BY s.created DESC, s.id DESC LIMIT {limit}"),
        );
        let pool = if may_be_slow(viewer, search) { &self.readers.searches } else { &self.readers.listings };
        query.fetch_all(pool).await?.into_iter().map(to_session).collect()
    }
}
