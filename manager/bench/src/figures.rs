//! Samples, and how they are printed and saved.

use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::{Value, json};

pub fn ms_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

pub async fn timed<T>(work: impl Future<Output = T>) -> (f64, T) {
    let start = Instant::now();
    let result = work.await;
    (ms_since(start), result)
}

/// One number on each line.
pub fn numbers(text: &str) -> Result<Vec<f64>> {
    text.lines()
        .map(|line| line.trim().parse().with_context(|| format!("no number in {text:.2000}")))
        .collect()
}

fn percentile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let place = (sorted.len() - 1) as f64 * share;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

fn summary(samples: &[f64]) -> Value {
    json!({"median": percentile(samples, 0.5), "p95": percentile(samples, 0.95), "samples": samples.len()})
}

fn words(samples: &[f64], unit: &str) -> String {
    format!(
        "{:.1} {unit} (p95 {:.1}, n {})",
        percentile(samples, 0.5),
        percentile(samples, 0.95),
        samples.len()
    )
}

pub enum Target {
    TimesBetter(f64),
    AtMost(f64),
    /// The ratio is only for the reader.
    None,
}

#[derive(Default)]
pub struct Figures(Vec<Value>);

impl Figures {
    /// Less is better in every unit.
    pub fn compare(
        &mut self,
        work: &str,
        unit: &str,
        own: &[f64],
        (name, baseline): (&str, &[f64]),
        target: Target,
    ) {
        let share = percentile(own, 0.5) / percentile(baseline, 0.5);
        let (ratio, target, is_met) = match target {
            Target::TimesBetter(times) => {
                (1.0 / share, format!("{times}x better"), Some(1.0 / share >= times))
            }
            Target::AtMost(times) => (share, format!("at most {times}x"), Some(share <= times)),
            Target::None => (1.0 / share, String::new(), None),
        };
        let verdict =
            is_met.map(|is_met| format!(", target {target}: {}", if is_met { "met" } else { "MISSED" }));
        println!(
            "{work}: {}; {name}: {}; {ratio:.2}x{}",
            words(own, unit),
            words(baseline, unit),
            verdict.unwrap_or_default()
        );
        self.0.push(json!({
            "work": work, "unit": unit, "deskgate": summary(own), "baseline": name, "baseline_figures": summary(baseline),
            "ratio": ratio, "target": target, "met": is_met,
        }));
    }

    pub fn report(&mut self, work: &str, unit: &str, own: &[f64]) {
        println!("{work}: {}", words(own, unit));
        self.0.push(json!({"work": work, "unit": unit, "deskgate": summary(own)}));
    }

    pub fn save(&self, path: &std::path::Path) -> Result<()> {
        let processor = std::fs::read_to_string("/proc/cpuinfo")?;
        let processor = processor.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let cores = std::thread::available_parallelism()?;
        let all = json!({"processor": processor.map(|(_, name)| name), "cores": cores, "figures": self.0});
        std::fs::write(path, format!("{all:#}\n"))
            .with_context(|| format!("cannot write {}", path.display()))?;
        println!("Saved in {}", path.display());
        Ok(())
    }
}
