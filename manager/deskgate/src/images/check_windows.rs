//! Tries the Windows helper on its own test window, whose content is known, with real input.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use deskgate_api::{Action, Timestamp, visible};
use deskgate_gate::files::Inputs;
use deskgate_gate::profile::Profile;
use deskgate_gate::screen::Ability;
use deskgate_helper_protocol::test_window::*;
use deskgate_helper_protocol::{Control, Target, role};
use deskgate_vm::Image;

use super::trial::Trial;

const OPENING_LIMIT: Duration = Duration::from_secs(180);
const REACTION_LIMIT: Duration = Duration::from_secs(30);
/// It has dead keys of some layouts, and characters of none.
const TEXT: &str = "a~`^e Müller Ω 9,5 €";

/// Prints what works, and has the steps that depend on the rest held in every later session.
pub async fn run(trial: &mut Trial, mut image: Image) -> Result<String> {
    let profile = Profile::parse(b"image = 'any'\nfiles.put = true").ok().context("no profile")?;
    let file = profile.permit_put(FILE.into(), TEXT.into(), &Inputs::default())?;
    let (put, asked) = (trial.helper.put_file(&file).await, Timestamp::now());
    trial.helper.open_test_window().await?;
    let opened = trial.find(role::WINDOW, TITLE, OPENING_LIMIT).await.map(drop);
    let opening = asked.as_second()..=Timestamp::now().as_second();

    let mut lacks = Vec::new();
    for ability in Ability::ALL {
        let tried = match &opened {
            Ok(()) => trial.try_ability(ability).await,
            Err(error) => Err(anyhow::anyhow!("{error:#}")),
        };
        match tried {
            Ok(seen) => println!("ok       {ability}: {seen}"),
            Err(error) => {
                println!(
                    "FAILS    {ability}: {}; held from now on: {}",
                    visible(&format!("{error:#}")),
                    ability.consequence()
                );
                lacks.push(ability);
            }
        }
    }
    let summary = format!("{} of {} abilities work", Ability::ALL.len() - lacks.len(), Ability::ALL.len());
    image.record_lacks(lacks)?;

    put.context("a file does not go in")?;
    let copy = trial.helper.get_file(FILE, 1000).await.context("a file does not come out")?;
    ensure!(copy == TEXT.as_bytes(), "a file came out changed");
    println!("ok       files: one went in and came out the same");
    let clock: i64 = trial.value_of(CLOCK).await?.parse().context("its clock cannot be read")?;
    let error = clock - clock.clamp(*opening.start(), *opening.end());
    ensure!(error.abs() <= 5, "its clock is off by {error} s");
    println!("ok       clock: programs see the right time");
    Ok(summary)
}

impl Trial {
    async fn try_ability(&mut self, ability: Ability) -> Result<String> {
        Ok(match ability {
            Ability::Controls => {
                for (role, name) in [(role::BUTTON, DEFAULT_BUTTON), (role::TEXT, NOTE)] {
                    let centre =
                        deskgate_gate::rect(self.find(role, name, REACTION_LIMIT).await?.bounds).centre();
                    self.act(Action::move_to(centre, Vec::new())).await?;
                    expect(self.helper.hit_test().await?, name).context("under the pointer")?;
                }
                self.click(role::TEXT, NOTE).await?;
                expect(self.helper.focus().await?, NOTE).context("the focus")?;
                "they are listed, and found under the pointer and as the focus".into()
            }
            Ability::Scaling => {
                self.click(role::CHECK_BOX, CORNER).await?;
                self.await_value(CORNER, "yes")
                    .await
                    .context("a click missed the control that it was aimed at")?;
                "a click lands where the helper says that a small control is".into()
            }
            Ability::TextEntry => {
                self.click(role::TEXT, NOTE).await?;
                self.act(Action::type_text(TEXT)).await?;
                self.await_value(NOTE, TEXT).await.context("is `keyboard` the guest's layout?")?;
                "typed text reads back the same".into()
            }
            Ability::DefaultButtons => {
                self.click(role::TEXT, NOTE).await?;
                let default = self.helper.focus().await?.and_then(|focus| focus.default_button);
                ensure!(default.is_some_and(|button| button.name == DEFAULT_BUTTON), "it is not reported");
                self.act(Action::key("Enter")).await?;
                self.await_value(LAST_COMMAND, DEFAULT_BUTTON).await?;
                "Enter presses the one that is reported".into()
            }
            Ability::Menus => {
                self.click(role::TEXT, NOTE).await?;
                self.act(Action::key("alt+m")).await?;
                let focus = self.helper.focus().await?.map(|focus| focus.control.name);
                self.act(Action::key("Enter")).await?;
                self.await_value(LAST_COMMAND, MENU_ITEM).await.context("the menu did not open")?;
                ensure!(
                    focus.iter().all(|name| name == MENU_ITEM),
                    "in an open menu, keys seem to go to {focus:?}"
                );
                focus
                    .map_or(
                        "an open one is noticed, but its items have no names, so each step there is held",
                        |_| "the item that Enter picks is reported",
                    )
                    .into()
            }
            Ability::HiddenTabs => {
                let form = self.helper.form(Vec::new()).await?;
                ensure!(
                    form.fields.iter().any(|field| field.value.text == HIDDEN_VALUE),
                    "their fields are missing"
                );
                "their fields are read".into()
            }
            Ability::LargeGrids => {
                let (start, form) = (Instant::now(), self.helper.form(Vec::new()).await?);
                let grid = form
                    .tables
                    .iter()
                    .find(|table| table.columns == COLUMNS)
                    .context("the columns have no names")?;
                let counted = grid.rows.len() + grid.unread_rows as usize;
                ensure!(counted == ROWS, "{counted} of its {ROWS} rows are accounted for");
                for (number, row) in (1..).zip(&grid.rows) {
                    let texts = row.iter().map(|value| value.text.parse().ok());
                    ensure!(texts.eq([Some(number), Some(2 * number)]), "row {number} is misread");
                }
                format!(
                    "{} of {ROWS} rows are read, in {:.1?}, and the others counted",
                    grid.rows.len(),
                    start.elapsed()
                )
            }
        })
    }

    async fn act(&mut self, action: Action) -> Result<()> {
        self.send(action).await?;
        Ok(self.helper.settle().await?)
    }

    async fn click(&mut self, role: &str, name: &str) -> Result<()> {
        let control = self.find(role, name, REACTION_LIMIT).await?;
        self.act(Action::click(deskgate_gate::rect(control.bounds).centre(), 1)).await
    }

    /// The test window is in front, so its controls come first.
    async fn find(&self, role: &str, name: &str, limit: Duration) -> Result<Control> {
        let look = async || {
            let mut controls = self.helper.elements().await?.into_iter();
            controls
                .find(|control| control.role == role && control.name == name)
                .with_context(|| format!("no {role} {name:?} is listed"))
        };
        patiently(limit, look).await
    }

    async fn value_of(&self, label: &str) -> Result<String> {
        let values = self.helper.identify(vec![label.into()]).await?;
        values
            .and_then(|values| values.into_iter().next())
            .with_context(|| format!("no field {label:?} is read"))
    }

    async fn await_value(&self, label: &str, wanted: &str) -> Result<()> {
        let look = async || {
            let value = self.value_of(label).await?;
            ensure!(value == wanted, "{label} reads {value:?}, not {wanted:?}");
            Ok(())
        };
        patiently(REACTION_LIMIT, look).await
    }
}

fn expect(target: Option<Target>, name: &str) -> Result<()> {
    let found = target.context("nothing is found")?.control;
    ensure!(found.name == name, "the {} {:?} is found, not {name:?}", found.role, found.name);
    Ok(())
}

async fn patiently<T>(limit: Duration, look: impl AsyncFn() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match look().await {
            Err(_) if start.elapsed() < limit => tokio::time::sleep(Duration::from_millis(300)).await,
            found => return found,
        }
    }
}
