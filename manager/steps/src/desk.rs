//! What a step by name needs from a desktop.

use deskgate_api::{Action, Point};
use deskgate_helper_protocol::{Control, Form, Target};

use crate::layout::Layout;

/// What was expected, and what was seen.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub struct Failure {
    pub why: String,
    /// The screen was read, and what was looked for is not on it.
    pub is_missing: bool,
}

impl Failure {
    pub fn new(why: String) -> Self {
        Self { why, is_missing: false }
    }

    pub fn missing(why: String) -> Self {
        Self { why, is_missing: true }
    }
}

pub type Result<T> = std::result::Result<T, Failure>;

pub trait Desk: Send + Sync {
    /// The window in front, once the application is at rest.
    fn front(&self) -> impl Future<Output = Result<Layout>> + Send;

    /// Adds what only the pixels tell. Without `all`, only the headings and the current row of a drawn grid.
    fn read_pixels(&self, layout: &mut Layout, all: bool) -> impl Future<Output = Result<()>> + Send;

    /// The controls of every window.
    fn all_controls(&self) -> impl Future<Output = Result<Vec<Control>>> + Send;

    /// With the rows that are out of view.
    fn form(&self) -> impl Future<Output = Result<Form>> + Send;

    fn focus(&self) -> impl Future<Output = Option<Target>> + Send;

    /// Moves the pointer there, and says what is under it.
    fn point_at(&self, point: Point) -> impl Future<Output = Option<Target>> + Send;

    /// Returns once the input has arrived and the desktop has settled. It never returns if the gate stops it.
    fn send(&self, action: Action) -> impl Future<Output = ()> + Send;
}
