//! Golden images, their memory templates, and clones of those, through libvirt.
//!
//! A clone is a qcow2 overlay on its template's disk and a private mapping of its template's
//! memory file. It is a transient domain that libvirt destroys when the manager's connection closes.

mod accelerator;
mod clone;
mod daemon;
mod daemon_folder;
mod domain_xml;
mod hypervisor;
mod image;
mod kvm_probe;
mod libvirt;
mod machine;
mod manifest;
pub mod process;
mod qemu_user;
mod run_folder;
mod seal;
mod supervisor;
mod template;

pub use accelerator::Accelerator;
pub use hypervisor::Hypervisor;
pub use image::{Candidate, Image, Maintenance, check_image_name};
pub use machine::{Machine, Sockets};
pub use manifest::{Boot, Devices, HelperKind, MachineKind, MachineSettings, Manifest, Ready};
pub use qemu_user::QemuUser;
pub use run_folder::{RunFolder, create_open_folder, lock_file};
pub use supervisor::{SUPERVISE, daemon_program, supervise};
pub use template::{Template, TemplateBuild, TemplateState};
