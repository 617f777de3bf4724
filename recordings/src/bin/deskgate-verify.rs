//! `deskgate verify` for a machine without the manager, such as an auditor's Windows PC.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use deskgate_recordings::timestamps::{Authorities, USUAL_MAX_DELAY_HOURS};
use deskgate_recordings::{Verification, bundle, signed_text, trusted_keys};

const USAGE: &str = "usage: deskgate-verify FILE [--key KEY]... [--authority CERTIFICATE]... [--max-delay-hours N]
Exits with 0 only if the bundle, recording or report is whole. KEY is a public key, its file, or a folder of .pub files.
With a timestamp authority's CERTIFICATE, nothing may be stamped more than N hours (24) after the time that it gives.";

fn verify(arguments: Vec<String>) -> Result<String, String> {
    let (mut words, mut max_delay_hours) = (arguments.into_iter(), USUAL_MAX_DELAY_HOURS);
    let (mut keys, mut certificates, mut files) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(word) = words.next() {
        let (flag, joined) =
            word.split_once('=').map_or((&*word, None), |(flag, value)| (flag, Some(value.to_owned())));
        let value = || joined.or_else(|| words.next()).ok_or(USAGE);
        match flag {
            "--key" => keys.push(value()?),
            "--authority" => certificates.push(PathBuf::from(value()?)),
            "--max-delay-hours" => max_delay_hours = value()?.parse().map_err(|_| USAGE)?,
            _ if word.starts_with('-') => return Err(USAGE.into()),
            _ => files.push(word),
        }
    }
    let ([file], trusted) = (&files[..], trusted_keys(&keys).map_err(|error| error.to_string())?) else {
        return Err(USAGE.into());
    };
    let (path, authorities) = (Path::new(file), Authorities::read(&certificates, max_delay_hours)?);
    let named = |why: String| format!("{file}: {why}");
    if bundle::is_bundle(path) {
        let checked =
            bundle::check(path, &trusted, authorities.as_ref()).map_err(|error| named(error.to_string()))?;
        return if checked.findings.is_empty() { Ok(checked.to_string()) } else { Err(checked.to_string()) };
    } else if let Some(signer) = signed_text::signer_of_file(path, &trusted) {
        let signer = signer.and_then(|key| authorities.map_or(Ok(key), |_| Err(signed_text::NOT_STAMPED)));
        return signer
            .map(|key| format!("whole and untouched: a report, signed by {key}"))
            .map_err(|fault| named(fault.into()));
    }
    let recording = std::fs::File::open(path).map_err(|error| format!("cannot read {file}: {error}"))?;
    match (Verification::of(recording, &trusted), authorities) {
        (found, _) if found.result.is_err() => Err(named(found.to_string())),
        (found, Some(authorities)) => {
            Ok(format!("{found}; {}", authorities.check_file(path, &found).map_err(named)?))
        }
        (found, None) => Ok(found.to_string()),
    }
}

fn main() -> ExitCode {
    let verdict =
        verify(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect());
    match &verdict {
        Ok(words) => println!("{words}"),
        Err(words) => eprintln!("{words}"),
    }
    u8::from(verdict.is_err()).into()
}
