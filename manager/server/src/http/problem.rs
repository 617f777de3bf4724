//! Errors as `application/problem+json`, and the parsing of JSON bodies.

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use deskgate_desktop::HelperError;
use deskgate_gate::files::FileRefusal;
use deskgate_gate::inbox::Refusal;
use serde::de::DeserializeOwned;

use super::calls::Call;
use super::intake::SMALL_BODY_BYTES;
use super::queues::{self, PARSING};

const CONTENT_TYPE: &str = "application/problem+json";
const MAX_PLAIN_ERROR_BYTES: usize = 1 << 20;
const RETRY_AFTER_SECONDS: u64 = 5;
const MAX_DETAIL_CHARACTERS: usize = 2000;

#[derive(Clone, Debug)]
pub struct Problem {
    status: StatusCode,
    detail: String,
    approval: Option<String>,
    session: Option<String>,
    retry_after_seconds: Option<u64>,
}

macro_rules! constructors {
    ($($name:ident = $status:ident,)*) => {
        $(pub fn $name(detail: impl ToString) -> Self {
            Self::new(StatusCode::$status, detail)
        })*
    };
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self {
            status,
            detail: detail.to_string().chars().take(MAX_DETAIL_CHARACTERS).collect(),
            approval: None,
            session: None,
            retry_after_seconds: None,
        }
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }

    pub fn unavailable(detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail).retry_after(RETRY_AFTER_SECONDS)
    }

    pub fn retry_after(self, seconds: u64) -> Self {
        Self { retry_after_seconds: Some(seconds), ..self }
    }

    pub fn waiting(what: &str, approval: String) -> Self {
        Self::conflict(format!("{what} is waiting for approval {approval}")).about(approval)
    }

    pub fn about(self, approval: String) -> Self {
        Self { approval: Some(approval), ..self }
    }

    pub fn naming(self, session: String) -> Self {
        Self { session: Some(session), ..self }
    }

    constructors! {
        forbidden = FORBIDDEN,
        not_found = NOT_FOUND,
        conflict = CONFLICT,
        gone = GONE,
        too_large = PAYLOAD_TOO_LARGE,
        invalid = UNPROCESSABLE_ENTITY,
        bad_gateway = BAD_GATEWAY,
        too_many = TOO_MANY_REQUESTS,
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let title = self.status.canonical_reason().unwrap_or_default().to_owned();
        let body = axum::Json(deskgate_api::Problem {
            status: self.status.as_u16(),
            title,
            detail: self.detail,
            approval: self.approval,
            session: self.session,
        });
        let mut response = (self.status, [(header::CONTENT_TYPE, CONTENT_TYPE)], body).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
            .headers_mut()
            .extend(self.retry_after_seconds.map(|seconds| (header::RETRY_AFTER, seconds.into())));
        response
    }
}

/// axum's own refusals are plain text.
pub async fn from_plain_error(response: Response) -> Response {
    let status = response.status();
    if !status.is_client_error()
        || response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == CONTENT_TYPE)
    {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), MAX_PLAIN_ERROR_BYTES).await.unwrap_or_default();
    Problem::new(status, String::from_utf8_lossy(&text)).into_response()
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        tracing::error!("{error:#}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }
}

impl From<deskgate_store::Error> for Problem {
    fn from(error: deskgate_store::Error) -> Self {
        match error {
            deskgate_store::Error::KeyTaken(ref session) => Self::conflict(&error).naming(session.clone()),
            deskgate_store::Error::BadSearch(_) => Self::invalid(error),
            _ => anyhow::Error::msg(error.to_string()).into(),
        }
    }
}

impl From<HelperError> for Problem {
    fn from(error: HelperError) -> Self {
        match error {
            HelperError::NotFound => Self::not_found(error),
            HelperError::TooLarge(_) => Self::too_large(error),
            _ => Self::bad_gateway(error),
        }
    }
}

impl From<FileRefusal> for Problem {
    fn from(refusal: FileRefusal) -> Self {
        match refusal {
            FileRefusal::NotAllowed => Self::forbidden(refusal),
            FileRefusal::BadName => Self::invalid(refusal),
            FileRefusal::TooLarge(_) | FileRefusal::TooMany(_) => Self::too_large(refusal),
        }
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        if matches!(refusal, Refusal::OwnSession | Refusal::OwnInput) {
            Self::forbidden(refusal)
        } else {
            Self::conflict(refusal)
        }
    }
}

/// [`super::intake`] has read it already, within its route's limit.
pub async fn bytes_of(body: Body) -> Result<Bytes, Problem> {
    Ok(axum::body::to_bytes(body, usize::MAX).await.map_err(anyhow::Error::from)?)
}

pub fn check_text(name: &str, text: &str, limit: usize) -> Result<(), Problem> {
    if text.chars().count() > limit || text.contains('\0') {
        return Err(Problem::invalid(format!("`{name}` is limited to {limit} characters, none of them NUL")));
    }
    Ok(())
}

/// A JSON body, whatever its declared type, with or without a byte-order mark.
pub struct JsonBody<T>(pub T);

impl<S: Sync, T: DeserializeOwned + Send + 'static> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let (call, bytes) =
            (request.extensions().get::<Call>().cloned(), bytes_of(request.into_body()).await?);
        let call = call.filter(|_| bytes.len() > SMALL_BODY_BYTES);
        let parse =
            move || serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
        let parsed = match call {
            Some(call) => queues::compute(&PARSING, &call, parse).await?,
            None => parse(),
        };
        parsed.map(Self).map_err(|error| {
            Problem::new(
                if error.is_data() { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::BAD_REQUEST },
                format!("the body: {error}"),
            )
        })
    }
}
