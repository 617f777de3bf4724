//! For each control's place, GTK asks the X server where that control's window is. During one reply, once is enough.
//!
//! It works only if the module is preloaded, and takes the place of Xlib's function in every program of the desktop.

use core::ffi::{c_int, c_ulong};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::ffi::{Object, dlsym, open};

type Translate = unsafe extern "C" fn(
    Object,
    c_ulong,
    c_ulong,
    c_int,
    c_int,
    *mut c_int,
    *mut c_int,
    *mut c_ulong,
) -> c_int;

#[derive(Clone, Copy)]
struct Origin {
    windows: (c_ulong, c_ulong),
    offset: (c_int, c_int),
}

/// GTK's connection while a reply is being made, and otherwise null.
static REPLYING_ON: AtomicPtr<core::ffi::c_void> = AtomicPtr::new(null_mut());
static mut LAST: Option<Origin> = None;

pub unsafe fn remembered_during<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: only GTK's thread uses that connection, and so `LAST`.
    unsafe {
        LAST = None;
        REPLYING_ON.store(call!(gdk_x11_get_default_xdisplay() -> Object), Relaxed);
    }
    let result = work();
    REPLYING_ON.store(null_mut(), Relaxed);
    result
}

/// # Safety
/// As for Xlib's own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XTranslateCoordinates(
    display: Object,
    from: c_ulong,
    to: c_ulong,
    x: c_int,
    y: c_int,
    new_x: *mut c_int,
    new_y: *mut c_int,
    child: *mut c_ulong,
) -> c_int {
    static REAL: AtomicPtr<core::ffi::c_void> = AtomicPtr::new(null_mut());
    let is_replying = REPLYING_ON.load(Relaxed) == display;
    // SAFETY: the caller's pointers are valid, and whoever calls this has loaded Xlib.
    unsafe {
        if is_replying
            && let Some(Origin { windows, offset }) = LAST
            && windows == (from, to)
        {
            // GDK does not look at the child.
            (*new_x, *new_y, *child) = (x.wrapping_add(offset.0), y.wrapping_add(offset.1), 0);
            return 1;
        }
        if REAL.load(Relaxed).is_null() {
            REAL.store(dlsym(open(c"libX11.so.6"), c"XTranslateCoordinates".as_ptr()), Relaxed);
        }
        let is_found = core::mem::transmute::<Object, Translate>(REAL.load(Relaxed))(
            display, from, to, x, y, new_x, new_y, child,
        );
        // X has only 16 bits for a point, and GTK puts what is hidden far beyond them.
        if is_replying && is_found != 0 && x.unsigned_abs().max(y.unsigned_abs()) < 1 << 14 {
            LAST = Some(Origin { windows: (from, to), offset: (*new_x - x, *new_y - y) });
        }
        is_found
    }
}
