//! The deskgate review console. All text from agents, guests and users is drawn through [`text`].

mod alerts;
mod approval;
mod background;
mod click_guard;
mod connect;
mod correction;
mod event_style;
mod evidence;
mod help;
mod icon;
mod inbox;
mod link;
mod live;
mod navigation;
mod notice;
mod picture;
mod queue;
mod replay;
mod scroll;
mod search;
mod settings;
mod status;
mod step_crop;
mod text;
mod theme;
mod widgets;
mod workspace;

use std::path::{Path, PathBuf};

use anyhow::Result;
use deskgate_client::Client;
use deskgate_recordings::PublicKey;
use eframe::egui::{Key, Panel, Theme, Ui, vec2};
pub use notice::{Notice, Notify};

use crate::background::Background;
use crate::connect::{Chosen, Connect};
use crate::link::Link;
use crate::navigation::Navigate;
use crate::replay::Loading;
use crate::settings::{Server, Settings};
use crate::theme::palette;
use crate::widgets::Widgets;
use crate::workspace::Workspace;

pub struct Console {
    content: Content,
    background: Background,
    settings: Settings,
    notify: Notify,
    shows_help: bool,
    /// The approval that a link has named, until there is a manager to ask for it.
    linked: Option<String>,
}

enum Content {
    Connect(Box<Connect>),
    Manager(Box<Workspace>),
    File(Box<Loading>),
}

/// How the console meets the desktop that it runs on. By default it remembers nothing and tells nobody.
pub struct Desktop {
    pub settings: Option<PathBuf>,
    pub uses_keyring: bool,
    /// Called off the drawing thread for each new approval, and when a queue is ready for its reviewers.
    pub notify: Notify,
}

impl Default for Desktop {
    fn default() -> Self {
        Self { settings: None, uses_keyring: false, notify: |_| {} }
    }
}

impl Desktop {
    pub fn of_this_user() -> Self {
        Self { settings: Settings::usual_path(), uses_keyring: true, notify: notice::show_on_desktop }
    }
}

impl Console {
    /// On the connection screen, with `url` and `key` filled in unless they are empty.
    pub fn new(desktop: Desktop, url: String, key: String) -> Result<Self> {
        let (background, (mut settings, error)) = (Background::new()?, Settings::load(desktop.settings));
        settings.uses_keyring = desktop.uses_keyring;
        let mut connect = Connect::new(&background, &settings, Server { url, key });
        connect.error = error;
        Ok(Self {
            content: Content::Connect(connect.into()),
            background,
            settings,
            notify: desktop.notify,
            shows_help: false,
            linked: None,
        })
    }

    pub fn connected(client: Client, trusted: Vec<PublicKey>) -> Result<Self> {
        let mut console = Self::new(Desktop::default(), String::new(), String::new())?;
        console.connect(client, trusted);
        Ok(console)
    }

    pub fn replaying(file: &Path, trusted: &[PublicKey]) -> Result<Self> {
        let mut console = Self::new(Desktop::default(), String::new(), String::new())?;
        console.open(file, trusted).map(|()| console)
    }

    pub fn connect(&mut self, client: Client, trusted: Vec<PublicKey>) {
        self.content = Content::Manager(
            Workspace::new(Link::new(self.background.clone(), client, trusted, self.notify)).into(),
        );
    }

    /// Only while connected.
    pub fn watch(&mut self, session: String) {
        if let Content::Manager(workspace) = &mut self.content {
            workspace.watch(session);
        }
    }

    /// If it is not connected, it tries the manager that was used last.
    pub fn open_approval(&mut self, id: String) {
        if let Content::Connect(connect) = &mut self.content {
            connect.is_hurried = true;
        }
        self.linked = Some(id);
    }

    pub fn open(&mut self, file: &Path, trusted: &[PublicKey]) -> Result<()> {
        deskgate_recordings::Player::open(file)?;
        self.content =
            Content::File(Loading::file(&self.background, file.to_owned(), trusted.to_vec()).into());
        Ok(())
    }

    pub fn show(&mut self, ui: &mut Ui) {
        // Fonts take effect in the next frame.
        if self.background.context().is_none() {
            self.background.attach(ui.ctx());
            theme::apply(ui.ctx());
            self.settings.dark.into_iter().for_each(|dark| ui.ctx().set_theme(Theme::from_dark_mode(dark)));
            return ui.ctx().request_repaint();
        }
        if let Content::Manager(workspace) = &mut self.content {
            self.linked.take().into_iter().for_each(|id| workspace.go(Navigate::Approval(id)));
            workspace.take_keys(ui);
        }
        Panel::top("bar")
            .frame(theme::panel(ui).inner_margin(vec2(12.0, 7.0)))
            .show(ui, |ui| self.bar_ui(ui));
        match &mut self.content {
            Content::Manager(workspace) => workspace.ui(ui),
            Content::File(replay) => _ = replay.ui(ui, None),
            Content::Connect(connect) => match connect.ui(ui, &self.background, &mut self.settings) {
                Some(Chosen::Manager(client, trusted)) => self.connect(client, trusted),
                Some(Chosen::File(file, trusted)) => {
                    self.content = Content::File(Loading::file(&self.background, file, trusted).into())
                }
                None => {}
            },
        }
        self.shows_help =
            (self.shows_help || ui.shortcut(Key::Questionmark) || ui.shortcut(Key::F1)) && help::ui(ui);
    }

    fn bar_ui(&mut self, ui: &mut Ui) {
        let (mut leaves, is_dark) = (false, ui.visuals().dark_mode);
        let leaving = match &self.content {
            Content::Connect(_) => None,
            Content::Manager(_) => Some("Disconnect"),
            Content::File(_) => Some("Close the recording"),
        };
        let tools = |ui: &mut Ui| {
            ui.spacing_mut().item_spacing.x = 0.0;
            leaves = leaving.is_some_and(|name| ui.tool(icon::LEAVE, name).clicked());
            if if is_dark { ui.tool(icon::SUN, "Light theme") } else { ui.tool(icon::MOON, "Dark theme") }
                .clicked()
            {
                ui.ctx().set_theme(Theme::from_dark_mode(!is_dark));
                self.settings.dark = Some(!is_dark);
                self.settings.save();
            }
            self.shows_help |= ui.tool(icon::KEYBOARD, "Keys").clicked();
            ui.spacing_mut().item_spacing.x = 8.0;
        };
        ui.split(28.0, tools, |ui| {
            ui.say_briefly("deskgate", 15.0, palette(ui).strong);
            ui.add_space(12.0);
            if let Content::Manager(workspace) = &mut self.content {
                workspace.bar_ui(ui);
            }
        });
        if leaves {
            self.content =
                Content::Connect(Connect::new(&self.background, &self.settings, Server::default()).into());
        }
    }
}

impl eframe::App for Console {
    fn ui(&mut self, ui: &mut Ui, _: &mut eframe::Frame) {
        self.show(ui);
    }
}
