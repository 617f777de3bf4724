//! Errors as `application/problem+json`.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

pub const CONTENT_TYPE: &str = "application/problem+json";
const MAX_PLAIN_ERROR_BYTES: usize = 1 << 20;
const RETRY_AFTER_SECONDS: u64 = 5;
const MAX_DETAIL_CHARACTERS: usize = 2000;

#[derive(Clone, Debug)]
pub struct Problem {
    status: StatusCode,
    detail: String,
    approval: Option<String>,
    session: Option<String>,
    job: Option<String>,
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
            job: None,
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

    pub fn naming_job(self, job: String) -> Self {
        Self { job: Some(job), ..self }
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
            job: self.job,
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

/// Turns axum's own refusals, which are plain text, into problems.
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
