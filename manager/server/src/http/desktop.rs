//! The routes that see and drive a session's desktop, in the coordinates of its screenshots.

use std::time::Duration;

use anyhow::Context;
use axum::Json;
use axum::extract::{Path, Query};
use deskgate_api::{ActionBatch, ActionResults, Element, Format, Outline, PictureOptions, Rect};
use schemars::JsonSchema;
use serde::Deserialize;

use super::access::{Caller, Right};
use super::bodies::{AgentBody, IdempotencyKey, Image, WithHeaders};
use super::calls::Call;
use super::queues::{self, SCREENSHOTS};
use super::{Problem, Shared};
use crate::session::{Acted, Batch, Command, Handle, Shot, View};

type Result<T> = std::result::Result<T, Problem>;

const MAX_SETTLE_SECONDS: f64 = 60.0;

#[derive(Deserialize, JsonSchema)]
pub struct ScreenshotQuery {
    format: Option<Format>,
    /// The quality of a JPEG.
    #[schemars(range(min = 1, max = 100))]
    quality: Option<u8>,
    /// Whether the pointer is drawn in.
    pointer: Option<bool>,
    /// `x,y,width,height`: this part alone, taken from the unscaled screen and enlarged.
    #[schemars(regex(pattern = "^[0-9]{1,4}(,[0-9]{1,4}){3}$"))]
    zoom: Option<String>,
    /// Waits for the desktop first. If that runs out, the header `Deskgate-Unsettled` says why.
    settle: Option<bool>,
}

/// Waits for its turn, and until the caller's unread answers leave room for the picture.
pub async fn take_screenshot(
    view: &View,
    caller: &Caller,
    call: &Call,
    options: PictureOptions,
) -> Result<Shot> {
    let turn = queues::turn(&SCREENSHOTS, call).await?;
    let (view, actor, call) = (view.clone(), caller.principal(), call.clone());
    // This is a task of its own, since the drawing goes on if the caller hangs up.
    let task = tokio::spawn(async move {
        let (_turn, shot) = (turn, view.screenshot(actor, &options).await?);
        let in_base64 = shot.bytes.len().div_ceil(3) * 4;
        call.add_to_answer(in_base64).await.map(|()| shot)
    });
    task.await.context("taking a screenshot")?
}

pub async fn screenshot(
    manager: Shared,
    caller: Caller,
    call: Call,
    Path(id): Path<String>,
    Query(ScreenshotQuery { format, quality, pointer, zoom, settle }): Query<ScreenshotQuery>,
) -> Result<WithHeaders<Image>> {
    let session = caller.live_session(&manager, Right::See, &id).await?;
    let zoom = zoom.map(|zoom| zoom.parse::<Rect>()).transpose().map_err(Problem::invalid)?;
    let (view, options) = (session.view()?, PictureOptions { format, quality, pointer, zoom });
    view.check(&options).map_err(Problem::invalid)?;
    let mut unrest = None;
    if settle.unwrap_or_else(|| view.screen.was_just_resized()) {
        unrest = view.settle(Duration::from_secs(session.profile.limits.settle_seconds.0.into())).await.err();
    }
    let shot = take_screenshot(view, &caller, &call, options).await?;
    let headers = [
        ("deskgate-frame", Some(shot.frame.to_string())),
        ("deskgate-unsettled", unrest.map(|unrest| unrest.to_string())),
    ];
    Ok(WithHeaders::new(headers, Image(shot.rendering.format(), shot.bytes)))
}

pub async fn act(
    manager: Shared,
    caller: Caller,
    call: Call,
    Path(id): Path<String>,
    IdempotencyKey(key): IdempotencyKey,
    batch: Result<AgentBody<ActionBatch>>,
) -> Result<Json<ActionResults>> {
    let session = caller.live_session(&manager, Right::Drive, &id).await?;
    let (view, mut batch) = (session.view()?, batch?.0);
    let idempotency = key.map(|key| (key, blake3::hash(&serde_json::to_vec(&batch).unwrap_or_default())));
    let (scale, options) = (view.scale(), batch.picture_options());
    for (index, action) in batch.actions.iter_mut().enumerate() {
        let mapped = action.change_points(|point| scale.native_point(point));
        mapped.map_err(|error| Problem::invalid(format!("actions[{index}]: {error}")))?;
    }
    options.iter().try_for_each(|options| view.check(options)).map_err(Problem::invalid)?;
    if batch.settle_seconds.is_some_and(|seconds| !(0.0..=MAX_SETTLE_SECONDS).contains(&seconds)) {
        return Err(Problem::invalid(format!("`settle_seconds` is from 0 to {MAX_SETTLE_SECONDS}")));
    }

    session.count_actions(batch.actions.len(), &idempotency)?;
    let wants_outline = batch.outline;
    let batch = Batch { actor: caller.principal(), batch, idempotency, ..Batch::default() };
    let Acted { results, settling, posting } = session.ask(|reply| Command::Act { batch, reply }).await?;
    let mut screenshot = None;
    if let Some(mut options) = options {
        // The actions have run, so their results must get out even if the screen shrank meanwhile.
        options.zoom = options.zoom.filter(|_| view.check(&options).is_ok());
        screenshot = take_screenshot(view, &caller, &call, options).await.ok().map(Into::into);
    }
    let (settled, unsettled) = (settling == Some(Ok(())), settling.and_then(std::result::Result::err));
    let outline = if wants_outline { outline_for(&caller, &session, true).await.ok() } else { None };
    Ok(Json(ActionResults { results, settled, unsettled, screenshot, outline, posting }))
}

async fn outline_for(caller: &Caller, session: &Handle, only_changes: bool) -> Result<String> {
    let view = session.view()?;
    if view.is_frozen() {
        return Err(deskgate_session::Error::Frozen.into());
    }
    let mut layout = view.layout(&session.profile.evidence).await?;
    let unread = view.read_pixels(&mut layout, true).await.err();
    let mut lines = deskgate_steps::outline::lines(&layout);
    lines.extend(unread.map(|error| format!("not read: what the application draws itself ({error})")));
    let before = session.outlines.lock().expect("no holder panics").insert(caller.principal(), lines.clone());
    Ok(before
        .filter(|_| only_changes)
        .map_or_else(|| lines.join("\n"), |before| deskgate_steps::outline::changes(&before, &lines)))
}

#[derive(Deserialize, JsonSchema)]
pub struct OutlineQuery {
    /// Only what has changed since the caller's last outline.
    changes: Option<bool>,
}

pub async fn outline(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    Query(OutlineQuery { changes }): Query<OutlineQuery>,
) -> Result<Json<Outline>> {
    let session = caller.live_session(&manager, Right::See, &id).await?;
    Ok(Json(Outline { outline: outline_for(&caller, &session, changes == Some(true)).await? }))
}

pub async fn elements(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Json<Vec<Element>>> {
    let session = caller.live_session(&manager, Right::See, &id).await?;
    let view = session.view()?;
    if view.is_frozen() {
        return Err(deskgate_session::Error::Frozen.into());
    }
    let (mut controls, scale) = (view.controls().await?, view.scale());
    if let Some(recogniser) = &view.recogniser {
        controls.extend(recogniser.fields(&view.screen.frame()).await);
    }
    let elements = controls.into_iter().map(|control| Element {
        role: control.role,
        name: control.name,
        value: control.value,
        bounds: scale.shown_area(deskgate_gate::rect(control.bounds)),
    });
    Ok(Json(elements.collect()))
}
