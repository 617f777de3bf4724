//! A guest's desktop as the manager sees it: pixels and input over QEMU's VNC server, and the
//! helper's reports over virtio-serial.

pub mod drawn;
pub mod faint;
mod grace;
mod helper;
pub mod ink;
mod input;
mod motion;
pub mod ocr;
mod recogniser;
mod screen;

pub use deskgate_recordings::render;
pub use grace::Grace;
pub use helper::{Helper, HelperError};
pub use input::{InputDriver, InputError};
pub use motion::Motion;
pub use recogniser::{Recogniser, anchor_picture};
pub use screen::{Backlog, Screen, ScreenError};

/// Connects to a VM's VNC socket, and returns once a whole frame has arrived.
pub async fn connect(socket: &std::path::Path, helper: Helper) -> Result<(Screen, InputDriver), ScreenError> {
    let (screen, vnc) = screen::open(socket).await?;
    Ok((screen.clone(), InputDriver::new(vnc, helper, screen)))
}
