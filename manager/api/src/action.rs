//! What an agent can do.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Picture, PictureOptions, Point, Selector, named_enum, visible};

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
    /// This and the other pointer actions take `x` and `y`, or a `target`.
    Click {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        x: Option<i32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        y: Option<i32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        target: Option<Selector>,
        #[serde(default)]
        button: Button,
        #[serde(default = "one")]
        #[schemars(range(min = 1, max = 3))]
        count: u8,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        modifiers: Vec<String>,
    },
    Move {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        x: Option<i32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        y: Option<i32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        target: Option<Selector>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        modifiers: Vec<String>,
    },
    MouseDown(ButtonChange),
    MouseUp(ButtonChange),
    /// Along a `path`, or from a `target` `to` another.
    Drag {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(min = 2, max = 200))]
        path: Vec<Point>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        target: Option<Selector>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        to: Option<Box<Selector>>,
        #[serde(default)]
        button: Button,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        modifiers: Vec<String>,
    },
    /// In wheel clicks; positive is right and down.
    Scroll {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        x: Option<i32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        y: Option<i32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        target: Option<Selector>,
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
    /// Puts a value into a field, a cell, a choice or a check box (`checked` or `unchecked`), and reads it back.
    Set {
        target: Selector,
        #[schemars(length(max = 10_000))]
        value: String,
        /// Leaves the field by Tab afterwards, and reads it back again.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        leave: bool,
    },
    /// Waits until the target shows, and has the `value` if one is given.
    WaitFor {
        target: Selector,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        value: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 0, max = 300))]
        seconds: Option<f64>,
    },
    /// Gives the target's value.
    Read {
        target: Selector,
    },
}

fn one() -> u8 {
    1
}

/// Without `x` and `y` or a `target`, it happens where the pointer is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ButtonChange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub x: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub y: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Selector>,
    pub button: Button,
}

impl Action {
    /// A plain left click, `count` times.
    pub fn click(at: Point, count: u8) -> Self {
        Self::click_with(at, Button::Left, count, Vec::new())
    }

    pub fn click_with(at: Point, button: Button, count: u8, modifiers: Vec<String>) -> Self {
        Self::Click { x: Some(at.x), y: Some(at.y), target: None, button, count, modifiers }
    }

    pub fn click_on(target: Selector, button: Button, count: u8) -> Self {
        Self::Click { x: None, y: None, target: Some(target), button, count, modifiers: Vec::new() }
    }

    pub fn move_to(at: Point, modifiers: Vec<String>) -> Self {
        Self::Move { x: Some(at.x), y: Some(at.y), target: None, modifiers }
    }

    pub fn drag(path: Vec<Point>, button: Button, modifiers: Vec<String>) -> Self {
        Self::Drag { path, target: None, to: None, button, modifiers }
    }

    pub fn scroll(at: Point, dx: i32, dy: i32, modifiers: Vec<String>) -> Self {
        Self::Scroll { x: Some(at.x), y: Some(at.y), target: None, dx, dy, modifiers }
    }

    pub fn set(target: Selector, value: &str) -> Self {
        Self::Set { target, value: value.to_owned(), leave: false }
    }

    pub fn wait_for(target: Selector) -> Self {
        Self::WaitFor { target, value: None, seconds: None }
    }

    /// An action that has one is an action *by name*.
    pub fn target(&self) -> Option<&Selector> {
        match self {
            Self::Click { target, .. }
            | Self::Move { target, .. }
            | Self::Scroll { target, .. }
            | Self::Drag { target, .. }
            | Self::MouseDown(ButtonChange { target, .. })
            | Self::MouseUp(ButtonChange { target, .. }) => target.as_ref(),
            Self::Set { target, .. } | Self::WaitFor { target, .. } | Self::Read { target } => Some(target),
            _ => None,
        }
    }

    /// A pointer action by name, with these points in place of its targets.
    pub fn aimed(mut self, at: Point, end: Point) -> Self {
        match &mut self {
            Self::Click { x, y, target, .. }
            | Self::Move { x, y, target, .. }
            | Self::Scroll { x, y, target, .. }
            | Self::MouseDown(ButtonChange { x, y, target, .. })
            | Self::MouseUp(ButtonChange { x, y, target, .. }) => {
                (*x, *y, *target) = (Some(at.x), Some(at.y), None)
            }
            Self::Drag { path, target, to, .. } => (*path, *target, *to) = (vec![at, end], None, None),
            _ => {}
        }
        self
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
            Self::Click { x: Some(x), y: Some(y), .. }
            | Self::Move { x: Some(x), y: Some(y), .. }
            | Self::Scroll { x: Some(x), y: Some(y), .. }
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
        let on = self.target().map(|target| format!(" on {target}")).unwrap_or_default();
        let place =
            |word: &str| self.last_point().map_or(on.clone(), |at| format!(" {word} ({}, {})", at.x, at.y));
        match self {
            Self::Click { button, count: 1, .. } => write!(f, "{button} click{}", place("at")),
            Self::Click { button, count, .. } => write!(f, "{count} {button} clicks{}", place("at")),
            Self::Move { .. } => write!(f, "move{}", place("to")),
            Self::MouseDown(change) => write!(f, "press the {} button{on}", change.button),
            Self::MouseUp(change) => write!(f, "release the {} button{on}", change.button),
            Self::Drag { target: Some(from), to: Some(to), .. } => write!(f, "drag {from} to {to}"),
            Self::Drag { path, .. } => write!(f, "drag through {} points", path.len()),
            Self::Scroll { dx, dy, .. } => write!(f, "scroll by ({dx}, {dy}){on}"),
            Self::Set { target, value, .. } => write!(f, "set {target} to “{}”", visible(value)),
            Self::WaitFor { target, value: None, .. } => write!(f, "wait for {target}"),
            Self::WaitFor { target, value: Some(value), .. } => {
                write!(f, "check that {target} is “{}”", visible(value))
            }
            Self::Read { target } => write!(f, "read {target}"),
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
    /// Adds to the answer what has changed since the last outline.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outline: bool,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outline: Option<String>,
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
    /// An action by name was held before its last input. Send it again after the approval.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
    /// It failed because its target, or the value that it waited for, does not show. Nothing was pressed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub missing: bool,
    /// What `read` has read, or `set` has read back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
}

impl From<ActionStatus> for ActionResult {
    fn from(status: ActionStatus) -> Self {
        let (approval, error, value, [delivered, partial, temporary, unfinished, missing]) =
            Default::default();
        Self { status, approval, error, delivered, partial, temporary, unfinished, missing, value }
    }
}
