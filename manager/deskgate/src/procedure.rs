//! `deskgate procedure learn` and `deskgate procedure check`.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use deskgate_api::visible;
use deskgate_gate::profile::all_steps;
use deskgate_server::profiles::load_procedure;
use deskgate_steps::learn::{Examples, Lesson};

use crate::options::name_and_value;
use crate::output::save;

#[derive(clap::Args)]
pub struct GivenExamples {
    /// A text that was typed or picked, and the name of the variable that takes its place; repeat for more
    #[arg(long = "value", value_name = "NAME=TEXT", value_parser = name_and_value)]
    values: Vec<(String, String)>,
    /// The same for a line of the document, whose steps become a loop. Repeat a name for each line that was entered
    #[arg(long = "line", value_name = "NAME=TEXT", value_parser = name_and_value)]
    line_values: Vec<(String, String)>,
}

impl From<GivenExamples> for Examples {
    fn from(GivenExamples { values, line_values }: GivenExamples) -> Self {
        Self { values, line_values }
    }
}

#[derive(clap::Args)]
pub struct LearnOptions {
    recording: PathBuf,
    #[command(flatten)]
    examples: GivenExamples,
    /// The procedure's file, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

/// The guest's text is spelled out, and the lines stay.
pub fn printable(text: String) -> anyhow::Error {
    anyhow!(text.lines().map(visible).collect::<Vec<_>>().join("\n"))
}

pub fn learn(LearnOptions { recording, examples, output }: LearnOptions) -> Result<()> {
    let lesson =
        Lesson::of(crate::audit::rules::open(&recording, "procedure learn")?.events()).map_err(printable)?;
    let (text, _) = lesson.write(&examples.into()).map_err(printable)?;
    if !lesson.login.is_empty() {
        eprintln!(
            "The {} steps up to a password are left out. They belong in the profile's `setup`.",
            lesson.login.len()
        );
    }
    let is_recording = |path: &Path| std::fs::File::open(path).is_ok_and(deskgate_recordings::is_recording);
    ensure!(!is_recording(&output), "{} is a recording; give another --output", output.display());
    save(&output, text.as_bytes())
}

pub fn check(files: &[PathBuf]) -> Result<()> {
    let mut wrong = 0;
    for path in files {
        match load_procedure(path) {
            Ok(procedure) => {
                let info = procedure.info("");
                let names: Vec<_> = info.values.into_keys().chain(info.line_values.into_keys()).collect();
                let values = if names.is_empty() {
                    "no values".into()
                } else {
                    format!("values {}", names.join(", "))
                };
                println!("{}: good: {} steps, {values}", path.display(), all_steps(&procedure.steps).len());
            }
            Err(error) => {
                println!("{error:#}");
                wrong += 1;
            }
        }
    }
    ensure!(wrong == 0, "mistakes in {wrong} of {} procedures", files.len());
    Ok(())
}
