//! The routes that read, keep and delete a session's recording. Each reading is entered in the ledger first.

use std::io::{BufWriter, Seek, Write};
use std::marker::PhantomData;

use anyhow::Context;
use axum::Json;
use axum::extract::{Path, Query};
use deskgate_api::{
    Event, ExportFormat, LedgerEntry, LedgerFact, Reason, RecordingKey, Session, SessionState,
};
use deskgate_recordings::{ContentKey, Error, Player, timestamps};
use deskgate_reports::export::{Export, ExportError};
use deskgate_store::Deletion;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::access::{Caller, Right};
use super::bodies::{Download, JsonBody, JsonFile, WithHeaders, check_text};
use super::{Problem, Shared};
use crate::archive::verify_recording;
use crate::manager::Manager;
use crate::retention;

type Result<T> = std::result::Result<T, Problem>;

/// An export can keep a core busy for minutes, and the agents need the others.
static EXPORTS: Semaphore = Semaphore::const_new(1);
/// A hold's entry and its effect must not be overtaken by another's.
static HOLDS: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub async fn readable_recording(manager: &Manager, session: &str) -> Result<std::path::PathBuf> {
    let path = manager.recording_path(session).await?;
    if manager.cluster.is_some() && !path.exists() {
        return Err(Problem::unavailable("the recording is on a host that does not answer"));
    }
    Ok(path)
}

async fn open(manager: &Manager, caller: &Caller, id: &str, how: &str) -> Result<std::path::PathBuf> {
    if caller.session(manager, Right::Inspect, id).await?.recording_deleted {
        return Err(Problem::gone("the recording was deleted; the session's ledger says by whom"));
    }
    manager.archive.enter_reading(id, &caller.principal(), how).await?;
    readable_recording(manager, id).await
}

/// Reads a recording off the async threads.
pub async fn play<T: Send + 'static>(
    path: std::path::PathBuf,
    read: impl FnOnce(Player) -> std::result::Result<T, Error> + Send + 'static,
) -> Result<T> {
    let read = tokio::task::spawn_blocking(move || read(Player::open(&path)?));
    Ok(read.await.context("reading a recording")?.context("cannot read the recording")?)
}

#[derive(Deserialize, JsonSchema)]
pub struct EventsQuery {
    /// Only the events after this `seq`.
    after: Option<u64>,
}

pub async fn events(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    Query(EventsQuery { after }): Query<EventsQuery>,
) -> Result<JsonFile<Vec<Event>>> {
    let is_wanted = move |event: &std::result::Result<Event, Error>| match event {
        Ok(event) => Some(event.seq) > after,
        Err(error) => !matches!(error, Error::Damaged(_)),
    };
    play(open(&manager, &caller, &id, "events").await?, move |mut player| {
        let mut json = BufWriter::new(tempfile::tempfile()?);
        json.write_all(b"[")?;
        for (index, event) in player.events()?.filter(is_wanted).enumerate() {
            json.write_all(if index == 0 { b"" } else { b"," })?;
            serde_json::to_writer(&mut json, &event?).map_err(std::io::Error::from)?;
        }
        json.write_all(b"]")?;
        let mut file = json.into_inner().map_err(std::io::Error::from)?;
        let length = file.stream_position()?;
        file.rewind()?;
        Ok(JsonFile(Download::of_file(file).0, length, PhantomData))
    })
    .await
}

pub async fn download(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Download> {
    let path = open(&manager, &caller, &id, "download").await?;
    Ok(Download::of_file(std::fs::File::open(path).context("cannot read the recording")?))
}

pub async fn key(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Json<RecordingKey>> {
    let path = open(&manager, &caller, &id, "key").await?;
    play(path, |player| Ok(Json(RecordingKey { key: player.content_key().map(ContentKey::to_line) }))).await
}

pub async fn timestamp(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Download> {
    caller.session(&manager, Right::Inspect, &id).await?;
    let file = std::fs::File::open(timestamps::file_of(&manager.stamped_recording_path(&id).await?));
    file.map(Download::of_file).map_err(|_| Problem::not_found("the recording has no timestamp"))
}

#[derive(Deserialize, JsonSchema)]
pub struct ExportQuery {
    /// For a PNG: seconds, `M:SS`, a time, `frame:N` or `event:N`. Without it, the end.
    at: Option<String>,
}

pub async fn export(
    manager: Shared,
    caller: Caller,
    Path((id, format)): Path<(String, ExportFormat)>,
    Query(ExportQuery { at }): Query<ExportQuery>,
) -> Result<WithHeaders<Download>> {
    let moment =
        at.map(|at| at.parse()).transpose().map_err(|error| Problem::invalid(format!("`at`: {error}")))?;
    let moment = moment.unwrap_or_default();
    let recording = open(&manager, &caller, &id, &format!("export {format}")).await?;
    // A reviewer's console asks for stills, which must not wait behind a video.
    let turn = match format {
        ExportFormat::Png => None,
        _ => Some(EXPORTS.acquire().await.context("waiting to export")?),
    };
    let export = tokio::task::spawn_blocking(move || {
        let (_turn, verification) = (turn, verify_recording(&recording, &[])?);
        let export = Export { recording: &recording, verification: &verification, format, moment };
        let (file, length) = write_to_temporary_file(export)?;
        let headers = [
            ("deskgate-verification", Some(verification.status().into())),
            ("content-length", Some(length.to_string())),
        ];
        Ok(WithHeaders::new(headers, Download::of_file(file)))
    });
    export.await.context("the export was cut off")?
}

/// Gives the file, rewound, and its length.
fn write_to_temporary_file(export: Export) -> std::result::Result<(std::fs::File, u64), ExportError> {
    let mut file = tempfile::tempfile()?;
    export.write(&mut file)?;
    let length = file.metadata()?.len();
    file.rewind()?;
    Ok((file, length))
}

pub async fn ledger(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<Json<Vec<LedgerEntry>>> {
    caller.session(&manager, Right::Inspect, &id).await?;
    Ok(Json(manager.archive.with(move |archive| archive.entries_of(&id)).await?))
}

fn checked(reason: Result<JsonBody<Reason>>) -> Result<String> {
    let reason = reason?.0.reason.trim().to_owned();
    check_text("reason", &reason, 2000)?;
    if reason.is_empty() {
        Err(Problem::invalid("give a `reason`; it goes into the ledger"))
    } else {
        Ok(reason)
    }
}

/// The hold takes effect before its entry, and ends after it, so a failure in between keeps the recording.
pub async fn hold(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    reason: Result<JsonBody<Reason>>,
) -> Result<Json<Session>> {
    let session = caller.session(&manager, Right::Administer, &id).await?.id;
    let (reason, by, owner) = (checked(reason)?, caller.principal(), manager.0.clone());
    run_to_completion(async move {
        let _turn = HOLDS.lock().await;
        if !owner.store.set_legal_hold(&session, Some(&reason)).await? {
            return Err(Problem::gone("the recording has been deleted"));
        }
        Ok(owner.archive.enter(LedgerFact::HoldPlaced { session, by, reason }).await.map(drop)?)
    })
    .await?;
    caller.session(&manager, Right::Administer, &id).await.map(Json)
}

/// The work goes on even if the caller hangs up.
async fn run_to_completion(work: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
    tokio::spawn(work).await.context("the work was cut off")?
}

pub async fn release(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Json<Session>> {
    let _turn = HOLDS.lock().await;
    if caller.session(&manager, Right::Administer, &id).await?.legal_hold.is_some() {
        manager
            .archive
            .enter(LedgerFact::HoldReleased { session: id.clone(), by: caller.principal() })
            .await?;
        manager.store.set_legal_hold(&id, None).await?;
    }
    caller.session(&manager, Right::Administer, &id).await.map(Json)
}

pub async fn delete(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    reason: Result<JsonBody<Reason>>,
) -> Result<Json<Session>> {
    caller.session(&manager, Right::Administer, &id).await?;
    let (deletion, owner) = (
        Deletion { session: id.clone(), by: caller.principal(), reason: checked(reason)? },
        manager.0.clone(),
    );
    run_to_completion(async move { Ok(retention::delete_recording(&owner, deletion).await?) }).await?;
    match caller.session(&manager, Right::Administer, &id).await? {
        session if session.recording_deleted => Ok(Json(session)),
        Session { legal_hold: Some(reason), .. } => {
            Err(Problem::conflict(format!("it is on legal hold: {reason}")))
        }
        Session { state: SessionState::Ended, job: Some(job), .. } => Err(Problem::conflict(format!(
            "its job {} has not finished, or its recording is on another host",
            job.id
        ))),
        Session { state: SessionState::Ended, .. } => {
            Err(Problem::conflict("its recording is on another host"))
        }
        _ => Err(Problem::conflict("the session has not ended")),
    }
}
