//! The clock, the trusted authorities, and the screen's scale and pointer.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use windows::Win32::Foundation::{FILETIME, HANDLE, HWND, SYSTEMTIME};
use windows::Win32::Security::Cryptography::*;
use windows::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows::Win32::System::StationsAndDesktops::*;
use windows::Win32::System::SystemInformation::SetSystemTime;
use windows::Win32::System::Time::FileTimeToSystemTime;
use windows::Win32::UI::WindowsAndMessaging::*;
use windows::core::{Owned, PCSTR, s, w};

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

/// With a basic display driver Windows draws the pointer into the frame, where it would count as a change.
pub fn hide_pointer() {
    const PLANE_BYTES: usize = 32 * 32 / 8;
    let arrows = [OCR_SIZEALL, OCR_SIZENESW, OCR_SIZENS, OCR_SIZENWSE, OCR_SIZEWE, OCR_UP];
    let others = [OCR_NORMAL, OCR_IBEAM, OCR_WAIT, OCR_APPSTARTING, OCR_CROSS, OCR_HAND, OCR_HELP, OCR_NO];
    let (kept, inverted) = ([0xff_u8; PLANE_BYTES], [0_u8; PLANE_BYTES]);
    for shape in arrows.into_iter().chain(others) {
        let _ = unsafe {
            CreateCursor(None, 0, 0, 32, 32, kept.as_ptr().cast(), inverted.as_ptr().cast())
                .and_then(|blank| SetSystemCursor(blank, shape))
        };
    }
}

/// The log-on screen and a screen saver are desktops of their own, in front of the application's.
pub fn check_desktop() -> Result<()> {
    let mut name = [0_u16; 64];
    unsafe {
        let desktop = OpenInputDesktop(Default::default(), false, DESKTOP_READOBJECTS);
        let desktop = Owned::new(desktop.context("Windows shows a secure screen")?);
        let (place, bytes) = (Some(name.as_mut_ptr().cast()), size_of_val(&name) as u32);
        GetUserObjectInformationW(HANDLE(desktop.0), UOI_NAME, place, bytes, None)?;
    }
    let name = crate::window::until_nul(&name).to_lowercase();
    anyhow::ensure!(
        !["winlogon", "screen-saver"].contains(&name.as_str()),
        "Windows shows its log-on screen"
    );
    Ok(())
}
