//! Who is calling, and what they may do.

use axum::Json;
use axum::extract::{FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use deskgate_api::{Approval, Me, Role, Session};
use deskgate_store::Identity;

use super::{Problem, Shared};
use crate::manager::Manager;
use crate::session::Handle;

#[derive(Clone, Copy)]
pub enum Right {
    /// Start and end sessions.
    Operate,
    /// Send input and move files.
    Drive,
    /// See a session's state, screen and approvals.
    See,
    /// Follow live streams, and read events and recordings, which hold the profile's rules.
    Inspect,
    /// Stop a session or a queue where it is, take a session over, or send a job round again. Only whoever may decide lets a frozen one go on.
    Freeze,
    Decide,
    /// Place legal holds and delete recordings.
    Administer,
}

impl Right {
    fn belongs_to(self, role: Role) -> bool {
        role == Role::Admin
            || match self {
                Self::Operate => role == Role::Operator,
                Self::Drive => matches!(role, Role::Operator | Role::Agent),
                Self::See => true,
                Self::Inspect => role != Role::Agent,
                Self::Freeze => matches!(role, Role::Operator | Role::Reviewer),
                Self::Decide => role == Role::Reviewer,
                Self::Administer => false,
            }
    }
}

pub const OPEN_ROUTES: &str = "/v1/auth/";
const CHECK_AGAIN: std::time::Duration = std::time::Duration::from_secs(2);
const UNKNOWN: &str = "the token is not known, has expired or was revoked";

/// This layer stands in front of every route but `/healthz` and `/openapi.json`.
pub async fn authenticate(manager: Shared, mut request: Request, next: Next) -> Result<Response, Problem> {
    if request.uri().path().starts_with(OPEN_ROUTES) {
        return Ok(next.run(request).await);
    }
    let unauthorized = |detail| Problem::new(StatusCode::UNAUTHORIZED, detail);
    let credentials =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    let token = token.ok_or_else(|| unauthorized("send a token as `Authorization: Bearer TOKEN`"))?;
    let identity = manager.store.identify(token).await?.ok_or_else(|| unauthorized(UNKNOWN))?;
    let caller = Caller(identity, token.to_owned());
    request.extensions_mut().insert(caller.clone());
    tokio::select! {
        answer = next.run(request) => Ok(answer),
        () = caller.loses_access(&manager) => Err(unauthorized(UNKNOWN)),
    }
}

/// A checked token. Its identity can be had only by naming the right that is needed.
#[derive(Clone)]
pub struct Caller(Identity, String);

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts
            .extensions
            .remove()
            .ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "no token was checked"))
    }
}

impl Caller {
    pub fn with(&self, right: Right) -> Result<&Identity, Problem> {
        right
            .belongs_to(self.0.role)
            .then_some(&self.0)
            .ok_or_else(|| Problem::forbidden(format!("a token of the role {} may not do this", self.0.role)))
    }

    pub async fn check_access(&self, manager: &Manager) -> Result<(), Problem> {
        manager
            .store
            .identify(&self.1)
            .await?
            .map(drop)
            .ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, UNKNOWN))
    }

    /// Returns once the token has expired or been revoked, on any host.
    pub async fn loses_access(&self, manager: &Manager) {
        loop {
            tokio::time::sleep(CHECK_AGAIN).await;
            if let Ok(None) = manager.store.identify(&self.1).await {
                return;
            }
        }
    }

    pub fn shown(&self, approval: Approval) -> Approval {
        if self.0.role == Role::Agent { approval.shown_to_agent() } else { approval }
    }

    pub fn principal(&self) -> String {
        self.0.principal.clone()
    }

    /// A session that is not the caller's to see is the same as none.
    pub async fn session(&self, manager: &Manager, right: Right, id: &str) -> Result<Session, Problem> {
        let identity = self.with(right)?;
        let session = if is_id(id) { manager.store.session(id, identity).await? } else { None };
        session.ok_or_else(|| Problem::not_found("there is no such session"))
    }

    pub async fn live_session(&self, manager: &Manager, right: Right, id: &str) -> Result<Handle, Problem> {
        let session = self.session(manager, right, id).await?;
        let ended = || {
            if session.ended.is_none() && session.standby {
                return Problem::conflict("the session waits in the pool, and has no task yet");
            } else if session.ended.is_none() && manager.cluster.is_some() {
                return Problem::unavailable("the session's host does not answer");
            }
            Problem::conflict(format!(
                "the session has ended: {}",
                session.end_reason.as_deref().unwrap_or("just now")
            ))
        };
        let handle = manager.live_session(id).filter(|_| session.ended.is_none()).ok_or_else(ended)?;
        // Someone who only watches does not keep a session alive.
        if Right::Drive.belongs_to(self.0.role) {
            handle.usage.touch();
        }
        Ok(handle)
    }
}

pub fn is_id(text: &str) -> bool {
    text.len() <= 64 && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

pub async fn me(Caller(Identity { principal, team, role, .. }, _): Caller) -> Json<Me> {
    Json(Me { principal, team, role })
}
