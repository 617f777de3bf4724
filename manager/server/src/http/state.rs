//! The state that every handler gets.

pub type Shared = axum::extract::State<std::sync::Arc<crate::manager::Manager>>;
