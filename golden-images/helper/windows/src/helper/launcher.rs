//! With `--launch`, from a start-up task of SYSTEM. Only that account may open the port and set the
//! clock, and only a process in the desktop's session can see its windows, so the helper is both.

use std::time::Duration;

use anyhow::Result;
use windows::Win32::Foundation::HANDLE;
use windows::Win32::Security::*;
use windows::Win32::System::RemoteDesktop::{WTSGetActiveConsoleSessionId, WTSQueryUserToken};
use windows::Win32::System::Threading::*;
use windows::core::{Owned, PWSTR};

pub fn keep_running() -> ! {
    loop {
        // It fails until somebody has logged on.
        let _ = run_in_session();
        std::thread::sleep(Duration::from_secs(1));
    }
}

/// Only SYSTEM can have it.
pub fn desktop_user() -> Result<Owned<HANDLE>> {
    let mut token = Owned::default();
    unsafe { WTSQueryUserToken(WTSGetActiveConsoleSessionId(), &mut *token) }?;
    Ok(token)
}

fn run_in_session() -> Result<()> {
    desktop_user()?;
    let words = std::env::args().skip(1).filter(|word| word != "--launch");
    let words = [std::env::current_exe()?.display().to_string()].into_iter().chain(words);
    let wide = |text: &str| text.encode_utf16().chain([0]).collect::<Vec<_>>();
    let mut command =
        wide(&words.map(|word| format!("\"{}\" ", word.trim_end_matches('\\'))).collect::<String>());
    let mut desktop = wide(r"winsta0\default");
    let start = STARTUPINFOW {
        cb: size_of::<STARTUPINFOW>() as u32,
        lpDesktop: PWSTR(desktop.as_mut_ptr()),
        ..Default::default()
    };
    let (mut own, mut token, mut started) =
        (Owned::default(), Owned::default(), PROCESS_INFORMATION::default());
    unsafe {
        let session = WTSGetActiveConsoleSessionId();
        OpenProcessToken(GetCurrentProcess(), TOKEN_DUPLICATE, &mut *own)?;
        DuplicateTokenEx(*own, TOKEN_ALL_ACCESS, None, SecurityImpersonation, TokenPrimary, &mut *token)?;
        SetTokenInformation(
            *token,
            TokenSessionId,
            (&raw const session).cast(),
            size_of_val(&session) as u32,
        )?;
        let command = Some(PWSTR(command.as_mut_ptr()));
        CreateProcessAsUserW(
            Some(*token),
            None,
            command,
            None,
            None,
            false,
            HIGH_PRIORITY_CLASS,
            None,
            None,
            &start,
            &mut started,
        )?;
        let (process, _thread) = (Owned::new(started.hProcess), Owned::new(started.hThread));
        WaitForSingleObject(*process, INFINITE);
    }
    Ok(())
}
