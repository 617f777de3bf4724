//! The tools' arguments. Their comments are what the model reads.

use deskgate_api::{Action, Button, Point, Rect, ScreenshotSettings};
use schemars::JsonSchema;
use serde::Deserialize;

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
        pub x: i32,
        pub y: i32,
        pub button: Option<Button>,
        /// 2 for a double click, 3 for a triple one.
        pub count: Option<u8>,
        /// Held during the click, such as `ctrl` or `shift`.
        #[serde(default)]
        pub modifiers: Vec<String>,
    }
    Type {
        /// Any Unicode text. A newline presses Enter and a tab presses Tab.
        pub text: String,
    }
    Key {
        /// One key or chord, such as `Enter`, `F5` or `ctrl+s`.
        pub keys: String,
    }
    Scroll {
        pub x: i32,
        pub y: i32,
        /// Wheel clicks to the right; negative is left.
        #[serde(default)]
        pub dx: i32,
        /// Wheel clicks down; negative is up.
        #[serde(default)]
        pub dy: i32,
    }
    Drag {
        /// Two or more points. The button goes down at the first and up at the last.
        pub path: Vec<Point>,
    }
    Act {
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
        pub name: String,
        /// The content, if it is text.
        pub text: Option<String>,
        /// The content otherwise.
        pub base64: Option<String>,
    }
    GetFile {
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
    pub profile: String,
    pub task: String,
    /// A business key, such as a delivery note's number, which cannot be used twice.
    pub key: Option<String>,
    #[serde(default)]
    pub screenshots: ScreenshotSettings,
    /// Names and values to find the session by.
    #[serde(default)]
    pub labels: std::collections::BTreeMap<String, String>,
}
