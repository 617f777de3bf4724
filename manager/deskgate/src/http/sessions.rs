//! The routes under `/v1/sessions`.

use anyhow::Context;
use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use deskgate_api::{ActionBatch, ActionResults, Element, Event, EventKind, FileInfo, NewSession, Session};

use super::access::{Caller, Right};
use super::problem::{JsonBody, check_text, read_body};
use super::{Problem, Shared, read_recording};
use crate::session::Command;

type Result<T> = std::result::Result<T, Problem>;

const BYTES: [(header::HeaderName, &str); 2] =
    [(header::CONTENT_TYPE, "application/octet-stream"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
pub const PNG: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "image/png")];

pub async fn start(
    manager: Shared,
    caller: Caller,
    JsonBody(new): JsonBody<NewSession>,
) -> Result<impl IntoResponse> {
    let identity = caller.with(Right::Operate)?.clone();
    check_text("task", &new.task, 4000)?;
    if let Some(key) = &new.key {
        check_text("key", key, 200)?;
        if key.trim().is_empty() {
            return Err(Problem::invalid("`key` is empty; leave it out instead"));
        }
    }
    Ok((StatusCode::CREATED, Json(manager.start_session(identity, new).await?)))
}

pub async fn list(manager: Shared, caller: Caller) -> Result<Json<Vec<Session>>> {
    Ok(Json(manager.store.sessions(caller.with(Right::See)?).await?))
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

pub async fn screenshot(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<impl IntoResponse> {
    let session = caller.live_session(&manager, Right::See, &id).await?;
    let view = session.view()?;
    let snapshot = view.recorder.snapshot(&view.screen).await?;
    view.recorder.note(EventKind::Screenshot { actor: caller.principal(), frame: snapshot.number }).await?;
    Ok((
        PNG,
        tokio::task::spawn_blocking(move || snapshot.frame.to_png())
            .await
            .context("encoding a screenshot")?,
    ))
}

pub fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>> {
    let key = headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
    check_text("Idempotency-Key", key.as_deref().unwrap_or_default(), 200)?;
    Ok(key)
}

pub async fn act(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    headers: HeaderMap,
    batch: Result<JsonBody<ActionBatch>>,
) -> Result<Json<ActionResults>> {
    let session = caller.live_session(&manager, Right::Drive, &id).await?;
    let (actor, batch, idempotency_key) = (caller.principal(), batch?.0, idempotency_key(&headers)?);
    Ok(Json(ActionResults {
        results: session.ask(|reply| Command::Act { actor, batch, idempotency_key, reply }).await?,
    }))
}

pub async fn elements(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Json<Vec<Element>>> {
    let controls =
        caller.live_session(&manager, Right::See, &id).await?.view()?.helper.elements().await?.into_iter();
    Ok(Json(
        controls
            .map(|control| Element {
                role: control.role,
                name: control.name,
                value: control.value,
                bounds: deskgate_gate::rect(control.bounds),
            })
            .collect(),
    ))
}

pub async fn put_file(
    manager: Shared,
    caller: Caller,
    Path((id, name)): Path<(String, String)>,
    body: Body,
) -> Result<Json<FileInfo>> {
    let session = caller.live_session(&manager, Right::Drive, &id).await?;
    let content = read_body(body, session.profile.file_limit_bytes()).await?.into();
    session.ask(|reply| Command::PutFile { name, content, reply }).await.map(Json)
}

pub async fn get_file(
    manager: Shared,
    caller: Caller,
    Path((id, name)): Path<(String, String)>,
) -> Result<impl IntoResponse> {
    let session = caller.live_session(&manager, Right::Drive, &id).await?;
    Ok((BYTES, session.ask(|reply| Command::GetFile { name, reply }).await?))
}

pub async fn events(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Json<Vec<Event>>> {
    caller.session(&manager, Right::Inspect, &id).await?;
    read_recording(&manager, &id, |recording| Ok(recording.events().to_vec())).await.map(Json)
}

pub async fn recording(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<impl IntoResponse> {
    caller.session(&manager, Right::Inspect, &id).await?;
    let file =
        tokio::fs::File::open(manager.recording_path(&id)).await.context("cannot read the recording")?;
    Ok((BYTES, Body::from_stream(tokio_util::io::ReaderStream::with_capacity(file, 1 << 16))))
}
