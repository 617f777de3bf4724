//! The routes under `/v1/sessions`.

use anyhow::Context;
use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use deskgate_api::{Alert, Event, FileInfo, Files, NewSession, Session, StartedSession};

use super::access::{Caller, Right};
use super::bodies::{Created, Download};
use super::problem::{JsonBody, check_text, read_body};
use super::{Problem, Shared, read_recording};
use crate::session::Command;

type Result<T> = std::result::Result<T, Problem>;

pub async fn start(
    manager: Shared,
    caller: Caller,
    JsonBody(new): JsonBody<NewSession>,
) -> Result<Created<StartedSession>> {
    let identity = caller.with(Right::Operate)?.clone();
    new.screenshots.check().map_err(Problem::invalid)?;
    check_text("task", &new.task, 4000)?;
    if let Some(key) = &new.key {
        check_text("key", key, 200)?;
        if key.trim().is_empty() {
            return Err(Problem::invalid("`key` is empty; leave it out instead"));
        }
    }
    manager.start_session(identity, new).await.map(Created)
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

pub async fn freeze(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Json<Session>> {
    let session = caller.live_session(&manager, Right::Freeze, &id).await?;
    session.freeze(format!("{} stopped it", caller.principal())).await?;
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
    session.ask(|reply| Command::ListFiles { reply }).await.map(Json)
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
) -> Result<Download> {
    let session = caller.live_session(&manager, Right::Drive, &id).await?;
    Ok(Download(session.ask(|reply| Command::GetFile { name, reply }).await?.into()))
}

pub async fn events(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Json<Vec<Event>>> {
    caller.session(&manager, Right::Inspect, &id).await?;
    read_recording(&manager, &id, |recording| Ok(recording.events().to_vec())).await.map(Json)
}

pub async fn recording(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Download> {
    caller.session(&manager, Right::Inspect, &id).await?;
    let file =
        tokio::fs::File::open(manager.recording_path(&id)).await.context("cannot read the recording")?;
    Ok(Download(Body::from_stream(tokio_util::io::ReaderStream::with_capacity(file, 1 << 16))))
}
