//! Carrying out one action by name.

use std::time::Duration;

use deskgate_api::{Action, Selector};
use tokio::time::{Instant, sleep};

use crate::desk::{Desk, Failure, Result};
use crate::find::{Finder, Purpose};
use crate::miss::quote;

const LOOK_AGAIN: Duration = Duration::from_millis(200);

pub enum Performed {
    /// Only this input is left.
    LastInput(Action),
    Done(Option<String>),
}

pub async fn perform<D: Desk>(finder: &Finder<'_, D>, action: Action) -> Result<Performed> {
    let patience = finder.rules.patience;
    let Some(target) = action.target() else { return Ok(Performed::LastInput(action)) };
    Ok(match &action {
        Action::Set { value, leave, .. } => Performed::Done(Some(finder.set(target, value, *leave).await?)),
        Action::Read { .. } => {
            Performed::Done(Some(finder.find(target, Purpose::Read, patience).await?.item.text().to_owned()))
        }
        Action::WaitFor { value, seconds, .. } => {
            let patience = seconds.map_or(patience, Duration::from_secs_f64);
            match value {
                Some(value) => wait_for_value(finder, target, value, patience).await?,
                None => drop(finder.find(target, Purpose::Wait, patience).await?),
            }
            Performed::Done(None)
        }
        Action::Drag { to: Some(to), .. } => {
            let end = finder.find(to, Purpose::Point, patience).await?.point;
            let start = finder.find(target, Purpose::Point, patience).await?.point;
            if finder.find(to, Purpose::Point, Duration::ZERO).await?.point != end
                || finder.find(target, Purpose::Point, Duration::ZERO).await?.point != start
            {
                return Err(Failure::new(format!("{target} and {to} are not in view at once")));
            }
            Performed::LastInput(action.aimed(start, end))
        }
        _ => {
            let point = finder.find(target, Purpose::Point, patience).await?.point;
            Performed::LastInput(action.aimed(point, point))
        }
    })
}

async fn wait_for_value<D: Desk>(
    finder: &Finder<'_, D>,
    target: &Selector,
    value: &str,
    patience: Duration,
) -> Result<()> {
    let start = Instant::now();
    loop {
        let item = finder.find(target, Purpose::Read, patience.saturating_sub(start.elapsed())).await?.item;
        if finder.holds(&item, value) {
            return Ok(());
        } else if start.elapsed() >= patience {
            return Err(Failure::missing(format!(
                "{target} reads {}, and not {}",
                quote(item.text()),
                quote(value)
            )));
        }
        sleep(LOOK_AGAIN).await;
    }
}
