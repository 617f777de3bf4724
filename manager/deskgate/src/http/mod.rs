//! The HTTP API. `docs/api.md` lists the routes and who may call each.

mod access;
mod approvals;
mod bodies;
mod desktop;
mod openapi;
mod postings;
mod presence;
mod problem;
mod profiles;
mod recordings;
mod sessions;
mod streams;
mod takeover;
mod tool_calls;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::{Method, StatusCode};
use axum::routing::get;
use axum::serve::ListenerExt;
pub use problem::Problem;
use tokio::net::TcpListener;

use self::openapi::Routes;
use crate::manager::Manager;

type Shared = axum::extract::State<Arc<Manager>>;

pub async fn listen(address: SocketAddr) -> Result<TcpListener> {
    if !address.ip().is_loopback() {
        tracing::warn!("{address} is not a loopback address, and tokens and screens travel unencrypted");
    }
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

fn routes() -> Routes {
    let session = |rest| format!("/v1/sessions/{{id}}{rest}");
    let approval = |rest| format!("/v1/approvals/{{id}}{rest}");
    Routes::default()
        .add(Method::GET, "/v1/me", access::me, "The token's principal, team and role")
        .add(
            Method::GET,
            "/v1/changes",
            streams::changes,
            "A WebSocket with a message at each change of a session or an approval",
        )
        .add(Method::POST, "/v1/sessions", sessions::start, "Start a session; answers once it is ready")
        .add(Method::GET, "/v1/sessions", sessions::list, "List or search sessions, newest first")
        .add(Method::GET, session(""), sessions::one, "Get a session")
        .add(
            Method::DELETE,
            session(""),
            sessions::end,
            "End a session; answers once its recording is sealed",
        )
        .add(
            Method::POST,
            session("/freeze"),
            sessions::freeze,
            "Pause a session's VM, and withdraw its approvals",
        )
        .add(Method::POST, session("/resume"), sessions::resume, "Let a frozen session go on")
        .add(
            Method::POST,
            session("/takeover"),
            takeover::take,
            "Lock the agent out, and withdraw its approvals",
        )
        .add(
            Method::POST,
            session("/takeover/actions"),
            takeover::act,
            "Send a person's input through the gates",
        )
        .add(
            Method::DELETE,
            session("/takeover"),
            takeover::hand_back,
            "Give the session back, with a note for the agent",
        )
        .add(
            Method::PUT,
            "/v1/presence",
            presence::announce,
            "Say which approval is on view, and learn the same of others",
        )
        .add(Method::POST, session("/questions"), approvals::ask, "Ask a person, or hand the task to one")
        .add(Method::GET, session("/document"), postings::document, "Download the source document")
        .add(Method::GET, session("/document/{page}"), postings::page, "Get a page of the source document")
        .add(
            Method::POST,
            session("/resolution"),
            postings::resolve,
            "Record what the ERP holds, which can free the key",
        )
        .add(Method::POST, "/v1/reports", postings::report, "Make a signed report on a period")
        .add(Method::GET, "/v1/profiles", profiles::list, "List the token's profiles")
        .add(
            Method::POST,
            "/v1/profiles/{name}/reopen",
            profiles::reopen,
            "Let a stopped profile start sessions",
        )
        .add(Method::GET, "/v1/alerts", sessions::alerts, "List alerts, newest first")
        .add(Method::GET, session("/screenshot"), desktop::screenshot, "Take a screenshot")
        .add(
            Method::POST,
            session("/actions"),
            desktop::act,
            "Run actions, and wait for the desktop to settle",
        )
        .add(
            Method::GET,
            session("/elements"),
            desktop::elements,
            "List the showing controls, as the guest reports them",
        )
        .add(
            Method::POST,
            session("/tool-calls/{vendor}"),
            tool_calls::run,
            "Run a model's own calls, and answer in its vendor's shape",
        )
        .add(
            Method::GET,
            session("/files"),
            sessions::list_files,
            "List the inputs with their hashes, and the results",
        )
        .add(Method::PUT, session("/files/{name}"), sessions::put_file, "Copy a file into the guest's inbox")
        .add(
            Method::GET,
            session("/files/{name}"),
            sessions::get_file,
            "Copy a file out of the guest's outbox",
        )
        .add(Method::GET, session("/events"), recordings::events, "List the recorded events")
        .add(Method::GET, session("/recording"), recordings::download, "Download the recording")
        .add(
            Method::DELETE,
            session("/recording"),
            recordings::delete,
            "Delete the recording, leaving a signed entry",
        )
        .add(Method::GET, session("/export/{format}"), recordings::export, "Export the recording")
        .add(
            Method::GET,
            session("/ledger"),
            recordings::ledger,
            "List the session's ledger entries, with who read it",
        )
        .add(Method::PUT, session("/legal-hold"), recordings::hold, "Keep the recording from being deleted")
        .add(Method::DELETE, session("/legal-hold"), recordings::release, "Release the legal hold")
        .add(Method::GET, session("/live"), streams::live, "A WebSocket of the screen's changes")
        .add(Method::GET, "/v1/approvals", approvals::list, "List approvals, oldest first")
        .add(Method::GET, approval(""), approvals::one, "Get an approval, or wait for its decision")
        .add(
            Method::GET,
            approval("/screenshots/{moment}"),
            approvals::screenshot,
            "Get a screenshot of the evidence",
        )
        .add(
            Method::GET,
            approval("/file"),
            approvals::file,
            "Download the file that waits for this approval",
        )
        .add(
            Method::POST,
            approval("/decision"),
            approvals::decide,
            "Approve or reject; answers once the step has run",
        )
}

/// Serves in the background until the process ends.
pub fn serve(listener: TcpListener, manager: Arc<Manager>) -> Result<()> {
    let (router, document) = routes().finish();
    let mut own_address = listener.local_addr()?;
    if own_address.ip().is_unspecified() {
        own_address.set_ip(if own_address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let mcp = deskgate_mcp::http_service(deskgate_client::Client::new(&format!("http://{own_address}"), "")?);
    let wrong_method =
        async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method");
    let authenticate = axum::middleware::from_fn_with_state(manager.clone(), access::authenticate);
    let router = router
        .fallback(async || Problem::not_found("there is no such route"))
        .layer(authenticate.clone())
        .route("/healthz", get(async || "ok\n"))
        .route("/openapi.json", get(axum::Json(document)))
        .method_not_allowed_fallback(wrong_method)
        .layer(axum::middleware::map_response(problem::from_plain_error))
        // Its errors are JSON-RPC's.
        .merge(Router::new().route_service("/mcp", mcp).route_layer(authenticate))
        .with_state(manager);
    let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
    tokio::spawn(async { axum::serve(listener, router).await });
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_reference_lists_every_route() {
        let (reference, (_, document)) = (include_str!("../../../../docs/api.md"), super::routes().finish());
        for (path, methods) in document["paths"].as_object().unwrap() {
            for method in methods.as_object().unwrap().keys() {
                let route = format!("`{} {path}`", method.to_uppercase());
                assert!(reference.contains(&route), "docs/api.md lacks {route}");
            }
        }
    }
}
