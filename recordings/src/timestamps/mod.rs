//! Time from a third party. Whoever has the signing key can sign any date, but cannot get a
//! timestamp for it afterwards.

mod token;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use deskgate_api::Timestamp;
use jiff::SignedDuration;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
pub use token::{Imprint, Stamp, StampFault, request};

use crate::Verification;

/// Its base64 has to fit into a line of the ledger.
pub const MAX_STAMP_BYTES: usize = 40 << 10;
/// No session lasts longer.
pub const USUAL_MAX_DELAY_HOURS: u32 = 24;
const MAX_CERTIFICATE_BYTES: u64 = 1 << 20;

/// The timestamp authorities that someone trusts.
#[derive(Clone)]
pub struct Authorities {
    certificates: Vec<CertificateDer<'static>>,
    /// How much older than its stamp anything may say that it is.
    max_delay: SignedDuration,
}

/// A recording's stamp lies beside it, since nothing may follow its seal.
pub fn file_of(recording: &Path) -> PathBuf {
    recording.with_extension("tsr")
}

pub fn imprint_of(mut input: impl Read) -> io::Result<Imprint> {
    let (mut hasher, mut buffer) = (ring::digest::Context::new(&ring::digest::SHA256), vec![0; 1 << 16]);
    while let count @ 1.. = input.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
    }
    Ok(hasher.finish().as_ref().try_into().expect("SHA-256 has 32 bytes"))
}

fn read_certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_CERTIFICATE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_CERTIFICATE_BYTES {
        return Err(io::Error::other("it is limited to 1 MiB"));
    }
    let text: String =
        encoding_rs::UTF_8.decode(&bytes).0.lines().flat_map(|line| [line.trim(), "\n"]).collect();
    let in_pem: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    let all = in_pem.ok().filter(|all| !all.is_empty()).unwrap_or_else(|| vec![bytes.into()]);
    match all.iter().all(|der| webpki::anchor_from_trusted_cert(der).is_ok()) {
        true => Ok(all),
        false => Err(io::Error::other("it is not a certificate, in PEM or DER")),
    }
}

impl Authorities {
    /// `None` if there are no files.
    pub fn read(files: &[PathBuf], max_delay_hours: u32) -> Result<Option<Self>, String> {
        let read = |path: &PathBuf| {
            read_certificates(path)
                .map_err(|error| format!("cannot use the certificate {}: {error}", path.display()))
        };
        let certificates = files.iter().map(read).collect::<Result<Vec<_>, _>>()?.concat();
        let max_delay = SignedDuration::from_hours(max_delay_hours.into());
        Ok((!files.is_empty()).then_some(Self { certificates, max_delay }))
    }

    pub fn check(&self, response: &[u8], imprint: &Imprint) -> Result<Stamp, StampFault> {
        token::check(response, imprint, &self.certificates)
    }

    /// How long after the time that something `claims` it was stamped. The error says that this is too long.
    pub(crate) fn delay(&self, claims: Timestamp, stamped: Timestamp) -> Result<SignedDuration, String> {
        let delay = SignedDuration::from_secs(claims.duration_until(stamped).as_secs().max(0));
        if claims.duration_until(stamped) <= self.max_delay {
            return Ok(delay);
        }
        Err(format!(
            "it gives its time as {claims:.0}, but no timestamp shows it before {stamped:.0}, {delay:#} later. \
             Either no authority was in reach, or it is backdated"
        ))
    }

    /// The stamp of a recording, and how long after the recording's start it came.
    pub fn check_recording(
        &self,
        recording: impl Read,
        stamp: Option<impl Read>,
        found: &Verification,
    ) -> Result<(Stamp, SignedDuration), String> {
        let (stamp, mut response) = (stamp.ok_or("it has no timestamp, which is its .tsr file")?, Vec::new());
        let read =
            stamp.take(MAX_STAMP_BYTES as u64).read_to_end(&mut response).and_then(|_| imprint_of(recording));
        let imprint = read.map_err(|error| error.to_string())?;
        let stamp =
            self.check(&response, &imprint).map_err(|fault| format!("its timestamp is no good: {fault}"))?;
        self.delay(found.opening.time, stamp.time).map(|delay| (stamp, delay))
    }

    /// The same for a file, in words.
    pub fn check_file(&self, path: &Path, found: &Verification) -> Result<String, String> {
        let recording = File::open(path).map_err(|error| error.to_string())?;
        let (Stamp { time, by }, delay) =
            self.check_recording(recording, File::open(file_of(path)).ok(), found)?;
        Ok(format!("timestamped at {time:.0}, {delay:#} after its start, by {by}"))
    }
}
