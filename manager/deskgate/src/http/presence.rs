//! Who has which approval on view. It is a courtesy between reviewers, and is not stored.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use axum::Json;
use deskgate_api::{Presence, Viewers};

use super::access::{Caller, Right};
use super::problem::JsonBody;
use super::{Problem, Shared, approvals};

const LASTS: Duration = Duration::from_secs(10);

struct Looking {
    approval: String,
    profile: String,
    said: Instant,
}

/// By team and principal.
#[derive(Default)]
pub struct Present(Mutex<BTreeMap<(String, String), Looking>>);

pub async fn announce(
    manager: Shared,
    caller: Caller,
    presence: Result<JsonBody<Presence>, Problem>,
) -> Result<Json<Viewers>, Problem> {
    let identity = caller.with(Right::Inspect)?;
    let (own, mut looking) = ((identity.team.clone(), identity.principal.clone()), None);
    if let Some(approval) = presence?.0.approval {
        let session = approvals::find(&manager, &caller, Right::Inspect, &approval).await?.session;
        let profile = caller.session(&manager, Right::Inspect, &session).await?.profile;
        looking = Some(Looking { approval, profile, said: Instant::now() });
    }
    let (mut present, mut viewers) = (manager.presence.0.lock().expect("no holder panics"), Viewers::new());
    present.retain(|who, looking| *who != own && looking.said.elapsed() < LASTS);
    for ((_, principal), looking) in present
        .iter()
        .filter(|((team, _), looking)| *team == identity.team && identity.may_use(&looking.profile))
    {
        viewers.entry(looking.approval.clone()).or_default().push(principal.clone());
    }
    present.extend(looking.map(|looking| (own, looking)));
    Ok(Json(viewers))
}
