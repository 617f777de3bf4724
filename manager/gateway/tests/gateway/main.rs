//! The gateway between programs and servers on loopback, with no VM.

mod encryption;
mod exchanges;
mod freezes;
mod guest_network;
mod logins;
mod postgres;
mod rig;
mod servers;
mod transcript;
mod transparency;
