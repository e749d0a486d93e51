//! The masks that go by name, and what git's tracking of a file makes of its mask.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Planner;
use crate::policy::names::USER_MASK;
use crate::policy::plan::{Access, Backing, Plan, Presence, Region};
use crate::problem::Problem;
use crate::sandbox::holder::Holder;
use crate::sandbox::index::Found;
use crate::sandbox::ledger::Masked;
use crate::sandbox::tracked::Tracking;
use crate::sandbox::{View, files, process, protections};

impl Planner {
    /// Adds the masks that go by name, and returns those that git does not track.
    pub(super) fn add_masks(
        &mut self,
        view: &mut View,
        holder: Option<&Holder>,
    ) -> Result<Vec<PathBuf>, Problem> {
        let mut masks = self.ledger.current();
        for (origin, found) in self.index.found() {
            let Found::Mask { root, reason } = found else { continue };
            let Some((path, _)) = files::locate(origin)
                .filter(|(path, _)| path == origin || may_mask_target(path, &view.plan))
            else {
                continue;
            };
            if let Some(identity) = files::identity(&path) {
                masks.insert(
                    path,
                    Masked { root: root.clone(), origin: origin.to_owned(), identity, reason },
                );
            }
        }
        let region = |masked: &Masked| Region {
            presence: Presence::Followed(masked.identity),
            ..Region::new(Access::Mask, masked.reason)
        };
        masks.retain(|path, masked| {
            let region = view.plan.at(path).1;
            // The user's `.npmrc` has a mask's name, but was read and holds no token.
            let is_clean = region.reason == protections::TOOL_CONFIG && masked.reason != USER_MASK;
            !is_clean && !matches!(region.access, Access::Secret | Access::Redacted | Access::Mask)
        });
        if let Some(holder) = holder {
            let capture = |arguments, input: &[u8]| {
                let mut plan = view.plan.clone();
                masks.iter().for_each(|(path, masked)| plan.protect(path.clone(), region(masked)));
                process::capture(plan, &self.site, holder, &self.folder, arguments, input)
                    .ok()
                    .flatten()
                    .map(|(output, _)| output)
            };
            self.tracked.review(masks.keys(), &capture);
        }
        let tracking = |path: &Path| self.tracked.files.get(path).filter(|_| holder.is_some());
        view.plan.exempt = masks
            .extract_if(.., |path, _| matches!(tracking(path), Some(Tracking::Held)))
            .map(|(path, _)| path)
            .collect();
        let mut untracked = Vec::new();
        for (path, masked) in &masks {
            let backing = match tracking(path) {
                Some(Tracking::Differs(backing)) => backing.clone(),
                _ => Backing::Empty,
            };
            untracked.extend((backing == Backing::Empty).then(|| path.clone()));
            view.plan.protect(path.clone(), region(masked).backed(backing));
        }
        // Where nothing is writable, nothing can be moved.
        let held = self.ledger.current();
        let movable: BTreeMap<_, _> = masks
            .into_iter()
            .filter(|(path, masked)| {
                held.contains_key(path) || view.plan.indexed.contains(&masked.root)
            })
            .collect();
        // A rehearsal moves no real file, and leaves no record.
        if holder.is_none_or(|holder| holder.rehearsal.is_none()) {
            self.ledger.keep(movable)?;
        }
        Ok(untracked)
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
