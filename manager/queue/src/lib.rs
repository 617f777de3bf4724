//! A queue's rules, as plain code without I/O.
//!
//! ```text
//!            ┌────────── approved, or cut short with nothing posted ──────────┐
//!            ▼                                                                │
//! added ─▶ queued ─▶ running ─▶ parked ───────────────────────────────────────┘
//!                       │          └─▶ rejected
//!                       └─▶ posted | failed | needs help | unknown
//! ```

pub mod agent_steps;
pub mod intake;
pub mod progress;
pub mod results;
pub mod retry;
pub mod review;
pub mod run;
