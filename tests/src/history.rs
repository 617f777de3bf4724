//! A long history, written straight into a served manager's database.

use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use crate::Manager;

impl Manager {
    /// Ended sessions of the profile `old`, each with an approval, an alert, an agent's token and five terms.
    pub async fn add_history(&self, numbers: std::ops::Range<u32>) {
        let (first, last) = (numbers.start, numbers.end - 1);
        let time = "'2026-01-01T00:00:00Z'";
        let rows = format!(
            "BEGIN IMMEDIATE;
             CREATE TEMP TABLE old AS WITH RECURSIVE numbers(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM numbers WHERE n < {last})
                 SELECT printf('%016x', n) AS id, 1767225600000000 + n AS created FROM numbers;
             INSERT INTO sessions (id, team, host, profile, state, created, has_terms, body)
                 SELECT id, 'default', 'old', 'old', 'ended', created, 1, json_object('id', id, 'state', 'ended', 'profile', 'old',
                     'task', 'Receive ' || id, 'started_by', 'x', 'screen', json_object('width', 1, 'height', 1), 'created', {time}, 'ended', {time}) FROM old;
             INSERT INTO approvals (id, session, state, created, body)
                 SELECT 'a' || id, id, 'approved', created, json_object('id', 'a' || id, 'session', id, 'state', 'approved', 'created', {time},
                     'expires', {time}, 'evidence_digest', '', 'decisions', json_array(), 'outcome', 'done') FROM old;
             INSERT INTO alerts (session, created, body)
                 SELECT id, created, json_object('session', id, 'time', {time}, 'cause', 'limit_reached', 'detail', '') FROM old;
             INSERT INTO tokens (hash, role, principal, team, profiles, session, created)
                 SELECT id, 'agent', 'agent of x', 'default', '[]', id, created FROM old;
             INSERT INTO terms (session, kind, name, value, hash)
                 SELECT old.id, 'field', value, value || old.id, value FROM old, json_each('[1, 2, 3, 4, 5]');
             COMMIT"
        );
        let url = format!("sqlite://{}", self.folder().join("state.sqlite").display());
        let mut database = SqliteConnection::connect(&url).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(rows)).execute(&mut database).await.unwrap();
        database.close().await.unwrap();
    }
}
