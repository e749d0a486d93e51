//! A file that holds a credential is masked whole, since no pattern finds every secret in it. For a few
//! kinds, work stops without the rest of the file, so those read as their text less the secret values.

use std::path::Path;

use super::without_secret_values;
use crate::policy::credential_file::{self, Candidate, Scrutiny};
use crate::policy::home_tables;

/// What commands find in the masked file at `path`, if it is of such a kind and no credential is left in it.
pub fn rest_of(path: &Path, read: impl FnOnce() -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    let bytes = home_tables::is_needed(path).then(read)??;
    let text =
        str::from_utf8(&bytes).ok().filter(|_| bytes.len() as u64 <= credential_file::MAX_SIZE)?;
    let rest = without_secret_values(text);
    let candidate = Candidate {
        name: path.file_name()?.as_ref(),
        mode: 0o644,
        size: rest.len() as u64,
        start: rest.as_bytes(),
    };
    let is_clean =
        rest != text && !credential_file::holds_credential(&candidate, Scrutiny::Project);
    is_clean.then(|| rest.into_bytes())
}
