//! A client for the deskgate HTTP API. It needs a tokio runtime.

mod jobs;
pub mod tls;

use std::time::Duration;

use deskgate_api::*;
use futures_util::StreamExt;
use reqwest::{Method, RequestBuilder, Url};
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.detail)]
    Refused(Box<Problem>),
    #[error("{0:?} is not an http:// or https:// address")]
    Address(String),
    #[error("{0}")]
    Trust(String),
    #[error("the token holds characters that no token has")]
    Token,
    #[error("cannot talk to the manager")]
    Http(#[from] reqwest::Error),
    #[error("cannot follow the manager's stream")]
    Stream(#[from] Box<tungstenite::Error>),
}

impl Error {
    /// The HTTP status, if the manager refused.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused(problem) => Some(problem.status),
            _ => None,
        }
    }

    /// The approval that the call has to wait for.
    pub fn approval(&self) -> Option<&str> {
        match self {
            Self::Refused(problem) if problem.status == 409 => problem.approval.as_deref(),
            _ => None,
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    tls: std::sync::Arc<tokio_rustls::rustls::ClientConfig>,
    base: Url,
    token: String,
}

impl Client {
    pub fn new(url: &str, token: &str) -> Result<Self> {
        let base = Url::parse(url.trim()).ok().filter(|base| ["http", "https"].contains(&base.scheme()));
        let base = base.ok_or_else(|| Error::Address(url.to_owned()))?;
        let tls = if base.scheme() == "https" {
            tls::configuration().map_err(Error::Trust)?
        } else {
            tls::trusting_nobody()
        };
        Ok(Self { http: tls::http_client(&tls)?, tls, base, token: token.trim().to_owned() })
    }

    /// The same manager, with another token.
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    pub async fn me(&self) -> Result<Me> {
        json(self.request(Method::GET, &["me"])).await
    }

    /// Needs no token. Show the person its address and code, and then [wait](Self::finish_sign_in).
    pub async fn begin_sign_in(&self) -> Result<DeviceGrant> {
        json(self.request(Method::POST, &["auth", "device"])).await
    }

    /// Gives the token, or the provider's refusal once the code has expired.
    pub async fn finish_sign_in(&self, grant: &DeviceGrant) -> Result<(String, Me)> {
        let (code, mut seconds) =
            (DeviceCode { device_code: grant.device_code.clone() }, grant.interval.max(1));
        loop {
            tokio::time::sleep(Duration::from_secs(seconds.into())).await;
            match json(self.request(Method::POST, &["auth", "token"]).json(&code)).await? {
                SignIn::Pending => {}
                SignIn::SlowDown => seconds += 5,
                SignIn::Done { token, me } => return Ok((token, me)),
            }
        }
    }

    /// Answers once the session is ready.
    pub async fn start_session(&self, new: &NewSession) -> Result<StartedSession> {
        json(self.request(Method::POST, &["sessions"]).json(new)).await
    }

    /// Newest first.
    pub async fn sessions(&self) -> Result<Vec<Session>> {
        json(self.request(Method::GET, &["sessions"])).await
    }

    /// One page, newest first.
    pub async fn search(&self, search: &Search) -> Result<Vec<Session>> {
        json(self.request(Method::GET, &["sessions"]).query(search)).await
    }

    pub async fn session(&self, id: &str) -> Result<Session> {
        json(self.request(Method::GET, &["sessions", id])).await
    }

    /// Answers once the recording is sealed.
    pub async fn end_session(&self, id: &str) -> Result<Session> {
        json(self.request(Method::DELETE, &["sessions", id])).await
    }

    /// Answers once the VM is paused.
    pub async fn freeze(&self, id: &str) -> Result<Session> {
        json(self.request(Method::POST, &["sessions", id, "freeze"])).await
    }

    pub async fn resume(&self, id: &str) -> Result<Session> {
        json(self.request(Method::POST, &["sessions", id, "resume"])).await
    }

    /// Answers once the agent's input has stopped.
    pub async fn take_over(&self, id: &str) -> Result<Session> {
        json(self.request(Method::POST, &["sessions", id, "takeover"])).await
    }

    /// For whoever has taken over, in the screen's own pixels.
    pub async fn drive(&self, id: &str, actions: Vec<Action>) -> Result<Vec<ActionResult>> {
        let batch = ActionBatch { actions, ..Default::default() };
        json(self.request(Method::POST, &["sessions", id, "takeover", "actions"]).json(&batch)).await
    }

    pub async fn hand_back(&self, id: &str, note: String) -> Result<Session> {
        json(self.request(Method::DELETE, &["sessions", id, "takeover"]).json(&HandBack { note })).await
    }

    /// It holds for ten seconds.
    pub async fn announce(&self, approval: Option<String>) -> Result<Viewers> {
        json(self.request(Method::PUT, &["presence"]).json(&Presence { approval })).await
    }

    /// The newest ones, oldest first, each [in brief](Approval::brief). Those that wait parked are left out.
    pub async fn brief_approvals(&self, state: Option<ApprovalState>, limit: u32) -> Result<Vec<Approval>> {
        json(self.request(Method::GET, &["approvals"]).query(&(
            ("state", state),
            ("limit", limit),
            ("brief", true),
            ("parked", false),
        )))
        .await
    }

    /// It waits in the inbox, and the approval's `reason` is the answer.
    pub async fn ask(&self, session: &str, question: &Question) -> Result<Approval> {
        json(self.request(Method::POST, &["sessions", session, "questions"]).json(question)).await
    }

    pub async fn document(&self, session: &str) -> Result<Vec<u8>> {
        bytes(self.request(Method::GET, &["sessions", session, "document"])).await
    }

    /// Gives a page as PNG. Pages count from 1.
    pub async fn document_page(&self, session: &str, page: u32) -> Result<Vec<u8>> {
        bytes(self.request(Method::GET, &["sessions", session, "document", &page.to_string()])).await
    }

    pub async fn resolve(&self, session: &str, finding: &Finding) -> Result<Session> {
        json(self.request(Method::POST, &["sessions", session, "resolution"]).json(finding)).await
    }

    pub async fn report(&self, request: &ReportRequest) -> Result<Report> {
        json(self.request(Method::POST, &["reports"]).json(request)).await
    }

    /// The ZIP file, in pieces.
    pub async fn bundle(
        &self,
        request: &BundleRequest,
    ) -> Result<impl futures_util::Stream<Item = Result<impl AsRef<[u8]> + use<>>> + use<>> {
        let answer = send(self.request(Method::POST, &["bundles"]).json(request)).await?;
        Ok(futures_util::TryStreamExt::err_into(answer.bytes_stream()))
    }

    pub async fn profiles(&self) -> Result<Vec<ProfileState>> {
        json(self.request(Method::GET, &["profiles"])).await
    }

    pub async fn reopen_profile(&self, name: &str) -> Result<ProfileState> {
        json(self.request(Method::POST, &["profiles", name, "reopen"])).await
    }

    /// Newest first.
    pub async fn alerts(&self) -> Result<Vec<Alert>> {
        json(self.request(Method::GET, &["alerts"])).await
    }

    /// With `settle`, once the desktop has come to rest. Also gives what had not.
    pub async fn screenshot_with(
        &self,
        session: &str,
        options: &PictureOptions,
        settle: bool,
    ) -> Result<(Vec<u8>, Option<Unrest>)> {
        let PictureOptions { format, quality, pointer, zoom } = options;
        let zoom = zoom.map(|Rect { x, y, width, height }| format!("{x},{y},{width},{height}"));
        let request = self.request(Method::GET, &["sessions", session, "screenshot"]);
        let answer = send(request.query(&(
            ("format", format),
            ("quality", quality),
            ("pointer", pointer),
            ("zoom", zoom),
            ("settle", settle),
        )))
        .await?;
        let unrest =
            answer.headers().get("deskgate-unsettled").and_then(|unrest| unrest.to_str().ok()?.parse().ok());
        Ok((answer.bytes().await?.into(), unrest))
    }

    /// In the session's format, which is PNG unless it was started with another.
    pub async fn screenshot(&self, session: &str) -> Result<Vec<u8>> {
        bytes(self.request(Method::GET, &["sessions", session, "screenshot"])).await
    }

    pub async fn act(&self, session: &str, actions: Vec<Action>) -> Result<Vec<ActionResult>> {
        self.act_batch(session, &ActionBatch { actions, ..Default::default() }).await
    }

    pub async fn act_batch(&self, session: &str, batch: &ActionBatch) -> Result<Vec<ActionResult>> {
        Ok(self.act_and_look(session, batch).await?.results)
    }

    /// The whole answer, with any screenshot that the batch asks for.
    pub async fn act_and_look(&self, session: &str, batch: &ActionBatch) -> Result<ActionResults> {
        json(self.request(Method::POST, &["sessions", session, "actions"]).json(batch)).await
    }

    pub async fn files(&self, session: &str) -> Result<Files> {
        json(self.request(Method::GET, &["sessions", session, "files"])).await
    }

    /// The file that waits for this approval.
    pub async fn approval_file(&self, id: &str) -> Result<Vec<u8>> {
        bytes(self.request(Method::GET, &["approvals", id, "file"])).await
    }

    pub async fn elements(&self, session: &str) -> Result<Vec<Element>> {
        json(self.request(Method::GET, &["sessions", session, "elements"])).await
    }

    pub async fn outline(&self, session: &str, only_changes: bool) -> Result<String> {
        let request =
            self.request(Method::GET, &["sessions", session, "outline"]).query(&[("changes", only_changes)]);
        json(request).await.map(|Outline { outline }| outline)
    }

    pub async fn procedures(&self, session: &str) -> Result<Vec<ProcedureInfo>> {
        json(self.request(Method::GET, &["sessions", session, "procedures"])).await
    }

    /// Answers once it has begun.
    pub async fn start_procedure(&self, session: &str, call: &ProcedureCall) -> Result<ProcedureRun> {
        json(self.request(Method::POST, &["sessions", session, "procedure"]).json(call)).await
    }

    pub async fn resume_procedure(&self, session: &str, skip: bool) -> Result<ProcedureRun> {
        json(
            self.request(Method::POST, &["sessions", session, "procedure", "resume"])
                .json(&Resumption { skip }),
        )
        .await
    }

    /// Waits until it has stopped, is done, or is held for another approval than `seen`; or for `seconds` (at most 60).
    pub async fn wait_for_procedure(
        &self,
        session: &str,
        seconds: u32,
        seen: Option<&str>,
    ) -> Result<ProcedureRun> {
        json(
            self.request(Method::GET, &["sessions", session, "procedure"])
                .query(&(("wait", seconds), ("seen", seen))),
        )
        .await
    }

    pub async fn put_file(&self, session: &str, name: &str, content: Vec<u8>) -> Result<FileInfo> {
        json(self.request(Method::PUT, &["sessions", session, "files", name]).body(content)).await
    }

    pub async fn get_file(&self, session: &str, name: &str) -> Result<Vec<u8>> {
        bytes(self.request(Method::GET, &["sessions", session, "files", name])).await
    }

    pub async fn events(&self, session: &str) -> Result<Vec<Event>> {
        json(self.request(Method::GET, &["sessions", session, "events"])).await
    }

    pub async fn recording(&self, session: &str) -> Result<Vec<u8>> {
        bytes(self.request(Method::GET, &["sessions", session, "recording"])).await
    }

    /// The text of a key file that opens it, unless it is not encrypted.
    pub async fn recording_key(&self, session: &str) -> Result<Option<String>> {
        Ok(json::<RecordingKey>(self.request(Method::GET, &["sessions", session, "recording", "key"]))
            .await?
            .key)
    }

    pub async fn recording_timestamp(&self, session: &str) -> Result<Option<Vec<u8>>> {
        match bytes(self.request(Method::GET, &["sessions", session, "recording", "timestamp"])).await {
            Err(error) if error.status() == Some(404) => Ok(None),
            found => found.map(Some),
        }
    }

    /// `at` is the moment of a PNG, such as `1:30` or `frame:12`.
    pub async fn export(&self, session: &str, format: ExportFormat, at: Option<&str>) -> Result<Vec<u8>> {
        bytes(
            self.request(Method::GET, &["sessions", session, "export", format.as_str()]).query(&[("at", at)]),
        )
        .await
    }

    pub async fn ledger(&self, session: &str) -> Result<Vec<LedgerEntry>> {
        json(self.request(Method::GET, &["sessions", session, "ledger"])).await
    }

    pub async fn place_legal_hold(&self, session: &str, reason: String) -> Result<Session> {
        json(self.request(Method::PUT, &["sessions", session, "legal-hold"]).json(&Reason { reason })).await
    }

    pub async fn release_legal_hold(&self, session: &str) -> Result<Session> {
        json(self.request(Method::DELETE, &["sessions", session, "legal-hold"])).await
    }

    pub async fn delete_recording(&self, session: &str, reason: String) -> Result<Session> {
        json(self.request(Method::DELETE, &["sessions", session, "recording"]).json(&Reason { reason })).await
    }

    /// Oldest first.
    pub async fn approvals(&self, state: Option<ApprovalState>) -> Result<Vec<Approval>> {
        let query: Vec<_> = state.iter().map(|state| ("state", state.as_str())).collect();
        json(self.request(Method::GET, &["approvals"]).query(&query)).await
    }

    /// Waits briefly if the evidence is still being gathered.
    pub async fn approval(&self, id: &str) -> Result<Approval> {
        json(self.request(Method::GET, &["approvals", id])).await
    }

    /// Waits until the approval [is settled](Approval::is_settled), or for `seconds` (at most 60).
    pub async fn wait_for_approval(&self, id: &str, seconds: u32) -> Result<Approval> {
        json(self.request(Method::GET, &["approvals", id]).query(&[("wait", seconds)])).await
    }

    /// Gives a PNG.
    pub async fn approval_screenshot(&self, id: &str, moment: Moment) -> Result<Vec<u8>> {
        bytes(self.request(Method::GET, &["approvals", id, "screenshots", moment.as_str()])).await
    }

    /// Answers once the decision has taken effect.
    pub async fn decide(&self, id: &str, decision: &Decision) -> Result<Approval> {
        json(self.request(Method::POST, &["approvals", id, "decision"]).json(decision)).await
    }

    /// A session's screen. Each message is for `deskgate_recordings::apply_update`.
    pub async fn live_screen(&self, session: &str) -> Result<Messages> {
        self.stream(&["sessions", session, "live"], "").await
    }

    /// The same with its events, and with each side divided by `shrink`. Read it with [`Messages::next_live`].
    pub async fn watch(&self, session: &str, shrink: u32) -> Result<Messages> {
        self.stream(&["sessions", session, "live"], &format!("?events=true&shrink={shrink}")).await
    }

    /// A message at once, and another whenever a session or an approval has changed.
    pub async fn changes(&self) -> Result<Messages> {
        self.stream(&["changes"], "").await
    }

    fn url(&self, segments: &[&str]) -> Url {
        // These would drop out of the path and name another route. With a slash the manager refuses them.
        let segments = segments
            .iter()
            .map(|part| format!("{part}{}", if ["", ".", ".."].contains(part) { "/" } else { "" }));
        let mut url = self.base.clone();
        url.path_segments_mut()
            .expect("http addresses have a path")
            .pop_if_empty()
            .push("v1")
            .extend(segments);
        url
    }

    fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        self.http.request(method, self.url(segments)).bearer_auth(&self.token)
    }

    async fn stream(&self, segments: &[&str], query: &str) -> Result<Messages> {
        let address = self.url(segments).as_str().replacen("http", "ws", 1) + query;
        let mut request = address.into_client_request().map_err(Box::new)?;
        let bearer = format!("Bearer {}", self.token).parse().map_err(|_| Error::Token)?;
        request.headers_mut().insert("authorization", bearer);
        let connector = Some(tokio_tungstenite::Connector::Rustls(self.tls.clone()));
        match tokio_tungstenite::connect_async_tls_with_config(request, None, true, connector).await {
            Ok((socket, _)) => Ok(Messages { socket, patience: Duration::MAX }),
            Err(tungstenite::Error::Http(answer)) => {
                Err(refusal(answer.status(), answer.body().as_deref().unwrap_or_default()))
            }
            Err(error) => Err(Box::new(error).into()),
        }
    }
}

pub enum Live {
    /// For `deskgate_recordings::apply_update`.
    Screen(Vec<u8>),
    /// The latest ones, oldest first.
    Events(Vec<Glimpse>),
}

pub struct Messages {
    socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    patience: Duration,
}

impl Messages {
    /// Takes the stream for closed after this much silence. A manager pings every two seconds.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// `None` once the manager has closed the stream.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(self.message().await?.map(|message| message.into_data().into()))
    }

    pub async fn next_live(&mut self) -> Result<Option<Live>> {
        Ok(self.message().await?.map(|message| match message {
            Message::Text(json) => Live::Events(serde_json::from_str(&json).unwrap_or_default()),
            other => Live::Screen(other.into_data().into()),
        }))
    }

    async fn message(&mut self) -> Result<Option<Message>> {
        loop {
            match tokio::time::timeout(self.patience, self.socket.next())
                .await
                .unwrap_or(None)
                .transpose()
                .map_err(Box::new)?
            {
                None | Some(Message::Close(_)) => return Ok(None),
                Some(Message::Ping(_) | Message::Pong(_)) => {}
                message => return Ok(message),
            }
        }
    }
}

fn refusal(status: reqwest::StatusCode, body: &[u8]) -> Error {
    Error::Refused(serde_json::from_slice(body).unwrap_or_else(|_| {
        Box::new(Problem {
            status: status.as_u16(),
            title: status.to_string(),
            detail: format!("the server answered {status}, and not as a deskgate manager does"),
            ..Problem::default()
        })
    }))
}

async fn send(request: RequestBuilder) -> Result<reqwest::Response> {
    let answer = request.send().await?;
    if answer.status().is_success() {
        Ok(answer)
    } else {
        Err(refusal(answer.status(), &answer.bytes().await?))
    }
}

async fn json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    Ok(send(request).await?.json().await?)
}

async fn bytes(request: RequestBuilder) -> Result<Vec<u8>> {
    Ok(send(request).await?.bytes().await?.into())
}
