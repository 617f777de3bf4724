//! The line to the manager.

use std::fs::File;
use std::io::{Read, Write};
use std::os::windows::io::AsRawHandle;
use std::time::Duration;

use anyhow::{Context, Result};
use deskgate_helper_protocol::PORT_NAME;
use windows::Win32::Devices::Communication::{
    BuildCommDCBW, COMMTIMEOUTS, DCB, SetCommState, SetCommTimeouts,
};
use windows::Win32::Foundation::HANDLE;
use windows::core::w;

/// The virtio driver refuses a write that does not fit its queue.
const WRITE_BYTES: usize = 16 << 10;
const RETRY: Duration = Duration::from_millis(10);
const WRITE_RETRIES: u32 = 3000;

pub type Line = (Box<dyn Read>, Box<dyn Write>);

pub fn standard() -> Line {
    (Box::new(std::io::stdin()), Box::new(std::io::stdout()))
}

pub fn port() -> Result<Line> {
    let open = |path: &str| File::options().read(true).write(true).open(path);
    let port = match open(&format!(r"\\.\Global\{PORT_NAME}")) {
        Ok(port) => port,
        Err(_) => serial(open(r"\\.\COM2").context("there is neither a virtio-serial port nor COM2")?)?,
    };
    Ok((Box::new(Port(port.try_clone()?)), Box::new(Port(port))))
}

fn serial(port: File) -> Result<File> {
    let (handle, mut settings) =
        (HANDLE(port.as_raw_handle()), DCB { DCBlength: size_of::<DCB>() as u32, ..DCB::default() });
    // These make a read return as soon as there is a byte.
    let timeouts = COMMTIMEOUTS {
        ReadIntervalTimeout: u32::MAX,
        ReadTotalTimeoutMultiplier: u32::MAX,
        ReadTotalTimeoutConstant: 60_000,
        ..COMMTIMEOUTS::default()
    };
    unsafe {
        BuildCommDCBW(w!("baud=115200 parity=N data=8 stop=1"), &mut settings)?;
        SetCommState(handle, &settings)?;
        SetCommTimeouts(handle, &timeouts)?;
    }
    Ok(port)
}

/// A port fails, or reads as ended, for as long as no manager is connected.
struct Port(File);

impl Read for Port {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Ok(0) | Err(_) => std::thread::sleep(RETRY),
                read => return read,
            }
        }
    }
}

impl Write for Port {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(WRITE_BYTES)];
        for _ in 0..WRITE_RETRIES {
            match self.0.write(bytes) {
                Ok(0) | Err(_) => std::thread::sleep(RETRY),
                written => return written,
            }
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
