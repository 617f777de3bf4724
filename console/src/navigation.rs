//! How a view asks the workspace for another one.

use deskgate_api::Timestamp;

pub enum Navigate {
    Approval(String),
    Live(String),
    Replay(String, Option<Timestamp>),
    Queue,
    Back,
}
