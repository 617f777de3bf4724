//! The tools' arguments. Their comments are what the model reads.

use std::borrow::Cow;

use deskgate_api::{
    Action, Button, Point, Rect, ScreenshotSettings, Selector, Values, as_meant, plain_schema,
};
use rmcp::ErrorData;
use rmcp::handler::server::common::FromContextPart;
use rmcp::handler::server::tool::ToolCallContext;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Stands in for rmcp's type, which `#[tool]` finds by this name. It lists a schema that strict clients
/// load, and takes the arguments as they were meant.
pub struct Parameters<T>(pub T);

impl<T: JsonSchema> JsonSchema for Parameters<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        plain_schema::<T>().try_into().unwrap_or_default()
    }
}

impl<S, T: JsonSchema + DeserializeOwned> FromContextPart<ToolCallContext<'_, S>> for Parameters<T> {
    fn from_context_part(context: &mut ToolCallContext<S>) -> Result<Self, ErrorData> {
        let given = as_meant(context.arguments.take().unwrap_or_default().into(), &plain_schema::<T>());
        let mistake =
            |error| ErrorData::invalid_params(format!("failed to deserialize parameters: {error}"), None);
        serde_json::from_value(given).map(Self).map_err(mistake)
    }
}

macro_rules! for_a_session {
    ($($name:ident { $($fields:tt)* })*) => {
        $(#[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// The session's id. Leave it out if you have only one.
            pub session: Option<String>,
            $($fields)*
        })*
    };
}

for_a_session! {
    Session {}
    Screenshot {
        /// Shows this part alone, enlarged. Coordinates still refer to the whole screenshot.
        pub zoom: Option<Rect>,
        /// Draws the mouse pointer in.
        pub pointer: Option<bool>,
    }
    Click {
        /// Pixels from the screenshot's left edge.
        pub x: Option<i32>,
        /// Pixels from its top.
        pub y: Option<i32>,
        /// A control by name, in place of x and y.
        pub target: Option<Selector>,
        /// The left one, unless given.
        pub button: Option<Button>,
        /// 2 for a double click, 3 for a triple one.
        pub count: Option<u8>,
        /// Held during the click, such as `ctrl` or `shift`.
        #[serde(default)]
        pub modifiers: Vec<String>,
    }
    Set {
        /// The field, cell, choice or check box.
        pub target: Selector,
        /// For a check box, `checked` or `unchecked`.
        pub value: String,
        /// Leaves the field by Tab afterwards, so that the application takes the value.
        #[serde(default)]
        pub leave: bool,
    }
    Read {
        /// The control.
        pub target: Selector,
    }
    WaitFor {
        /// The control.
        pub target: Selector,
        /// What it must read.
        pub value: Option<String>,
    }
    RunProcedure {
        /// One that list_procedures gives.
        pub name: String,
        /// A text for each of its values. Put those of the document's lines into `lines`, a list of objects.
        #[serde(default)]
        pub values: Values,
    }
    ResumeProcedure {
        /// Goes on after the step at which it stopped, since you have done that.
        #[serde(default)]
        pub skip: bool,
    }
    Type {
        /// Any Unicode text. A newline presses Enter and a tab presses Tab.
        pub text: String,
    }
    Key {
        /// A key or a chord, such as `F5` or `ctrl+s`, or several in a row, such as `Down Down Enter`.
        pub keys: String,
    }
    Scroll {
        /// Pixels from the screenshot's left edge.
        pub x: Option<i32>,
        /// Pixels from its top.
        pub y: Option<i32>,
        /// A control by name, in place of x and y.
        pub target: Option<Selector>,
        /// Wheel clicks to the right; negative is left.
        #[serde(default)]
        pub dx: i32,
        /// Wheel clicks down; negative is up.
        #[serde(default)]
        pub dy: i32,
    }
    Drag {
        /// Two or more points. The button goes down at the first and up at the last.
        #[serde(default)]
        pub path: Vec<Point>,
        /// The control to drag, in place of a path.
        pub target: Option<Selector>,
        /// The control to drop it on.
        pub to: Option<Box<Selector>>,
    }
    Act {
        /// Each has a `type`, whose description lists the arguments that go with it.
        pub actions: Vec<Action>,
        /// Shown to the reviewer if a step is held.
        pub note: Option<String>,
    }
    Ask {
        /// Your question, or why a person has to finish the task.
        pub text: String,
        /// Asks the person to take the desktop over.
        #[serde(default)]
        pub hand_over: bool,
    }
    PutFile {
        /// The file's name, without a folder.
        pub name: String,
        /// The content, if it is text.
        pub text: Option<String>,
        /// The content otherwise.
        pub base64: Option<String>,
    }
    GetFile {
        /// The file's name, without a folder.
        pub name: String,
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// The id that the held step gave.
    pub approval: String,
    /// At most 45, which is also the default.
    pub seconds: Option<u32>,
}

/// What its work is checked against is not for a model to give.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// The name of the profile, which decides the application and its rules.
    pub profile: String,
    /// What is to be done, for the reviewer to read.
    pub task: String,
    /// A business key, such as a delivery note's number, which cannot be used twice.
    pub key: Option<String>,
    /// The size and format of the session's screenshots.
    #[serde(default)]
    pub screenshots: ScreenshotSettings,
    /// Names and values to find the session by, such as {"supplier": "Acme"}.
    #[serde(default)]
    pub labels: std::collections::BTreeMap<String, String>,
}
