//! What the manager costs at 5 desktops and at 50.

use std::time::Duration;

use deskgate_api::Action;
use deskgate_bench::{Figures, Target, timed};
use deskgate_tests::*;

const WATCH: Duration = Duration::from_secs(12);

pub struct Process {
    pub mib: f64,
    seconds: f64,
}

fn field_in(path: &str, name: &str) -> f64 {
    let text = std::fs::read_to_string(path).unwrap();
    text.lines()
        .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<f64>().ok())
        .unwrap()
        / 1024.0
}

impl Process {
    pub fn of(manager: &Manager) -> Self {
        let folder = format!("/proc/{}", manager.process.0.id());
        let stat = std::fs::read_to_string(format!("{folder}/stat")).unwrap();
        let ticks: f64 = stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum();
        Self { mib: field_in(&format!("{folder}/status"), "VmRSS:"), seconds: ticks / 100.0 }
    }
}

pub async fn measure(figures: &mut Figures) {
    let manager = Manager::serve_with(
        &[("test.toml", "image = 'workbench'")],
        &["--max-sessions=50", "--max-memory-mib=20000"],
    );
    let (mut desktops, mut costs, free_before) =
        (Vec::new(), Vec::new(), field_in("/proc/meminfo", "MemAvailable:"));
    for count in [5, 50] {
        while desktops.len() < count {
            desktops.push(Desktop::start(&manager, "test").await);
        }
        let mut answers = Vec::new();
        for desktop in &desktops {
            let before = desktop.agent.screenshot(&desktop.id).await.unwrap();
            answers.push(timed(desktop.run(vec![Action::key("x")])).await.0);
            assert_ne!(desktop.agent.screenshot(&desktop.id).await.unwrap(), before);
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
        let before = Process::of(&manager);
        tokio::time::sleep(WATCH).await;
        let after = Process::of(&manager);
        costs.push([(after.seconds - before.seconds) / WATCH.as_secs_f64() * 100.0, after.mib]);
        figures.report(&format!("A first key on each of {count} desktops"), "ms", &answers);
    }
    for (index, (work, unit)) in
        [("The idle manager at 50", "% of a core"), ("The manager's memory at 50", "MiB")]
            .into_iter()
            .enumerate()
    {
        figures.compare(work, unit, &[costs[1][index]], ("at 5", &[costs[0][index]]), Target::AtMost(10.0));
    }
    figures.report(
        "The host's memory for each desktop",
        "MiB",
        &[(free_before - field_in("/proc/meminfo", "MemAvailable:")) / 50.0],
    );
}
