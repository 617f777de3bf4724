//! The router and its OpenAPI document, built together. An operation is described by the types in
//! its handler's signature, so the two cannot drift apart.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, Query, WebSocketUpgrade};
use axum::handler::Handler;
use axum::http::{HeaderMap, Method};
use axum::response::Response;
use axum::routing::on;
use axum::{Json, Router};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::access::Caller;
use super::bodies::{Created, Download, IdempotencyKey, Image, JsonFile};
use super::calls::Call;
use super::problem::JsonBody;
use super::{Problem, Shared};
use crate::manager::Manager;

pub struct Routes {
    router: Router<Arc<Manager>>,
    paths: Value,
    schemas: SchemaGenerator,
}

impl Default for Routes {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        Self { router: Router::new(), paths: json!({}), schemas: settings.into_generator() }
    }
}

impl Routes {
    pub fn add<H, T: 'static, Parts>(
        mut self,
        method: Method,
        path: impl AsRef<str>,
        handler: H,
        summary: &str,
    ) -> Self
    where
        H: Handler<T, Arc<Manager>> + Signature<Parts>,
    {
        let path = path.as_ref();
        let id: Vec<_> = std::any::type_name::<H>().split("::").skip(2).collect();
        let fields = json!({"operationId": id.join("_"), "summary": summary, "parameters": []});
        let mut operation = Operation { path, fields, schemas: &mut self.schemas };
        H::describe(&mut operation);
        if path.starts_with(super::access::OPEN_ROUTES) {
            operation.fields["security"] = json!([]);
        }
        for class in ["4XX", "5XX"] {
            let problem = operation.schemas.subschema_for::<deskgate_api::Problem>();
            operation.answers(
                class,
                "The cause is in `detail`",
                json!({"application/problem+json": {"schema": problem}}),
            );
        }
        self.paths[path][method.as_str().to_lowercase()] = operation.fields;
        self.router = self.router.route(path, on(method.try_into().expect("a usual method"), handler));
        self
    }

    pub fn finish(mut self) -> (Router<Arc<Manager>>, Value) {
        let document = json!({
            "openapi": "3.1.0",
            "info": {"title": "deskgate", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.take_definitions(true),
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        });
        (self.router, document)
    }
}

pub struct Operation<'a> {
    path: &'a str,
    fields: Value,
    schemas: &'a mut SchemaGenerator,
}

impl Operation<'_> {
    fn takes(&mut self, place: &str, name: &str, schema: Value) {
        let parameter = json!({"in": place, "name": name, "required": place == "path", "schema": schema});
        self.fields["parameters"].as_array_mut().expect("it starts as a list").push(parameter);
    }

    fn answers(&mut self, status: &str, description: &str, content: Value) {
        self.fields["responses"][status] = json!({"description": description, "content": content});
    }

    fn json<T: JsonSchema>(&mut self) -> Value {
        json!({"application/json": {"schema": self.schemas.subschema_for::<T>()}})
    }
}

fn bytes(media_types: &[&str]) -> Value {
    media_types
        .iter()
        .map(|kind| (*kind, json!({"schema": {"type": "string", "format": "binary"}})))
        .collect()
}

/// A handler's argument or result.
pub trait Part {
    fn describe(_: &mut Operation) {}
}

impl Part for Shared {}
impl Part for Caller {}
impl Part for Call {}
impl Part for axum::http::Uri {}
/// Only a WebSocket's handshake is answered with this, and its argument says so.
impl Part for Response {}

macro_rules! parts {
    ($([$($generics:tt)*] $part:ty: $operation:ident => $describe:expr;)*) => {
        $(impl<$($generics)*> Part for $part {
            fn describe($operation: &mut Operation) {
                $describe
            }
        })*
    };
}

parts! {
    [T: Part] Result<T, Problem>: operation => T::describe(operation);
    [T: Part] (HeaderMap, T): operation => T::describe(operation);
    [] IdempotencyKey: operation => operation.takes("header", "Idempotency-Key", json!({"type": "string", "maxLength": 200}));
    [] WebSocketUpgrade: operation => operation.answers("101", "A WebSocket", json!({}));
    [] Download: operation => operation.answers("200", "The file", bytes(&["application/octet-stream"]));
    [] Image: operation => operation.answers("200", "The picture", bytes(&["image/png", "image/jpeg"]));
    [] Body: operation => operation.fields["requestBody"] = json!({"content": bytes(&["application/octet-stream"])});
    [T: JsonSchema] JsonBody<T>: operation =>
        operation.fields["requestBody"] = json!({"required": true, "content": operation.json::<T>()});
    [T: JsonSchema] Json<T>: operation => {
        let content = operation.json::<T>();
        operation.answers("200", "Done", content)
    };
    [T: JsonSchema] JsonFile<T>: operation => Json::<T>::describe(operation);
    [T: JsonSchema] Created<T>: operation => {
        let content = operation.json::<T>();
        operation.answers("201", "Created", content)
    };
}

impl<T: JsonSchema> Part for Path<T> {
    fn describe(operation: &mut Operation) {
        let schema = T::json_schema(operation.schemas).to_value();
        let names = operation.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        for (index, name) in names.enumerate() {
            operation.takes("path", name, schema["prefixItems"].get(index).unwrap_or(&schema).clone());
        }
    }
}

impl<T: JsonSchema> Part for Query<T> {
    fn describe(operation: &mut Operation) {
        let schema = T::json_schema(operation.schemas).to_value();
        for (name, mut schema) in schema["properties"].as_object().cloned().unwrap_or_default() {
            // A parameter is left out, never null.
            if let Some(kind) = schema["type"].get(0).cloned() {
                schema["type"] = kind;
            }
            operation.takes("query", &name, schema["anyOf"].get(0).unwrap_or(&schema).clone());
        }
    }
}

pub trait Signature<Parts> {
    fn describe(operation: &mut Operation);
}

macro_rules! signatures {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<H, R, $first: Part, $($rest: Part),*> Signature<($first, $($rest),*)> for H
        where
            H: Fn($first, $($rest),*) -> R,
            R: Future<Output: Part>,
        {
            fn describe(operation: &mut Operation) {
                $first::describe(operation);
                $($rest::describe(operation);)*
                R::Output::describe(operation);
            }
        }
        signatures!($($rest)*);
    };
}

signatures!(A B C D E F G);
