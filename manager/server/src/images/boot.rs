//! Booting an image as far as its application, and saving that as its template.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use deskgate_api::{EventKind, Rect, visible};
use deskgate_desktop::{Helper, InputDriver, Motion, Screen, ocr};
use deskgate_gate::profile::Pattern;
use deskgate_gateway::{Gateway, Report, Watch};
use deskgate_helper_protocol::Control;
use deskgate_recordings::Frame;
use deskgate_vm::{
    HelperKind, Hypervisor, Image, Machine, MachineKind, Manifest, Ready, Template, TemplateState,
};
use tokio::time::{Instant, sleep, timeout};

/// The `tracing` target of the messages that tell a person how far a build has got.
pub const PROGRESS: &str = "progress";
const BOOT_LIMIT: Duration = Duration::from_secs(600);
/// Where the manifest names nothing to wait for, the screen has to be still for this long.
const STILL_WHEN_READY: Duration = Duration::from_secs(20);
const MAX_POINTER_PIXELS: usize = 333;
const MAX_CONTACTS: usize = 200;
/// What any Windows tries once it has a network: the connectivity test, the time, proxies, and finding neighbours.
const WINDOWS_NOISE: [&str; 19] = [
    "dns www.msftconnecttest.com",
    "dns ipv6.msftconnecttest.com",
    "dns dns.msftncsi.com",
    "dns www.msftncsi.com",
    "dns time.windows.com",
    "dns ctldl.windowsupdate.com",
    "dns wpad",
    "dns isatap",
    "udp *.255:137",
    "udp *.255:138",
    "udp 224.0.0.251:5353",
    "udp 224.0.0.252:5355",
    "udp 239.255.255.250:1900",
    "udp 239.255.255.250:3702",
    "ip 224.0.0.22",
    "ip 224.0.0.251",
    "ip 224.0.0.252",
    "ip 239.255.255.250",
    "ipv6 any address",
];

/// Connects to a paused machine, and lets it run.
pub async fn switch_on(machine: &Machine, image: &Image) -> Result<(Helper, Screen, InputDriver)> {
    switch_on_with(machine, image, async |_| Ok(())).await
}

/// The helper gets its first work while QEMU is still scanning the first frame.
pub async fn switch_on_with(
    machine: &Machine,
    image: &Image,
    first_work: impl AsyncFnOnce(&Helper) -> Result<()>,
) -> Result<(Helper, Screen, InputDriver)> {
    let helper = connect_helper(machine, image).await?;
    machine.resume().await?;
    let (desktop, worked) = tokio::join!(connect_screen(machine, image, &helper), first_work(&helper));
    let ((screen, input), ()) = (desktop?, worked?);
    Ok((helper, screen, input))
}

pub async fn connect_helper(machine: &Machine, image: &Image) -> Result<Helper> {
    Ok(if image.has_helper() { Helper::connect(&machine.sockets().helper).await? } else { Helper::default() })
}

pub async fn connect_screen(
    machine: &Machine,
    image: &Image,
    helper: &Helper,
) -> Result<(Screen, InputDriver)> {
    let (screen, mut input) = deskgate_desktop::connect(&machine.sockets().vnc, helper.clone()).await?;
    input.has_ps2_keyboard = !image.manifest.machine.has_virtio_input();
    input.helper_can_type = image.manifest.helper == HelperKind::Linux && image.has_helper();
    Ok((screen, input))
}

/// What a machine has tried to reach, and whether its manifest knows of that.
pub type Contacts = Arc<Mutex<std::collections::BTreeMap<String, bool>>>;

pub fn noise(manifest: &Manifest) -> Vec<Pattern> {
    let usual = WINDOWS_NOISE.into_iter().filter(|_| manifest.machine.kind == MachineKind::Windows);
    manifest.known_noise.iter().map(|pattern| pattern.trim()).chain(usual).flat_map(str::parse).collect()
}

/// A wire that leads nowhere.
pub async fn dead_end(machine: &Machine, manifest: &Manifest, contacts: &Contacts) -> Result<Gateway> {
    let wire = tokio::net::UnixStream::connect(&machine.sockets().network).await?;
    let (gateway, mut reports) =
        Gateway::attach(wire, None, Watch { noise: noise(manifest), ..Watch::default() });
    let contacts = contacts.clone();
    tokio::spawn(async move {
        while let Some(report) = reports.recv().await {
            let mut contacts = contacts.lock().expect("no holder panics");
            if let Report::Event(EventKind::EgressDenied { protocol, destination, noise, .. }) = report
                && contacts.len() < MAX_CONTACTS
            {
                contacts.insert(visible(&format!("{protocol} {destination}")), noise);
            }
        }
    });
    Ok(gateway)
}

/// Boots the image to make its template, unless there is one that fits.
pub async fn template(hypervisor: &Hypervisor, image: Image) -> Result<Template> {
    let build = match hypervisor.template(image).await? {
        TemplateState::Ready(template) => return Ok(template),
        TemplateState::Missing(build) => build,
    };
    let (image, contacts) = (build.image(), Contacts::default());
    tracing::info!(target: PROGRESS, "{}: booting to make the memory template, once", image.name);
    let _wire = dead_end(&build.machine, &image.manifest, &contacts).await?;
    let (helper, screen, _input) = switch_on(&build.machine, image).await?;
    let ready = wait_until_ready(&helper, &screen, &image.manifest).await;
    for (contact, _) in contacts.lock().expect("no holder panics").iter().filter(|(_, is_known)| !**is_known)
    {
        tracing::warn!("the image {} uses the network by itself: {contact}", image.name);
    }
    if let Err(error) = ready {
        let (name, last_words) = (&image.name, build.last_words().await);
        bail!(
            "{name} did not come up: {error:#} (`deskgate image check {name}` saves its screen); {last_words}"
        );
    }
    let version = helper.version().await.with_context(|| format!("cannot use the image {}", image.name))?;
    build.save(version).await
}

pub async fn wait_until_ready(helper: &Helper, screen: &Screen, manifest: &Manifest) -> Result<()> {
    let (deadline, mut sight) = (Instant::now() + BOOT_LIMIT, Sight::default());
    while let Some(missing) = sight.missing(helper, screen, &manifest.ready).await? {
        ensure!(!screen.is_closed(), "the VM stopped");
        if Instant::now() > deadline {
            bail!("after {} s, {missing}", BOOT_LIMIT.as_secs());
        }
        sleep(Duration::from_secs(1)).await;
    }
    screen.still(Duration::from_secs(2), Duration::from_secs(20)).await;
    helper.settle().await?;
    let size = screen.size();
    ensure!(
        size == manifest.screen,
        "its screen is {}x{}, not as the manifest says",
        size.width,
        size.height
    );
    Ok(())
}

#[derive(Default)]
struct Sight {
    /// The last frame that OCR has read, and its text.
    read: Option<(Arc<Frame>, String)>,
}

impl Sight {
    /// What keeps the desktop from being ready.
    async fn missing(&mut self, helper: &Helper, screen: &Screen, ready: &Ready) -> Result<Option<String>> {
        let controls = match helper.elements().await {
            Ok(controls) => controls,
            Err(error) => return Ok(Some(error.to_string())),
        };
        let fits = |wanted: &Option<String>, text: &str| {
            wanted.iter().all(|wanted| wanted.trim().eq_ignore_ascii_case(text))
        };
        let is_wanted =
            |control: &Control| fits(&ready.role, &control.role) && fits(&ready.name, &control.name);
        let names_control = ready.role.is_some() || ready.name.is_some();
        if names_control && !controls.iter().any(is_wanted) {
            let showing: Vec<_> = controls
                .iter()
                .take(12)
                .map(|control| format!("{} {:.60?}", control.role, control.name))
                .collect();
            return Ok(Some(visible(&format!(
                "the control in `ready` has not appeared; showing: {}",
                showing.join(", ")
            ))));
        } else if names_control && ready.text.is_none() {
            // A window has its title long before it is drawn, and takes no keys until then. Once drawn, it
            // may show less than a pointer does, such as a short prompt.
            return Ok(is_blank(screen.frame().rgb(), 0).then(|| "the screen is blank".to_owned()));
        }
        let still = if ready.text.is_some() { Duration::from_secs(1) } else { STILL_WHEN_READY };
        let is_still = timeout(still * 3, Motion::default().quiet(screen, still)).await.is_ok();
        let frame = screen.frame();
        let Some(wanted) = &ready.text else {
            let is_unready = !is_still || is_blank(frame.rgb(), MAX_POINTER_PIXELS);
            return Ok(is_unready.then(|| "the screen is blank, or keeps changing".to_owned()));
        };
        if self.read.as_ref().is_none_or(|(read, _)| !Arc::ptr_eq(read, &frame)) {
            let text = ocr::text_in(&frame, Rect { x: 0, y: 0, width: 8192, height: 8192 }).await?;
            self.read = Some((frame, text.unwrap_or_default().to_lowercase()));
        }
        let words = wanted.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
        let shows = self.read.as_ref().is_some_and(|(_, text)| text.contains(&words));
        Ok((!shows).then(|| format!("the text {wanted:?} has not appeared")))
    }
}

/// All of one colour, but for so many pixels.
fn is_blank(rgb: &[u8], stray_pixels: usize) -> bool {
    rgb.chunks_exact(3).filter(|pixel| *pixel != &rgb[..3]).nth(stray_pixels).is_none()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_screen_of_any_one_colour_is_blank_up_to_its_stray_pixels() {
        let with_marks = |marks| [[245, 244, 240].repeat(100_000), [0, 0, 0].repeat(marks)].concat();
        assert_eq!([0, 200, 2000].map(|marks| super::is_blank(&with_marks(marks), 333)), [true, true, false]);
        assert_eq!([0, 200].map(|marks| super::is_blank(&with_marks(marks), 0)), [true, false]);
    }
}
