//! The desktop's processes: whether they are at work, and how many there may be.

use std::fs;

use anyhow::Context;

/// Past this many threads, an application counts as busy.
const MAX_THREADS: usize = 500;

pub fn limit(processes: u32) -> anyhow::Result<()> {
    fs::write("/sys/fs/cgroup/desktop/pids.max", processes.to_string())
        .context("the desktop has no control group")
}

pub fn process_named(name: &str) -> Option<u32> {
    let mut processes =
        fs::read_dir("/proc").ok()?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    processes.find(|process| {
        fs::read_to_string(format!("/proc/{process}/comm")).is_ok_and(|own| own.trim() == name)
    })
}

/// How long each thread of `process` and of its descendants has run; `None` if any is running or
/// waits for the disk. A terminal's background jobs are left out.
pub fn sleeping_times(process: u32) -> Option<Vec<String>> {
    let (mut waiting, mut times) = (vec![process.to_string()], Vec::new());
    while let Some(process) = waiting.pop() {
        for thread in fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten() {
            let read = |name| fs::read_to_string(thread.path().join(name)).unwrap_or_default();
            let status = read("stat");
            // The name before these may hold anything.
            let fields: Vec<_> = status.rsplit(") ").next()?.splitn(7, ' ').collect();
            let [state, _parent, group, session, terminal, foreground_group, _] = fields[..] else {
                continue;
            };
            let is_job = terminal != "0" && group != foreground_group;
            if !is_job {
                if ["R", "D"].contains(&state) || times.len() > MAX_THREADS {
                    return None;
                }
                times.push(read("schedstat"));
            }
            // A shell is itself in the background while its command runs.
            if !is_job || group == session {
                waiting.extend(read("children").split_whitespace().map(str::to_owned));
            }
        }
    }
    Some(times)
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::sleeping_times;

    #[test]
    fn a_reader_sleeps_and_this_test_runs() {
        let mut reader = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        while sleeping_times(reader.id()).is_none() {
            std::thread::yield_now();
        }
        assert_eq!(sleeping_times(std::process::id()), None);
        drop(reader.stdin.take());
        reader.wait().unwrap();
    }
}
