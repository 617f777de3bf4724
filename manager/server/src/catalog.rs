//! The profiles that a manager offers, and the image for each.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use deskgate_gate::profile::Profile;
use deskgate_store::Identity;
use deskgate_vm::{Image, Maintenance};

use crate::images;
use crate::profiles::{Profiles, today};
use crate::services::Services;

#[derive(Default)]
pub enum ImageUse {
    #[default]
    AsBuilt,
    /// A stock image is brought up to date by the first session that needs it.
    StockOnDemand,
    Maintenance(Box<Maintenance>),
}

#[derive(Debug, thiserror::Error)]
#[error("this token has no profile {0:?}")]
pub struct UnknownProfile(String);

pub struct Catalog {
    services: Arc<Services>,
    image_use: ImageUse,
    /// The stock images that are up to date.
    built: Mutex<HashSet<String>>,
    profiles: Mutex<Profiles>,
}

impl Catalog {
    pub fn new(services: Arc<Services>, image_use: ImageUse) -> Self {
        Self { services, image_use, built: Mutex::default(), profiles: Mutex::default() }
    }

    /// Takes all of the profiles or none. Running sessions keep the profile that they started with.
    pub async fn replace(&self, profiles: Profiles) -> Result<()> {
        if let Some(replica) = &self.services.replica
            && let Err(error) = replica.pull_images(&profiles).await
        {
            tracing::error!("{error:#}");
        }
        for (name, profile) in &profiles {
            if !matches!(self.image_use, ImageUse::StockOnDemand) {
                self.image_for(profile).with_context(|| format!("the profile {name} cannot be used"))?;
                self.remove_unused_builds(profile);
            }
            if let Some(warning) = profile.egress().and_then(|egress| egress.review_warning(today())) {
                tracing::warn!("profile {name}: {warning}");
            }
        }
        if let Some(profile) = profiles.values().next() {
            self.services.archive.enter_profiles(&profile.folder, &profiles)?;
        }
        *self.profiles.lock().expect("no holder panics") = profiles;
        Ok(())
    }

    pub fn profiles(&self) -> Profiles {
        self.profiles.lock().expect("no holder panics").clone()
    }

    pub fn profiles_of(&self, caller: &Identity) -> Profiles {
        let mut profiles = self.profiles();
        profiles.retain(|name, profile| {
            caller.may_use(name) && profile.team.admits(|team| team.to_lowercase() == caller.team)
        });
        profiles
    }

    pub fn profile(&self, caller: &Identity, name: &str) -> Result<Arc<Profile>, UnknownProfile> {
        self.profiles_of(caller).remove(name).ok_or_else(|| UnknownProfile(name.to_owned()))
    }

    /// The newest build, on the machine that the profile asks for.
    pub fn image_for(&self, profile: &Profile) -> Result<Image> {
        let mut image = Image::current(self.services.home.path(), &profile.image)?;
        if let ImageUse::Maintenance(edit) = &self.image_use {
            (image.manifest, image.maintenance) = (edit.manifest.clone(), Some((**edit).clone()));
        }
        let (manifest, limits) = (&mut image.manifest, &profile.limits);
        manifest.memory_mib = limits.memory_mib.map_or(manifest.memory_mib, |limit| limit.0);
        manifest.vcpus = limits.vcpus.map_or(manifest.vcpus, |limit| limit.0);
        Ok(image)
    }

    pub async fn build_on_demand(&self, image: &str) -> Result<()> {
        if matches!(self.image_use, ImageUse::StockOnDemand)
            && crate::stock::STOCK.iter().any(|(name, _)| *name == image)
            && !self.built.lock().expect("no holder panics").contains(image)
        {
            let Services { home, hypervisor, stopping, .. } = &*self.services;
            let build = images::build(home, hypervisor, image, None);
            stopping.run_until_cancelled(build).await.context("this manager is stopping")??;
            self.built.lock().expect("no holder panics").insert(image.to_owned());
        }
        Ok(())
    }

    pub fn remove_unused_builds(&self, profile: &Profile) {
        if let Err(error) = Image::collect_unused(self.services.home.path(), &profile.image) {
            tracing::warn!("cannot remove the old builds of {}: {error:#}", profile.image);
        }
    }
}
