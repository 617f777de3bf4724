//! The helper's questions, put to ATK. Nothing is remembered from one to the next.

use core::ffi::{CStr, c_char, c_int, c_uint};

use crate::events;
use crate::ffi::Object;
use crate::objects::{number_of, number_of_owned, release, take};
use crate::wire::{Question, STATES, ask};

const SCREEN: c_int = 0;
const LABELLED_BY: c_int = 4;
const SHOWING: i32 = 1;
const MANAGES_DESCENDANTS: i32 = 1 << 2;
const MAX_DEPTH: u32 = 100;
const MAX_COLUMNS: c_int = 40;
const LAYOUT_ROLES: [&CStr; 7] =
    [c"filler", c"panel", c"scroll pane", c"viewport", c"split pane", c"tool bar", c"separator"];
const MAX_CHILDREN: c_int = 65_536;

/// `GByteArray` and `GPtrArray`.
#[repr(C)]
struct Array<T> {
    items: *mut T,
    length: c_uint,
}

/// It is freed when dropped.
pub struct Reply(*mut Array<u8>);

impl Drop for Reply {
    fn drop(&mut self) {
        // SAFETY: the array is this reply's alone.
        unsafe { call!(g_byte_array_unref(self.0 => *mut Array<u8>) -> ()) }
    }
}

unsafe fn states_of(object: Object) -> i32 {
    static mut KINDS: [c_int; STATES.len()] = [0; STATES.len()];
    // SAFETY: the set is ours to give back.
    unsafe {
        if KINDS[0] == 0 {
            KINDS =
                STATES.map(|name| call!(atk_state_type_for_name(name.as_ptr() => *const c_char) -> c_int));
        }
        let set = call!(atk_object_ref_state_set(object => Object) -> Object);
        if set.is_null() {
            return 0;
        }
        let has = |kind| call!(atk_state_set_contains_state(set => Object, kind => c_int) -> c_int) != 0;
        let bits = KINDS.into_iter().enumerate().map(|(bit, kind)| i32::from(has(kind)) << bit).sum();
        release(set);
        bits
    }
}

unsafe fn role_name(role: c_int) -> &'static CStr {
    // SAFETY: ATK keeps the names for good.
    unsafe {
        let name = call!(atk_role_get_name(role => c_int) -> *const c_char);
        if name.is_null() { c"" } else { CStr::from_ptr(name) }
    }
}

/// The numbers of its children. Each is asked for only when it is needed.
unsafe fn children_of(object: Object) -> impl Iterator<Item = i32> {
    // SAFETY: the caller keeps the object for as long as the iterator. Past the last child ATK gives null.
    unsafe {
        let count = call!(atk_object_get_n_accessible_children(object => Object) -> c_int).min(MAX_CHILDREN);
        let child =
            move |index| call!(atk_object_ref_accessible_child(object => Object, index => c_int) -> Object);
        (0..count).map(move |index| number_of_owned(child(index))).filter(|number| *number != 0)
    }
}

unsafe fn with<T>(number: i32, work: impl FnOnce(Object) -> Option<T>) -> Option<T> {
    // SAFETY: the reference is held for just as long as the work.
    unsafe {
        let object = Some(take(number)).filter(|object| !object.is_null())?;
        let result = work(object);
        release(object);
        result
    }
}

unsafe fn descendant_with(object: Object, state: i32, depth: u32) -> Option<i32> {
    // SAFETY: each child is held while it is asked.
    unsafe {
        children_of(object).find_map(|number| {
            with(number, |child| match states_of(child) {
                states if states & state != 0 => Some(number),
                states if states & MANAGES_DESCENDANTS != 0 || depth == MAX_DEPTH => None,
                _ => descendant_with(child, state, depth + 1),
            })
        })
    }
}

unsafe fn label_of(object: Object) -> i32 {
    // SAFETY: the set is ours to give back, and keeps its relations until then.
    unsafe {
        let set = call!(atk_object_ref_relation_set(object => Object) -> Object);
        if set.is_null() {
            return 0;
        }
        let relation =
            call!(atk_relation_set_get_relation_by_type(set => Object, LABELLED_BY => c_int) -> Object);
        let targets = (!relation.is_null())
            .then(|| call!(atk_relation_get_target(relation => Object) -> *const Array<Object>));
        let first = targets.and_then(|targets| targets.as_ref()).filter(|targets| targets.length > 0);
        let number = first.map_or(0, |targets| number_of(*targets.items));
        release(set);
        number
    }
}

impl Reply {
    pub unsafe fn to(question: Question) -> Self {
        // SAFETY: GTK's main loop is the caller.
        unsafe {
            let mut reply = Self(call!(g_byte_array_new() -> *mut Array<u8>));
            reply.numbers([0]);
            let first = reply.add(question).unwrap_or_default();
            match question {
                [ask::TREE, number, state, _] => reply.add_tree(number, state, 0),
                [ask::TABLE_SIZE, table, ..] => reply.add_headers(table),
                [ask::CELL, table, row, column] => reply.add_row(table, row, (column, first)),
                [ask::CHILD_AT, _, x, y] => reply.add_descent(first, x, y),
                [ask::CHILDREN, number, ..] => {
                    reply.add_children(number, |reply, child| reply.add_usual(child))
                }
                [ask::PARENT, ..] => reply.add_usual(first),
                [ask::ROLE | ask::STATES, number, ..] => reply.add_usual(number),
                _ => {}
            }
            reply.set_length(0, true);
            reply
        }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the array is never empty, and changes only through `&mut self`.
        unsafe { core::slice::from_raw_parts((*self.0).items, (*self.0).length as usize) }
    }

    fn append(&mut self, bytes: &[u8]) {
        // SAFETY: GLib copies them.
        unsafe {
            call!(g_byte_array_append(self.0 => *mut Array<u8>, bytes.as_ptr() => *const u8, bytes.len() as c_uint => c_uint) -> ())
        }
    }

    fn numbers(&mut self, numbers: impl IntoIterator<Item = i32>) {
        numbers.into_iter().for_each(|number| self.append(&number.to_ne_bytes()));
    }

    unsafe fn text(&mut self, text: *const c_char) {
        if !text.is_null() {
            // SAFETY: ATK ends its texts with a zero.
            self.append(unsafe { CStr::from_ptr(text) }.to_bytes());
        }
    }

    fn number_at(&self, place: usize) -> Option<i32> {
        Some(i32::from_ne_bytes(*self.bytes().get(place..)?.first_chunk()?))
    }

    /// Fills in the length at this place, of all that follows it.
    fn set_length(&mut self, place: usize, has_answer: bool) {
        let length = if has_answer { (self.bytes().len() - place - 4) as i32 } else { -1 };
        // SAFETY: four bytes were appended at that place.
        unsafe { (*self.0).items.add(place).cast::<i32>().write_unaligned(length) }
    }

    /// Adds one fact, and gives the first number of its answer.
    unsafe fn add(&mut self, question: Question) -> Option<i32> {
        self.numbers(question);
        let place = self.bytes().len();
        self.numbers([0]);
        // SAFETY: the object is held while it is asked.
        let answered = unsafe {
            match question {
                [asked, 0, argument, _] => self.answer_of_application(asked, argument),
                [asked, number, a, b] => with(number, |object| self.answer(asked, object, a, b)),
            }
        };
        self.set_length(place, answered.is_some());
        self.number_at(place + 4)
    }

    /// Adds the fact of its children, and then calls `each` with their numbers.
    unsafe fn add_children(&mut self, number: i32, mut each: impl FnMut(&mut Self, i32)) {
        let start = self.bytes().len() + size_of::<Question>() + 4;
        // SAFETY: as for `add`.
        unsafe { self.add([ask::CHILDREN, number, 0, 0]) };
        for place in (start..self.bytes().len()).step_by(4) {
            each(self, self.number_at(place).unwrap_or_default());
        }
    }

    /// The helper asks by itself for whatever this leaves out.
    unsafe fn add_tree(&mut self, number: i32, state: i32, depth: u32) {
        // SAFETY: as for `add`.
        unsafe {
            self.add_children(number, |reply, child| {
                let mut add = |asked| reply.add([asked, child, 0, 0]).unwrap_or_default();
                let (role, states) = (role_name(add(ask::ROLE)), add(ask::STATES));
                if states & state == 0 || (state != SHOWING && role == c"menu bar") {
                    return;
                }
                if !LAYOUT_ROLES.contains(&role)
                    && (state == SHOWING || ![c"push button", c"icon", c"scroll bar"].contains(&role))
                {
                    [ask::NAME, ask::DESCRIPTION, ask::LABEL, ask::EXTENTS]
                        .into_iter()
                        .for_each(|asked| _ = add(asked));
                }
                if role == c"text" {
                    add(ask::TEXT);
                }
                if states & MANAGES_DESCENDANTS == 0 && role != c"table" && depth < MAX_DEPTH {
                    reply.add_tree(child, state, depth + 1);
                }
            })
        }
    }

    unsafe fn add_usual(&mut self, number: i32) {
        for asked in [ask::ROLE, ask::STATES, ask::EXTENTS, ask::NAME] {
            // SAFETY: as for `add`.
            unsafe { self.add([asked, number, 0, 0]) };
        }
    }

    /// A hit test goes on down from each control at the point.
    unsafe fn add_descent(&mut self, mut number: i32, x: i32, y: i32) {
        // SAFETY: as for `add`.
        unsafe {
            for _ in 0..MAX_DEPTH {
                let role = role_name(self.add([ask::ROLE, number, 0, 0]).unwrap_or_default());
                if number == 0 || !LAYOUT_ROLES.contains(&role) {
                    break;
                }
                number = self.add([ask::CHILD_AT, number, x, y]).unwrap_or_default();
            }
        }
    }

    /// None if they are too many to be all in view.
    unsafe fn columns_of(table: i32) -> core::ops::Range<i32> {
        // SAFETY: it is asked only if it is a table.
        let count = unsafe {
            with(table, |table| {
                is_a!(table, atk_table_get_type)
                    .then(|| call!(atk_table_get_n_columns(table => Object) -> c_int))
            })
        };
        0..count.filter(|count| *count <= MAX_COLUMNS).unwrap_or_default()
    }

    unsafe fn add_headers(&mut self, table: i32) {
        // SAFETY: as for `add`.
        unsafe {
            for column in Self::columns_of(table) {
                let header = self.add([ask::COLUMN_HEADER, table, column, 0]).unwrap_or_default();
                [ask::NAME, ask::EXTENTS].into_iter().for_each(|asked| _ = self.add([asked, header, 0, 0]));
            }
        }
    }

    /// `known` is a column, and the cell that has been added for it.
    unsafe fn add_row(&mut self, table: i32, row: i32, known: (i32, i32)) {
        // SAFETY: as for `add`.
        unsafe {
            self.add_cell(known.1, 0);
            for column in Self::columns_of(table).filter(|column| *column != known.0) {
                let cell = self.add([ask::CELL, table, row, column]).unwrap_or_default();
                self.add_cell(cell, 0);
            }
        }
    }

    /// A cell may be a group of cells.
    unsafe fn add_cell(&mut self, number: i32, depth: u32) {
        // SAFETY: as for `add`.
        unsafe {
            let whole = [ask::EXTENTS, ask::DESCRIPTION].into_iter().filter(|_| depth == 0);
            for asked in whole.chain([ask::TEXT, ask::NAME, ask::ROLE, ask::FIRST_ACTION]) {
                self.add([asked, number, 0, 0]);
            }
            if depth < 2 {
                self.add_children(number, |reply, part| reply.add_cell(part, depth + 1));
            }
        }
    }

    unsafe fn answer_of_application(&mut self, asked: i32, argument: i32) -> Option<()> {
        // SAFETY: these take no object.
        unsafe {
            match asked {
                ask::TOOLKIT => self.text(call!(atk_get_toolkit_name() -> *const c_char)),
                ask::ROOT => self.numbers([number_of(call!(atk_get_root() -> Object))]),
                ask::ROLE_NAME => self.append(role_name(argument).to_bytes()),
                ask::HINTS => {
                    events::watch();
                    self.numbers(events::HINTS[usize::from(argument == 1)])
                }
                ask::LAYOUT_CHANGES => self.numbers([events::LAYOUT_CHANGES]),
                _ => return None,
            }
        }
        Some(())
    }

    unsafe fn answer(&mut self, asked: i32, object: Object, a: c_int, b: c_int) -> Option<()> {
        // SAFETY: each interface is asked only of an object that has it.
        unsafe {
            match asked {
                ask::ROLE => self.numbers([call!(atk_object_get_role(object => Object) -> c_int)]),
                ask::STATES => self.numbers([states_of(object)]),
                ask::CHILDREN => self.numbers(children_of(object)),
                ask::PARENT => {
                    self.numbers([number_of(call!(atk_object_get_parent(object => Object) -> Object))])
                }
                ask::NAME => self.text(call!(atk_object_get_name(object => Object) -> *const c_char)),
                ask::DESCRIPTION => {
                    self.text(call!(atk_object_get_description(object => Object) -> *const c_char))
                }
                ask::LABEL => self.numbers([label_of(object)]),
                ask::DESCENDANT_WITH => self.numbers([descendant_with(object, a, 0).unwrap_or_default()]),
                ask::TREE => {}
                ask::TEXT if is_a!(object, atk_text_get_type) => {
                    let text =
                        call!(atk_text_get_text(object => Object, 0 => c_int, -1 => c_int) -> *const c_char);
                    self.text(text);
                    call!(g_free(text => *const c_char) -> ());
                }
                ask::FIRST_ACTION if is_a!(object, atk_action_get_type) => {
                    self.text(call!(atk_action_get_name(object => Object, 0 => c_int) -> *const c_char))
                }
                ask::SELECTED_CHILD if is_a!(object, atk_selection_get_type) => {
                    self.numbers([number_of_owned(
                        call!(atk_selection_ref_selection(object => Object, 0 => c_int) -> Object),
                    )])
                }
                ask::EXTENTS if is_a!(object, atk_component_get_type) => {
                    let mut place = [-1; 4];
                    let [x, y, width, height] = place.each_mut();
                    call!(atk_component_get_extents(
                        object => Object, x => &mut c_int, y => &mut c_int, width => &mut c_int, height => &mut c_int, SCREEN => c_int) -> ());
                    self.numbers(place)
                }
                ask::CHILD_AT if is_a!(object, atk_component_get_type) => {
                    let child = call!(atk_component_ref_accessible_at_point(object => Object, a => c_int, b => c_int, SCREEN => c_int) -> Object);
                    self.numbers([number_of_owned(child)])
                }
                _ if is_a!(object, atk_table_get_type) => return self.answer_of_table(asked, object, a, b),
                _ => return None,
            }
        }
        Some(())
    }

    unsafe fn answer_of_table(&mut self, asked: i32, table: Object, a: c_int, b: c_int) -> Option<()> {
        // SAFETY: the caller has checked that it is a table.
        unsafe {
            match asked {
                ask::TABLE_SIZE => self.numbers([
                    call!(atk_table_get_n_rows(table => Object) -> c_int),
                    call!(atk_table_get_n_columns(table => Object) -> c_int),
                ]),
                ask::COLUMN_HEADER => self.numbers([number_of(call!(atk_table_get_column_header(table => Object, a => c_int) -> Object))]),
                ask::CELL => self.numbers([number_of_owned(call!(atk_table_ref_at(table => Object, a => c_int, b => c_int) -> Object))]),
                ask::POSITION => self.numbers(with(a, |cell| {
                    let (mut row, mut column) = (-1, -1);
                    if !is_a!(cell, atk_table_cell_get_type)
                        || call!(atk_table_cell_get_position(cell => Object, &mut row => &mut c_int, &mut column => &mut c_int) -> c_int) == 0
                    {
                        let index = call!(atk_object_get_index_in_parent(cell => Object) -> c_int);
                        row = call!(atk_table_get_row_at_index(table => Object, index => c_int) -> c_int);
                        column = call!(atk_table_get_column_at_index(table => Object, index => c_int) -> c_int);
                    }
                    Some([row, column])
                })?),
                _ => return None,
            }
        }
        Some(())
    }
}
