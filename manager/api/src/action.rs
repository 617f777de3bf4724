//! What an agent can do.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Picture, PictureOptions, Point, named_enum, visible};

named_enum! {
    #[derive(Default)]
    Button {
        #[default]
        Left = "left",
        Middle = "middle",
        Right = "right",
        Back = "back",
        Forward = "forward",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    Click {
        x: i32,
        y: i32,
        #[serde(default)]
        button: Button,
        #[serde(default = "one")]
        #[schemars(range(min = 1, max = 3))]
        count: u8,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        modifiers: Vec<String>,
    },
    Move {
        x: i32,
        y: i32,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        modifiers: Vec<String>,
    },
    MouseDown(ButtonChange),
    MouseUp(ButtonChange),
    Drag {
        #[schemars(length(min = 2, max = 200))]
        path: Vec<Point>,
        #[serde(default)]
        button: Button,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        modifiers: Vec<String>,
    },
    /// In wheel clicks; positive is right and down.
    Scroll {
        x: i32,
        y: i32,
        #[serde(default)]
        dx: i32,
        #[serde(default)]
        dy: i32,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        modifiers: Vec<String>,
    },
    /// Any Unicode text. A newline is Enter and a tab is Tab.
    Type {
        #[schemars(length(max = 10_000))]
        text: String,
    },
    /// A key or a chord such as `ctrl+s`, or several with spaces between them.
    Key {
        keys: String,
    },
    KeyDown {
        #[serde(alias = "key")]
        keys: String,
    },
    KeyUp {
        #[serde(alias = "key")]
        keys: String,
    },
    /// Presses a chord, waits and releases it.
    HoldKey {
        keys: String,
        #[schemars(range(min = 0, max = 300))]
        seconds: f64,
    },
    Wait {
        #[schemars(range(min = 0, max = 300))]
        seconds: f64,
    },
}

fn one() -> u8 {
    1
}

/// Without `x` and `y`, it happens where the pointer is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ButtonChange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub x: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub y: Option<i32>,
    pub button: Button,
}

impl Action {
    /// A plain left click, `count` times.
    pub fn click(at: Point, count: u8) -> Self {
        Self::Click { x: at.x, y: at.y, button: Button::Left, count, modifiers: Vec::new() }
    }

    pub fn key(keys: &str) -> Self {
        Self::Key { keys: keys.to_owned() }
    }

    pub fn type_text(text: &str) -> Self {
        Self::Type { text: text.to_owned() }
    }

    /// Where it leaves the pointer, if it moves it.
    pub fn last_point(&self) -> Option<Point> {
        let mut last = None;
        let Ok(()) =
            self.clone().change_points(|point| Ok::<_, std::convert::Infallible>(*last.insert(point)));
        last
    }

    /// Gives each of its points to `change`, in order.
    pub fn change_points<E>(&mut self, mut change: impl FnMut(Point) -> Result<Point, E>) -> Result<(), E> {
        match self {
            Self::Click { x, y, .. }
            | Self::Move { x, y, .. }
            | Self::Scroll { x, y, .. }
            | Self::MouseDown(ButtonChange { x: Some(x), y: Some(y), .. })
            | Self::MouseUp(ButtonChange { x: Some(x), y: Some(y), .. }) => {
                Point { x: *x, y: *y } = change(Point { x: *x, y: *y })?;
            }
            Self::Drag { path, .. } => {
                for point in path {
                    *point = change(*point)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// One line for a person, with the agent's text made visible.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Click { modifiers, .. }
        | Self::Drag { modifiers, .. }
        | Self::Move { modifiers, .. }
        | Self::Scroll { modifiers, .. } = self
        {
            modifiers.iter().try_for_each(|modifier| write!(f, "{} + ", visible(modifier)))?;
        }
        match self {
            Self::Click { x, y, button, count: 1, .. } => write!(f, "{button} click at ({x}, {y})"),
            Self::Click { x, y, button, count, .. } => write!(f, "{count} {button} clicks at ({x}, {y})"),
            Self::Move { x, y, .. } => write!(f, "move to ({x}, {y})"),
            Self::MouseDown(change) => write!(f, "press the {} button", change.button),
            Self::MouseUp(change) => write!(f, "release the {} button", change.button),
            Self::Drag { path, .. } => write!(f, "drag through {} points", path.len()),
            Self::Scroll { dx, dy, .. } => write!(f, "scroll by ({dx}, {dy})"),
            Self::Type { text } => {
                let (text, then) =
                    text.strip_suffix('\n').map_or((text.as_str(), ""), |line| (line, " and Enter"));
                write!(f, "type “{}”{then}", visible(text))
            }
            Self::Key { keys } => write!(f, "press {}", visible(keys)),
            Self::KeyDown { keys } => write!(f, "hold down {}", visible(keys)),
            Self::KeyUp { keys } => write!(f, "release {}", visible(keys)),
            Self::HoldKey { keys, seconds } => write!(f, "hold {} for {seconds} s", visible(keys)),
            Self::Wait { seconds } => write!(f, "wait {seconds} s"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ActionBatch {
    #[schemars(length(max = 100))]
    pub actions: Vec<Action>,
    /// The agent's own words, shown to a reviewer as unverified if an action is held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Holds the first action that presses anything, whatever the rules say.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub review: bool,
    /// OpenAI's safety flags, as the model's call gave them. Any of them forces a review.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending_safety_checks: Option<Vec<serde_json::Value>>,
    /// Gemini's safety flag, likewise, whatever it says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub safety_decision: Option<serde_json::Value>,
    /// Adds a screenshot to the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screenshot: Option<WantedPicture>,
    /// The longest wait for the desktop to settle, in place of the profile's. With 0 there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 60))]
    pub settle_seconds: Option<f64>,
}

named_enum! {
    /// Whose tool calls these are.
    Vendor {
        Anthropic = "anthropic",
        Openai = "openai",
        Gemini = "gemini",
    }
}

/// `true`, or how the screenshot should look.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "`screenshot` is true, false, or an object with format, quality, pointer and zoom"
)]
pub enum WantedPicture {
    Plain(bool),
    With(#[serde(deserialize_with = "crate::object")] PictureOptions),
}

impl ActionBatch {
    pub fn picture_options(&self) -> Option<PictureOptions> {
        match self.screenshot.as_ref()? {
            WantedPicture::Plain(wanted) => wanted.then(PictureOptions::default),
            WantedPicture::With(options) => Some(*options),
        }
    }

    fn safety_flags(&self) -> impl Iterator<Item = &serde_json::Value> {
        self.pending_safety_checks.iter().flatten().chain(&self.safety_decision)
    }

    pub fn needs_review(&self) -> bool {
        self.review || self.safety_flags().next().is_some()
    }

    /// The note and the safety flags. The agent passes on both, so both are unverified.
    pub fn remarks(&self) -> Option<String> {
        let flags = self.safety_flags().map(|flag| format!("The model's vendor flagged this call: {flag}"));
        self.note.clone().into_iter().chain(flags).reduce(|text, more| format!("{text} — {more}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ActionResults {
    pub results: Vec<ActionResult>,
    /// False if the wait for the desktop ran out, or there was none.
    #[serde(default)]
    pub settled: bool,
    /// What had not come to rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsettled: Option<Unrest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screenshot: Option<Picture>,
    /// What came of an approved sequence that has ended since the last answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub posting: Option<crate::Posting>,
}

named_enum! {
    Unrest {
        /// The host has not answered a request.
        Network = "network",
        /// The application is still at work, or the guest does not say.
        Application = "application",
        Screen = "screen",
    }
}

impl Unrest {
    /// For an agent.
    pub fn warning(self) -> String {
        let cause = match self {
            Self::Network => "the application is waiting for its server",
            Self::Application => "the application is busy",
            Self::Screen => "the screen keeps changing",
        };
        format!("The desktop had not settled in time: {cause}. The screen may not show the result yet.")
    }
}

named_enum! {
    ActionStatus {
        Done = "done",
        /// Not run: it waits for the approval that the result names.
        Held = "held",
        Denied = "denied",
        Failed = "failed",
        /// Not run, because an earlier action of the batch was not done.
        Skipped = "skipped",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ActionResult {
    pub status: ActionStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// All of the input arrived, and then the application's request was held or the session frozen.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub delivered: bool,
    /// The action stopped partway, and its input before that did arrive.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// It was refused for the session's state, not for what it is, so it can be sent again later.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub temporary: bool,
}

impl From<ActionStatus> for ActionResult {
    fn from(status: ActionStatus) -> Self {
        Self { status, approval: None, error: None, delivered: false, partial: false, temporary: false }
    }
}
