//! Changes as a list of files. Their diffs are made one at a time, so a long list costs little.

use std::ops::Range;

use super::History;
use super::selection::{Part, Selection};
use crate::problem::Problem;
use crate::protocol::{FileDiff, Span, tally};
use crate::undo::entry::{Change, FileChange, Role};
use crate::undo::restore::merge::lines;
use crate::undo::versions::Rewrite;
use crate::undo::{patch, show};

#[derive(Default)]
pub struct Listing {
    /// Such as `2 files and git's state`; `None` if there is no change.
    pub summary: Option<String>,
    /// A phrase for each repository whose state is among the changes.
    pub repositories: Vec<String>,
    /// The first of the ignored files and folders among them, which have no diffs.
    pub ignored: Option<String>,
    files: Vec<FileChange>,
}

impl Listing {
    pub fn len(&self) -> usize {
        self.files.len()
    }

    pub fn rewrites(&self) -> Vec<Rewrite> {
        Rewrite::all_of(&self.files)
    }

    fn file(&self, at: usize) -> Result<&FileChange, Problem> {
        self.files.get(at).ok_or_else(out_of_date)
    }
}

impl History<'_> {
    pub fn listing(&self, selection: &Selection) -> Result<Listing, Problem> {
        self.listing_of(&self.changes(selection)?)
    }

    pub(super) fn listing_of(&self, changes: &[Change]) -> Result<Listing, Problem> {
        let files = show::own_files(self.blobs, changes)?;
        Ok(Listing {
            summary: tally::phrase(files.len(), None, &show::others(changes)),
            repositories: show::repositories(self.workspace, changes),
            ignored: show::ignored(self.workspace, changes),
            files,
        })
    }

    pub fn names(&self, listing: &Listing) -> Vec<String> {
        listing.files.iter().map(|file| self.workspace.show(&file.path)).collect()
    }

    /// The diff of a listed file with at most so many lines, and where each hunk lies.
    pub fn diff(
        &self,
        listing: &Listing,
        file: usize,
        most_lines: usize,
    ) -> Result<(FileDiff, Vec<Span>), Problem> {
        show::diff(self.blobs, self.workspace, listing.file(file)?, most_lines)
    }

    /// The notes and counts of these listed files, with no hunks.
    pub fn counts(&self, listing: &Listing, files: Range<usize>) -> Result<Vec<FileDiff>, Problem> {
        files.map(|file| Ok(self.diff(listing, file, 0)?.0)).collect()
    }

    /// The diffs of the first files. The last says how many more there are.
    pub fn diffs(&self, listing: &Listing) -> Result<Vec<FileDiff>, Problem> {
        const MAX_DIFFS: usize = 200;
        show::diffs(self.blobs, self.workspace, &listing.files, MAX_DIFFS)
    }

    /// Hands over a patch file by file, and returns the files that a patch cannot hold.
    pub fn patch(
        &self,
        listing: &Listing,
        mut sink: impl FnMut(&[u8]),
    ) -> Result<Vec<String>, Problem> {
        let mut left_out = Vec::new();
        for file in &listing.files {
            match patch::of(self.blobs, &self.workspace.project.path, file)? {
                Some(part) => sink(&part),
                None => left_out.push(self.workspace.show(&file.path)),
            }
        }
        Ok(left_out)
    }

    /// A part of a selection that is listed: one file, or one hunk of it.
    pub fn pick(
        &self,
        selection: &Selection,
        listing: &Listing,
        file: usize,
        hunk: Option<&Span>,
    ) -> Result<Selection, Problem> {
        let file = listing.file(file)?;
        let turns = selection.turns.clone();
        let (Some(span), Some(original), Some(with)) = (hunk, file.before, file.after) else {
            return self.narrow(turns, vec![file.path.clone()]);
        };
        let texts = self.blobs.read_if_held(&original)?.zip(self.blobs.read_if_held(&with)?);
        let bytes = texts.and_then(|(old, new)| {
            let old = lines(&old);
            let new = lines(&new);
            let parts =
                [new.get(..span.new.start)?, old.get(span.old.clone())?, new.get(span.new.end..)?];
            Some(parts.concat().concat())
        });
        let stored = self.blobs.put_file(&bytes.ok_or_else(out_of_date)?[..], u64::MAX)?;
        let without = with.holding_new(stored.ok_or_else(out_of_date)?);
        let path = file.path.clone();
        let change = Change { path, before: Some(without), after: Some(with), role: Role::Plain };
        Ok(Selection {
            turns,
            part: Part::Hunk { change: change.into(), original: original.into() },
        })
    }
}

fn out_of_date() -> Problem {
    Problem::failed("this list of changes is out of date").fix("open /diff again")
}
