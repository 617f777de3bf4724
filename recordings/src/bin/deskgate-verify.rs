//! `deskgate verify` for a machine without the manager, such as an auditor's Windows PC.

use std::path::Path;
use std::process::ExitCode;

use deskgate_recordings::{Verification, signed_text, trusted_keys};

const USAGE: &str = "usage: deskgate-verify FILE [--key KEY]...
Exits with 0 only if the recording or report is whole. KEY is a public key, its file, or a folder of .pub files.";

fn verify(arguments: Vec<String>) -> Result<String, String> {
    let (mut words, mut keys, mut files) = (arguments.into_iter(), Vec::new(), Vec::new());
    while let Some(word) = words.next() {
        match word.strip_prefix("--key") {
            Some("") => keys.push(words.next().ok_or(USAGE)?),
            Some(joined) => keys.push(joined.strip_prefix('=').ok_or(USAGE)?.to_owned()),
            None if word.starts_with('-') => return Err(USAGE.into()),
            None => files.push(word),
        }
    }
    let ([file], trusted) = (&files[..], trusted_keys(&keys).map_err(|error| error.to_string())?) else {
        return Err(USAGE.into());
    };
    if let Some(signer) = signed_text::signer_of_file(Path::new(file), &trusted) {
        return signer
            .map(|key| format!("whole and untouched: a report, signed by {key}"))
            .map_err(|fault| format!("{file}: {fault}"));
    }
    let found = Verification::of(
        std::fs::File::open(file).map_err(|error| format!("cannot read {file}: {error}"))?,
        &trusted,
    );
    if found.result.is_ok() { Ok(found.to_string()) } else { Err(format!("{file}: {found}")) }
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
