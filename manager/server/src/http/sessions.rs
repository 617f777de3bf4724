//! The routes under `/v1/sessions`.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::Uri;
use deskgate_api::{Alert, Expected, FileInfo, Files, NewSession, Search, Session, StartedSession};
use deskgate_store::MAX_LISTED;

use super::access::{Caller, Right};
use super::bodies::{Created, Download, JsonBody, RawBody, WithHeaders, check_text};
use super::{Problem, Shared};
use crate::session::Command;

type Result<T> = std::result::Result<T, Problem>;

const MAX_LABELS: usize = 20;
const MAX_EXPECTED: usize = 500;

pub async fn start(
    manager: Shared,
    caller: Caller,
    JsonBody(new): JsonBody<NewSession>,
) -> Result<Created<StartedSession>> {
    let identity = caller.with(Right::Operate)?.clone();
    check_terms(&new)?;
    if new.procedure.is_none() && (!new.values.is_empty() || new.on_stop.is_some()) {
        return Err(Problem::invalid("`values` and `on_stop` need a `procedure`"));
    }
    Ok(Created(manager.start_session(identity, new).await?))
}

/// The limits of what a session, or a job, is given.
pub fn check_terms(new: &NewSession) -> Result<()> {
    new.screenshots.check().map_err(Problem::invalid)?;
    check_text("task", &new.task, 4000)?;
    if let Some(key) = &new.key {
        check_text("key", key, 200)?;
        if key.trim().is_empty() {
            return Err(Problem::invalid("`key` is empty"));
        }
    }
    if new.labels.len() > MAX_LABELS {
        return Err(Problem::invalid(format!("a session is limited to {MAX_LABELS} labels")));
    }
    for (name, value) in &new.labels {
        check_text("labels", name, 200).and(check_text("labels", value, 200))?;
        if name.trim().is_empty() || name.contains('=') {
            return Err(Problem::invalid("a label needs a name, without `=` in it"));
        }
    }
    if new.expected.len() > MAX_EXPECTED {
        return Err(Problem::invalid(format!("a session is limited to {MAX_EXPECTED} expected values")));
    }
    for Expected { label, value, row } in &new.expected {
        [label, &value.to_string()]
            .into_iter()
            .chain(row)
            .try_for_each(|text| check_text("expected", text, 200))?;
        if label.trim().is_empty() {
            return Err(Problem::invalid("an expected value needs a `label`"));
        }
    }
    new.document.iter().try_for_each(|document| check_text("document.name", &document.name, 200))
}

/// A full page names the next in a `Link` header.
pub async fn list(
    manager: Shared,
    caller: Caller,
    uri: Uri,
    Query(search): Query<Search>,
) -> Result<WithHeaders<Json<Vec<Session>>>> {
    let sessions = manager.store.search(caller.with(Right::See)?, &search).await?;
    let last = sessions.get(search.limit.map_or(MAX_LISTED as usize, |limit| limit as usize) - 1);
    let next = last.map(|last| {
        let kept = uri
            .query()
            .unwrap_or_default()
            .split('&')
            .filter(|pair| !pair.is_empty() && !pair.starts_with("after="));
        format!("<?{}after={}>; rel=\"next\"", kept.flat_map(|pair| [pair, "&"]).collect::<String>(), last.id)
    });
    Ok(WithHeaders::new([("link", next)], Json(sessions)))
}

pub async fn one(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Json<Session>> {
    caller.session(&manager, Right::See, &id).await.map(Json)
}

pub async fn end(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Json<Session>> {
    caller.session(&manager, Right::Operate, &id).await?;
    if let Some(session) = manager.live_session(&id) {
        session.end(format!("ended by {}", caller.principal())).await;
    }
    caller.session(&manager, Right::Operate, &id).await.map(Json)
}

pub async fn freeze(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Json<Session>> {
    let session = caller.live_session(&manager, Right::Freeze, &id).await?;
    let reason = format!("{} stopped it", caller.principal());
    session.ask(|reply| Command::Freeze { reason, reply }).await?;
    caller.session(&manager, Right::Freeze, &id).await.map(Json)
}

pub async fn resume(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Json<Session>> {
    let session = caller.live_session(&manager, Right::Decide, &id).await?;
    session.ask(|reply| Command::Resume { by: caller.principal(), reply }).await?;
    caller.session(&manager, Right::Decide, &id).await.map(Json)
}

pub async fn alerts(manager: Shared, caller: Caller) -> Result<Json<Vec<Alert>>> {
    Ok(Json(manager.store.alerts(caller.with(Right::Inspect)?).await?))
}

pub async fn list_files(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Json<Files>> {
    let session = caller.live_session(&manager, Right::Drive, &id).await?;
    Ok(Json(session.ask(|reply| Command::ListFiles { reply }).await?))
}

pub async fn put_file(
    manager: Shared,
    caller: Caller,
    Path((id, name)): Path<(String, String)>,
    RawBody(content): RawBody,
) -> Result<Json<FileInfo>> {
    let session = caller.live_session(&manager, Right::Drive, &id).await?;
    let content = content.into();
    Ok(Json(session.ask(|reply| Command::PutFile { name, content, reply }).await?))
}

pub async fn get_file(
    manager: Shared,
    caller: Caller,
    Path((id, name)): Path<(String, String)>,
) -> Result<Download> {
    let session = caller.live_session(&manager, Right::Drive, &id).await?;
    Ok(Download(session.ask(|reply| Command::GetFile { name, reply }).await?.into()))
}
