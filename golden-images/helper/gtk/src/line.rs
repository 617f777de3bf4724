//! The socket on which the application's main loop takes the helper's questions.

use core::ffi::{c_int, c_uint};
use core::ptr::null_mut;

use crate::answers::Reply;
use crate::ffi::Object;
use crate::wire::{Question, SOCKET};

type Watch = unsafe extern "C" fn(socket: c_int, condition: c_uint, data: Object) -> c_int;

const AF_UNIX: u8 = 1;
const SOCK_STREAM: c_int = 1;
const SOCK_CLOEXEC: c_int = 0o2000000;
const MSG_DONTWAIT: c_int = 0x40;
const MSG_NOSIGNAL: c_int = 0x4000;
/// `G_IO_IN`, `G_IO_ERR` and `G_IO_HUP`.
const READABLE: c_uint = 1 | 8 | 16;

pub unsafe fn listen() {
    // SAFETY: the address is as long as `bind` is told.
    unsafe {
        // The family, the zero of an abstract name, and that name.
        let (mut address, name, process) = ([0; 64], SOCKET.to_bytes(), call!(getpid() -> c_uint));
        address[0] = AF_UNIX;
        address[3..3 + name.len()].copy_from_slice(name);
        let length = 3 + name.len() + process.checked_ilog10().unwrap_or(0) as usize + 1;
        for (power, digit) in (0..).zip(address[3 + name.len()..length].iter_mut().rev()) {
            *digit = b'0' + (process / 10_u32.pow(power) % 10) as u8;
        }
        let socket =
            call!(socket(AF_UNIX.into() => c_int, SOCK_STREAM | SOCK_CLOEXEC => c_int, 0 => c_int) -> c_int);
        if call!(bind(socket => c_int, address.as_ptr() => *const u8, length as c_uint => c_uint) -> c_int)
            == 0
            && call!(listen(socket => c_int, 16 => c_int) -> c_int) == 0
        {
            watch(socket, accept);
        }
    }
}

unsafe fn watch(socket: c_int, then: Watch) {
    // SAFETY: `then` has the signature of a `GUnixFDSourceFunc`.
    unsafe {
        call!(g_unix_fd_add(socket => c_int, READABLE => c_uint, then => Watch, null_mut() => Object) -> c_uint)
    };
}

unsafe extern "C" fn accept(listener: c_int, _: c_uint, _: Object) -> c_int {
    // SAFETY: the peer's address is not asked for.
    unsafe {
        let socket = call!(accept4(listener => c_int, null_mut() => Object, null_mut() => Object, SOCK_CLOEXEC => c_int) -> c_int);
        if socket >= 0 {
            watch(socket, answer);
        }
    }
    1
}

/// Gives whether the line is still open.
unsafe extern "C" fn answer(socket: c_int, _: c_uint, _: Object) -> c_int {
    let (mut question, size): (Question, _) = ([0; 4], size_of::<Question>());
    // SAFETY: each buffer is as long as the call is told.
    unsafe {
        let read = call!(recv(socket => c_int, &raw mut question => *mut Question, size => usize, MSG_DONTWAIT => c_int) -> isize);
        let is_open = read == size as isize
            && send_all(socket, crate::origins::remembered_during(|| Reply::to(question)).bytes());
        if !is_open {
            call!(close(socket => c_int) -> c_int);
        }
        is_open.into()
    }
}

unsafe fn send_all(socket: c_int, mut bytes: &[u8]) -> bool {
    while !bytes.is_empty() {
        // SAFETY: as above.
        let sent = unsafe {
            call!(send(socket => c_int, bytes.as_ptr() => *const u8, bytes.len() => usize, MSG_NOSIGNAL => c_int) -> isize)
        };
        let Some(rest) = usize::try_from(sent).ok().and_then(|sent| bytes.get(sent..)) else { return false };
        bytes = rest;
    }
    true
}
