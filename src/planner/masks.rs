//! The masks that go by name, by content or by inode, less those that hide nothing: a command wrote them, or git holds them.
//!
//! `index` finds the candidates, and `moved_masks` and `second_names` add those that no longer have
//! a telling name. `origins` and `tracked` say which hide nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::index::{FoundMask, holds_credential};
use super::moved_masks::Masked;
use super::namespaces::Namespaces;
use super::tracked::Tracking;
use super::view::View;
use super::{Planner, origins};
use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::policy::credential_file::{MAX_SIZE, Scrutiny};
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Backing, Presence, Region};
use crate::policy::{home_tables, redact};
use crate::problem::Problem;
use crate::workspace::{Workspace, worktree};

impl Planner {
    /// Takes in what has happened on the disk since the last plan.
    pub fn catch_up(&mut self) {
        let looked = Instant::now();
        self.index.drain();
        // Of what has no watch, only the next plan learns. A failure shows again there too.
        if !self.index.is_partly_unwatched() {
            self.settle_origins(looked).or_log();
        }
    }

    /// Has `origins` look at what commands have written under a mask's name. Gives what they are still writing.
    /// `looked` is when the index last took in what had happened.
    fn settle_origins(&self, looked: Instant) -> Result<Vec<PathBuf>, Problem> {
        if !self.origins.has_pending() {
            return Ok(Vec::new());
        }
        let held = self.moved_masks.current();
        let is_masked = |path: &Path| {
            let identity = files::identity(path);
            held.iter().any(|(known, masked)| known == path || Some(masked.identity) == identity)
        };
        let found = self
            .index
            .masks()
            .iter()
            .filter(|(path, mask)| mask.reason != Reason::UserMask && !is_masked(path));
        let candidates: Vec<&Path> = found.map(|(path, _)| path.as_path()).collect();
        self.origins.settle(&candidates, looked, &self.moved_masks.store)
    }

    /// Adds the masks that go by name, and returns each with what git makes of it.
    pub(super) fn add_masks(
        &mut self,
        view: &mut View,
        namespaces: Option<&dyn Namespaces>,
        looked: Instant,
    ) -> Result<Vec<(PathBuf, Option<Tracking>)>, Problem> {
        let mut masks = self.find_masks(view, looked)?;
        for (path, (identity, origin)) in
            self.second_names.find(masks.keys(), &view.plan, &self.index)
        {
            let root = view.plan.indexed.iter().find(|root| path.starts_with(root)).unwrap_or(path);
            if !view.plan.names.is_unmasked(root, path, false) {
                let masked = Masked {
                    root: root.clone(),
                    origin: origin.clone(),
                    identity: *identity,
                    reason: Reason::SecondName,
                };
                masks.entry(path.clone()).or_insert(masked);
            }
        }
        masks.retain(|path, masked| {
            let region = view.plan.at(path).1;
            // The user's `.npmrc` has a mask's name, but was read and holds no token.
            let is_clean = (region.reason == Reason::ToolConfig || region.is_redacted_floor())
                && masked.reason != Reason::UserMask;
            !is_clean && !matches!(region.access, Access::Secret | Access::Redacted | Access::Mask)
        });
        if let Some(namespaces) = namespaces {
            let capture = |arguments, input: &[u8]| {
                let mut plan = view.plan.clone();
                masks.iter().for_each(|(path, masked)| {
                    plan.protect(path.clone(), region_of(path, masked, &self.workspace))
                });
                namespaces.run_helper(plan, &self.workspace, &self.folder, arguments, input)
            };
            // What a closed repository holds is hidden too.
            let is_closed = |path: &Path| {
                worktree::repository_of(path).is_some_and(|git_dir| view.plan.is_closed(&git_dir))
            };
            self.tracked.review(masks.keys().filter(|path| !is_closed(path)), &capture);
        }
        let tracking =
            |path: &Path| self.tracked.files.get(path).copied().filter(|_| namespaces.is_some());
        // A call on overlays moves no real file, and a rehearsal leaves no record.
        let is_real = self.overlays.is_none();
        let hides_nothing = |path: &PathBuf, masked: &mut Masked| match tracking(path) {
            Some(Tracking::Held) => true,
            // A source file that shares a password with `.env` is no copy of it.
            Some(_) => {
                masked.reason == Reason::SecretCopy && !view.plan.names.has_credential_name(path)
            }
            None => false,
        };
        for (path, _) in masks.extract_if(.., hides_nothing).collect::<Vec<_>>() {
            if is_real {
                origins::remember_plain(&path, &self.moved_masks.store)?;
            }
            self.index.contents.once_masked.remove(&path);
            view.plan.exempt.insert(path);
        }
        for (path, masked) in &masks {
            view.plan.protect(path.clone(), region_of(path, masked, &self.workspace));
            if matches!(masked.reason, Reason::SecretCopy | Reason::SecondName) {
                view.plan.copies.push((path.clone(), masked.origin.clone()));
            }
        }
        let found = masks.keys().map(|path| (path.clone(), tracking(path))).collect();
        // Where nothing is writable, nothing can be moved.
        let held = self.moved_masks.current();
        masks.retain(|path, masked| {
            masked.reason != Reason::SecondName
                && (held.contains_key(path) || view.plan.indexed.contains(&masked.root))
        });
        if is_real {
            self.moved_masks.keep(masks)?;
        }
        Ok(found)
    }

    /// The masks that are held, the files with a mask's name, and new copies of either. A plain
    /// file becomes exempt.
    fn find_masks(
        &self,
        view: &mut View,
        looked: Instant,
    ) -> Result<BTreeMap<PathBuf, Masked>, Problem> {
        let unfinished: BTreeSet<PathBuf> = self.settle_origins(looked)?.into_iter().collect();
        let mut masks = self.moved_masks.current();
        // The user may have taken the credential out, or put it back into a file that git is said to track.
        masks.retain(|path, masked| {
            masked.reason != Reason::Content
                || self.index.masks().contains_key(path)
                || holds_credential(path, Scrutiny::Project)
        });
        for (origin, FoundMask { root, reason }) in self.index.masks() {
            let goes_by_origin = *reason == Reason::Content
                || (*reason != Reason::UserMask && !self.workspace.settings.blanks_all());
            if goes_by_origin
                && (unfinished.contains(origin)
                    || origins::is_plain(origin, &self.moved_masks.store)?)
            {
                // An undo or a checkout may have put plain content back into a file that was masked.
                masks.retain(|path, _| path != origin);
                view.plan.exempt.insert(origin.to_owned());
                continue;
            }
            let target = files::locate(origin)
                .filter(|(path, _)| path == origin || may_mask_target(path, &view.plan));
            let Some((path, identity)) =
                target.and_then(|(path, _)| files::identity(&path).map(|it| (path, it)))
            else {
                continue;
            };
            if masks.get(&path).is_none_or(|held| held.reason != Reason::SecretCopy) {
                masks.insert(
                    path,
                    Masked {
                        root: root.clone(),
                        origin: origin.to_owned(),
                        identity,
                        reason: *reason,
                    },
                );
            }
        }
        for (path, origin) in self.origins.take_copies() {
            let root = view
                .plan
                .indexed
                .iter()
                .find(|root| path.starts_with(root) && origin.starts_with(root));
            let identity = path
                .symlink_metadata()
                .ok()
                .filter(|it| it.is_file())
                .map(|it| files::identity_of(&it));
            if let Some((root, identity)) = root.zip(identity) {
                masks.insert(
                    path,
                    Masked { root: root.clone(), origin, identity, reason: Reason::SecretCopy },
                );
            }
        }
        Ok(masks)
    }
}

/// A mask shows the rest of its text only in the project, or as an environment's setting. Elsewhere less evidence
/// makes a mask, and nothing tells what in it is secret.
fn region_of(path: &Path, masked: &Masked, workspace: &Workspace) -> Region {
    let may_show_rest = masked.reason == Reason::Content
        && workspace.capabilities.covers_paths
        && (path.starts_with(&workspace.project.path) || home_tables::is_environment_setting(path));
    let region = Region {
        presence: Presence::Followed(masked.identity),
        ..Region::new(Access::Mask, masked.reason)
    };
    // A job may have put a link to another file in its place.
    let read = || {
        let held = files::Handle::at(path).ok()?;
        let reader = (held.identity() == masked.identity).then(|| held.reader().ok())??;
        let mut bytes = Vec::new();
        reader.take(MAX_SIZE + 1).read_to_end(&mut bytes).ok().map(|_| bytes)
    };
    match may_show_rest.then(|| redact::rest_of(path, read)).flatten() {
        Some(rest) => region.showing(rest),
        None => region,
    }
}

/// A link called `cert.pem` may lead to the system's certificates, and one called `.ssh` to anywhere.
fn may_mask_target(target: &Path, plan: &Plan) -> bool {
    let is_system =
        ["/usr", "/etc/ssl", "/etc/pki", "/nix/store"].iter().any(|top| target.starts_with(top));
    !is_system
        && plan.at(target).1.backing == Backing::Host
        && !plan.within(target).any(|(_, region)| !region.access.is_protected())
}
