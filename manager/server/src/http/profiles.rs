//! The routes under `/v1/profiles`.

use axum::Json;
use axum::extract::Path;
use deskgate_api::{LedgerFact, ProfileState};

use super::access::{Caller, Right};
use super::procedures::offered_by;
use super::{Problem, Shared};
use crate::manager::Manager;

async fn state(manager: &Manager, name: &str) -> Result<ProfileState, Problem> {
    let profile = manager.catalog.profiles().remove(name);
    Ok(ProfileState {
        name: name.to_owned(),
        stopped: manager.store.why_stopped(name).await?,
        warm: manager.warm_clones(Some(name)) as u32,
        procedures: profile.as_deref().map(offered_by).unwrap_or_default(),
        locale: profile.and_then(|profile| profile.evidence.locale).map(|locale| locale.0.tag().to_owned()),
    })
}

pub async fn list(manager: Shared, caller: Caller) -> Result<Json<Vec<ProfileState>>, Problem> {
    let mut states = Vec::new();
    for (name, _) in manager.catalog.profiles_of(caller.with(Right::Inspect)?) {
        states.push(state(&manager, &name).await?);
    }
    Ok(Json(states))
}

pub async fn reopen(
    manager: Shared,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<ProfileState>, Problem> {
    manager.catalog.profile(caller.with(Right::Administer)?, &name)?;
    if state(&manager, &name).await?.stopped.is_some() {
        manager
            .archive
            .enter(LedgerFact::ProfileReopened { name: name.clone(), by: caller.principal() })
            .await?;
        manager.store.reopen_profile(&name).await?;
    }
    state(&manager, &name).await.map(Json)
}
