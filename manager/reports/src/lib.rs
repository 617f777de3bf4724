//! Documents for people to read: the exports of one recording, and the report on a period.

pub mod export;
pub mod period;
pub mod story;
pub mod table;
