//! One call of a model and its answer, in the form that all vendors share.

use deskgate_api::{Action, ActionStatus, Picture, Point, Rect, Scale};
use serde_json::Value;

/// One call of the model.
#[derive(Debug)]
pub struct Call {
    /// The actions are in the screen's own coordinates. The error is for the model to read.
    pub actions: Result<Vec<Action>, String>,
    pub wants: Wants,
    /// The vendor's safety flags. With any, a person decides first.
    pub flags: Vec<Value>,
    /// The model's own reason.
    pub note: Option<String>,
    pub(crate) emitted: Value,
}

/// What goes into a call's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wants {
    Screenshot,
    /// A screenshot, even if the call failed or was skipped.
    ScreenshotAlways,
    /// A screenshot, but only for the last call of its turn.
    ScreenshotIfLast,
    /// A close-up of this area, in the screenshot's coordinates.
    Zoom(Rect),
    PointerPosition,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: ActionStatus,
    /// Sentences for the model. A call that was not done has at least one.
    pub remarks: Vec<String>,
    pub picture: Option<Picture>,
    /// A person approved the call, flags and all.
    pub acknowledged: bool,
}

impl Answer {
    pub(crate) fn text(&self) -> String {
        self.remarks.join(" ")
    }
}

/// The screen as it will be when the next call begins.
#[derive(Clone, Copy)]
pub struct ScreenState {
    pub scale: Scale,
    pub pointer: Point,
}
