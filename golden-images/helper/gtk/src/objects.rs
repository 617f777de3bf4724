//! The numbers by which the helper knows accessible objects.

use core::ffi::{c_char, c_uint};
use core::ptr::null_mut;

use crate::ffi::Object;

const KEY: *const c_char = c"deskgate-number".as_ptr();
const MAX_KEPT: usize = 8192;

/// The start of `GObject`.
#[repr(C)]
struct Counted {
    class: Object,
    references: c_uint,
}

static mut BY_NUMBER: Object = null_mut();
static mut LAST_NUMBER: usize = 0;
/// Objects that were made only for our sake, and must last until the helper has asked about them.
static mut KEPT: [Object; MAX_KEPT] = [null_mut(); MAX_KEPT];
static mut NEXT_KEPT: usize = 0;

unsafe fn table() -> Object {
    // SAFETY: without functions, the table compares its keys as plain numbers.
    unsafe {
        if BY_NUMBER.is_null() {
            BY_NUMBER = call!(g_hash_table_new(null_mut() => Object, null_mut() => Object) -> Object);
        }
        BY_NUMBER
    }
}

unsafe extern "C" fn forget(number: usize) {
    // SAFETY: GLib calls it as the object goes.
    unsafe { call!(g_hash_table_remove(table() => Object, number => usize) -> ()) }
}

pub unsafe fn number_of(object: Object) -> i32 {
    if object.is_null() {
        return 0;
    }
    // SAFETY: the caller gives a live object, and its entry goes when it goes.
    unsafe {
        let mut number = call!(g_object_get_data(object => Object, KEY => *const c_char) -> usize);
        if number == 0 {
            LAST_NUMBER += 1;
            number = LAST_NUMBER;
            call!(g_hash_table_insert(table() => Object, number => usize, object => Object) -> ());
            call!(g_object_set_data_full(
                object => Object, KEY => *const c_char, number => usize, forget => unsafe extern "C" fn(usize)) -> ());
        }
        number as i32
    }
}

/// The same for an object whose reference is ours to give back.
pub unsafe fn number_of_owned(object: Object) -> i32 {
    if object.is_null() {
        return 0;
    }
    // SAFETY: as above. Each reference that is kept is given back once.
    unsafe {
        let (number, mut unwanted) = (number_of(object), object);
        if (*object.cast::<Counted>()).references == 1 {
            NEXT_KEPT = (NEXT_KEPT + 1) % MAX_KEPT;
            unwanted = (&raw mut KEPT).cast::<Object>().add(NEXT_KEPT).replace(object);
        }
        if !unwanted.is_null() {
            release(unwanted);
        }
        number
    }
}

/// Gives a reference, since asking can run the application's code. Null if the object has gone.
pub unsafe fn take(number: i32) -> Object {
    // SAFETY: the table holds only live objects.
    unsafe {
        let object = call!(g_hash_table_lookup(table() => Object, number as usize => usize) -> Object);
        if object.is_null() { object } else { call!(g_object_ref(object => Object) -> Object) }
    }
}

pub unsafe fn release(object: Object) {
    // SAFETY: the caller has this reference.
    unsafe { call!(g_object_unref(object => Object) -> ()) }
}
