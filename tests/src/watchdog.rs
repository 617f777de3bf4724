//! Fails the run when a test hangs. libtest has no time limit, and would wait without a word.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Condvar, Mutex};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// The processes that tests have started and not yet stopped, each with its test's name.
static WATCHED: Mutex<BTreeMap<u32, String>> = Mutex::new(BTreeMap::new());
static RELEASED: Condvar = Condvar::new();

thread_local! {
    /// In multiples of the patience for one condition.
    static LENGTH: std::cell::Cell<u32> = const { std::cell::Cell::new(4) };
}

/// For the processes that this test goes on to start.
pub fn allow_long_run() {
    LENGTH.set(40);
}

pub fn watch(process: u32) {
    let limit = crate::patience() * LENGTH.get();
    WATCHED.lock().unwrap().insert(process, std::thread::current().name().unwrap_or("a test").to_owned());
    std::thread::spawn(move || {
        let is_running = |watched: &mut BTreeMap<u32, String>| watched.contains_key(&process);
        let (watched, wait) =
            RELEASED.wait_timeout_while(WATCHED.lock().unwrap(), limit, is_running).unwrap();
        if wait.timed_out() {
            // Not `eprintln!`, whose output libtest would keep.
            let _ = writeln!(std::io::stderr(), "FAILED: {} hangs", watched[&process]);
            for id in watched.keys() {
                let _ = kill(Pid::from_raw(*id as i32), Signal::SIGTERM);
            }
            std::process::exit(101);
        }
    });
}

pub fn release(process: u32) {
    WATCHED.lock().unwrap().remove(&process);
    RELEASED.notify_all();
}
