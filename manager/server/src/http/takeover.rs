//! The routes by which a person takes a session from its agent, works in it, and gives it back.

use axum::Json;
use axum::extract::Path;
use deskgate_api::{Action, ActionBatch, ActionResult, HandBack, Role, Session};

use super::access::{Caller, Right};
use super::bodies::{JsonBody, check_text};
use super::{Problem, Shared};
use crate::session::{Batch, Command};

type Result<T> = std::result::Result<T, Problem>;

pub async fn take(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Json<Session>> {
    caller.live_session(&manager, Right::Freeze, &id).await?.take_over(caller.principal()).await?;
    caller.session(&manager, Right::Freeze, &id).await.map(Json)
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    #[schemars(length(max = 100))]
    actions: Vec<Action>,
}

pub async fn act(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    input: Result<JsonBody<Input>>,
) -> Result<Json<Vec<ActionResult>>> {
    let session = caller.live_session(&manager, Right::Freeze, &id).await?;
    // A person sees the live screen, so nothing waits for it to settle.
    let batch =
        ActionBatch { actions: input?.0.actions, settle_seconds: Some(0.0), ..ActionBatch::default() };
    let batch = Batch { actor: caller.principal(), by_person: true, batch, ..Batch::default() };
    Ok(Json(session.ask(|reply| Command::Act { batch, reply }).await?.results))
}

/// A reviewer can hand a session back for someone who has walked away.
pub async fn hand_back(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    body: Result<JsonBody<HandBack>>,
) -> Result<Json<Session>> {
    let session = caller.live_session(&manager, Right::Freeze, &id).await?;
    let (by, note) = (caller.principal(), body?.0.note.trim().to_owned());
    check_text("note", &note, 2000)?;
    if note.is_empty() {
        return Err(Problem::invalid("give a `note`, so that the agent knows what has changed"));
    }
    let for_anyone = caller.with(Right::Freeze)?.role != Role::Operator;
    session.ask(|reply| Command::HandBack { by, for_anyone, note, reply }).await?;
    caller.session(&manager, Right::Freeze, &id).await.map(Json)
}
