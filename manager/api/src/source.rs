//! The sources of evidence.

use crate::named_enum;

named_enum! {
    /// Where a fact comes from.
    Source {
        /// The guest's own report, which a compromised guest can falsify.
        Guest = "guest",
        /// Read from the screen by OCR, so never exact.
        Pixels = "pixels",
        /// Read from a request in the gateway.
        Wire = "wire",
        /// Read from the database, inside the transaction that waits.
        Database = "database",
        /// Read from the manager's copy of a file.
        File = "file",
    }
}

impl Source {
    pub const OCR_WARNING: &str =
        "These values were read from the pixels by OCR and may be wrong; check each against its crop";

    pub fn describe(self) -> &'static str {
        match self {
            Self::Guest => "the guest's report",
            Self::Pixels => "OCR, not exact",
            Self::Wire => "the wire",
            Self::Database => "the database",
            Self::File => "the file",
        }
    }
}
