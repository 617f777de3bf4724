//! The HTTP API. `docs/api.md` lists the routes and who may call each.

mod access;
mod approvals;
mod problem;
mod sessions;
mod streams;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::{get, post, put};
use axum::serve::ListenerExt;
pub use problem::Problem;
use tokio::net::TcpListener;

use crate::manager::Manager;

type Shared = axum::extract::State<Arc<Manager>>;

pub async fn listen(address: SocketAddr) -> Result<TcpListener> {
    if !address.ip().is_loopback() {
        tracing::warn!("{address} is not a loopback address, and tokens and screens travel unencrypted");
    }
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

/// Serves in the background until the process ends.
pub fn serve(listener: TcpListener, manager: Arc<Manager>) {
    let router = Router::new()
        .route("/v1/me", get(access::me))
        .route("/v1/changes", get(streams::changes))
        .route("/v1/sessions", get(sessions::list).post(sessions::start))
        .route("/v1/sessions/{id}", get(sessions::one).delete(sessions::end))
        .route("/v1/sessions/{id}/screenshot", get(sessions::screenshot))
        .route("/v1/sessions/{id}/actions", post(sessions::act))
        .route("/v1/sessions/{id}/elements", get(sessions::elements))
        .route("/v1/sessions/{id}/files/{name}", put(sessions::put_file).get(sessions::get_file))
        .route("/v1/sessions/{id}/events", get(sessions::events))
        .route("/v1/sessions/{id}/recording", get(sessions::recording))
        .route("/v1/sessions/{id}/live", get(streams::live))
        .route("/v1/approvals", get(approvals::list))
        .route("/v1/approvals/{id}", get(approvals::one))
        .route("/v1/approvals/{id}/screenshots/{moment}", get(approvals::screenshot))
        .route("/v1/approvals/{id}/decision", post(approvals::decide))
        .fallback(async || Problem::not_found("there is no such route"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method")
        })
        .layer(axum::middleware::from_fn_with_state(manager.clone(), access::authenticate))
        .route("/healthz", get(async || "ok\n"))
        .layer(axum::middleware::map_response(problem::from_plain_error))
        .with_state(manager);
    let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
    tokio::spawn(async { axum::serve(listener, router).await });
}

/// Reads the whole recording, off the async threads.
async fn read_recording<T: Send + 'static>(
    manager: &Manager,
    session: &str,
    read: impl FnOnce(&mut deskgate_recordings::Recording) -> Result<T, deskgate_recordings::Error>
    + Send
    + 'static,
) -> Result<T, Problem> {
    let path = manager.recording_path(session);
    let read = tokio::task::spawn_blocking(move || read(&mut deskgate_recordings::Recording::open(&path)?));
    Ok(read.await.context("reading a recording")?.context("cannot read the recording")?)
}
