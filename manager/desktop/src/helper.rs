//! The manager's end of the line to the guest helper. Replies are bounded in size and time, and
//! are only ever the guest's own report.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::{Point, drop_idle_marks};
use deskgate_gate::files::PutPermit;
use deskgate_helper_protocol::{
    Activity, Control, Envelope, FILE_CHUNK_BYTES, Form, FrontWindow, Locks, MAX_LINE_BYTES,
    MAX_LISTED_FILES, OLDEST_VERSION, Reply, Request, Target, UNKNOWN_REQUEST, Written, is_plain_file_name,
    role,
};
use futures_util::future::OptionFuture;
use futures_util::{SinkExt, StreamExt};
use tokio::net::UnixStream;
use tokio::sync::Mutex;
use tokio_util::codec::{Framed, LinesCodec};

use crate::Grace;

/// Longer than the helper's own limits, so that its reason gets through where it has one.
const REPLY_LIMIT: Duration = Duration::from_secs(30);
/// For each key or button change whose arrival nothing can confirm.
const BLIND_PACE: Duration = Duration::from_millis(5);
/// From this size on, a reply is parsed off the runtime's threads.
const LARGE_REPLY_BYTES: usize = 64 << 10;
const MAX_REASON_CHARACTERS: usize = 300;
const MAX_NAME_BYTES: usize = 1000;
const MAX_FORM_PARTS: usize = 2000;
const MAX_UNREPORTED_PARTS: usize = 200;
const MAX_FORM_CELLS: usize = 20_000;
const MAX_FORM_BYTES: usize = 1 << 20;
const MAX_TARGET_BYTES: usize = 4096;
const MAX_ROW_CELLS: usize = 40;
const MAX_CELL_BYTES: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum HelperError {
    #[error("the guest helper does not answer")]
    Silent,
    #[error("the guest helper's answer makes no sense")]
    Garbled,
    #[error("the image's helper is too old for this; run `deskgate image upgrade`")]
    TooOld,
    #[error("this needs a helper, and the image has none")]
    Absent,
    #[error("the form is too large to compare")]
    FormTooLarge,
    #[error("the guest says: {0}")]
    Failed(String),
    #[error("there is no such file in the guest's outbox")]
    NotFound,
    #[error("the file is larger than the limit of {0} bytes")]
    TooLarge(usize),
}

type Result<T> = std::result::Result<T, HelperError>;

struct Line {
    lines: Framed<UnixStream, LinesCodec>,
    last_id: u64,
}

/// Clones share one line, and take turns on it. The default stands for a guest without a helper:
/// nothing is known of it, and its input is only paced.
#[derive(Clone, Default)]
pub struct Helper {
    /// `None` for a guest without a helper.
    line: Option<Arc<Mutex<Line>>>,
    grace: Grace,
    /// Onlookers wait here first, so that at most one of them is ahead of the session.
    onlookers: Option<Arc<Mutex<()>>>,
}

macro_rules! ask {
    ($helper:expr, $request:expr, $reply:pat => $value:expr) => {
        match $helper.ask($request).await? {
            $reply => Ok($value),
            _ => Err(HelperError::Garbled),
        }
    };
}

impl Helper {
    pub async fn connect(socket: &Path) -> std::io::Result<Self> {
        UnixStream::connect(socket).await.map(Self::over)
    }

    fn over(stream: UnixStream) -> Self {
        let lines = Framed::new(stream, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
        Self { line: Some(Arc::new(Mutex::new(Line { lines, last_id: 0 }))), ..Self::default() }
    }

    /// While it lasts, a held key is released at once, and calls fail once its grace is over.
    pub fn grace(&self) -> &Grace {
        &self.grace
    }

    /// The same line, for callers whom the session's own calls must not wait for.
    pub fn for_onlookers(&self) -> Self {
        Self { grace: Grace::default(), onlookers: Some(Arc::default()), ..self.clone() }
    }

    pub fn is_present(&self) -> bool {
        self.line.is_some()
    }

    /// Safe to cancel: a late reply is told by its id and dropped.
    async fn ask(&self, request: Request) -> Result<Reply> {
        let Some(line) = &self.line else { return without_helper(request).await };
        let exchange = async {
            let _turn = OptionFuture::from(self.onlookers.as_ref().map(|queue| queue.lock())).await;
            let mut line = line.lock().await;
            line.last_id += 1;
            let id = line.last_id;
            let text =
                serde_json::to_string(&Envelope { id, body: request }).map_err(|_| HelperError::Garbled)?;
            // Only the request's kind is logged, since the rest may be typed text.
            let kind = text.split('"').nth(5).unwrap_or_default().to_owned();
            let asked = tokio::time::Instant::now();
            line.lines.send(format!("\n{text}")).await.map_err(|_| HelperError::Silent)?;
            loop {
                let text =
                    line.lines.next().await.ok_or(HelperError::Silent)?.map_err(|_| HelperError::Garbled)?;
                let is_large = text.len() >= LARGE_REPLY_BYTES;
                let parse = move || serde_json::from_str(&text).ok();
                let reply =
                    if is_large { tokio::task::spawn_blocking(parse).await.ok().flatten() } else { parse() };
                if let Some(Envelope { id: answered, body }) = reply
                    && answered == id
                {
                    tracing::debug!(target: "helper", ms = asked.elapsed().as_secs_f32() * 1e3, "{kind}");
                    return Ok(body);
                }
                tokio::task::consume_budget().await;
            }
        };
        let reply = self.grace.limit(tokio::time::timeout(REPLY_LIMIT, exchange)).await;
        match reply.and_then(|reply| reply.ok()).ok_or(HelperError::Silent)?? {
            Reply::Failed(reason) if reason.starts_with(UNKNOWN_REQUEST) => Err(HelperError::TooOld),
            Reply::Failed(reason) => Err(HelperError::Failed(deskgate_api::visible(
                &reason.chars().take(MAX_REASON_CHARACTERS).collect::<String>(),
            ))),
            Reply::NotFound => Err(HelperError::NotFound),
            reply => Ok(reply),
        }
    }

    /// Fails for a helper that is older than [`OLDEST_VERSION`].
    pub async fn version(&self) -> Result<u32> {
        match self.ask(Request::Version).await {
            Ok(Reply::Version(version)) => Ok(version),
            Ok(_) => Err(HelperError::Garbled),
            // Helper 4 cannot say its number, but it is the first to know this request. On Windows it declines it.
            Err(HelperError::TooOld) => match self.change_keys(Vec::new()).await {
                Ok(()) | Err(HelperError::Failed(_)) => Ok(OLDEST_VERSION),
                Err(error) => Err(error),
            },
            Err(error) => Err(error),
        }
    }

    pub async fn wake(&self, unix_ms: i64, entropy: [u8; 32]) -> Result<()> {
        ask!(self, Request::Wake { unix_ms, entropy }, Reply::Done => ())
    }

    pub async fn trust(&self, certificate_pem: String) -> Result<()> {
        ask!(self, Request::Trust { certificate_pem }, Reply::Done => ())
    }

    pub(crate) async fn arrived(&self, events: u32, pointer: Option<Point>) -> Result<()> {
        ask!(self, Request::Arrived { events, pointer: pointer.map(|point| (point.x, point.y)) }, Reply::Done => ())
    }

    pub(crate) async fn tap(&self, keysyms: Vec<u32>) -> Result<()> {
        ask!(self, Request::Tap { keysyms }, Reply::Done => ())
    }

    pub(crate) async fn change_keys(&self, changes: Vec<(u8, bool)>) -> Result<()> {
        ask!(self, Request::Keys { changes }, Reply::Done => ())
    }

    pub(crate) async fn change_buttons(&self, changes: Vec<(u8, bool)>) -> Result<()> {
        ask!(self, Request::Buttons { changes }, Reply::Done => ())
    }

    pub(crate) async fn set_repeat(&self, on: bool) -> Result<()> {
        ask!(self, Request::Repeat { on }, Reply::Done => ())
    }

    pub async fn open_test_window(&self) -> Result<()> {
        ask!(self, Request::TestWindow, Reply::Done => ())
    }

    pub async fn limit(&self, processes: u32) -> Result<()> {
        ask!(self, Request::Limit { processes }, Reply::Done => ())
    }

    pub async fn locks(&self) -> Result<Locks> {
        ask!(self, Request::Locks, Reply::Locks(locks) => locks)
    }

    pub async fn rest(&self, limit: Duration) -> Result<Activity> {
        ask!(self, Request::Rest { limit_ms: limit.as_millis() as u32 }, Reply::Activity(activity) => activity)
    }

    pub async fn list_files(&self) -> Result<Vec<(String, u64)>> {
        let mut files = ask!(self, Request::ListFiles, Reply::Files(files) => files)?;
        files.retain(|(name, _)| is_plain_file_name(name));
        files.truncate(MAX_LISTED_FILES);
        files.sort();
        Ok(files)
    }

    /// The files written since the report numbered `seen`.
    pub async fn written(&self, seen: u64) -> Result<Written> {
        ask!(self, Request::Written { seen }, Reply::Written(written) => written)
    }

    pub async fn settle(&self) -> Result<()> {
        ask!(self, Request::Settle, Reply::Done => ())
    }

    pub async fn elements(&self) -> Result<Vec<Control>> {
        ask!(self, Request::Elements, Reply::Elements(controls) => controls.into_iter().map(plain_control).collect())
    }

    pub async fn front_window(&self) -> Result<FrontWindow> {
        let front = ask!(self, Request::FrontWindow, Reply::FrontWindow(front) => front)?;
        let is_plausible =
            front.controls.len() <= MAX_FORM_CELLS && front.drawn_parts.len() <= MAX_UNREPORTED_PARTS;
        let controls = front.controls.into_iter().map(plain_control).collect();
        is_plausible.then_some(FrontWindow { controls, ..front }).ok_or(HelperError::FormTooLarge)
    }

    pub async fn hit_test(&self) -> Result<Option<Target>> {
        ask!(self, Request::HitTest, Reply::Target(target) => target.filter(is_plausible).map(plain_target))
    }

    pub async fn focus(&self) -> Result<Option<Target>> {
        ask!(self, Request::Focus, Reply::Target(target) => target.filter(is_plausible).map(plain_target))
    }

    pub async fn identify(&self, labels: Vec<String>) -> Result<Option<Vec<String>>> {
        let is_plausible = |values: &Option<Vec<String>>| {
            values.iter().flatten().map(|value| value.len() + 1).sum::<usize>() <= MAX_NAME_BYTES
        };
        ask!(self, Request::Identify { labels }, Reply::Identity(values) => values)
            .and_then(|values| Some(values).filter(is_plausible).ok_or(HelperError::Garbled))
    }

    pub async fn form(&self, labels: Vec<String>) -> Result<Form> {
        self.read_form(Request::Form { labels }).await
    }

    pub async fn active_form(&self) -> Result<Form> {
        self.read_form(Request::ActiveForm).await
    }

    /// A control that goes while the form is read, as a tooltip does by itself, spoils that reading. The next has the form as it then is.
    async fn read_form(&self, request: Request) -> Result<Form> {
        let read = async || ask!(self, request.clone(), Reply::Form(form) => form).and_then(plain_form);
        match read().await {
            Err(error) if error.to_string().contains(deskgate_helper_protocol::CONTROL_GONE) => read().await,
            form => form,
        }
    }

    pub async fn put_file(&self, file: &PutPermit) -> Result<()> {
        let (name, content) = (&file.info().name, file.content());
        for start in (0..content.len().max(1)).step_by(FILE_CHUNK_BYTES) {
            let end = content.len().min(start + FILE_CHUNK_BYTES);
            let data = BASE64_STANDARD.encode(&content[start..end]);
            ask!(self, Request::WriteFile { name: name.to_owned(), offset: start as u64, data, last: end == content.len() }, Reply::Done => ())?;
        }
        Ok(())
    }

    pub async fn get_file(&self, name: &str, limit: usize) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        loop {
            let request = Request::ReadFile { name: name.to_owned(), offset: content.len() as u64 };
            let (data, file_size) =
                ask!(self, request, Reply::Chunk { data, file_size } => (data, file_size))?;
            let chunk = BASE64_STANDARD.decode(data).map_err(|_| HelperError::Garbled)?;
            content.extend_from_slice(&chunk);
            if file_size.max(content.len() as u64) > limit as u64 {
                return Err(HelperError::TooLarge(limit));
            } else if chunk.len() < FILE_CHUNK_BYTES {
                return Ok(content);
            }
        }
    }
}

async fn without_helper(request: Request) -> Result<Reply> {
    let opaque = Control { role: role::OPAQUE.into(), ..Control::default() };
    Ok(match request {
        Request::Arrived { events, .. } => {
            tokio::time::sleep(BLIND_PACE * (events + 2)).await;
            Reply::Done
        }
        Request::Settle | Request::Repeat { .. } => Reply::Done,
        Request::Rest { .. } => Reply::Activity(Activity::Idle),
        Request::ListFiles => Reply::Files(Vec::new()),
        Request::Elements => Reply::Elements(Vec::new()),
        Request::FrontWindow => Reply::FrontWindow(FrontWindow::default()),
        Request::HitTest | Request::Focus => {
            Reply::Target(Some(Target { control: opaque, ..Target::default() }))
        }
        Request::Identify { .. } => Reply::Identity(None),
        Request::Form { .. } => Reply::Form(Form::default()),
        _ => return Err(HelperError::Absent),
    })
}

fn plain_control(mut control: Control) -> Control {
    control.value.iter_mut().chain([&mut control.name]).for_each(drop_idle_marks);
    control
}

fn plain_target(mut target: Target) -> Target {
    target.row.truncate(MAX_ROW_CELLS);
    for text in target.row.iter_mut().chain([&mut target.column, &mut target.tab]) {
        drop_idle_marks(text);
        text.truncate(text.floor_char_boundary(MAX_CELL_BYTES));
    }
    Target { control: plain_control(target.control), ..target }
}

fn plain_form(mut form: Form) -> Result<Form> {
    let cells = form.tables.iter_mut().flat_map(|table| table.rows.iter_mut().flatten());
    let values = form.fields.iter_mut().map(|field| &mut field.value).chain(cells);
    values.flat_map(|value| [&mut value.text, &mut value.unit]).for_each(drop_idle_marks);
    Some(form).filter(fits_in_evidence).ok_or(HelperError::FormTooLarge)
}

/// A target goes into the recording at every step, so a huge one counts as unknown.
fn is_plausible(target: &Target) -> bool {
    let controls = target.default_button.iter().chain([&target.control]);
    target.window.len() + controls.map(|control| control.role.len() + control.name.len()).sum::<usize>()
        <= MAX_TARGET_BYTES
}

/// A diff compares parts pairwise and repeats their names for each cell, so a small reply can ask for a lot.
fn fits_in_evidence(form: &Form) -> bool {
    let (fields, tables) = (form.fields.iter(), form.tables.iter());
    let mut names = fields
        .clone()
        .flat_map(|field| [&field.section, &field.label])
        .chain(tables.clone().flat_map(|table| table.columns.iter().chain([&table.section])))
        .chain(form.drawn_parts.iter().flat_map(|part| [&part.window, &part.section, &part.label]))
        .chain(form.drawn_parts.iter().filter_map(|part| Some(&part.editor.as_ref()?.text)))
        .chain(&form.unseen);
    let values =
        fields.map(|field| &field.value).chain(tables.clone().flat_map(|table| table.rows.iter().flatten()));
    form.fields.len() + tables.clone().map(|table| 1 + table.rows.len()).sum::<usize>() <= MAX_FORM_PARTS
        && tables.map(|table| (1 + table.rows.len()) * table.columns.len()).sum::<usize>() <= MAX_FORM_CELLS
        && form.drawn_parts.len() + form.unseen.len() <= MAX_UNREPORTED_PARTS
        && names.all(|name| name.len() <= MAX_NAME_BYTES)
        && values.map(|value| 1 + value.text.len() + value.unit.len()).sum::<usize>() <= MAX_FORM_BYTES
}

#[cfg(test)]
mod tests {
    use deskgate_api::{Action, Size, Verdict};
    use deskgate_gate::profile::Profile;
    use deskgate_gate::screen::{Intent, ScreenGate};
    use tokio::io::AsyncWriteExt;

    use super::*;

    async fn helper_saying(text: String) -> Helper {
        let (ours, mut guest) = UnixStream::pair().unwrap();
        tokio::spawn(async move {
            let _ = guest.write_all(text.as_bytes()).await;
            let _ = guest.shutdown().await;
            let _ = tokio::io::copy(&mut guest, &mut tokio::io::sink()).await;
        });
        Helper::over(ours)
    }

    #[tokio::test]
    async fn noise_and_late_replies_are_passed_over() {
        let helper =
            helper_saying("junk\n{\"id\":0,\"body\":\"not_found\"}\n{\"id\":1,\"body\":\"done\"}\n".into())
                .await;
        helper.settle().await.unwrap();
        assert!(matches!(helper.settle().await, Err(HelperError::Silent)));
    }

    #[tokio::test]
    async fn a_form_is_read_anew_if_a_control_goes_meanwhile() {
        let gone = Reply::Failed("org.freedesktop.DBus.Error.UnknownObject: No such object path".into());
        let line = |(id, body)| serde_json::to_string(&Envelope { id, body }).unwrap() + "\n";
        let helper = helper_saying([(1, gone), (2, Reply::Form(Form::default()))].map(line).concat()).await;
        assert!(helper.active_form().await.is_ok());
    }

    /// How the Linux helper of the first release refuses a later request.
    const UNKNOWN: &str =
        r#"{"failed":"this helper does not know the request; build the image again: unknown variant"}"#;

    async fn helper_replying(bodies: &[&str]) -> Helper {
        let lines = (1..).zip(bodies).map(|(id, body)| format!("{{\"id\":{id},\"body\":{body}}}\n"));
        helper_saying(lines.collect()).await
    }

    #[tokio::test]
    async fn a_helper_gives_its_version_and_helper_4_is_told_from_older_ones() {
        let declined = r#"{"failed":"on Windows, keys come from the keyboard"}"#;
        for (replies, version) in
            [(&[r#"{"version":7}"#][..], 7), (&[UNKNOWN, r#""done""#], 4), (&[UNKNOWN, declined], 4)]
        {
            assert_eq!(helper_replying(replies).await.version().await.unwrap(), version);
        }
        assert!(matches!(helper_replying(&[UNKNOWN; 2]).await.version().await, Err(HelperError::TooOld)));
        assert!(matches!(helper_replying(&[UNKNOWN]).await.version().await, Err(HelperError::Silent)));
    }

    #[tokio::test]
    async fn a_step_that_the_helper_cannot_report_on_is_held_even_where_all_else_is_allowed() {
        let field = Control { role: role::TEXT.into(), ..Control::default() };
        let known = Reply::Target(Some(Target { control: field, ..Target::default() }));
        let known = serde_json::to_string(&known).unwrap();
        for action in [Action::key("Enter"), Action::click(Point { x: 1, y: 1 }, 1)] {
            for (reply, expected) in [(known.as_str(), Verdict::Allow), (UNKNOWN, Verdict::Hold)] {
                let profile = Profile::parse(b"image = 'old'\nscreen.default = 'allow'").unwrap();
                let (mut gate, helper) = (ScreenGate::new(profile.screen), helper_replying(&[reply]).await);
                let mut steps = gate.plan(&action, Size { width: 640, height: 480 }).unwrap().into_iter();
                let step = steps.find(|step| *step.intent() != Intent::Inert).unwrap();
                let target = match step.intent().point() {
                    Some(_) => helper.hit_test().await,
                    None => helper.focus().await,
                };
                let (_, judgement) = gate.judge(step, target.ok().flatten().as_ref(), &mut None, false);
                assert_eq!(judgement.verdict, expected, "{action:?}");
            }
        }
    }

    #[tokio::test]
    async fn a_wrong_or_oversized_reply_is_an_error() {
        let wrong = helper_saying("{\"id\":1,\"body\":\"done\"}\n".into()).await;
        assert!(matches!(wrong.focus().await, Err(HelperError::Garbled)));
        let endless = helper_saying("x".repeat(MAX_LINE_BYTES + 10)).await;
        assert!(matches!(endless.focus().await, Err(HelperError::Garbled)));
        let table = serde_json::json!({"section": "", "columns": vec![""; 1000], "rows": vec![[0; 0]; 1000], "unread_rows": 0});
        let vast = helper_saying(format!(
            "{}\n",
            serde_json::json!({"id": 1, "body": {"form": {"fields": [], "tables": [table]}}})
        ))
        .await;
        assert!(matches!(vast.form(Vec::new()).await, Err(HelperError::FormTooLarge)));
        let large =
            helper_saying(r#"{"id":1,"body":{"chunk":{"data":"","file_size":11}}}"#.to_owned() + "\n").await;
        assert!(matches!(large.get_file("a", 10).await, Err(HelperError::TooLarge(10))));
    }
}
