//! From an order to a clone that is awake and wired to its gateway, and the session around it.

use std::sync::Arc;

use anyhow::{Context, Result};
use deskgate_api::{EventKind, LedgerFact, Session};
use deskgate_desktop::Recogniser;
use deskgate_gate::profile::Profile;
use deskgate_gateway::{Gateway, Route, Watch};
use deskgate_recordings::SigningKey;
use deskgate_session::{Ending, JobTerms, Shell, Terms};
use deskgate_vm::{Image, Machine, Template};
use tokio::sync::watch;

use super::gateway::GatewayLink;
use super::guest::VmGuest;
use super::handle::Handle;
use super::journal::HostJournal;
use super::observer::Observer;
use super::reference::Reference;
use super::view::View;
use crate::capacity::Room;
use crate::home::random_bytes;
use crate::images::{self, set_clock, wake_clone};
use crate::pool::WarmClone;
use crate::recorder::Recorder;
use crate::services::Services;

/// All that a session starts from.
pub struct Order {
    pub info: Session,
    pub team: String,
    pub profile: Arc<Profile>,
    pub reference: Reference,
    pub job: Option<JobTerms>,
    pub image: Image,
    pub key: Arc<SigningKey>,
    /// The host has this room again once the order is dropped.
    pub room: Room,
    /// A paused clone that waits for it, and that clone's template.
    pub warm: Option<(Template, WarmClone)>,
}

pub type SessionShell = Shell<GatewayLink, HostJournal>;

pub struct Booted {
    pub guest: VmGuest,
    pub shell: SessionShell,
    pub route: Option<Arc<Route>>,
}

/// Enters the session in the ledger and begins its recording. Making the template can take minutes.
async fn begin(
    services: &Services,
    handle: &Handle,
    order: &mut Order,
    recorder: &Recorder,
    known: Option<Template>,
) -> Result<Template> {
    let (info, profile) = (order.info.clone(), &order.profile);
    let fact = LedgerFact::SessionStarted {
        session: info.id.clone(),
        // A session that waits in a pool is no team's until it is assigned.
        team: if info.standby { String::new() } else { order.team.clone() },
        by: info.started_by.clone(),
        profile: info.profile.clone(),
        profile_blake3: profile.blake3(),
        image_digest: order.image.digest.clone(),
    };
    let ledger = services.archive.enter(fact).await?;
    let template = async {
        match known {
            Some(template) => Ok(template),
            None => images::template(&services.hypervisor, order.image.clone()).await,
        }
    };
    let template = tokio::select! {
        template = template => template?,
        cause = handle.until_ending() => return Err(cause.into()),
        () = handle.aborting.cancelled() => return Err(Ending::manager_stopped().into()),
    };
    let started = EventKind::SessionStarted {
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
    };
    recorder.commit(started).await?;
    if let Some(run) = info.job {
        recorder.note(EventKind::JobRun(run)).await?;
    }
    if let Some(user) = info.account {
        recorder.note(EventKind::AccountLeased { user }).await?;
    }
    let Reference { expected, document, pages } = &mut order.reference;
    if !expected.is_empty() || document.is_some() {
        recorder
            .note(EventKind::Reference { expected: expected.clone(), document: document.clone() })
            .await?;
        std::mem::take(pages).keep(&services.store, recorder, &info.id).await?;
    }
    Ok(template)
}

pub async fn boot(
    services: &Arc<Services>,
    handle: &Handle,
    order: &mut Order,
    recorder: &Recorder,
) -> Result<Booted> {
    let (template, warm) = order.warm.take().unzip();
    let template = begin(services, handle, order, recorder, template).await?;
    order.info.accelerator = Some(template.accelerator.to_string());
    services.metrics.count("accelerator", template.accelerator.as_str());
    let (info, profile, image) = (&order.info, order.profile.clone(), &template.image);
    let (secrets, is_cut) = (crate::secrets::read_all(&profile).await?, watch::Sender::new(false));
    let route = Route::pin(&profile, &secrets, &services.authority).await?.map(Arc::new);
    let attach = async |machine: &Machine| {
        let wire = tokio::net::UnixStream::connect(&machine.sockets().network).await?;
        let max_sent_bytes = profile.limits.sent_mib.map(|limit| u64::from(limit.0) << 20);
        let watch = Watch { noise: images::noise(&image.manifest), max_sent_bytes, is_cut: is_cut.clone() };
        anyhow::Ok(Gateway::attach(wire, route.clone(), watch))
    };
    let ((gateway, reports), WarmClone { machine, helper, screen, input, .. }) = match warm {
        Some(warm) => {
            let attached = attach(&warm.machine).await?;
            warm.machine.resume().await?;
            if !warm.has_run {
                images::prepare(&warm.helper, &template, &profile).await?;
            }
            (attached, warm)
        }
        None => {
            let machine = services
                .hypervisor
                .clone_template(&template, &info.id)
                .await
                .context("cannot clone the template")?;
            let attached = attach(&machine).await?;
            let (helper, screen, input) = wake_clone(&machine, &template, &profile).await?;
            (attached, WarmClone { machine, helper, screen, input, has_run: true })
        }
    };
    // The first answer takes longest, so the time is given again now that the helper is awake.
    set_clock(&helper).await?;
    if helper.is_present() && route.as_deref().is_some_and(Route::reads_tls) {
        helper.trust(services.authority.certificate_pem().to_owned()).await?;
    }

    let view = View {
        screen: screen.clone(),
        helper,
        recogniser: Recogniser::new(profile.screen.as_ref())?.map(Into::into),
        reader: Arc::default(),
        recorder: recorder.clone(),
        traffic: route.as_deref().map(Route::traffic).unwrap_or_default(),
        frozen: is_cut.subscribe(),
        hardware: image.hardware(),
        settings: handle.screenshots.clone(),
        png: Default::default(),
        faint: Default::default(),
        picture_due: Arc::default(),
        has_held_request: Arc::default(),
    };
    let terms = Terms {
        session: info.clone(),
        profile: profile.clone(),
        hardware: view.hardware,
        screen: screen.size(),
        secrets: secrets.values().cloned().collect(),
        expected: order.reference.expected.clone(),
        document: order.reference.document.clone(),
        job: order.job.take(),
        seed: random_bytes()?,
    };
    let journal = HostJournal::new(services.clone(), &view, info.clone(), &order.team, &profile);
    let database = route.as_deref().and_then(Route::database);
    let link = GatewayLink::new(reports, is_cut, view.has_held_request.clone(), database);
    let shell = Shell::new(terms, link, journal);
    let observer = Observer::new(view.clone(), profile.clone(), services.archive.path(&info.id)).into();
    let booting = (template.is_cold() && image.maintenance.is_none()).then(|| image.manifest.clone());
    let guest = VmGuest {
        view,
        profile,
        blind_spots: image.blind_spots(),
        secrets,
        booting,
        input: input.into(),
        observer,
        performance: Default::default(),
        _gateway: gateway,
        machine,
    };

    Ok(Booted { guest, shell, route })
}
