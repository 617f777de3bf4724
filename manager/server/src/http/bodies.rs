//! The parts of requests and answers that axum has no type for.

use std::marker::PhantomData;

use axum::Json;
use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use deskgate_api::Format;

use super::Problem;
use super::problem::check_text;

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

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        let headers =
            [(header::CONTENT_TYPE, "application/octet-stream"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
        (headers, self.0).into_response()
    }
}

/// The JSON of a `T` that may be too large for memory, and its length.
pub struct JsonFile<T>(pub Body, pub u64, pub PhantomData<T>);

impl<T> IntoResponse for JsonFile<T> {
    fn into_response(self) -> Response {
        let headers =
            [(header::CONTENT_TYPE, "application/json".into()), (header::CONTENT_LENGTH, self.1.to_string())];
        (headers, self.0).into_response()
    }
}

pub struct Image(pub Format, pub Vec<u8>);

impl IntoResponse for Image {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, self.0.media_type())], self.1).into_response()
    }
}

/// The headers that have a value.
pub fn headers<const N: usize>(all: [(&'static str, Option<String>); N]) -> HeaderMap {
    let header = |(name, value): (_, Option<String>)| {
        Some((header::HeaderName::from_static(name), HeaderValue::try_from(value?).ok()?))
    };
    all.into_iter().filter_map(header).collect()
}
