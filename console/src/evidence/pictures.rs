//! What is fetched to go with the evidence.

use crate::picture::Picture;

pub struct Pictures {
    pub before: Option<Picture>,
    pub now: Option<Picture>,
    /// The start of a file that waits to leave.
    pub file: Option<String>,
    /// The pages of the source document.
    pub pages: Vec<deskgate_recordings::Frame>,
}
