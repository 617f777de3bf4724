//! The parts of requests and answers that axum has no type for.

use std::marker::PhantomData;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use deskgate_api::{Format, as_meant, plain_schema};
use encoding_rs::{Encoding, UTF_8};
use mime::{APPLICATION_JSON, APPLICATION_OCTET_STREAM};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::Problem;
use super::calls::{Call, SMALL_BODY_BYTES};
use super::queues::{self, PARSING};

/// [`super::intake`] has read the body already, within its route's limit.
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
        parse(request, |bytes| serde_json::from_slice(bytes)).await.map(Self)
    }
}

/// A JSON body that a model may have written, taken as it was meant.
pub struct AgentBody<T>(pub T);

impl<S: Sync, T: DeserializeOwned + JsonSchema + Send + 'static> FromRequest<S> for AgentBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        // Making the schema takes longer than reading a body that needs no mending.
        let read = |bytes: &[u8]| {
            serde_json::from_slice(bytes).or_else(|_| {
                serde_json::from_value(as_meant(serde_json::from_slice(bytes)?, &plain_schema::<T>()))
            })
        };
        parse(request, read).await.map(Self)
    }
}

async fn parse<T: Send + 'static>(
    request: Request,
    read: fn(&[u8]) -> serde_json::Result<T>,
) -> Result<T, Problem> {
    let (call, bytes) = (request.extensions().get::<Call>().cloned(), bytes_of(request.into_body()).await?);
    let call = call.filter(|_| bytes.len() > SMALL_BODY_BYTES);
    let start = match Encoding::for_bom(&bytes) {
        Some((encoding, length)) if encoding == UTF_8 => length,
        _ => 0,
    };
    let parse = move || read(&bytes[start..]);
    let parsed = match call {
        Some(call) => queues::compute(&PARSING, &call, parse).await?,
        None => parse(),
    };
    parsed.map_err(|error| {
        Problem::new(
            if error.is_data() { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::BAD_REQUEST },
            format!("the body: {error}"),
        )
    })
}

/// A body as it is. axum's `Bytes` would apply a limit of its own.
pub struct RawBody(pub Bytes);

impl<S: Sync> FromRequest<S> for RawBody {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        bytes_of(request.into_body()).await.map(Self)
    }
}

pub struct IdempotencyKey(pub Option<String>);

impl<S: Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let key = parts
            .headers
            .get("idempotency-key")
            .map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
        check_text("Idempotency-Key", key.as_deref().unwrap_or_default(), 200)?;
        Ok(Self(key))
    }
}

pub struct Created<T>(pub T);

impl<T: serde::Serialize> IntoResponse for Created<T> {
    fn into_response(self) -> Response {
        (StatusCode::CREATED, Json(self.0)).into_response()
    }
}

pub struct Download(pub Body);

impl Download {
    pub fn of_file(file: std::fs::File) -> Self {
        Self(Body::from_stream(tokio_util::io::ReaderStream::with_capacity(
            tokio::fs::File::from(file),
            1 << 16,
        )))
    }
}

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        let headers = [
            (header::CONTENT_TYPE, APPLICATION_OCTET_STREAM.to_string()),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        ];
        (headers, self.0).into_response()
    }
}

/// The JSON of a `T` that may be too large for memory, and its length.
pub struct JsonFile<T>(pub Body, pub u64, pub PhantomData<T>);

impl<T> IntoResponse for JsonFile<T> {
    fn into_response(self) -> Response {
        let headers = [
            (header::CONTENT_TYPE, APPLICATION_JSON.to_string()),
            (header::CONTENT_LENGTH, self.1.to_string()),
        ];
        (headers, self.0).into_response()
    }
}

pub struct Image(pub Format, pub Vec<u8>);

impl IntoResponse for Image {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, self.0.media_type())], self.1).into_response()
    }
}

pub struct WithHeaders<T>(HeaderMap, T);

impl<T> WithHeaders<T> {
    /// A header without a value is left out.
    pub fn new<const N: usize>(headers: [(&'static str, Option<String>); N], body: T) -> Self {
        let header = |(name, value): (_, Option<String>)| {
            Some((header::HeaderName::from_static(name), HeaderValue::try_from(value?).ok()?))
        };
        Self(headers.into_iter().filter_map(header).collect(), body)
    }
}

impl<T: IntoResponse> IntoResponse for WithHeaders<T> {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
