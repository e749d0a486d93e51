//! Judges one entry of a folder: whether it is a mask, a floor, a repository or a lead, and whether to look inside.

use std::fs::FileType;
use std::path::Path;

use super::listing::Content;
use super::place::{self, Kind, Place};
use super::{Found, FoundMask, Index, Search};
use crate::policy::home_tables;
use crate::policy::reason::Reason;

pub struct Examined {
    pub enters: bool,
    /// False if the result follows from the entry's name, place and `content`, and the index notes nothing of it.
    pub is_notable: bool,
    pub content: Content,
}

impl Index {
    /// Records what `path` is. `known` is what still holds of its content.
    pub(super) fn examine(
        &mut self,
        path: &Path,
        kind: FileType,
        place: &Place,
        known: Content,
    ) -> Examined {
        let mut examined =
            Examined { enters: false, is_notable: true, content: Content::Irrelevant };
        let Some((name, (root, search))) = path.file_name().map(Path::new).zip(place.roots.first())
        else {
            return examined;
        };
        let is_dir = kind.is_dir() || (kind.is_symlink() && path.is_dir());
        let by_name = place.roots.iter().find_map(|(root, _)| {
            Some(FoundMask { reason: self.names.mask(root, path, is_dir)?, root: root.clone() })
        });
        let has_masks_name = by_name.is_some();
        let may_be_git_dir =
            kind.is_dir() && name.as_os_str().as_encoded_bytes().ends_with(b".git");
        let mask = by_name.or_else(|| {
            if !(kind.is_file() || may_be_git_dir) || place.kind == Kind::Output {
                return None;
            }
            let harmless = match (known, place.own_scrutiny(path)) {
                (Content::Tracked | Content::Clean(_), _) => Some(known),
                (_, Some(scrutiny)) => self.contents.why_harmless_under(path, scrutiny),
                (_, None) => self.contents.why_harmless(path, *search),
            };
            examined.content = harmless.unwrap_or(Content::Unsettled);
            let is_masked = harmless.is_none() && !self.names.is_unmasked(root, path, false);
            is_masked.then(|| FoundMask { root: root.clone(), reason: Reason::Content })
        });
        let is_masked = mask.is_some();
        match mask {
            Some(mask) => {
                self.generation += 1;
                self.masks.insert(path.to_owned(), mask);
            }
            None => drop(self.masks.remove(path)),
        }
        if place.kind.is_foreign() {
            return Examined { enters: kind.is_dir(), ..examined };
        }
        let is_repository = name == Path::new(".git");
        let floor = || {
            self.names
                .floor(name, is_dir)
                .filter(|_| search.is_writable() || *search == Search::Top)
        };
        let found = if is_repository { Some(Found::Repository) } else { floor().map(Found::Floor) };
        let is_found = found.is_some();
        self.found.extend(found.filter(|_| !has_masks_name).map(|found| (path.to_owned(), found)));
        let is_lead = search.is_writable()
            && place.kind != Kind::Output
            && (kind.is_symlink() || home_tables::names_paths(name) || name == "site-packages");
        if is_lead {
            self.new_leads.insert(path.to_owned());
        }
        let is_vendored = kind.is_dir() && self.names.is_vendored(name);
        let is_skipped = is_vendored
            && search.skips_vendored(path)
            && !place::is_vendored_environment(path, *search);
        examined.enters = kind.is_dir()
            && !(is_masked || is_skipped)
            && place.roots.iter().any(|(root, search)| search.reaches(root, path));
        // What these are depends on other files too.
        let may_change = kind.is_symlink() || may_be_git_dir || is_vendored;
        examined.is_notable = is_masked || is_found || is_lead || may_change;
        examined
    }
}
