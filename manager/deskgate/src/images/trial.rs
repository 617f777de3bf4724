//! A clone with no host, for `deskgate image check`.

use anyhow::{Context, Result};
use deskgate_api::Action;
use deskgate_desktop::{Helper, InputDriver, Screen};
use deskgate_gate::screen::{Hardware, ScreenGate};
use deskgate_gateway::Gateway;
use deskgate_server::home::new_id;
use deskgate_server::images::boot::{Contacts, dead_end, switch_on};
use deskgate_vm::{Hypervisor, Machine, Template};

pub struct Trial {
    pub helper: Helper,
    pub screen: Screen,
    hardware: Hardware,
    input: InputDriver,
    _wire: Gateway,
    _machine: Machine,
}

impl Trial {
    pub async fn start(hypervisor: &Hypervisor, template: &Template, contacts: &Contacts) -> Result<Self> {
        let machine = hypervisor.clone_template(template, &new_id()?).await?;
        let wire = dead_end(&machine, &template.image.manifest, contacts).await?;
        let (helper, screen, input) = switch_on(&machine, &template.image).await?;
        Ok(Self {
            helper,
            screen,
            hardware: template.image.hardware(),
            input,
            _wire: wire,
            _machine: machine,
        })
    }

    pub async fn send(&mut self, action: Action) -> Result<()> {
        let mut gate = ScreenGate::new(None).with_hardware(self.hardware);
        for step in gate.plan(&action, self.screen.size()).map_err(anyhow::Error::msg)? {
            self.input.deliver(gate.permit_setup(step).context("the set-up is over")?).await?;
        }
        Ok(self.input.confirm().await?)
    }
}
