//! `deskgate teach`: a person does a task once, and gets a profile and a procedure that have both been tried.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use deskgate_api::{Event, NewSession, OnStop, ProcedureState, Role, visible};
use deskgate_client::Client;
use deskgate_gate::profile::{Profile, is_value_name};
use deskgate_gate::suggest::{lesson_profile, quoted, taught_profile};
use deskgate_server::home::Home;
use deskgate_server::manager::ImageUse;
use deskgate_server::profiles;
use deskgate_steps::learn::{Examples, Lesson, PASSWORD, inline};
use deskgate_vm::Hypervisor;

use crate::own_manager::OwnManager;
use crate::procedure::{GivenExamples, printable};

const LESSON: &str = "lesson";

#[derive(clap::Args)]
pub struct Options {
    image: String,
    /// What to call the profile and its procedure
    #[arg(long, default_value = "task")]
    name: String,
    /// A profile with the test system's host, and any set-up. Its rules are not used, and the new files go beside it
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    #[command(flatten)]
    examples: GivenExamples,
    /// Uses the recording of an earlier lesson, so that the task need not be done again
    #[arg(long, value_name = "FILE")]
    recording: Option<PathBuf>,
    #[arg(long, default_value = "127.0.0.1:0")]
    listen: SocketAddr,
}

/// Where the results go.
struct Files {
    name: String,
    profile: PathBuf,
    procedure: PathBuf,
}

/// `None` at the end of the input.
async fn ask(question: String) -> Option<String> {
    let (answer, answered) = tokio::sync::oneshot::channel();
    eprint!("{}{}", visible(&question), if std::io::stdin().is_terminal() { ' ' } else { '\n' });
    // This is a thread of its own, because a blocked read must not keep the runtime from shutting down.
    std::thread::spawn(move || answer.send(std::io::stdin().lines().next().and_then(Result::ok)));
    Some(answered.await.ok()??.trim().to_owned())
}

pub async fn run(options: Options) -> Result<()> {
    let Options { image, name, profile, examples, recording, listen } = options;
    ensure!(is_value_name(&name), "a name has letters, digits, _ and -");
    let folder = profile.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
    let files = Files {
        profile: folder.join(format!("{name}.toml")),
        procedure: folder.join(format!("procedures/{name}.toml")),
        name,
    };
    for path in [&files.profile, &files.procedure] {
        ensure!(!path.exists(), "{} exists; choose another --name", path.display());
    }
    let base = match &profile {
        Some(path) => profiles::load(path)?,
        None => profiles::load_as(format!("image = {}\n", quoted(&image)).as_bytes(), &files.profile)?,
    };
    ensure!(base.image == image, "that profile is for the image {}", base.image);
    let open =
        profiles::load_as(lesson_profile(&base.source).map_err(printable)?.as_bytes(), &files.profile)?;
    let profiles = [(LESSON.to_owned(), Profile { is_for_lesson: true, ..open }.into())].into();

    let (home, interrupted) = (Home::locate()?, crate::signals::interruption()?);
    let hypervisor = Arc::new(Hypervisor::start(home.path()).await?);
    let taught = async {
        let own = OwnManager::start(&home, &hypervisor, profiles, ImageUse::default(), listen).await?;
        let taught =
            interrupted.run_until_cancelled(teach(&own, &base, recording, examples.into(), &files)).await;
        own.manager.shut_down().await;
        taught.context("interrupted")?
    };
    let taught = taught.await;
    hypervisor.shut_down().await;
    taught
}

async fn teach(
    own: &OwnManager,
    base: &Profile,
    recording: Option<PathBuf>,
    mut examples: Examples,
    files: &Files,
) -> Result<()> {
    let recording = match recording {
        Some(earlier) => earlier,
        None => hold_lesson(own, &files.name).await?,
    };
    let events = crate::audit::rules::open(&recording, "teach")?.events().to_vec();
    let again = || format!("nothing was written; --recording {} uses this lesson again", recording.display());
    let lesson = Lesson::of(&events).map_err(printable).context("nothing was written")?;
    if examples.values.is_empty() && examples.line_values.is_empty() {
        examples = Examples::suggested_by(&lesson.steps);
    }
    let (procedure, lines) = lesson.write(&examples).map_err(printable).with_context(again)?;
    if !lesson.login.is_empty() {
        lesson.login.iter().for_each(|step| eprintln!("     {}", visible(&step.instruction.to_string())));
        let answer =
            ask("These steps will run before each session, with no gate. Do they only log in? [y/n]".into());
        ensure!(
            answer.await.is_some_and(|answer| answer.to_lowercase().starts_with('y')),
            "nothing was written; a procedure types no password, so the task must come after the login"
        );
    }
    for (number, step) in (1..).zip(&lesson.steps) {
        eprintln!("{number:>3}  {}", visible(&step.instruction.to_string()));
    }
    let posts = loop {
        let answer =
            ask("Which step posts?".into()).await.context("no step was marked").with_context(again)?;
        let index = answer.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        match index.filter(|index| lesson.steps.get(*index).is_some_and(|step| step.instruction.is_input())) {
            Some(index) => break index,
            None => eprintln!("Give the number of a click or a key."),
        }
    };
    let profile = profile_text(base, &lesson, &events, posts, &examples, files).with_context(again)?;
    std::fs::create_dir_all(files.procedure.with_file_name(""))?;
    for (path, text) in [(&files.procedure, procedure), (&files.profile, profile)] {
        crate::output::save(path, text.as_bytes())?;
        println!("{}", path.display());
    }
    let password = files.profile.with_file_name(PASSWORD);
    while !lesson.login.is_empty() && !password.exists() {
        let request = format!("Put the password into the file {}, and press Enter.", password.display());
        ask(request).await.context("the files were not tried, for want of the password")?;
    }
    try_out(own, files, examples, lines[posts]).await
}

/// Gives the recording.
async fn hold_lesson(own: &OwnManager, name: &str) -> Result<PathBuf> {
    let seat = own.seat_person(LESSON, name.to_owned()).await?;
    eprintln!(
        "Nothing is held now, so use a test system. Do the task once, with texts that all differ, and then hand back."
    );
    if seat.session.status().wait_for(|status| status.hand_backs > 0).await.is_err() {
        bail!("the lesson ended early: {}", seat.session.until_ended().await);
    }
    seat.session.end("the lesson is over".into()).await;
    Ok(own.manager.archive.path(&seat.id))
}

fn profile_text(
    base: &Profile,
    lesson: &Lesson,
    events: &[Event],
    posts: usize,
    examples: &Examples,
    files: &Files,
) -> Result<String> {
    let rules =
        taught_profile(base, events, lesson.steps[posts].mark, &examples.texts()).map_err(printable)?;
    let file = quoted(&format!("procedures/{}.toml", files.name));
    let mut head = format!(
        "# Drafted from one lesson. Read every rule before you use it.\nprocedures = {{ {} = {file} }}\n",
        quoted(&files.name)
    );
    let mut tail = String::new();
    if !lesson.login.is_empty() {
        ensure!(
            base.setup.is_empty(),
            "a password was typed after the profile's `setup`; move those steps into it"
        );
        let steps: String =
            lesson.login.iter().map(|step| format!("    {},\n", inline(&step.instruction))).collect();
        head += &format!("setup = [\n{steps}]\n");
        tail = format!("\n[secrets.{PASSWORD}]\nfile = \"{PASSWORD}\"\n");
    }
    Ok(head + &rules + &tail)
}

/// Runs the procedure under its profile, as far as the first hold. Nothing is approved.
async fn try_out(
    own: &OwnManager,
    files: &Files,
    mut examples: Examples,
    line_that_posts: usize,
) -> Result<()> {
    eprintln!(
        "They are now tried in a fresh VM, up to the step that posts. Give values that the test system has not seen."
    );
    for (name, text) in examples.values.iter_mut().chain(&mut examples.line_values) {
        *text = ask(format!("{name} [{text}]:"))
            .await
            .filter(|answer| !answer.is_empty())
            .unwrap_or(text.clone());
    }
    own.manager.set_profiles([(files.name.clone(), profiles::load(&files.profile)?.into())].into()).await?;
    let operator = Client::new(&own.url, &own.token(Role::Operator).await?)?;
    let new = NewSession {
        profile: files.name.clone(),
        task: "Try what was taught".into(),
        procedure: Some(files.name.clone()),
        values: crate::remote::values_of(examples.values, examples.line_values),
        on_stop: Some(OnStop::Agent),
        ..NewSession::default()
    };
    let id = operator.start_session(&new).await?.session.id;
    let run = loop {
        let run = operator.wait_for_procedure(&id, 60, None).await?;
        if run.state != ProcedureState::Running {
            break run;
        }
    };
    let held = match &run.approval {
        Some(approval) => Some(operator.approval(approval).await?.evidence),
        None => None,
    };
    operator.end_session(&id).await?;
    match (held, run.step.as_ref().map(|step| step.line)) {
        (Some(evidence), Some(line)) if line == line_that_posts => {
            println!(
                "{}",
                visible(&format!(
                    "It works: every step passed up to the one that posts, and that was held as “{}”.",
                    evidence.summary
                ))
            );
            Ok(())
        }
        (Some(evidence), _) => bail!(visible(&format!(
            "another step was held than the one that posts ({}). {}",
            evidence.rule,
            run.describe()
        ))),
        (None, _) if run.state == ProcedureState::Done => {
            bail!("no step was held, so do not use this profile as it is")
        }
        (None, _) => bail!(visible(&run.describe())),
    }
}
