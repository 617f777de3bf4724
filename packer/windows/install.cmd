rem Runs once, as Administrator. After a failure the machine stays on, and this window shows the cause.
chcp 65001

start "" /wait "%~dp0${installer}" ${installer_arguments}
rem 3010 asks for a restart.
if %errorlevel% neq 0 if %errorlevel% neq 3010 goto failed

mkdir "%ProgramFiles%\deskgate"
copy "%~dp0${helper}" "%ProgramFiles%\deskgate\deskgate-helper.exe" || goto failed
schtasks /create /f /tn deskgate-helper /xml "%~dp0helper-task.xml" || goto failed

rem The desktop user's profile is copied from this one. Administrator has one already, and keeps Explorer.
reg load HKU\deskgate "%SystemDrive%\Users\Default\NTUSER.DAT" || goto failed
reg import "%~dp0user.reg" || goto failed
reg unload HKU\deskgate

set "winlogon=HKLM\SOFTWARE\Microsoft\Windows NT\CurrentVersion\Winlogon"
reg delete "%winlogon%" /f /v AutoLogonCount
reg add "%winlogon%" /f /v AutoAdminLogon /d 1 || goto failed
reg add "%winlogon%" /f /v DefaultUserName /d desktop || goto failed
reg add "%winlogon%" /f /v DefaultPassword /d "${desktop_password}" || goto failed
net accounts /maxpwage:unlimited

powercfg /hibernate off
powercfg /change monitor-timeout-ac 0
powercfg /change standby-timeout-ac 0
rem A restored clone must not stop at the question whether to repair Windows.
bcdedit /set {current} bootstatuspolicy ignoreallfailures
del /q "%SystemRoot%\Panther\unattend*.xml"
shutdown /s /t 0
exit /b 0

:failed
echo The image is not finished.
exit /b 1
