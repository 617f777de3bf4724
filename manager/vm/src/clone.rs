//! Starting a machine from a template.

use anyhow::{Context, Result};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::domain_xml::{Definition, Purpose};
use crate::hypervisor::{leave_memory_out_of_migration, wait_for_migration};
use crate::image::{DISK, NVRAM};
use crate::{Hypervisor, Machine, Template};

impl Hypervisor {
    /// A paused clone. `name` must be new, short, and fit for a file name. Do not cancel this:
    /// a domain that libvirt is still creating would then live until the manager exits.
    pub async fn clone_template(&self, template: &Template, name: &str) -> Result<Machine> {
        let mut machine = self.empty_machine(name).await?;
        let [mut disk, mut nvram] =
            ["qcow2", NVRAM].map(|ending| self.run_folder().join(format!("{name}.{ending}")));
        let mut purpose = if template.is_cold() { Purpose::Cold } else { Purpose::Clone };
        if let Some(edit) = &template.image.maintenance {
            [disk, nvram] = [DISK, NVRAM].map(|part| edit.folder.join(part));
            purpose = Purpose::Maintenance { cd: edit.cd.as_deref(), is_unattended: edit.is_unattended };
            // libvirt's log is read once the machine has gone.
            machine.files.clear();
            for log in [&self.log_of(name).await, &machine.sockets.console_log] {
                self.create_for_qemu(log)?;
            }
        } else {
            machine.overlay = Some(disk.clone());
            self.create_overlay(&disk, &template.disk()).await?;
            if template.nvram().exists() {
                machine.files.push(nvram.clone());
                self.copy_for_qemu(&template.nvram(), &nvram)?;
            }
        }
        let definition =
            Definition { name, purpose, disk: &disk, nvram: &nvram, ..template.definition(&machine.sockets) };
        machine.domain = Some(self.connection().await?.create_paused(definition.to_xml()).await?);
        if template.is_cold() {
            return Ok(machine);
        }

        let domain = machine.domain();
        // Otherwise QEMU would announce the guest's address, and the gateway would record that as a denial.
        domain.monitor("migrate-set-parameters", json!({"announce-rounds": 0})).await?;
        leave_memory_out_of_migration(domain).await?;
        domain
            .monitor(
                "migrate-incoming",
                json!({"uri": format!("unix:{}", machine.sockets.migration.display())}),
            )
            .await?;
        let mut stream = tokio::net::UnixStream::connect(&machine.sockets.migration).await?;
        stream
            .write_all(&tokio::fs::read(template.device_state()).await?)
            .await
            .context("QEMU refused the template's state")?;
        wait_for_migration(domain).await?;
        Ok(machine)
    }
}
