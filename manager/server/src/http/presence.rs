//! Who is connected, and who has which approval on view.

use axum::Json;
use deskgate_api::{Presence, Viewers};

use super::access::{Caller, Right};
use super::problem::JsonBody;
use super::{Problem, Shared, approvals};

pub async fn announce(
    manager: Shared,
    caller: Caller,
    presence: Result<JsonBody<Presence>, Problem>,
) -> Result<Json<Viewers>, Problem> {
    let (identity, approval) = (caller.with(Right::Inspect)?, presence?.0.approval);
    if let Some(approval) = &approval {
        approvals::find(&manager, &caller, Right::Inspect, approval).await?;
    }
    manager.store.announce(identity, approval.as_deref()).await?;
    Ok(Json(manager.store.viewers(identity).await?))
}
