//! GTK keeps the text of a list's cell until the application announces a change, and many only redraw.
//! Here a cell is filled anew each time that it is asked for.

use core::ffi::{c_char, c_int, c_uint};
use core::ptr::null_mut;

use crate::ffi::Object;

type RefAt = unsafe extern "C" fn(table: Object, row: c_int, column: c_int) -> Object;
type UpdateCache = unsafe extern "C" fn(cell: Object, emit_signal: c_int);

/// The start of `AtkTableIface`.
#[repr(C)]
struct TableInterface {
    header: [usize; 2],
    ref_at: RefAt,
}

/// `GTypeQuery`.
#[repr(C)]
#[derive(Default)]
struct TypeQuery {
    type_and_name: [usize; 2],
    class_size: c_uint,
    instance_size: c_uint,
}

/// `GList`.
#[repr(C)]
struct List {
    data: Object,
    next: *const List,
}

static mut CACHED_CELL: Option<RefAt> = None;

pub unsafe fn keep_fresh() {
    // SAFETY: the layouts are those of GTK 3's public headers.
    unsafe {
        let view = call!(gtk_tree_view_accessible_get_type() -> usize);
        let class = call!(g_type_class_ref(view => usize) -> Object);
        let table = call!(atk_table_get_type() -> usize);
        let interface = call!(g_type_interface_peek(class => Object, table => usize) -> *mut TableInterface);
        CACHED_CELL = Some((*interface).ref_at);
        (*interface).ref_at = fresh_cell;
    }
}

unsafe extern "C" fn fresh_cell(table: Object, row: c_int, column: c_int) -> Object {
    // SAFETY: as above. GTK gives a cell only while its view has a model, and that row and column.
    unsafe {
        let Some(cached_cell) = CACHED_CELL else { return null_mut() };
        let cell = cached_cell(table, row, column);
        if cell.is_null() || row < 0 {
            return cell;
        }
        let view = call!(gtk_accessible_get_widget(table => Object) -> Object);
        let model = call!(gtk_tree_view_get_model(view => Object) -> Object);
        let top_rows = call!(gtk_tree_model_iter_n_children(model => Object, null_mut() => Object) -> c_int);
        let mut iterator = [0_usize; 4];
        let at: Object = iterator.as_mut_ptr().cast();
        // In a tree with an open branch, a row's number does not say where it is.
        if top_rows != call!(atk_table_get_n_rows(table => Object) -> c_int)
            || call!(gtk_tree_model_iter_nth_child(
                model => Object, at => Object, null_mut() => Object, row => c_int) -> c_int)
                == 0
        {
            return cell;
        }
        let Some(column) = visible_column(view, column) else { return cell };
        let has_children = call!(gtk_tree_model_iter_has_child(model => Object, at => Object) -> c_int);
        call!(gtk_tree_view_column_cell_set_cell_data(
            column => Object, model => Object, at => Object, has_children => c_int, 0 => c_int) -> ());
        update_cache(cell);
        // The helper knows this description.
        let description = if is_greyed_out(column) { c"greyed out" } else { c"" }.as_ptr();
        let old = call!(atk_object_get_description(cell => Object) -> *const c_char);
        if *description != old.as_ref().copied().unwrap_or(0) {
            call!(atk_object_set_description(cell => Object, description => *const c_char) -> ());
        }
        cell
    }
}

unsafe fn visible_column(view: Object, index: c_int) -> Option<Object> {
    // SAFETY: as above. Past the last column GTK gives null.
    unsafe {
        (0..)
            .map(|index| call!(gtk_tree_view_get_column(view => Object, index => c_int) -> Object))
            .take_while(|column| !column.is_null())
            .filter(|column| call!(gtk_tree_view_column_get_visible(*column => Object) -> c_int) != 0)
            .nth(index as usize)
    }
}

/// Copies what the column's renderers hold into the cell.
unsafe fn update_cache(cell: Object) {
    // SAFETY: an object begins with its class, and a cell's class has this one method after those of `GtkAccessible`.
    unsafe {
        let mut parent = TypeQuery::default();
        let accessible = call!(gtk_accessible_get_type() -> usize);
        call!(g_type_query(accessible => usize, &raw mut parent => *mut TypeQuery) -> ());
        let class = *cell.cast::<*const Option<UpdateCache>>();
        if let Some(update) = *class.byte_add(parent.class_size as usize) {
            update(cell, 0);
        }
    }
}

unsafe fn is_greyed_out(column: Object) -> bool {
    // SAFETY: as above. The list is ours to free, and its renderers are not.
    unsafe {
        let renderers = call!(gtk_cell_layout_get_cells(column => Object) -> *const List);
        let is_greyed_out =
            core::iter::successors(renderers.as_ref(), |entry| entry.next.as_ref()).any(|entry| {
                call!(gtk_cell_renderer_get_visible(entry.data => Object) -> c_int) != 0
                    && call!(gtk_cell_renderer_get_sensitive(entry.data => Object) -> c_int) == 0
            });
        call!(g_list_free(renderers => *const List) -> ());
        is_greyed_out
    }
}
