//! The deskgate review console. All text from agents, guests and users is drawn through
//! [`deskgate_api::visible`].

mod approval;
mod evidence;
mod link;
mod picture;
mod replay;
mod theme;
mod workspace;

use std::path::Path;

use deskgate_client::Client;
use deskgate_recordings::PublicKey;
use eframe::egui::{CentralPanel, Ui};

use crate::replay::Replay;
use crate::workspace::Workspace;

pub struct Console {
    content: Content,
    is_styled: bool,
}

enum Content {
    Manager(Box<Workspace>),
    File(Box<Replay>),
}

impl Console {
    pub fn connected(client: Client, trusted: Vec<PublicKey>) -> anyhow::Result<Self> {
        Ok(Self { content: Content::Manager(Box::new(Workspace::new(client, trusted)?)), is_styled: false })
    }

    pub fn replaying(file: &Path, trusted: &[PublicKey]) -> anyhow::Result<Self> {
        Ok(Self { content: Content::File(Box::new(Replay::open(file, trusted)?)), is_styled: false })
    }

    pub fn show(&mut self, ui: &mut Ui) {
        // Fonts take effect in the next frame.
        if !std::mem::replace(&mut self.is_styled, true) {
            theme::apply(ui.ctx());
            return ui.ctx().request_repaint();
        }
        match &mut self.content {
            Content::Manager(workspace) => workspace.ui(ui),
            Content::File(replay) => {
                _ = CentralPanel::default().frame(theme::BARE).show(ui, |ui| replay.ui(ui))
            }
        }
    }
}

impl eframe::App for Console {
    fn ui(&mut self, ui: &mut Ui, _: &mut eframe::Frame) {
        self.show(ui);
    }
}
