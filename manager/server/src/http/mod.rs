//! The HTTP API. `docs/api.md` lists the routes and who may call each.

mod access;
mod approvals;
mod bodies;
mod calls;
mod connections;
mod desktop;
mod forwarding;
mod health;
mod intake;
mod listener;
mod openapi;
mod postings;
mod presence;
mod problem;
mod profiles;
mod queues;
mod quota;
mod recordings;
mod sessions;
mod socket;
mod streams;
mod takeover;
mod tokens;
mod tool_calls;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::http::{Method, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::routing::get;
pub use listener::{Certificate, Listener};
pub use problem::Problem;

use self::connections::{Connections, max_connections};
use self::openapi::Routes;
use crate::config::Config;
use crate::manager::Manager;

type Shared = axum::extract::State<Arc<Manager>>;

/// How long a caller may send nothing that is due, or read nothing of an answer.
const STALL_LIMIT: Duration = Duration::from_secs(20);

/// For a manager that lives only as long as one command.
pub async fn listen(address: SocketAddr) -> Result<Listener> {
    Listener::bind(address, None, Config::load()?.insecure_no_tls).await
}

fn routes() -> Routes {
    let session = |rest| format!("/v1/sessions/{{id}}{rest}");
    let approval = |rest| format!("/v1/approvals/{{id}}{rest}");
    Routes::default()
        .add(
            Method::POST,
            "/v1/auth/device",
            tokens::begin_sign_in,
            "Begin to sign in through the identity provider",
        )
        .add(
            Method::POST,
            "/v1/auth/token",
            tokens::finish_sign_in,
            "Ask whether the person has signed in, and get their token",
        )
        .add(Method::GET, "/v1/tokens", tokens::list, "List the team's valid tokens")
        .add(Method::DELETE, "/v1/tokens/{id}", tokens::revoke, "Revoke a token, and close its streams")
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
pub async fn serve(listener: Listener, manager: Arc<Manager>) -> Result<()> {
    let (router, document) = routes().finish();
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
        // Its errors are JSON-RPC's.
        .merge(Router::new().route_service("/mcp", mcp).route_layer((admit, take_turn)))
        .layer(from_fn_with_state(manager.clone(), health::measure))
        .with_state(manager);
    let connections = Connections::new(limit);
    inner.serve(router.clone(), connections.clone());
    listener.serve(router, connections);
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_route_that_takes_a_body_says_who_may_send_it() {
        for (path, methods) in super::routes().finish().1["paths"].as_object().unwrap() {
            for (method, operation) in methods.as_object().unwrap() {
                let is_listed = super::intake::body_of(&method.to_uppercase(), path).is_some();
                assert_eq!(is_listed, operation.get("requestBody").is_some(), "{method} {path}");
            }
        }
    }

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
