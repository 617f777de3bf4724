//! A session on this host: the real guest, gateway and journal that `deskgate_session` runs on, and the
//! task that takes them from the clone to the seal.

mod baselines;
mod boot;
mod caller;
mod drawn_fields;
mod faint_watch;
mod form_evidence;
mod gateway;
mod guest;
mod handle;
mod journal;
mod layouts;
mod limits;
mod observer;
mod ocr;
mod performance;
mod pixel_check;
mod pressure;
mod reference;
mod task;
mod view;
mod windows;
mod written;

pub use deskgate_session::{Acted, Batch, Command};

pub use self::boot::Order;
pub use self::caller::{Caller, answer};
pub use self::handle::Handle;
pub use self::limits::RateError;
pub use self::reference::Reference;
pub use self::task::{VM_STOPPED, new};
pub use self::view::{Shot, View, ViewError};
