//! Running a procedure in a session, and following it.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use deskgate_api::{ProcedureCall, ProcedureRun, ProcedureState, Values, visible};
use deskgate_client::Client;
use deskgate_gate::profile::{LINES, decode_text};
use serde_json::{Map, Value};

use super::command::{Exit, Output, Run, Usage, read};
use crate::options::name_and_value;

const MAX_VALUES_BYTES: u64 = 1 << 20;
const LONG_POLL_SECONDS: u32 = 60;

#[derive(Args)]
pub struct GivenValues {
    /// One of the procedure's values; repeat for more
    #[arg(long = "value", value_name = "NAME=TEXT", value_parser = name_and_value)]
    values: Vec<(String, String)>,
    /// A value of one of the document's lines. A name that comes again begins the next line
    #[arg(long = "line", value_name = "NAME=TEXT", value_parser = name_and_value)]
    lines: Vec<(String, String)>,
    /// Reads the values from a JSON file, or - for standard input
    #[arg(long = "values", value_name = "FILE", conflicts_with_all = ["values", "lines"])]
    values_file: Option<PathBuf>,
}

/// A name that comes again in `line_values` begins the next line.
pub fn values_of(values: Vec<(String, String)>, line_values: Vec<(String, String)>) -> Values {
    let mut lines = Vec::<Map<String, Value>>::new();
    for (name, text) in line_values {
        match lines.last_mut().filter(|line| !line.contains_key(&name)) {
            Some(line) => _ = line.insert(name, text.into()),
            None => lines.push(Map::from_iter([(name, text.into())])),
        }
    }
    let lines = (!lines.is_empty()).then(|| (LINES.to_owned(), lines.into()));
    values.into_iter().map(|(name, text)| (name, text.into())).chain(lines).collect()
}

impl GivenValues {
    pub fn read(self) -> Result<Values> {
        let is_repeated = |(index, (name, _)): &(usize, &(String, String))| {
            self.values[..*index].iter().any(|(other, _)| other == name)
        };
        if let Some((_, (name, _))) = self.values.iter().enumerate().find(is_repeated) {
            return Err(Usage(format!("`{name}` is given twice; give a line's values with --line")).into());
        }
        let Some(path) = self.values_file else { return Ok(values_of(self.values, self.lines)) };
        let wrong = |error: &dyn std::fmt::Display| Usage(format!("{}: {error}", path.display()));
        let text = decode_text(&read(&path, MAX_VALUES_BYTES)?).map_err(|mistake| wrong(&mistake))?;
        Ok(serde_json::from_str(&text).map_err(|error| wrong(&error))?)
    }
}

#[derive(Args)]
pub struct Following {
    session: String,
    /// Returns as soon as a step is held, in place of waiting for its reviewer
    #[arg(long)]
    until_held: bool,
}

impl Run for Following {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let mut seen = None;
        let (run, exit): (ProcedureRun, _) = loop {
            let run = client.wait_for_procedure(&self.session, LONG_POLL_SECONDS, seen.as_deref()).await?;
            match run.state {
                ProcedureState::Done => break (run, Exit::Done),
                ProcedureState::Stopped => break (run, Exit::Failed),
                ProcedureState::Held if self.until_held => break (run, Exit::Held),
                ProcedureState::Held if run.approval != seen => eprintln!("{}", visible(&run.describe())),
                ProcedureState::Held | ProcedureState::Running => {}
            }
            seen = run.approval;
        };
        output.print(&run, [run.describe()]).map(|()| exit)
    }
}

#[derive(Args)]
pub struct Start {
    #[command(flatten)]
    following: Following,
    name: String,
    #[command(flatten)]
    values: GivenValues,
}

impl Run for Start {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let call = ProcedureCall { name: self.name, values: self.values.read()?, on_stop: None };
        client.start_procedure(&self.following.session, &call).await?;
        self.following.run(client, output).await
    }
}

#[derive(Args)]
pub struct Resume {
    #[command(flatten)]
    following: Following,
    /// Goes on after the step at which it stopped, since you have done that
    #[arg(long)]
    skip: bool,
}

impl Run for Resume {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        client.resume_procedure(&self.following.session, self.skip).await?;
        self.following.run(client, output).await
    }
}

#[derive(Args)]
pub struct List {
    session: String,
}

impl Run for List {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let procedures = client.procedures(&self.session).await?;
        let lines = procedures.iter().flat_map(|procedure| {
            let flags = [("value", &procedure.values), ("line", &procedure.line_values)]
                .into_iter()
                .flat_map(|(flag, values)| {
                    values.iter().map(move |(name, about)| format!("  --{flag} {name}=…  {about}"))
                });
            [format!("{}  {}", procedure.name, procedure.description)].into_iter().chain(flags)
        });
        output.print(&procedures, lines).map(|()| Exit::Done)
    }
}
