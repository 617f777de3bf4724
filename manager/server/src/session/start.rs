//! From a template to a session that the agent may have.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use deskgate_api::{Action, AlertCause, EventKind, LedgerLink, Role, StartedSession, Timestamp};
use deskgate_desktop::{Helper, InputDriver, Recogniser, Screen};
use deskgate_gate::broker::{Broker, placeholder};
use deskgate_gate::profile::{ControlPattern, Profile, Review, SetupStep};
use deskgate_gateway::{Gateway, Route, Watch};
use deskgate_helper_protocol::Control;
use deskgate_store::Identity;
use deskgate_vm::{HelperKind, Machine, Template};

use super::{Desk, Guest, Reference, Session, View};
use crate::home::random_bytes;
use crate::images::switch_on_with;
use crate::pool::WarmClone;
use crate::profiles::today;

/// Looking takes the application's time, so it is done once that is at rest, and not without pause.
const LOOK_AGAIN: Duration = Duration::from_millis(100);
const LOOK_ANYWAY: Duration = Duration::from_secs(15);
/// Longer than any session, for the agent to learn how its own ended.
const AGENT_TOKEN_LASTS: Duration = Duration::from_secs(7 * 86_400);
const DEFAULT_PROCESSES: u32 = 2048;

pub(super) async fn boot(
    desk: &mut Desk,
    template: &Template,
    ledger: LedgerLink,
    warm: Option<WarmClone>,
) -> Result<Guest> {
    let (manager, profile, info) = (desk.manager.clone(), desk.profile.clone(), desk.info.clone());
    desk.recorder
        .commit(EventKind::SessionStarted {
            profile: info.profile,
            task: info.task,
            key: info.key,
            started_by: info.started_by,
            image: template.image.name.clone(),
            image_digest: template.image.digest.clone(),
            accelerator: template.accelerator.to_string(),
            profile_source: profile.source.clone(),
            labels: info.labels,
            ledger: Some(ledger.into()),
            keyboard: Some(template.image.hardware().layout.to_string()),
        })
        .await?;
    if let Some(user) = info.account {
        desk.recorder.note(EventKind::AccountLeased { user }).await?;
    }
    let Reference { expected, document, pages } = &mut desk.reference;
    if !expected.is_empty() || document.is_some() {
        desk.recorder
            .note(EventKind::Reference { expected: expected.clone(), document: document.clone() })
            .await?;
        manager.store.add_document(&info.id, &std::mem::take(pages)).await?;
    }
    if let Some(egress) = profile.egress().filter(|egress| egress.review(today()) == Review::Due) {
        desk.alert(AlertCause::EgressReview, egress.review_warning(today()).unwrap_or_default()).await?;
    }
    desk.secrets = crate::secrets::read_all(&profile).await?;
    if let Some(egress) = profile.egress() {
        let broker = Broker::new(profile.broker.clone(), &desk.secrets);
        desk.route = Some(Route::pin(egress, &manager.authority, broker).await?.into());
    }
    let mut watch = Watch {
        noise: crate::images::noise(&template.image.manifest),
        max_sent_bytes: profile.limits.sent_mib.map(|limit| u64::from(limit.0) << 20),
        is_cut: desk.is_frozen.clone(),
    };

    let mut attach = async |machine: &Machine| {
        let wire = tokio::net::UnixStream::connect(&machine.sockets().network).await?;
        let gateway;
        (gateway, desk.reports) = Gateway::attach(wire, desk.route.clone(), std::mem::take(&mut watch));
        anyhow::Ok(gateway)
    };
    let (gateway, WarmClone { machine, helper, screen, input }) = match warm {
        Some(warm) => {
            let gateway = attach(&warm.machine).await?;
            warm.machine.resume().await?;
            (gateway, warm)
        }
        None => {
            let machine = manager
                .hypervisor
                .clone_template(template, &info.id)
                .await
                .context("cannot clone the template")?;
            let gateway = attach(&machine).await?;
            let (helper, screen, input) = wake_clone(&machine, template, &profile).await?;
            (gateway, WarmClone { machine, helper, screen, input })
        }
    };
    (desk.screen, desk.hurry) = (Some(screen.clone()), helper.hurry().clone());
    // The first answer takes longest, so the time is given again now that the helper is awake.
    set_clock(&helper).await?;
    if helper.is_present() && desk.route.as_deref().is_some_and(Route::reads_tls) {
        helper.trust(manager.authority.certificate_pem().to_owned()).await?;
    }
    let view = View {
        screen: screen.clone(),
        helper: helper.clone(),
        recogniser: Recogniser::new(profile.screen.as_ref())?.map(Into::into),
        recorder: desk.recorder.clone(),
        traffic: desk.route.as_deref().map(Route::traffic).unwrap_or_default(),
        is_frozen: desk.is_frozen.subscribe(),
        hardware: template.image.hardware(),
        settings: info.screenshots,
        png: Default::default(),
        has_held_request: desk.has_held_request.clone(),
    };
    Ok(Guest { screen, helper, input, view, _gateway: gateway, machine })
}

/// What a new clone needs, whichever session it goes to.
pub async fn wake_clone(
    machine: &Machine,
    template: &Template,
    profile: &Profile,
) -> Result<(Helper, Screen, InputDriver)> {
    switch_on_with(machine, &template.image, async |helper| prepare(helper, template, profile).await).await
}

async fn prepare(helper: &Helper, template: &Template, profile: &Profile) -> Result<()> {
    set_clock(helper).await?;
    let limited = helper.limit(profile.limits.processes.map_or(DEFAULT_PROCESSES, |limit| limit.0)).await;
    // Only the Linux helper can limit processes.
    let cannot = template.image.manifest.helper == HelperKind::Windows || !helper.is_present();
    if cannot && profile.limits.processes.is_none() {
        Ok(())
    } else {
        limited.context("cannot limit the guest's processes")
    }
}

/// Also reseeds its random numbers.
pub async fn set_clock(helper: &Helper) -> Result<()> {
    if !helper.is_present() {
        return Ok(());
    }
    let woken = helper.wake(Timestamp::now().as_millisecond(), random_bytes()?).await;
    woken.context("cannot set the guest's clock and randomness")
}

impl Session<'_> {
    pub(super) async fn set_up(&mut self, template: &Template) -> Result<StartedSession> {
        if template.is_cold() && template.image.maintenance.is_none() {
            let Guest { helper, screen, .. } = &self.guest;
            self.desk
                .serving(crate::images::wait_until_ready(helper, screen, &template.image.manifest))
                .await??;
        }
        let profile = self.desk.profile.clone();
        let seconds = profile.limits.setup_step_seconds.0;
        for (number, step) in (1..).zip(profile.setup.iter().map(|step| step.get_ref())) {
            self.desk.recorder.commit(EventKind::Setup { step: step.to_string() }).await?;
            let done =
                tokio::time::timeout(Duration::from_secs(seconds.into()), self.set_up_step(step)).await;
            done.unwrap_or_else(|_| Err(anyhow!("not done after {seconds} s")))
                .with_context(|| format!("set-up step {number} ({step})"))?;
        }
        self.gate.hand_over();
        if std::mem::take(&mut self.is_logging_in) {
            let account = self.desk.info.account.as_deref().unwrap_or("its account");
            self.desk.manager.store.forget_failed_logins(&self.desk.info.profile, account).await?;
        }
        if !profile.setup.is_empty() {
            self.desk.serving(self.guest.view.rest(LOOK_ANYWAY)).await?;
            let _ = self.desk.serving(self.guest.view.settle(self.settle_limit())).await?;
        }
        self.baselines.screen = Some(self.desk.recorder.snapshot(&self.guest.screen).await?);

        let info = &self.desk.info;
        let (principal, profiles) = (format!("agent of {}", info.started_by), vec![info.profile.clone()]);
        let agent = Identity {
            role: Role::Agent,
            principal,
            team: self.desk.team.clone(),
            profiles,
            session: Some(info.id.clone()),
        };
        let agent_token = self
            .desk
            .manager
            .store
            .create_token_until(&agent, Some(Timestamp::now() + AGENT_TOKEN_LASTS))
            .await?;
        self.desk.recorder.commit(EventKind::SessionReady).await?;
        self.desk.inbox.ready();
        self.desk.save_state().await?;
        Ok(StartedSession { session: self.desk.info.clone(), agent_token })
    }

    /// Waits for the control that the step names.
    pub(super) async fn action_for(&mut self, step: &SetupStep) -> Result<Option<Action>> {
        let centre = |control: Control| deskgate_gate::rect(control.bounds).centre();
        Ok(Some(match step {
            SetupStep::WaitFor(pattern) => return self.wait_for(pattern).await.map(|_| None),
            SetupStep::Click(pattern) => Action::click(centre(self.wait_for(pattern).await?), 1),
            SetupStep::DoubleClick(pattern) => Action::click(centre(self.wait_for(pattern).await?), 2),
            SetupStep::Key(chord) => Action::key(&chord.0.to_string()),
            SetupStep::Type(text) => Action::type_text(text),
            SetupStep::TypeSecret(secret) => {
                let focus = self.desk.serving(self.guest.look(None)).await?;
                let focus = focus
                    .filter(|focus| deskgate_gate::typing::is_password(&focus.control))
                    .context("no password field has the focus")?;
                let (window, label) = (&focus.window, &focus.control.name);
                ensure!(
                    secret.is_for(window, label),
                    "the focus is in another password field: {label:?} in {window:?}"
                );
                let is_brokered = self.desk.profile.broker.puts(secret.name());
                let text =
                    if is_brokered { &placeholder(secret.name()) } else { &self.desk.secrets[secret.name()] };
                // The error would quote a character.
                let action = Action::type_text(text);
                ensure!(
                    self.gate.plan(&action, self.guest.screen.size()).is_ok(),
                    "this image cannot type it; build it again"
                );
                self.is_logging_in = true;
                action
            }
        }))
    }

    async fn set_up_step(&mut self, step: &SetupStep) -> Result<()> {
        let Some(action) = self.action_for(step).await? else { return Ok(()) };
        for step in self.gate.plan(&action, self.guest.screen.frame().size()).map_err(anyhow::Error::msg)? {
            let permit = self.gate.permit_setup(step).context("the set-up is over")?;
            self.desk.serving(self.guest.input.deliver(permit)).await??;
        }
        Ok(self.desk.serving(self.guest.input.confirm()).await??)
    }

    async fn wait_for(&mut self, pattern: &ControlPattern) -> Result<Control> {
        let view = &self.guest.view;
        self.desk
            .serving(async {
                loop {
                    view.rest(LOOK_ANYWAY).await;
                    let controls = view.controls().await.unwrap_or_default();
                    match controls.into_iter().find(|control| pattern.matches(control)) {
                        Some(control) => return control,
                        None => tokio::time::sleep(LOOK_AGAIN).await,
                    }
                }
            })
            .await
    }
}
