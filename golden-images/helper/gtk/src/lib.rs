//! A module that GTK 3 loads into each application of a Linux guest.
//!
//! It keeps the cells of lists fresh, and answers the helper's questions from inside the application. Over AT-SPI
//! each question is a D-Bus call, and a listener makes the application report every change that it ever makes.

// In the guest it links to nothing, since the C library there may be older than the host's.
#![cfg_attr(panic = "abort", no_std)]
#![allow(unsafe_code)]

#[macro_use]
mod ffi;
mod answers;
mod cells;
mod events;
mod line;
mod objects;
mod origins;
mod wire;

/// # Safety
/// Only GTK 3 may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gtk_module_init(_argument_count: ffi::Object, _arguments: ffi::Object) {
    // SAFETY: GTK calls all of this module from one thread.
    unsafe {
        if ffi::open_gtk() {
            cells::keep_fresh();
            line::listen();
        }
    }
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}

/// Rust's `core` names it, and GTK would not load the module without it. Nothing here unwinds.
#[cfg(panic = "abort")]
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}
