//! deskgate's tools for the Model Context Protocol. They are calls of the HTTP API with the
//! caller's own token, so they can do nothing that the API does not allow and record.

mod parameters;
mod tools;

use std::sync::{Arc, Mutex};

use deskgate_client::Client;
use rmcp::ServiceExt;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};

pub use self::tools::Tools;

/// For `/mcp`, behind a check of the token. It keeps no state between requests, in either
/// generation of the protocol.
pub fn http_service(manager: Client) -> StreamableHttpService<Tools, NeverSessionManager> {
    // Any name may lead here, since a token is needed; no web page may.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts()
        .enforce_origin_validation();
    StreamableHttpService::new(
        move || Ok(Tools { client: manager.clone(), started: Arc::default() }),
        Arc::default(),
        config,
    )
}

/// Serves until the input ends or `stop` completes, and then ends the sessions that it started.
pub async fn serve_stdio(
    client: Client,
    stop: impl Future<Output = ()>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let started = Arc::<Mutex<Vec<String>>>::default();
    let tools = Tools { client: client.clone(), started: started.clone() };
    let served = tokio::select! {
        served = async { Ok(tools.serve(rmcp::transport::stdio()).await?.waiting().await.map(drop)?) } => served,
        () = stop => Ok(()),
    };
    let started = std::mem::take(&mut *started.lock().expect("no holder panics"));
    for session in started {
        client.end_session(&session).await?;
    }
    served
}
