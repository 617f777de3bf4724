//! Every call into libvirt. They all block, so each runs on a blocking thread.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use virt::connect::Connect;

async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T, virt::error::Error> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(call).await?.map_err(|error| anyhow::anyhow!("libvirt: {}", error.message()))
}

#[derive(Clone)]
pub struct Connection(Arc<Connect>);

impl Connection {
    pub async fn open(uri: String) -> Result<Self> {
        virt::error::clear_error_callback();
        Ok(Self(Arc::new(blocking(move || Connect::open(Some(&uri))).await?)))
    }

    pub async fn is_alive(&self) -> bool {
        let connection = self.0.clone();
        blocking(move || connection.lib_version()).await.is_ok()
    }

    pub async fn qemu_version(&self) -> Result<u32> {
        let connection = self.0.clone();
        blocking(move || connection.hyp_version()).await
    }

    pub async fn libvirt_version(&self) -> Result<u32> {
        let connection = self.0.clone();
        blocking(move || connection.lib_version()).await
    }

    pub async fn offers_kvm(&self) -> Result<bool> {
        let connection = self.0.clone();
        Ok(blocking(move || connection.capabilities()).await?.contains("<domain type='kvm'"))
    }

    /// The domain is destroyed when this connection closes, however that happens.
    pub async fn create_paused(&self, xml: String) -> Result<Domain> {
        let connection = self.0.clone();
        let flags = virt::sys::VIR_DOMAIN_START_PAUSED | virt::sys::VIR_DOMAIN_START_AUTODESTROY;
        Ok(Domain(Arc::new(blocking(move || connection.create_domain_xml(&xml, flags)).await?)))
    }
}

#[derive(Clone)]
pub struct Domain(Arc<virt::domain::Domain>);

impl Domain {
    pub async fn resume(&self) -> Result<()> {
        let domain = self.0.clone();
        blocking(move || domain.resume()).await
    }

    pub async fn suspend(&self) -> Result<()> {
        let domain = self.0.clone();
        blocking(move || domain.suspend()).await
    }

    pub async fn processor_time(&self) -> Result<std::time::Duration> {
        let domain = self.0.clone();
        Ok(std::time::Duration::from_nanos(blocking(move || domain.info()).await?.cpu_time))
    }

    /// A transient domain that has stopped is unknown to libvirt, which then gives an error.
    pub async fn is_active(&self) -> bool {
        let domain = self.0.clone();
        blocking(move || domain.is_active()).await.unwrap_or(false)
    }

    /// A domain that has already gone is no error.
    pub async fn destroy(&self) -> Result<()> {
        let domain = self.0.clone();
        blocking(move || {
            domain
                .destroy()
                .or_else(|error| if domain.is_active().unwrap_or(false) { Err(error) } else { Ok(()) })
        })
        .await
    }

    /// libvirt knows nothing of memory templates, so those steps go to QEMU's monitor.
    pub async fn monitor(&self, command: &str, arguments: Value) -> Result<Value> {
        let (domain, request) =
            (self.0.clone(), json!({"execute": command, "arguments": arguments}).to_string());
        let mut answer: Value =
            serde_json::from_str(&blocking(move || domain.qemu_monitor_command(&request, 0)).await?)?;
        if let Some(error) = answer.get("error") {
            bail!("QEMU refused {command}: {}", error["desc"]);
        }
        answer.get_mut("return").map(Value::take).context("QEMU's answer is empty")
    }
}
