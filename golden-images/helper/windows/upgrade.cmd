@echo off
rem `deskgate image upgrade` puts this on a CD, beside the new helper. Run it as Administrator.
set "helper=%ProgramFiles%\deskgate\deskgate-helper.exe"

rem Windows lets a running program be renamed, but not overwritten.
if exist "%helper%" move /y "%helper%" "%helper%.old"
if exist "%helper%" goto failed
copy "%~dp0deskgate-helper.exe" "%helper%"
if not exist "%helper%" goto failed
shutdown /s /t 0
exit /b 0

:failed
echo The helper was not replaced. Run this as Administrator, and check that "%helper%" is its place.
pause
exit /b 1
