//! The clock, the trusted authorities, and the scale of the screen.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use windows::Win32::Foundation::{FILETIME, HWND, SYSTEMTIME};
use windows::Win32::Security::Cryptography::*;
use windows::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows::Win32::System::SystemInformation::SetSystemTime;
use windows::Win32::System::Time::FileTimeToSystemTime;
use windows::Win32::UI::WindowsAndMessaging::{GetDesktopWindow, SetProcessDPIAware};
use windows::core::{PCSTR, s, w};

const MS_FROM_1601_TO_1970: i64 = 11_644_473_600_000;
const PER_MONITOR_AWARE: isize = -3;

pub fn set_clock(unix_ms: i64) -> Result<()> {
    let ticks = (unix_ms + MS_FROM_1601_TO_1970) * 10_000;
    let (time, mut parts) = (
        FILETIME { dwLowDateTime: ticks as u32, dwHighDateTime: (ticks >> 32) as u32 },
        SYSTEMTIME::default(),
    );
    unsafe { FileTimeToSystemTime(&time, &mut parts).and_then(|()| SetSystemTime(&parts)) }
        .context("setting the clock")
}

pub fn trust(certificate_pem: &str) -> Result<()> {
    let der = BASE64_STANDARD
        .decode(certificate_pem.lines().filter(|line| !line.starts_with('-')).collect::<String>())?;
    let place = CERT_OPEN_STORE_FLAGS(CERT_SYSTEM_STORE_LOCAL_MACHINE);
    unsafe {
        let store = CertOpenStore(
            CERT_STORE_PROV_SYSTEM_REGISTRY_W,
            Default::default(),
            None,
            place,
            Some(w!("Root").0.cast()),
        )?;
        let added = CertAddEncodedCertificateToStore(
            Some(store),
            X509_ASN_ENCODING,
            &der,
            CERT_STORE_ADD_REPLACE_EXISTING,
            None,
        );
        CertCloseStore(Some(store), 0).and(added).context("adding the authority")
    }
}

/// Calls a function of one word that Windows 7 lacks.
fn call_if_there(name: PCSTR, argument: isize) -> Option<u32> {
    unsafe {
        let function = GetProcAddress(GetModuleHandleW(w!("user32.dll")).ok()?, name)?;
        let function = std::mem::transmute::<
            unsafe extern "system" fn() -> isize,
            extern "system" fn(isize) -> u32,
        >(function);
        Some(function(argument)).filter(|result| *result != 0)
    }
}

/// Or Windows would give coordinates as if the screen had 96 dots an inch.
pub fn use_real_pixels() {
    if call_if_there(s!("SetProcessDpiAwarenessContext"), PER_MONITOR_AWARE).is_none() {
        let _ = unsafe { SetProcessDPIAware() };
    }
}

/// From a window's own units to pixels. Windows stretches a program that knows nothing of scale.
pub fn stretch_of(window: HWND) -> f64 {
    let dots = |window: HWND| call_if_there(s!("GetDpiForWindow"), window.0 as isize).map(f64::from);
    dots(unsafe { GetDesktopWindow() }).zip(dots(window)).map_or(1.0, |(screen, own)| screen / own)
}
