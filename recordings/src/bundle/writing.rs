//! Writing a bundle.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use deskgate_api::Report;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::contents::{CONTENTS, Contents, LEDGERS, RECORDINGS};
use crate::keyring::bundle_file;
use crate::ledger::Scope;
use crate::timestamps::{self, Imprint};
use crate::{Player, PublicKey, Recipient, SigningKey, signed_text};

pub struct BundleWriter {
    zip: ZipWriter<File>,
    files: BTreeMap<String, String>,
    /// A line for each recording.
    content_keys: String,
    pub left_out: Vec<String>,
}

impl BundleWriter {
    pub fn new(file: File) -> Self {
        Self {
            zip: ZipWriter::new(file),
            files: BTreeMap::new(),
            content_keys: String::new(),
            left_out: Vec::new(),
        }
    }

    fn add(&mut self, name: String, mut content: impl Read + Seek) -> io::Result<()> {
        let bytes = content.seek(io::SeekFrom::End(0))?;
        let method = if name.starts_with(RECORDINGS) {
            CompressionMethod::Stored
        } else {
            CompressionMethod::Deflated
        };
        let options = SimpleFileOptions::default().compression_method(method).large_file(bytes >= 1 << 31);
        self.zip.start_file(&name, options)?;
        content.rewind().and_then(|()| io::copy(&mut content, &mut self.zip))?;
        content.rewind()?;
        self.files.insert(name, blake3::Hasher::new().update_reader(content)?.finalize().to_string());
        Ok(())
    }

    fn add_bytes(&mut self, name: &str, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.add(name.to_owned(), io::Cursor::new(bytes))
    }

    /// Gives what a timestamp for it must cover.
    pub fn add_ledger(&mut self, host: &str, mut excerpt: File) -> io::Result<Imprint> {
        self.add(format!("{LEDGERS}{host}.txt"), &excerpt)?;
        excerpt.rewind().and_then(|()| timestamps::imprint_of(excerpt))
    }

    pub fn add_ledger_stamp(&mut self, host: &str, stamp: &[u8]) -> io::Result<()> {
        self.add_bytes(&format!("{LEDGERS}{host}.tsr"), stamp)
    }

    /// With its timestamp, if it has one. Gives whether the bundle's readers will be able to open it.
    pub fn add_recording(&mut self, session: &str, path: &Path) -> io::Result<bool> {
        self.add(format!("{RECORDINGS}{session}.dgrec"), File::open(path)?)?;
        if let Ok(stamp) = File::open(timestamps::file_of(path)) {
            self.add(format!("{RECORDINGS}{session}.tsr"), stamp)?;
        }
        let opened = Player::open(path);
        self.content_keys.extend(opened.iter().filter_map(|player| Some(player.content_key()?.to_line())));
        Ok(opened.is_ok())
    }

    /// Only the `readers` can open the recordings. Gives the file, rewound.
    pub fn finish(
        mut self,
        (scope, report): (Scope, Report),
        readers: &[Recipient],
        (key, trusted): (&SigningKey, &[PublicKey]),
    ) -> io::Result<File> {
        self.add_bytes("README.txt", include_str!("README.txt"))?;
        self.add_bytes("report.html", report.html)?;
        self.add_bytes("report.csv", report.csv)?;
        for (number, reader) in (1..).zip(readers) {
            self.add_bytes(
                &format!("{RECORDINGS}{}", bundle_file(number)),
                reader.encrypt(self.content_keys.as_bytes())?,
            )?;
        }
        let keys = std::collections::BTreeSet::from_iter(trusted.iter().map(ToString::to_string));
        for key in &keys {
            self.add_bytes(&format!("keys/{key:.16}.pub"), format!("{key}\n"))?;
        }
        let Report { counts, discrepancies, .. } = report;
        let contents = Contents {
            scope,
            counts,
            discrepancies,
            left_out: self.left_out,
            keys: Vec::from_iter(keys),
            files: self.files,
        };
        self.zip.start_file(CONTENTS, SimpleFileOptions::default())?;
        self.zip
            .write_all(signed_text::sign(serde_json::to_string_pretty(&contents)? + "\n", key).as_bytes())?;
        let mut file = self.zip.finish()?;
        file.rewind().map(|()| file)
    }
}
