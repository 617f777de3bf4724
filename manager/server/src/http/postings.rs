//! The routes around a posting: its source document, its resolution, and the report on a period.

use axum::Json;
use axum::extract::Path;
use deskgate_api::{
    BundleRequest, Finding, Format, LedgerFact, Report, ReportRequest, Resolution, Session, Timestamp,
};

use super::access::{Caller, Right};
use super::bodies::{Download, Image, JsonBody, check_text};
use super::{Problem, Shared};
use crate::manager::Manager;

type Result<T> = std::result::Result<T, Problem>;

/// A bundle takes as much of the disk as its recordings do.
static BUNDLES: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

async fn part(manager: &Manager, caller: &Caller, id: &str, page: Option<u32>) -> Result<Vec<u8>> {
    caller.session(manager, Right::Inspect, id).await?;
    let bytes =
        if page == Some(0) { None } else { manager.store.document_page(id, page.unwrap_or(0)).await? };
    let bytes = bytes.ok_or_else(|| Problem::not_found("the session has no document, or no such page"))?;
    manager.archive.enter_reading(id, &caller.principal(), "document").await?;
    Ok(bytes)
}

pub async fn document(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Download> {
    Ok(Download(part(&manager, &caller, &id, None).await?.into()))
}

pub async fn page(manager: Shared, caller: Caller, Path((id, page)): Path<(String, u8)>) -> Result<Image> {
    Ok(Image(Format::Png, part(&manager, &caller, &id, Some(page.into())).await?))
}

pub async fn resolve(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    finding: Result<JsonBody<Finding>>,
) -> Result<Json<Session>> {
    let session = caller.session(&manager, Right::Decide, &id).await?;
    let (Finding { posted, reason }, by) = (finding?.0, caller.principal());
    let (posted, reason) = (posted.map(|document| document.trim().to_owned()), reason.trim().to_owned());
    check_text("reason", &reason, 2000).and(check_text(
        "posted",
        posted.as_deref().unwrap_or_default(),
        200,
    ))?;
    if reason.is_empty() || posted.as_deref() == Some("") {
        return Err(Problem::invalid("give a `reason`, and for `posted` a document's number"));
    } else if session.ended.is_none() {
        return Err(Problem::conflict("the session has not ended"));
    } else if session.started_by == by {
        return Err(Problem::forbidden("whoever started a session cannot resolve it"));
    }
    let team = &caller.with(Right::Decide)?.team;
    // The ledger must not get a resolution that the database then refuses.
    if let (Some(key), Some(_)) = (&session.key, &posted)
        && let Some(holder) = manager.store.key_holder(team, key).await?.filter(|holder| holder.id != id)
    {
        return Err(deskgate_store::Error::KeyTaken(holder.id).into());
    }
    let fact = LedgerFact::Resolved {
        session: id.clone(),
        by: by.clone(),
        posted: posted.clone(),
        reason: reason.clone(),
    };
    manager.archive.enter(fact).await?;
    let resolution = Resolution { posted, reason, by, time: Timestamp::now() };
    manager.store.resolve(team, &session, &resolution).await?;
    manager.changed();
    caller.session(&manager, Right::Decide, &id).await.map(Json)
}

pub async fn report(
    manager: Shared,
    caller: Caller,
    request: Result<JsonBody<ReportRequest>>,
) -> Result<Json<Report>> {
    let (viewer, request) = (caller.with(Right::Inspect)?, request?.0);
    check_text("profile", request.profile.as_deref().unwrap_or_default(), 500)?;
    Ok(Json(crate::report::make(&manager, viewer, request).await?.report))
}

pub async fn bundle(
    manager: Shared,
    caller: Caller,
    request: Result<JsonBody<BundleRequest>>,
) -> Result<Download> {
    let (viewer, request) = (caller.with(Right::Inspect)?, request?.0);
    check_text("profile", request.report.profile.as_deref().unwrap_or_default(), 500)?;
    let _turn = BUNDLES.lock().await;
    Ok(Download::of_file(crate::bundle::make(&manager, viewer, request).await?))
}
