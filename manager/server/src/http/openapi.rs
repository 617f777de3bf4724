//! What `aide` needs to know to describe the routes from the types in their handlers' signatures.

use aide::generate::{GenContext, in_context};
use aide::openapi::{
    MediaType, OpenApi, Operation, ReferenceOr, RequestBody, Response, SchemaObject, SecurityScheme,
    StatusCode,
};
use aide::operation::{ParamLocation, add_parameters, parameters_from_schema, set_body};
use aide::transform::{TransformOpenApi, TransformOperation};
use aide::{OperationInput, OperationOutput};
use axum::Json;
use deskgate_api::{ExportFormat, Moment, Vendor};
use mime::{APPLICATION_JSON, APPLICATION_OCTET_STREAM, IMAGE_JPEG, IMAGE_PNG};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, json_schema};

use super::access::Caller;
use super::bodies::{
    AgentBody, Created, Download, IdempotencyKey, Image, JsonBody, JsonFile, RawBody, WithHeaders,
};
use super::calls::Call;
use super::problem::{self, Problem};

const TOKEN_SCHEME: &str = "token";

/// Call this before adding routes: OpenAPI 3.1 has a later draft of JSON Schema than `aide` assumes.
pub fn new_document() -> OpenApi {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    in_context(|context| context.schema = settings.into_generator());
    let (mut document, scheme) = (OpenApi::default(), "bearer".to_owned());
    let token =
        SecurityScheme::Http { scheme, bearer_format: None, description: None, extensions: [].into() };
    let described = TransformOpenApi::new(&mut document).title("deskgate").version(env!("CARGO_PKG_VERSION"));
    let _ = described.security_scheme(TOKEN_SCHEME, token);
    document
}

/// Every name that a route's path may have. `aide` finds none in the tuples that the handlers take.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct PathParameters {
    id: String,
    name: String,
    page: u8,
    number: u16,
    moment: Moment,
    vendor: Vendor,
    format: ExportFormat,
}

/// Adds what no signature shows: the names in the path, and the errors of the layers in front of the handler.
pub fn describe<'a>(mut operation: TransformOperation<'a>, path: &str) -> TransformOperation<'a> {
    let known = in_context(|context| {
        let schema = PathParameters::json_schema(&mut context.schema);
        parameters_from_schema(context, schema, ParamLocation::Path)
    });
    let own = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).map(|name| {
        let parameter = known.iter().find(|parameter| parameter.parameter_data_ref().name == name);
        ReferenceOr::Item(parameter.expect("`PathParameters` has every name").clone())
    });
    operation.inner_mut().parameters.splice(..0, own);
    operation.response_range::<4, Problem>().response_range::<5, Problem>()
}

fn content<C: FromIterator<(String, MediaType)>>(media_types: &[impl ToString], json_schema: Schema) -> C {
    let schema = Some(SchemaObject { json_schema, example: None, external_docs: None });
    let media = MediaType { schema, ..MediaType::default() };
    media_types.iter().map(|name| (name.to_string(), media.clone())).collect()
}

fn binary() -> Schema {
    json_schema!({"type": "string", "format": "binary"})
}

impl OperationInput for Call {}

impl OperationInput for Caller {
    fn operation_input(_: &mut GenContext, operation: &mut Operation) {
        operation.security.push([(TOKEN_SCHEME.to_owned(), Vec::new())].into());
    }
}

impl OperationInput for IdempotencyKey {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let schema = json_schema!({"properties": {"Idempotency-Key": {"type": "string", "maxLength": 200}}});
        let parameters = parameters_from_schema(context, schema, ParamLocation::Header);
        add_parameters(context, operation, parameters);
    }
}

impl<T: JsonSchema> OperationInput for JsonBody<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Json::<T>::operation_input(context, operation);
    }
}

impl<T: JsonSchema> OperationInput for AgentBody<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Json::<T>::operation_input(context, operation);
    }
}

impl OperationInput for RawBody {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let content = content(&[APPLICATION_OCTET_STREAM], binary());
        set_body(context, operation, RequestBody { content, ..RequestBody::default() });
    }
}

type Responses = Vec<(Option<StatusCode>, Response)>;

fn response(status: u16, description: &str, media_types: &[mime::Mime], schema: Schema) -> Responses {
    let (description, content) = (description.to_owned(), content(media_types, schema));
    vec![(Some(StatusCode::Code(status)), Response { description, content, ..Response::default() })]
}

macro_rules! outputs {
    ($([$($generics:tt)*] $output:ty: |$context:pat_param, $operation:pat_param| $responses:expr;)*) => {
        $(impl<$($generics)*> OperationOutput for $output {
            type Inner = Self;

            fn inferred_responses($context: &mut GenContext, $operation: &mut Operation) -> Responses {
                $responses
            }
        })*
    };
}

outputs! {
    [] Download: |_, _| response(200, "The file", &[APPLICATION_OCTET_STREAM], binary());
    [] Image: |_, _| response(200, "The picture", &[IMAGE_PNG, IMAGE_JPEG], binary());
    [T: JsonSchema] Created<T>: |context, _|
        response(201, "Created", &[APPLICATION_JSON], context.schema.subschema_for::<T>());
    [T: JsonSchema] JsonFile<T>: |context, operation| Json::<T>::inferred_responses(context, operation);
    [T: OperationOutput] WithHeaders<T>: |context, operation| T::inferred_responses(context, operation);
}

impl OperationOutput for Problem {
    type Inner = Self;

    fn operation_response(context: &mut GenContext, _: &mut Operation) -> Option<Response> {
        let schema = context.schema.subschema_for::<deskgate_api::Problem>();
        let content = content(&[problem::CONTENT_TYPE], schema);
        Some(Response { description: "The cause is in `detail`".into(), content, ..Response::default() })
    }
}
