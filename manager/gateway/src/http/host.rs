//! One connection to the host. A guest's connection keeps its own, since NTLM logs a connection in.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use deskgate_gate::profile::Port;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::sync::Mutex;

use crate::Route;

pub const MAX_HEADERS: usize = 500;

pub struct HostConnection {
    route: Arc<Route>,
    port: Port,
    idle: Mutex<Option<SendRequest<Full<Bytes>>>>,
}

impl HostConnection {
    pub fn new(route: Arc<Route>, port: Port) -> Self {
        Self { route, port, idle: Mutex::new(None) }
    }

    pub async fn close(&self) {
        self.idle.lock().await.take();
    }

    /// Tries a second connection only if the first took none of the request, or if it is a mere read.
    pub async fn send(&self, mut request: Request<Full<Bytes>>, is_free: bool) -> Result<Response<Incoming>> {
        let mut idle = self.idle.lock().await;
        if let Some(sender) = idle.as_mut()
            && sender.ready().await.is_ok()
        {
            // The host may be closing an idle connection just now.
            let spare =
                (is_free && [Method::GET, Method::HEAD].contains(request.method())).then(|| request.clone());
            match sender.try_send_request(request).await {
                Ok(answer) => return Ok(answer),
                Err(mut error) => {
                    request = error.take_message().or(spare).ok_or_else(|| error.into_error())?
                }
            }
        }
        let (sender, connection) = Builder::new()
            .preserve_header_case(true)
            .title_case_headers(true)
            .max_headers(MAX_HEADERS)
            .http09_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .handshake(TokioIo::new(self.route.host.connect(self.port).await?))
            .await?;
        tokio::spawn(connection.with_upgrades());
        Ok(idle.insert(sender).send_request(request).await?)
    }
}
