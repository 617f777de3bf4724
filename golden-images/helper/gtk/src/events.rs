//! The few changes that the helper must hear of: where the focus and the selection went, and that something has appeared or gone.

use core::ffi::{CStr, c_char, c_int, c_uint};
use core::ptr::null_mut;

use crate::ffi::Object;
use crate::objects::number_of;

/// `GValue`, holding a pointer.
#[repr(C)]
struct Value {
    kind: usize,
    pointer: Object,
    rest: u64,
}

type Hook = unsafe extern "C" fn(hint: Object, count: c_uint, arguments: *const Value, data: Object) -> c_int;

const KEEP_HOOK: c_int = 1;

/// Of the focus, and of the selection. The newest is first.
pub static mut HINTS: [[i32; 4]; 2] = [[0; 4]; 2];
pub static mut LAYOUT_CHANGES: i32 = 0;
static mut IS_WATCHING: bool = false;

pub unsafe fn watch() {
    // SAFETY: each hook takes the arguments of its signal.
    unsafe {
        if IS_WATCHING {
            return;
        }
        IS_WATCHING = true;
        let (widget, accessible) =
            (call!(gtk_widget_get_type() -> usize), call!(atk_object_get_type() -> usize));
        let hooks: [(usize, &CStr, Hook); 3] =
            [(widget, c"map", on_map), (widget, c"unmap", on_unmap), (accessible, c"state-change", on_state)];
        for (kind, name, hook) in hooks {
            call!(g_type_class_ref(kind => usize) -> Object);
            let signal = call!(g_signal_lookup(name.as_ptr() => *const c_char, kind => usize) -> c_uint);
            call!(g_signal_add_emission_hook(
                signal => c_uint, 0 => c_uint, hook => Hook, null_mut() => Object, null_mut() => Object) -> usize);
        }
    }
}

unsafe extern "C" fn on_map(hint: Object, count: c_uint, arguments: *const Value, data: Object) -> c_int {
    // SAFETY: the first argument is the widget.
    unsafe {
        // A widget says nothing of its state until someone has asked for this.
        call!(gtk_widget_get_accessible((*arguments).pointer => Object) -> Object);
        on_unmap(hint, count, arguments, data)
    }
}

unsafe extern "C" fn on_unmap(_: Object, _: c_uint, _: *const Value, _: Object) -> c_int {
    // SAFETY: only GTK's thread comes here.
    unsafe { LAYOUT_CHANGES = LAYOUT_CHANGES.wrapping_add(1) };
    KEEP_HOOK
}

unsafe extern "C" fn on_state(_: Object, _: c_uint, arguments: *const Value, _: Object) -> c_int {
    // SAFETY: the arguments are the object and the state's name.
    unsafe {
        let name = (*arguments.add(1)).pointer;
        let kinds = [c"focused", c"selected"];
        if let Some(kind) =
            kinds.iter().position(|kind| !name.is_null() && *kind == CStr::from_ptr(name.cast()))
        {
            let (number, mut hints) = (number_of((*arguments).pointer), HINTS[kind]);
            let last = hints.iter().position(|known| *known == number).unwrap_or(hints.len() - 1);
            hints.copy_within(..last, 1);
            hints[0] = number;
            HINTS[kind] = hints;
        }
    }
    KEEP_HOOK
}
