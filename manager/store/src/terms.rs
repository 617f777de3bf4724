//! What each session can be found by.

use deskgate_api::{Alert, Approval, Evidence, Session, Write};
use sqlx::{AnyConnection, AssertSqlSafe};

use crate::rows::parse_all;
use crate::{Result, Store, spellings};

/// Only the start of a longer value is searched.
const MAX_CHARACTERS: usize = 4000;
const ROWS_AT_ONCE: usize = 100;

pub struct Term(&'static str, String, String);

/// Gives the text as it is stored and compared. PostgreSQL takes no NUL.
pub fn folded(text: &str) -> String {
    text.trim().chars().take(MAX_CHARACTERS).filter(|c| *c != '\0').flat_map(char::to_lowercase).collect()
}

fn term(kind: &'static str, name: &str, value: &str) -> Term {
    Term(kind, folded(name), folded(value))
}

pub fn of_session(session: &Session) -> Vec<Term> {
    let labels = session.labels.iter().map(|(name, value)| term("label", name, value));
    let key = session.key.iter().map(|key| term("label", "key", key));
    labels.chain(key).chain([term("task", "", &session.task)]).collect()
}

pub fn of_reviewers(approval: &Approval) -> impl Iterator<Item = Term> {
    approval.decisions.iter().map(|decision| term("reviewer", "", &decision.reviewer))
}

pub fn of_evidence(evidence: &Evidence) -> impl Iterator<Item = Term> {
    let fields = evidence.fields.iter();
    fields.flat_map(|field| {
        field.before.iter().chain(&field.after).map(|value| term("field", &field.label, value))
    })
}

pub fn of_write(write: &Write) -> impl Iterator<Item = Term> {
    write
        .values
        .iter()
        .filter(|value| !value.is_line_id)
        .map(|written| term("field", &written.field, &written.value))
}

pub async fn add(connection: &mut AnyConnection, session: &str, mut terms: Vec<Term>) -> Result<()> {
    terms.retain(|Term(.., value)| !value.is_empty());
    for terms in terms.chunks(ROWS_AT_ONCE) {
        let row = |row: usize| {
            format!("($1, ${}, ${}, ${}, ${})", 4 * row + 2, 4 * row + 3, 4 * row + 4, 4 * row + 5)
        };
        let rows = (0..terms.len()).map(row).collect::<Vec<_>>().join(", ");
        let insert = format!(
            "INSERT INTO terms (session, kind, name, value, hash) VALUES {rows} ON CONFLICT DO NOTHING"
        );
        let query = terms.iter().fold(
            sqlx::query(AssertSqlSafe(insert)).bind(session),
            |query, Term(kind, name, value)| {
                query
                    .bind(*kind)
                    .bind(name)
                    .bind(value)
                    .bind(&blake3::hash(format!("{name}\0{value}").as_bytes()).to_hex()[..32])
            },
        );
        query.execute(&mut *connection).await?;
    }
    Ok(())
}

impl Store {
    pub async fn add_denial(&self, session: &str, protocol: &str, destination: &str) -> Result<()> {
        add(&mut *self.pool.acquire().await?, session, vec![term("denied", protocol, destination)]).await
    }

    /// The ended sessions whose recordings have still to be made searchable: a page of them, by id.
    pub async fn unindexed_sessions(&self, after: &str) -> Result<Vec<String>> {
        let list = "SELECT id FROM sessions WHERE has_terms = 1 AND id > $1 AND state = 'ended' AND recording = 'kept'
                    ORDER BY id LIMIT 500";
        Ok(sqlx::query_scalar(list).bind(after).fetch_all(&self.readers.searches).await?)
    }

    /// Lets a search find the session by what its recording shows, unless that is being deleted.
    pub async fn add_recorded_texts(&self, session: &str, texts: &[String]) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        let mark = sqlx::query("UPDATE sessions SET has_terms = 2 WHERE id = $1 AND recording = 'kept'");
        if mark.bind(session).execute(&mut *transaction).await?.rows_affected() == 1 {
            let with_amounts =
                texts.iter().flat_map(|text| spellings::amounts_in(text).chain([text.as_str()]));
            add(&mut transaction, session, with_amounts.map(|text| term("shown", "", text)).collect())
                .await?;
        }
        Ok(transaction.commit().await?)
    }

    /// For sessions that an earlier release stored.
    pub(crate) async fn fill_in_terms(&self) -> Result<()> {
        loop {
            let mut transaction = self.pool.begin().await?;
            let bodies = sqlx::query_scalar("SELECT body FROM sessions WHERE has_terms = 0 LIMIT 500");
            let sessions: Vec<Session> = parse_all(bodies.fetch_all(&mut *transaction).await?)?;
            if sessions.is_empty() {
                return Ok(());
            }
            for session in sessions {
                let mut bodies = async |query: &'static str| {
                    sqlx::query_scalar(query).bind(&session.id).fetch_all(&mut *transaction).await
                };
                let approvals: Vec<Approval> =
                    parse_all(bodies("SELECT body FROM approvals WHERE session = $1").await?)?;
                let writes: Vec<Write> =
                    parse_all(bodies("SELECT body FROM free_writes WHERE session = $1").await?)?;
                let alerts: Vec<Alert> =
                    parse_all(bodies("SELECT body FROM alerts WHERE session = $1").await?)?;
                let refusals = alerts.iter().filter_map(|alert| {
                    alert.detail.strip_prefix("the guest was refused ")?.split_once(" to ")
                });
                let mut terms = of_session(&session);
                terms.extend(
                    approvals
                        .iter()
                        .flat_map(|approval| of_reviewers(approval).chain(of_evidence(&approval.evidence))),
                );
                terms.extend(writes.iter().flat_map(of_write));
                terms.extend(refusals.map(|(protocol, destination)| term("denied", protocol, destination)));
                add(&mut transaction, &session.id, terms).await?;
                sqlx::query("UPDATE sessions SET has_terms = 1 WHERE id = $1")
                    .bind(&session.id)
                    .execute(&mut *transaction)
                    .await?;
            }
            transaction.commit().await?;
        }
    }
}
