//! What the guest sent just before a freeze.

use std::io::Read;

use crate::rig::{Rig, eventually};
use crate::transcript::{Host, answer};

#[test]
fn a_connection_that_meets_a_freeze_reaches_the_host_only_after_the_resume() {
    let host = Host::saying(answer("200 OK", "", ""));
    let rig = Rig::start("tcp", host.port, "");
    rig.seen().freezes = true;
    let mut guest = rig.connect(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
    eventually(|| *rig.is_cut.borrow());
    assert!(host.received().is_empty() && rig.seen().events.is_empty());

    rig.seen().freezes = false;
    rig.is_cut.send_replace(false);
    let mut status = [0; 12];
    guest.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    rig.has_event("Connected to localhost");
}
