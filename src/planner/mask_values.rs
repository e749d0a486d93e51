//! Reads the secret values of masked files, so that they can be scrubbed and traced.

use std::path::{Path, PathBuf};

use crate::fs::files;
use crate::fs::folders;
use crate::policy::env_file::{self, SecretValue};
use crate::secrets::scrub;

/// A folder with more files than this is not one that a command made for a test key.
const MAX_FILES: usize = 200;

/// The path itself, or the files in a folder.
pub fn files_of(path: &Path) -> Option<Vec<PathBuf>> {
    if !path.symlink_metadata().ok()?.is_dir() {
        return Some(vec![path.to_owned()]);
    }
    let entries: Vec<_> = folders::walk(path).take(MAX_FILES + 1).collect::<Result<_, _>>().ok()?;
    let files = entries.iter().filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_dir()));
    (entries.len() <= MAX_FILES).then(|| files.map(|entry| entry.path()).collect())
}

/// Empty for a file that cannot be read.
pub fn text_of(file: &Path) -> String {
    String::from_utf8_lossy(&files::read_small(file).unwrap_or_default()).into_owned()
}

/// The secret-looking values in a mask. A value that a sample beside it has too is none.
pub fn secret_values(mask: &Path) -> Vec<SecretValue> {
    let of_file = |file: PathBuf| {
        let samples = ["example", "sample", "template", "dist"]
            .map(|ending| text_of(&file.with_added_extension(ending)));
        env_file::secret_values(&text_of(&file), &samples.join("\n"))
    };
    files_of(mask).unwrap_or_default().into_iter().flat_map(of_file).collect()
}

/// Keeps a mask's secret values out of all output from now on.
pub fn scrub_values_of(mask: &Path) {
    for secret in secret_values(mask) {
        match secret.is_weak {
            true => scrub::learn_weak(&secret.name, &secret.value),
            false => scrub::learn(&secret.name, &secret.value),
        }
    }
}
