//! The HTTP API: its routes, and the layers that a call passes on its way to one.

mod access;
mod approvals;
mod bodies;
mod calls;
mod connections;
mod desktop;
mod errors;
mod forwarding;
mod health;
mod intake;
mod job_queues;
mod jobs;
mod listener;
mod openapi;
mod postings;
mod presence;
mod problem;
mod procedures;
mod profiles;
mod queues;
mod quota;
mod recordings;
mod routes;
mod sessions;
mod socket;
mod state;
mod streams;
mod takeover;
mod tokens;
mod tool_calls;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
pub use listener::{Certificate, Listener};
pub use problem::Problem;

use self::connections::{Connections, max_connections};
use self::state::Shared;
use crate::config::Config;
use crate::manager::Manager;

/// Listens without TLS, for a manager that lives only as long as one command.
pub async fn listen(address: SocketAddr) -> Result<Listener> {
    Listener::bind(address, None, Config::load()?.insecure_no_tls).await
}

/// Serves, and works through the queues, in the background until the process ends.
pub async fn serve(listener: Listener, manager: Arc<Manager>) -> Result<()> {
    tokio::spawn(crate::queue::run(manager.clone()));
    tokio::spawn(crate::standby_upkeep::run(manager.clone()));
    let (router, document) = routes::routes();
    // The MCP tools are calls of the API, which a certificate for a public name would not let through.
    let inner = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), None, false).await?;
    let mcp = deskgate_mcp::http_service(deskgate_client::Client::new(&inner.url()?, "")?);
    let wrong_method =
        async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method");
    let authenticate = from_fn_with_state(manager.clone(), access::authenticate);
    let limit = max_connections(crate::capacity::raise_file_limit()?);
    let count = from_fn_with_state(Arc::new(calls::quota(limit)), calls::count);
    let read_body = from_fn_with_state(manager.clone(), intake::read_body);
    let take_turn = from_fn_with_state(manager.clone(), queues::take_turn);
    // A call passes the layers from the last to the first, and those of a tuple in their order.
    let admit = (authenticate, count, read_body);
    let router = router
        .route("/metrics", get(health::metrics))
        .fallback(async || Problem::not_found("there is no such route"))
        .layer((admit.clone(), from_fn_with_state(manager.clone(), forwarding::forward), take_turn.clone()))
        .route("/healthz", get(health::health))
        .route("/openapi.json", get(axum::Json(document)))
        .method_not_allowed_fallback(wrong_method)
        .layer(axum::middleware::map_response(problem::from_plain_error))
        // `/mcp` is added after that layer, since its errors are JSON-RPC's.
        .merge(Router::new().route_service("/mcp", mcp).route_layer((admit, take_turn)))
        .layer(from_fn_with_state(manager.clone(), health::measure))
        .with_state(manager);
    let connections = Connections::new(limit);
    inner.serve(router.clone(), connections.clone());
    listener.serve(router, connections);
    Ok(())
}
