//! Starting, driving and ending sessions.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use deskgate_api::{
    Attachment, Expected, ExpectedValue, Format, NewSession, PictureOptions, Rect, ScreenshotSettings,
    Search, Session, Unrest, WantedPicture,
};
use deskgate_client::Client;
use serde_json::json;

use super::command::{Exit, Output, Run, Usage, read};
use super::procedures::GivenValues;
use super::words;
use crate::options::name_and_value;
use crate::output::save;

const MAX_ACTIONS_BYTES: u64 = 1 << 20;
const MAX_ATTACHMENT_BYTES: u64 = 10 << 20;
/// No profile can allow a larger file.
const MAX_FILE_BYTES: u64 = 64 << 20;

fn format_for(path: &Path) -> Format {
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    if ending == "jpg" || ending == "jpeg" { Format::Jpeg } else { Format::Png }
}

#[derive(Args)]
pub struct Start {
    profile: String,
    /// What the agent is to do; reviewers see it
    #[arg(long, default_value = "")]
    task: String,
    /// A business key, such as a delivery note's number, which cannot be used twice
    #[arg(long)]
    key: Option<String>,
    /// Something to find the session by, such as order=PO-4711; repeat for more
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = name_and_value)]
    labels: Vec<(String, String)>,
    /// A value that a field should have, such as Reference=DN-7 or "Quantity[Hex bolt]=96"; repeat for more
    #[arg(long = "expect", value_name = "LABEL[ROW]=VALUE", value_parser = expected)]
    expected: Vec<Expected>,
    /// A PDF, PNG or JPEG for reviewers to check against
    #[arg(long, value_name = "FILE")]
    document: Option<PathBuf>,
    /// One of the profile's procedures, which then runs by itself; `deskgate procedure wait` follows it
    #[arg(long, value_name = "NAME")]
    procedure: Option<String>,
    #[command(flatten)]
    values: GivenValues,
    /// Shrinks screenshots, and with them all coordinates, to fit
    #[arg(long, value_name = "PIXELS")]
    max_width: Option<u32>,
    #[arg(long, value_name = "PIXELS")]
    max_height: Option<u32>,
}

pub fn expected(text: &str) -> Result<Expected, &'static str> {
    let (name, value) = name_and_value(text)?;
    let in_row = name.strip_suffix(']').and_then(|name| name.split_once('['));
    let (label, row) = in_row.map_or((name.as_str(), None), |(label, row)| (label, Some(row.to_owned())));
    Ok(Expected { label: label.to_owned(), value: ExpectedValue::Text(value), row })
}

pub fn attachment(path: &Path) -> Result<Attachment> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Attachment { name, base64: BASE64_STANDARD.encode(read(path, MAX_ATTACHMENT_BYTES)?) })
}

impl Run for Start {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let Self { profile, task, key, labels, expected, document, procedure, values, max_width, max_height } =
            self;
        let screenshots = ScreenshotSettings { max_width, max_height, ..Default::default() };
        let started = client
            .start_session(&NewSession {
                profile,
                task,
                key,
                screenshots,
                labels: labels.into_iter().collect(),
                expected,
                document: document.as_deref().map(attachment).transpose()?,
                procedure,
                values: values.read()?,
                on_stop: None,
            })
            .await?;
        output.print(&started, [started.session.id.clone()]).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct List {
    /// Includes ended sessions
    #[arg(long)]
    all: bool,
}

impl Run for List {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let sessions = client.search(&Search { live: Some(!self.all), ..Search::default() }).await?;
        output.print(&sessions, sessions.iter().map(line)).map(|()| Exit::Done)
    }
}

pub fn line(session: &Session) -> String {
    let Session { id, state, created, profile, task, labels, .. } = session;
    let marks =
        [session.legal_hold.as_ref().map(|_| "legal hold"), session.recording_deleted.then_some("deleted")];
    let labels = labels.iter().map(|(name, value)| format!("{name}={value}"));
    let resolution = session.resolution.as_ref().map(|resolution| format!("resolved by {}", resolution.by));
    let marks: String = labels
        .chain(session.posting.as_ref().map(|posting| posting.describe()))
        .chain(resolution)
        .chain(marks.into_iter().flatten().map(str::to_owned))
        .map(|mark| format!("  [{mark}]"))
        .collect();
    format!("{id}  {state:<8}  {created:.0}  {profile:<16}  {task:.60}{marks}")
}

#[derive(Args)]
pub struct Screenshot {
    session: String,
    /// A .png or .jpg file, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "screenshot.png")]
    output: PathBuf,
    /// This part alone, enlarged
    #[arg(long, value_name = "X,Y,WIDTH,HEIGHT")]
    zoom: Option<Rect>,
    /// Draws the pointer in
    #[arg(long)]
    pointer: bool,
    /// Does not wait for the desktop to settle
    #[arg(long)]
    now: bool,
}

impl Run for Screenshot {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let (format, pointer) = (Some(format_for(&self.output)), self.pointer.then_some(true));
        let options = PictureOptions { format, pointer, zoom: self.zoom, quality: None };
        let (bytes, unrest) = client.screenshot_with(&self.session, &options, !self.now).await?;
        save(&self.output, &bytes)?;
        unrest.iter().for_each(|unrest| eprintln!("{}", unrest.warning()));
        if self.output.as_os_str() != "-" {
            let file = self.output.to_string_lossy().into_owned();
            output.print(&json!({"file": file, "unsettled": unrest}), [file])?;
        }
        Ok(Exit::Done)
    }
}

#[derive(Args)]
pub struct Act {
    session: String,
    #[arg(help = words::HELP, allow_negative_numbers = true, required_unless_present = "file")]
    actions: Vec<String>,
    /// Reads the JSON from a file, or - for standard input
    #[arg(long, conflicts_with = "actions")]
    file: Option<PathBuf>,
    /// Saves the settled screen as a .png or .jpg file
    #[arg(long, value_name = "FILE")]
    screenshot: Option<PathBuf>,
    /// Prints what has changed since the last outline
    #[arg(long)]
    outline: bool,
    /// Shown to the reviewer if a step is held
    #[arg(long)]
    note: Option<String>,
}

impl Run for Act {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let mut batch = match &self.file {
            Some(file) => words::from_json(&read(file, MAX_ACTIONS_BYTES)?),
            None => words::from_words(&self.actions),
        }
        .map_err(Usage)?;
        (batch.note, batch.outline) = (self.note.or(batch.note), self.outline || batch.outline);
        if let Some(path) = &self.screenshot {
            let options = PictureOptions {
                format: Some(format_for(path)),
                ..batch.picture_options().unwrap_or_default()
            };
            batch.screenshot = Some(WantedPicture::With(options));
        }
        let mut answer = client.act_and_look(&self.session, &batch).await?;
        let picture = self.screenshot.and_then(|path| Some((path, answer.screenshot.take()?)));
        let lines = batch.actions.iter().zip(&answer.results).map(|(action, result)| {
            let approval = result.approval.as_ref().map(|id| format!("; approval {id}"));
            let cause = result.error.as_ref().or(result.value.as_ref()).map(|text| format!(": {text}"));
            format!(
                "{:<7}  {action}{}{}",
                result.status,
                cause.unwrap_or_default(),
                approval.unwrap_or_default()
            )
        });
        output.print(
            &answer,
            lines
                .chain(answer.unsettled.map(Unrest::warning))
                .chain(answer.posting.as_ref().map(|posting| posting.describe()))
                .chain(answer.outline.iter().flat_map(|outline| outline.lines()).map(str::to_owned)),
        )?;
        if let Some((path, picture)) = picture {
            save(&path, &BASE64_STANDARD.decode(picture.data)?)?;
        }
        Ok(answer.results.iter().map(Exit::after).find(|exit| *exit != Exit::Done).unwrap_or(Exit::Done))
    }
}

#[derive(Args)]
pub struct Elements {
    session: String,
}

impl Run for Elements {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let elements = client.elements(&self.session).await?;
        let lines = elements.iter().map(|element| {
            let (at, value) =
                (element.bounds.centre(), element.value.as_ref().filter(|value| **value != element.name));
            let value = value.map(|value| format!(" = {value}")).unwrap_or_default();
            format!("{:>4} {:>4}  {:<13}  {}{value}", at.x, at.y, element.role, element.name)
        });
        output.print(&elements, lines).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct Outline {
    session: String,
    /// Only what has changed since the last outline
    #[arg(long)]
    changes: bool,
}

impl Run for Outline {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let outline = client.outline(&self.session, self.changes).await?;
        output.print(&json!({"outline": outline}), outline.lines().map(str::to_owned)).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct Put {
    session: String,
    file: PathBuf,
    /// Its name in the guest [default: its own]
    #[arg(long)]
    name: Option<String>,
}

impl Run for Put {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let name = self.name.or_else(|| Some(self.file.file_name()?.to_str()?.to_owned()));
        let name = name.context(Usage("give the file a name with --name".into()))?;
        let file = client.put_file(&self.session, &name, read(&self.file, MAX_FILE_BYTES)?).await?;
        output.print(&file, [format!("{}  {}", file.blake3, file.name)]).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct Get {
    session: String,
    name: Option<String>,
    /// A file, or - for standard output [default: its name, here]
    #[arg(short, long, value_name = "FILE", requires = "name")]
    output: Option<PathBuf>,
}

impl Run for Get {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let Some(name) = self.name else {
            let files = client.files(&self.session).await?;
            let inputs = files.inputs.iter().map(|file| format!("in   {:>9}  {}", file.bytes, file.name));
            let results = files.results.iter().map(|file| format!("out  {:>9}  {}", file.bytes, file.name));
            return output.print(&files, inputs.chain(results)).map(|()| Exit::Done);
        };
        let taken = Usage(format!("{name} exists here; say where to save it with --output"));
        ensure!(self.output.is_some() || !Path::new(&name).exists(), taken);
        let (content, path) =
            (client.get_file(&self.session, &name).await?, self.output.unwrap_or(name.clone().into()));
        save(&path, &content)?;
        if path.as_os_str() != "-" {
            let file = deskgate_gate::files::describe(name, &content);
            output.print(&file, [format!("{}  {}", file.blake3, path.display())])?;
        }
        Ok(Exit::Done)
    }
}

#[derive(Args)]
pub struct End {
    session: String,
}

impl Run for End {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let session = client.end_session(&self.session).await?;
        output.print(&session, session.end_reason.clone()).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct Freeze {
    session: String,
}

impl Run for Freeze {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let session = client.freeze(&self.session).await?;
        output.print(&session, [session.state.to_string()]).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct Resume {
    session: String,
}

impl Run for Resume {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let session = client.resume(&self.session).await?;
        output.print(&session, [session.state.to_string()]).map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct Alerts {}

impl Run for Alerts {
    async fn run(self, client: &Client, output: Output) -> Result<Exit> {
        let alerts = client.alerts().await?;
        let lines =
            alerts.iter().map(|alert| format!("{:.0}  {}  {}", alert.time, alert.session, alert.detail));
        output.print(&alerts, lines).map(|()| Exit::Done)
    }
}
