//! Messages between the manager and the guest helper: one JSON [`Envelope`] a line, on a
//! virtio-serial port. No request runs a command, and the manager trusts no reply.

use serde::{Deserialize, Serialize};

/// Raise it with each change to a helper, so that `deskgate image upgrade` installs that change.
pub const VERSION: u32 = 8;
/// The helper of the first release. It knows no request after [`Request::Keys`], nor [`Request::Version`].
pub const OLDEST_VERSION: u32 = 4;
/// How a helper's [`Reply::Failed`] begins when the request is newer than it is. Released helpers use these words.
pub const UNKNOWN_REQUEST: &str = "this helper does not know the request";
/// A [`Reply::Failed`] holds these words, which are D-Bus's, if a control has gone while it was being read.
pub const CONTROL_GONE: &str = "DBus.Error.UnknownObject";
/// The name of the virtio-serial port.
pub const PORT_NAME: &str = "org.deskgate.helper";
/// The longest line that either side reads.
pub const MAX_LINE_BYTES: usize = 8 << 20;
/// How much of a file one message carries.
pub const FILE_CHUNK_BYTES: usize = 256 << 10;
/// How many files of the outbox are listed.
pub const MAX_LISTED_FILES: usize = 1000;

/// A request, or the reply to the request with the same `id`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope<T> {
    pub id: u64,
    pub body: T,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The helper's own [`VERSION`].
    Version,
    /// Sets the clock and reseeds the kernel's random numbers, which clones otherwise share.
    Wake {
        unix_ms: i64,
        entropy: [u8; 32],
    },
    /// Waits until `events` more key and button changes have arrived, wheel clicks aside, and the
    /// pointer is at `pointer`.
    Arrived {
        events: u32,
        pointer: Option<(i32, i32)>,
    },
    /// Waits until the application has handled the input that has arrived.
    Settle,
    /// Makes the guest trust the gateway's certificate authority.
    Trust {
        certificate_pem: String,
    },
    /// What is showing.
    Elements,
    /// The control under the pointer, wherever the guest has it.
    HitTest,
    /// The control that keys go to.
    Focus,
    /// The values of the showing fields with these labels, which identify the open record.
    Identify {
        labels: Vec<String>,
    },
    /// All fields of the form that holds these labels, its hidden tabs included.
    Form {
        labels: Vec<String>,
    },
    /// Writes base64 `data` into the inbox. The file appears with the `last` chunk.
    WriteFile {
        name: String,
        offset: u64,
        data: String,
        last: bool,
    },
    /// Reads one chunk from the outbox.
    ReadFile {
        name: String,
        offset: u64,
    },
    /// Caps the desktop user's processes and threads.
    Limit {
        processes: u32,
    },
    /// The files in the outbox.
    ListFiles,
    Locks,
    /// Taps these X keysyms in order, whether or not the keyboard has them.
    Tap {
        keysyms: Vec<u32>,
    },
    /// Changes X buttons from 6 to 9, which VNC lacks: the sideways wheel, back and forward.
    Buttons {
        changes: Vec<(u8, bool)>,
    },
    /// Whether a key that is down repeats.
    Repeat {
        on: bool,
    },
    /// Waits, for at most this long, until the application has nothing left to do.
    Rest {
        limit_ms: u32,
    },
    /// The files written since the report numbered `seen`. The first request starts the watch.
    Written {
        seen: u64,
    },
    /// Presses and releases keys, by the kernel's codes, faster than the virtual keyboard could. Linux only.
    Keys {
        changes: Vec<(u8, bool)>,
    },
    /// Opens the helper's own [`test_window`]. Windows only.
    TestWindow,
    /// The fields of the active window alone. Linux only.
    ActiveForm,
    /// What shows in the active window, and in the menus that have popped up over it.
    FrontWindow,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done,
    Version(u32),
    Elements(Vec<Control>),
    FrontWindow(FrontWindow),
    /// `None` where the helper cannot tell.
    Target(Option<Target>),
    /// One value for each label asked for; `None` when no such form is showing.
    Identity(Option<Vec<String>>),
    Form(Form),
    Chunk {
        data: String,
        file_size: u64,
    },
    /// Names and sizes.
    Files(Vec<(String, u64)>),
    Written(Written),
    Locks(Locks),
    Activity(Activity),
    NotFound,
    Failed(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written {
    pub number: u64,
    /// Paths and sizes, of at most [`MAX_LISTED_FILES`].
    pub files: std::collections::BTreeMap<String, u64>,
    pub incomplete: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Locks {
    pub caps: bool,
    pub num: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Idle,
    /// It was at work when asked, or had new input, and has finished.
    Finished,
    Busy,
}

/// A place on the screen, in pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
}

impl Bounds {
    pub fn contains(self, x: i32, y: i32) -> bool {
        (self.x..self.x + self.width).contains(&x) && (self.y..self.y + self.height).contains(&y)
    }

    pub fn encloses(self, other: Self) -> bool {
        self.contains(other.x, other.y)
            && self.contains(other.x + other.width - 1, other.y + other.height - 1)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.x < other.x + other.width
            && other.x < self.x + self.width
            && self.y < other.y + other.height
            && other.y < self.y + self.height
    }
}

/// Roles are the same on every platform: see [`role`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Control {
    pub role: String,
    pub name: String,
    pub value: Option<String>,
    pub bounds: Bounds,
}

/// Where an input would go.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// The title of the window.
    pub window: String,
    pub control: Control,
    /// Focus only: what Enter activates unless the control takes it.
    pub default_button: Option<Control>,
    /// For a cell of a grid that the application draws itself: the strip of its headings.
    #[serde(default)]
    pub headings: Option<Bounds>,
    /// Hit test only, for a table's cell: its column, and the texts of its row.
    #[serde(default)]
    pub column: String,
    #[serde(default)]
    pub row: Vec<String>,
    /// Hit test only: the name of the outermost tab around the control.
    #[serde(default)]
    pub tab: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrontWindow {
    pub title: String,
    pub bounds: Bounds,
    /// Empty if it exposes none.
    pub controls: Vec<Control>,
    pub drawn_parts: Vec<DrawnPart>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Form {
    pub fields: Vec<Field>,
    pub tables: Vec<Table>,
    #[serde(default)]
    pub drawn_parts: Vec<DrawnPart>,
    /// The tabs and grids whose content the application does not report in full.
    #[serde(default)]
    pub unseen: Vec<String>,
}

/// A showing part of a window that the application draws itself, so that only its pixels tell what it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DrawnPart {
    pub id: u64,
    /// The title of its window.
    pub window: String,
    pub section: String,
    pub label: String,
    pub bounds: Bounds,
    pub is_in_sight: bool,
    /// The windows that lie over it or its headings.
    pub covers: Vec<Bounds>,
    /// The strip above it that holds its columns' headings.
    pub headings: Option<Bounds>,
    /// The text field that lies on the cell being edited.
    pub editor: Option<Value>,
    /// That cell's list of choices, which hides other cells.
    pub open_list: Option<Bounds>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// The tab or dialog that holds it; empty on the form itself.
    pub section: String,
    pub label: String,
    pub value: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub section: String,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    /// Rows past the helper's limit, which were not read.
    pub unread_rows: u32,
    /// As [`Value::id`].
    #[serde(default)]
    pub id: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Value {
    pub text: String,
    /// What a cell shows after its number.
    pub unit: String,
    /// `None` when it is not showing.
    pub bounds: Option<Bounds>,
    /// All of it shows, and no other window covers it. False where the helper cannot tell.
    #[serde(default)]
    pub is_in_sight: bool,
    /// Names its field or its table for as long as that exists, whatever the window is called. 0 if unknown.
    #[serde(default)]
    pub id: u64,
}

/// What stands for the value of a password field, whatever its length.
pub const MASK: &str = "••••••";

/// The roles that a [`Control`] can have.
pub mod role {
    pub const BUTTON: &str = "button";
    pub const CELL: &str = "cell";
    pub const CHECK_BOX: &str = "check box";
    pub const CHOICE: &str = "choice";
    pub const COLUMN_HEADER: &str = "column header";
    pub const ICON: &str = "icon";
    pub const LABEL: &str = "label";
    pub const LINK: &str = "link";
    pub const MENU: &str = "menu";
    pub const MENU_ITEM: &str = "menu item";
    /// A window that exposes no controls.
    pub const OPAQUE: &str = "opaque";
    pub const OTHER: &str = "other";
    pub const PANEL: &str = "panel";
    pub const PASSWORD: &str = "password";
    pub const RADIO_BUTTON: &str = "radio button";
    pub const SCROLL_BAR: &str = "scroll bar";
    pub const TAB: &str = "tab";
    pub const TAB_LIST: &str = "tab list";
    pub const TABLE: &str = "table";
    pub const TEXT: &str = "text";
    pub const WINDOW: &str = "window";

    pub const ALL: [&str; 21] = [
        BUTTON,
        CELL,
        CHECK_BOX,
        CHOICE,
        COLUMN_HEADER,
        ICON,
        LABEL,
        LINK,
        MENU,
        MENU_ITEM,
        OPAQUE,
        OTHER,
        PANEL,
        PASSWORD,
        RADIO_BUTTON,
        SCROLL_BAR,
        TAB,
        TAB_LIST,
        TABLE,
        TEXT,
        WINDOW,
    ];
}

/// What is in the window that `deskgate image check` tries the Windows helper on.
pub mod test_window {
    pub const TITLE: &str = "deskgate check";
    /// An empty field.
    pub const NOTE: &str = "Note";
    /// A field with the guest's time when the window opened, in seconds since 1970.
    pub const CLOCK: &str = "Clock";
    /// A field with the name of the button or menu item that was activated last.
    pub const LAST_COMMAND: &str = "Last command";
    pub const DEFAULT_BUTTON: &str = "Confirm";
    /// The only item of the menu that Alt+M opens.
    pub const MENU_ITEM: &str = "Mark";
    /// A small check box, far from the screen's origin.
    pub const CORNER: &str = "Corner";
    /// The value of a field on a tab that does not show.
    pub const HIDDEN_VALUE: &str = "out of sight";
    pub const COLUMNS: [&str; 2] = ["Line", "Double"];
    /// Each row has its number, from 1, and twice that.
    pub const ROWS: usize = 2000;
    /// The window copies this file from the inbox to the outbox.
    pub const FILE: &str = "check ü.txt";
}

/// Whether `name` is one plain file name on every platform. Both ends check.
pub fn is_plain_file_name(name: &str) -> bool {
    let forbidden = |c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c);
    (1..=200).contains(&name.len()) && !name.starts_with('.') && !name.contains(forbidden)
}

#[cfg(test)]
mod tests {
    use super::is_plain_file_name;

    #[test]
    fn a_file_name_cannot_leave_its_folder() {
        for name in ["", ".", "..", "../x", "a/b", r"a\b", "c:x", "a\0", "a\n", &"x".repeat(201)] {
            assert!(!is_plain_file_name(name), "{name:?}");
        }
        for name in ["note.txt", "Lieferschein 4711 (ü).pdf", "it's $HOME"] {
            assert!(is_plain_file_name(name), "{name:?}");
        }
    }
}
