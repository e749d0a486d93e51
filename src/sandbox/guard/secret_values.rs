//! A command that reads a file less its secret values can save an edited copy, and later move that over
//! the real file. Undo never covers a mask, so the guard puts the real one back until the user has decided.

use std::path::Path;

use super::baseline::Baseline;
use super::offence::{Offence, Planted};
use crate::fs::Stamp;
use crate::fs::files;
use crate::planner::index::holds_credential;
use crate::policy::credential_file::Scrutiny;
use crate::policy::version::Version;
use crate::sandbox::evidence::activity::FileState;

impl Baseline {
    /// Remembers the real bytes of a mask that the call is granted to write.
    pub fn keep_secret_values(&mut self, mask: &Path) {
        if self.plan.at(mask).1.is_redacted_mask()
            && let (Ok(metadata), Some(bytes)) = (mask.symlink_metadata(), files::read_small(mask))
        {
            let state = FileState::new(&metadata, Some(Version { bytes, is_link: false }));
            self.with_secret_values.push((mask.to_owned(), state));
        }
    }

    pub(super) fn masks_that_lost_values(&self) -> impl Iterator<Item = Planted> {
        let emptied = self.with_secret_values.iter().filter(|(path, earlier)| {
            path.symlink_metadata()
                .is_ok_and(|it| it.is_file() && Stamp::of(&it).without_mtime() != earlier.stamp)
                && !holds_credential(path, Scrutiny::Project)
        });
        emptied.map(|(path, earlier)| Planted {
            path: path.clone(),
            reason: Offence::LostValues,
            earlier: Some(earlier.clone()),
        })
    }
}
