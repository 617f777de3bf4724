//! The routes that list, start and follow a session's procedures.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query};
use deskgate_api::{OnStop, ProcedureCall, ProcedureInfo, ProcedureRun, ProcedureState, Resumption};
use deskgate_gate::profile::Profile;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};

use super::access::{Caller, Right};
use super::bodies::AgentBody;
use super::{Problem, Shared};
use crate::manager::Manager;
use crate::procedures::{Run, Runner};

type Result<T> = std::result::Result<T, Problem>;

const MAX_WAIT_SECONDS: u64 = 60;

pub fn offered_by(profile: &Profile) -> Vec<ProcedureInfo> {
    profile.procedures.iter().map(|(name, procedure)| procedure.info(name)).collect()
}

fn runner(manager: &Manager, id: &str) -> Result<Runner> {
    manager.runner(id).ok_or_else(|| Problem::conflict("the session has ended"))
}

pub async fn list(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<Json<Vec<ProcedureInfo>>> {
    Ok(Json(offered_by(&caller.live_session(&manager, Right::See, &id).await?.profile)))
}

pub async fn start(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    call: Result<AgentBody<ProcedureCall>>,
) -> Result<Json<ProcedureRun>> {
    let session = caller.live_session(&manager, Right::Drive, &id).await?;
    let ProcedureCall { name, values, on_stop } = call?.0;
    let run = Run::new(&session.profile, &name, &values, on_stop.unwrap_or(OnStop::Agent))?;
    session.count_actions(1, &None)?;
    Ok(Json(runner(&manager, &id)?.start(run, caller.principal()).await?))
}

pub async fn resume(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    body: Result<AgentBody<Resumption>>,
) -> Result<Json<ProcedureRun>> {
    caller.live_session(&manager, Right::Drive, &id).await?.count_actions(1, &None)?;
    Ok(Json(runner(&manager, &id)?.resume(body?.0.skip, caller.principal()).await?))
}

#[derive(Deserialize, JsonSchema)]
pub struct RunQuery {
    /// Seconds to wait until it is held, has stopped or is done.
    #[schemars(range(max = MAX_WAIT_SECONDS))]
    wait: Option<u64>,
    /// An approval that the caller knows of. The wait goes on while the procedure is held for it.
    seen: Option<String>,
}

pub async fn one(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    Query(RunQuery { wait, seen }): Query<RunQuery>,
) -> Result<Json<ProcedureRun>> {
    if wait > Some(MAX_WAIT_SECONDS) {
        return Err(Problem::invalid(format!("`wait` is limited to {MAX_WAIT_SECONDS} seconds")));
    }
    let (deadline, mut changes) =
        (Instant::now() + Duration::from_secs(wait.unwrap_or(0)), manager.changes.subscribe());
    loop {
        let run = caller.session(&manager, Right::See, &id).await?.procedure;
        let run = run.ok_or_else(|| Problem::not_found("no procedure has been started in this session"))?;
        let has_news = run.state != ProcedureState::Running
            && (run.state != ProcedureState::Held || run.approval != seen);
        if has_news || timeout_at(deadline, changes.changed()).await.is_err() {
            return Ok(Json(run));
        }
    }
}
