//! The first screen: which manager, or which recording.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use deskgate_api::{DeviceGrant, Role};
use deskgate_client::Client;
use deskgate_recordings::{PublicKey, trusted_keys};
use eframe::egui::{Align, CentralPanel, Checkbox, Key, Layout, ScrollArea, TextEdit, Ui, vec2};

use crate::background::{Background, Work, finished};
use crate::icon;
use crate::settings::{Server, Settings, has_keyring};
use crate::theme::{self, palette};
use crate::widgets::Widgets;

const CONNECT_LIMIT: Duration = Duration::from_secs(15);
const WIDTH: f32 = 420.0;

pub enum Chosen {
    Manager(Client, Vec<PublicKey>),
    File(PathBuf, Vec<PublicKey>),
}

pub struct Connect {
    pub error: Option<String>,
    /// It connects by itself if the keyring may have the token.
    pub is_hurried: bool,
    server: Server,
    token: String,
    keeps_token: bool,
    is_new: bool,
    has_keyring: Work<bool>,
    attempt: Option<Work<(Server, Chosen)>>,
    beginning: Option<Work<(Client, DeviceGrant)>>,
    /// While the person signs in at the provider.
    grant: Option<DeviceGrant>,
    picking: Option<Work<Option<PathBuf>>>,
}

fn keys(server: &Server) -> Result<Vec<PublicKey>> {
    match server.key.trim() {
        // Keys that cannot be read only make a recording show as unverified.
        "" => Ok(trusted_keys(&[]).unwrap_or_default()),
        key => Ok(trusted_keys(&[key.to_owned()])?),
    }
}

impl Connect {
    pub fn new(background: &Background, settings: &Settings, given: Server) -> Self {
        let last =
            settings.servers.iter().find(|known| given.url.is_empty() || known.url == given.url).cloned();
        let mut server = last.unwrap_or(Server { url: given.url, key: String::new() });
        server.key = if given.key.is_empty() { server.key } else { given.key };
        let uses_keyring = settings.uses_keyring;
        let has_keyring = background.blocking(move || Ok(uses_keyring && has_keyring()));
        Self {
            error: None,
            is_hurried: false,
            server,
            token: String::new(),
            keeps_token: true,
            is_new: true,
            has_keyring,
            attempt: None,
            beginning: None,
            grant: None,
            picking: None,
        }
    }

    pub fn ui(&mut self, ui: &mut Ui, background: &Background, settings: &mut Settings) -> Option<Chosen> {
        CentralPanel::default().frame(theme::canvas(ui)).show(ui, |ui| {
            let top = (ui.available_height() - 480.0 - 50.0 * settings.servers.len() as f32).max(0.0) / 2.5;
            ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
                ui.add_space(top);
                ui.vertical_centered(|ui| {
                    ui.allocate_ui_with_layout(vec2(WIDTH, 0.0), Layout::top_down(Align::Min), |ui| {
                        let card = theme::panel(ui)
                            .inner_margin(24)
                            .corner_radius(10)
                            .stroke((1.0, palette(ui).line));
                        card.show(ui, |ui| self.card_ui(ui, background, settings));
                    });
                });
            });
        });
        let dropped = ui.input(|input| input.raw.dropped_files.first().map(|file| file.path().to_owned()));
        if let Some(file) = dropped.or(finished(&mut self.picking).and_then(Result::ok).flatten()) {
            let keys = keys(&self.server).inspect_err(|error| self.error = Some(error.to_string()));
            return keys.ok().map(|keys| Chosen::File(file, keys));
        }
        let (server, chosen) =
            finished(&mut self.attempt)?.inspect_err(|error| self.error = Some(error.clone())).ok()?;
        settings.remember(server);
        Some(chosen)
    }

    fn card_ui(&mut self, ui: &mut Ui, background: &Background, settings: &mut Settings) {
        ui.say("deskgate", 24.0, palette(ui).strong);
        ui.say(
            "Watch agents at work, decide on their steps, and replay what happened.",
            13.0,
            palette(ui).quiet,
        );
        let has_keyring = self.has_keyring.value().is_some_and(|has| *has);
        let mut connects = self.servers_ui(ui, background, settings);
        connects |= has_keyring && std::mem::take(&mut self.is_hurried);
        let token_hint = if has_keyring {
            "Leave empty to use the one in the keyring"
        } else {
            "From deskgate token create"
        };
        for (name, hint, line) in [
            ("Manager", "http://127.0.0.1:8470", &mut self.server.url),
            ("Token", token_hint, &mut self.token),
            ("Public key for recordings", "Optional: the key, its file or a folder", &mut self.server.key),
        ] {
            ui.section(name);
            let edit = TextEdit::singleline(line).hint_text(hint).password(name == "Token").char_limit(2000);
            let field = ui.field(name, edit.desired_width(f32::INFINITY));
            connects |= field.lost_focus() && ui.input(|input| input.key_pressed(Key::Enter));
            if name == "Token" && std::mem::take(&mut self.is_new) {
                field.request_focus();
            }
        }
        ui.add_space(4.0);
        if has_keyring {
            ui.add(Checkbox::new(&mut self.keeps_token, "Keep the token in the system's keyring"));
        } else {
            ui.note("There is no keyring here, so the token is not kept");
        }
        self.sign_in_ui(ui, background, has_keyring);
        self.error.iter().for_each(|error| ui.error(error));
        ui.add_space(6.0);
        let words = if self.attempt.is_some() { "Connecting…" } else { "Connect" };
        ui.split(
            30.0,
            |ui| connects |= ui.primary(words, self.attempt.is_none()).clicked(),
            |ui| {
                if ui
                    .action(icon::OPEN, "Open a recording…")
                    .on_hover_text("Or drop one on this window")
                    .clicked()
                {
                    self.picking = Some(background.blocking(|| {
                        Ok(rfd::FileDialog::new().add_filter("Recordings", &["dgrec"]).pick_file())
                    }));
                }
            },
        );
        if connects {
            let attempt =
                connect(self.server.clone(), self.token.trim().to_owned(), has_keyring, self.keeps_token);
            (self.attempt, self.error) = (Some(background.spawn(attempt)), None);
        }
    }

    fn sign_in_ui(&mut self, ui: &mut Ui, background: &Background, has_keyring: bool) {
        match finished(&mut self.beginning) {
            Some(Ok((client, grant))) => {
                let (server, keeps_token, awaited) = (self.server.clone(), self.keeps_token, grant.clone());
                let attempt = async move {
                    connect(server, client.finish_sign_in(&awaited).await?.0, has_keyring, keeps_token).await
                };
                (self.attempt, self.grant) = (Some(background.spawn(attempt)), Some(grant));
            }
            Some(Err(error)) => self.error = Some(error),
            None => {}
        }
        self.grant.take_if(|_| self.attempt.is_none());
        if let Some(DeviceGrant { verification_uri, user_code, .. }) = &self.grant {
            ui.notice(
                icon::WAITING,
                &format!("Open {verification_uri} in a browser, and enter the code {user_code}"),
                palette(ui).link,
            );
            ui.horizontal(|ui| {
                for (words, text) in [("Copy the address", verification_uri), ("Copy the code", user_code)] {
                    if ui.button(words).clicked() {
                        ui.ctx().copy_text(text.clone());
                    }
                }
                if ui.button("Cancel").clicked() {
                    self.attempt = None;
                    ui.ctx().request_repaint();
                }
            });
        } else if ui.action(icon::LOCK, "Sign in with your company account").clicked() {
            let url = full_address(&self.server.url);
            let begin = async move {
                let client = Client::new(&url, "")?;
                Ok((client.clone(), first_answer(&url, client.begin_sign_in()).await?))
            };
            (self.beginning, self.error) = (Some(background.spawn(begin)), None);
        }
    }

    /// True if one was chosen.
    fn servers_ui(&mut self, ui: &mut Ui, background: &Background, settings: &mut Settings) -> bool {
        let mut was_chosen = false;
        for (index, server) in settings.servers.clone().into_iter().enumerate() {
            if index == 0 {
                ui.section("Used before");
            }
            let forget = |ui: &mut Ui| {
                if ui.tool(icon::FORGET, &format!("Forget {}", server.url)).clicked() {
                    settings.servers.retain(|known| *known != server);
                    settings.save();
                    let server = server.clone();
                    background.blocking(move || server.keep_token(None)).detached();
                }
            };
            ui.split(30.0, forget, |ui| {
                if ui
                    .row(&format!("Connect to {}", server.url), 28.0, false, |ui| {
                        _ = ui.say_briefly(&server.url, 13.0, palette(ui).link)
                    })
                    .clicked()
                {
                    (self.server, self.token, was_chosen) = (server.clone(), String::new(), true);
                }
            });
        }
        was_chosen
    }
}

fn full_address(typed: &str) -> String {
    match typed.trim().trim_end_matches('/') {
        "" => "http://127.0.0.1:8470".to_owned(),
        url if url.contains("://") => url.to_owned(),
        host if ["127.", "localhost:", "[::1]"].iter().any(|local| host.starts_with(local)) => {
            format!("http://{host}")
        }
        host => format!("https://{host}"),
    }
}

/// Says in a person's words why a manager was not reached.
async fn first_answer<T>(
    url: &str,
    call: impl Future<Output = Result<T, deskgate_client::Error>>,
) -> Result<T> {
    match tokio::time::timeout(CONNECT_LIMIT, call).await {
        Ok(Err(error)) if format!("{error:?}").contains("InvalidCertificate") => {
            bail!("the certificate of {url} is not trusted; name its authority's file in DESKGATE_CA_FILE")
        }
        Ok(Err(deskgate_client::Error::Http(_))) | Err(_) => bail!("no manager answers at {url}"),
        Ok(answer) => Ok(answer?),
    }
}

async fn connect(
    mut server: Server,
    typed: String,
    has_keyring: bool,
    keeps_token: bool,
) -> Result<(Server, Chosen)> {
    server.url = full_address(&server.url);
    let (trusted, stored) = (keys(&server)?, server.clone());
    let token = match typed.as_str() {
        "" if has_keyring => tokio::task::spawn_blocking(move || stored.token()).await?,
        typed => Some(typed.to_owned()).filter(|token| !token.is_empty()),
    };
    let token = token.context("give a token for this manager")?;
    let client = Client::new(&server.url, &token)?;
    let me = first_answer(&server.url, client.me()).await?;
    ensure!(me.role != Role::Agent, "this is an agent's token; the console needs a person's");
    if has_keyring {
        let stored = server.clone();
        let kept =
            tokio::task::spawn_blocking(move || stored.keep_token(keeps_token.then_some(&token))).await?;
        kept.or_else(|error| if keeps_token { Err(error) } else { Ok(()) })
            .context("the keyring did not take the token; untick it to go on")?;
    }
    Ok((server, Chosen::Manager(client, trusted)))
}
