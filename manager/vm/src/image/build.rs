//! Debian images, from a folder of sources. A version is named by the hash of those.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::{Image, Record, Versions, parts, write_record};
use crate::process::run_logged;
use crate::run_folder::create_open_folder;
use crate::seal::hash_tree;
use crate::{Boot, HelperKind, Manifest};

/// The parts of an image's folder that go into the guest.
const SOURCES: [&str; 2] = ["provision.sh", "files"];
const APPLICATION: &str = "files/etc/deskgate/application";

/// What of the manifest goes into the disk, besides its packages.
fn script_settings(manifest: &Manifest) -> Vec<(&'static str, String)> {
    let mut settings = vec![("BOOT", "kernel".to_owned())];
    if manifest.machine.boot != Boot::Kernel {
        settings = vec![("BOOT", "disk".to_owned()), ("KEYBOARD", manifest.keyboard.to_string())];
    }
    if manifest.helper == HelperKind::Windows {
        settings.push(("SCREEN", format!("{}x{}", manifest.screen.width, manifest.screen.height)));
    }
    settings
}

impl Image {
    /// Builds the image from `source` on the `base` provisioning, unless that was done already.
    /// Images that differ only in their machine or keyboard share one disk.
    pub async fn build(
        home: &Path,
        name: &str,
        [base, source, helpers]: [&Path; 3],
        progress: impl Fn(&str),
    ) -> Result<Self> {
        let manifest = Manifest::read(source)?;
        manifest.machine.check_host()?;
        ensure!(source.join(APPLICATION).is_file(), "{} is missing", source.join(APPLICATION).display());
        let (mut hasher, settings) = (blake3::Hasher::new(), script_settings(&manifest));
        for path in
            [base.to_owned(), helpers.to_owned()].into_iter().chain(SOURCES.map(|part| source.join(part)))
        {
            hash_tree(&mut hasher, &path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        let disk_sources =
            hasher.update(&serde_json::to_vec(&(&manifest.packages, &settings))?).finalize().to_string();
        let versions = Versions::lock(home, name).await?;
        ensure!(
            !Self::current(home, name).is_ok_and(|image| image.is_handmade),
            "the image {name} was imported or edited, and a build would lose that; choose another name, or run `deskgate image remove {name}`"
        );
        let folder =
            versions.folder.join(&hasher.update(&serde_json::to_vec(&manifest)?).finalize().to_hex()[..16]);
        if let Ok(image) = Self::open(name, folder.clone())
            && image.is_intact().await?
        {
            return versions.make_current(&folder);
        }

        let _ = fs::remove_dir_all(&folder);
        create_open_folder(&folder)?;
        let twin = Self::list(home).into_iter().find(|image| image.disk_sources == disk_sources);
        if let Some(twin) = twin
            && twin.is_intact().await?
        {
            parts(&manifest)[..3]
                .iter()
                .try_for_each(|part| fs::hard_link(twin.folder.join(part), folder.join(part)))?;
        } else {
            let log = versions.folder.join("build.log");
            progress(&format!("building the image, once; this takes minutes (log: {})", log.display()));
            let mut script = Command::new("bash");
            script
                .arg(base.join("build.sh"))
                .args([source, helpers, &folder])
                .args(&manifest.packages)
                .envs(settings)
                .env("LAYERS", home.join("layers"));
            run_logged(&mut script, &log, progress)
                .await
                .with_context(|| format!("cannot build the image {name}"))?;
        }
        write_record(&folder, Record::new(manifest, disk_sources)).await?;
        versions.make_current(&folder)
    }
}
