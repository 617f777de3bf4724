//! Stored rows as values, and how many of them a listing gives.

use deskgate_api::Session;
use serde::de::DeserializeOwned;
use sqlx::AnyConnection;

use crate::Result;

/// The most rows that a listing gives.
pub const MAX_LISTED: i64 = 1000;
pub const MAX_LISTED_MIB: usize = 32;

pub fn parse_all<T: DeserializeOwned>(bodies: Vec<String>) -> Result<Vec<T>> {
    bodies.iter().map(|body| Ok(serde_json::from_str(body)?)).collect()
}

/// The columns `body`, `legal_hold`, `recording` and `resolution`.
pub type SessionRow = (String, Option<String>, String, Option<String>);

pub fn to_session((body, legal_hold, recording, resolution): SessionRow) -> Result<Session> {
    let resolution = resolution.as_deref().map(serde_json::from_str).transpose()?;
    Ok(Session {
        legal_hold,
        recording_deleted: recording != "kept",
        resolution,
        ..serde_json::from_str(&body)?
    })
}

/// Makes one of the few changes that a session takes after it has ended.
pub async fn amend_session(
    database: &mut AnyConnection,
    id: &str,
    change: impl FnOnce(&mut Session),
) -> Result<()> {
    // The update changes nothing; it locks the row until the transaction ends.
    let read =
        "UPDATE sessions SET state = state WHERE id = $1 RETURNING body, legal_hold, recording, resolution";
    let mut session = to_session(sqlx::query_as(read).bind(id).fetch_one(&mut *database).await?)?;
    change(&mut session);
    let resolution = session.resolution.take().as_ref().map(serde_json::to_string).transpose()?;
    let body = serde_json::to_string(&Session { legal_hold: None, recording_deleted: false, ..session })?;
    let write = sqlx::query("UPDATE sessions SET body = $1, resolution = $2 WHERE id = $3");
    Ok(write.bind(body).bind(resolution).bind(id).execute(database).await.map(drop)?)
}

/// Has a manager look at the job that this session is a run of, if it is one.
pub async fn wake_job_of(database: &mut AnyConnection, session: &str) -> Result<()> {
    let wake =
        "UPDATE jobs SET wake = 0, version = version + 1 WHERE id = (SELECT job FROM sessions WHERE id = $1)";
    Ok(sqlx::query(wake).bind(session).execute(database).await.map(drop)?)
}
