//! Calling GTK, and the libraries under it. The signatures and layouts are those of their public headers, which are frozen.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::null_mut;

pub type Object = *mut c_void;

const RTLD_LAZY: c_int = 1;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> Object;
    pub fn dlsym(library: Object, name: *const c_char) -> Object;
}

pub static mut GTK: Object = null_mut();

pub fn open(library: &CStr) -> Object {
    // SAFETY: the name ends with a zero.
    unsafe { dlopen(library.as_ptr(), RTLD_LAZY) }
}

/// False if it was open already.
pub unsafe fn open_gtk() -> bool {
    // SAFETY: only GTK's thread comes here.
    unsafe {
        let is_new = GTK.is_null();
        GTK = open(c"libgtk-3.so.0");
        is_new
    }
}

/// Java loads these libraries out of the linker's sight, so each function is looked up.
macro_rules! call {
    ($name:ident($($argument:expr => $kind:ty),*) -> $result:ty) => {{
        static mut FUNCTION: $crate::ffi::Object = core::ptr::null_mut();
        if FUNCTION.is_null() {
            FUNCTION = $crate::ffi::dlsym($crate::ffi::GTK, concat!(stringify!($name), "\0").as_ptr().cast());
        }
        core::mem::transmute::<$crate::ffi::Object, unsafe extern "C" fn($($kind),*) -> $result>(FUNCTION)($($argument),*)
    }};
}

/// Whether the object is of the type that this function of ATK gives.
macro_rules! is_a {
    ($object:expr, $get_type:ident) => {
        call!(g_type_check_instance_is_a($object => $crate::ffi::Object, call!($get_type() -> usize) => usize) -> core::ffi::c_int) != 0
    };
}
