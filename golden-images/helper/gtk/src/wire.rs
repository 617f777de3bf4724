//! What the helper and the module say to each other. The helper includes this file.
//!
//! A question is four numbers: what is asked, of which object, and two arguments. The reply is its length and a
//! list of facts, each a question, a length and an answer; a length of -1 says that there is no answer.
//! The reply may hold more facts than were asked for. All numbers have 32 bits, in the guest's byte order.

use core::ffi::CStr;

/// With the application's process id, it names an abstract unix socket.
pub const SOCKET: &CStr = c"deskgate-gtk-";

pub type Question = [i32; 4];

/// An object is a number that is never used again, and 0 stands for none.
pub mod ask {
    // These take no object.
    pub const TOOLKIT: i32 = 1;
    pub const ROOT: i32 = 2;
    /// Takes a role.
    pub const ROLE_NAME: i32 = 3;
    /// The objects that last said they had been focused, or with 1 selected. The newest is first.
    pub const HINTS: i32 = 4;
    pub const LAYOUT_CHANGES: i32 = 5;

    pub const ROLE: i32 = 10;
    pub const STATES: i32 = 11;
    pub const CHILDREN: i32 = 12;
    pub const PARENT: i32 = 13;
    pub const NAME: i32 = 14;
    pub const DESCRIPTION: i32 = 15;
    pub const LABEL: i32 = 16;
    pub const TEXT: i32 = 17;
    pub const FIRST_ACTION: i32 = 18;
    pub const SELECTED_CHILD: i32 = 19;
    pub const EXTENTS: i32 = 20;
    /// Takes a point on the screen.
    pub const CHILD_AT: i32 = 21;
    /// Takes a state's bit.
    pub const DESCENDANT_WITH: i32 = 22;
    /// Takes a state's bit, and adds the usual facts of all that is in that state below the object.
    pub const TREE: i32 = 23;
    pub const TABLE_SIZE: i32 = 24;
    /// Takes a column.
    pub const COLUMN_HEADER: i32 = 25;
    /// Takes a row and a column, and adds the usual facts of each cell in that row.
    pub const CELL: i32 = 26;
    /// Takes one of the table's cells.
    pub const POSITION: i32 = 27;
}

/// ATK's names for the states that are reported, from the lowest bit up.
pub const STATES: [&CStr; 10] = [
    c"showing",
    c"visible",
    c"manages-descendants",
    c"active",
    c"checked",
    c"expandable",
    c"focusable",
    c"focused",
    c"default",
    c"selected",
];
