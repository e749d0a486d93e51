//! The settings of git that are known to run no program.

/// Settings that `git init`, `clone`, `remote`, `branch` and their like write, and that run nothing.
const HARMLESS: &[&str] = &[
    "core.repositoryformatversion",
    "core.filemode",
    "core.bare",
    "core.logallrefupdates",
    "core.sharedrepository",
    "receive.denynonfastforwards",
    "core.ignorecase",
    "core.symlinks",
    "core.precomposeunicode",
    "core.autocrlf",
    "core.eol",
    "core.safecrlf",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.quotepath",
    "index.sparse",
    "index.version",
    "user.name",
    "user.email",
    "remote.fetch",
    "remote.push",
    "remote.mirror",
    "remote.tagopt",
    "remote.promisor",
    "remote.partialclonefilter",
    "remote.pushdefault",
    "branch.merge",
    "branch.rebase",
    "branch.description",
    "submodule.active",
    "submodule.branch",
    "extensions.objectformat",
    "extensions.refstorage",
    "extensions.worktreeconfig",
    "extensions.partialclone",
    "extensions.relativeworktrees",
    "init.defaultbranch",
    "pull.rebase",
    "pull.ff",
    "push.default",
    "push.autosetupremote",
    "fetch.prune",
    "commit.gpgsign",
    "tag.gpgsign",
    "gc.auto",
    "lfs.repositoryformatversion",
    "lfs.access",
    "lfs.locksverify",
    "core.abbrev",
    "core.commentchar",
    "core.fscache",
    "core.longpaths",
    "core.splitindex",
    "core.untrackedcache",
    "core.whitespace",
    "blame.ignorerevsfile",
    "branch.autosetupmerge",
    "branch.autosetuprebase",
    "branch.sort",
    "branch.vscode-merge-base",
    "branch.gh-merge-base",
    "checkout.defaultremote",
    "commit.verbose",
    "diff.algorithm",
    "diff.renames",
    "fetch.prunetags",
    "merge.conflictstyle",
    "merge.ff",
    "push.followtags",
    "rebase.autosquash",
    "rebase.autostash",
    "rebase.updaterefs",
    "remote.gh-resolved",
    "remote.prune",
    "rerere.autoupdate",
    "rerere.enabled",
    "submodule.ignore",
    "submodule.recurse",
    "submodule.shallow",
    "tag.sort",
    "core.compression",
    "core.commitgraph",
    "core.preloadindex",
    "commit.cleanup",
    "diff.colormoved",
    "diff.colormovedws",
    "diff.context",
    "diff.indentheuristic",
    "diff.mnemonicprefix",
    "diff.noprefix",
    "diff.renamelimit",
    "diff.submodule",
    "fetch.parallel",
    "fetch.recursesubmodules",
    "fetch.writecommitgraph",
    "format.signoff",
    "gpg.format",
    "http.postbuffer",
    "http.version",
    "maintenance.auto",
    "merge.autostash",
    "merge.log",
    "merge.renamelimit",
    "merge.renormalize",
    "pull.autostash",
    "push.recursesubmodules",
    "user.signingkey",
    "user.useconfigonly",
];
/// Sections that only set how git shows or stores things.
const HARMLESS_SECTIONS: &[&str] =
    &["advice", "color", "column", "feature", "grep", "log", "pack", "status"];
const ADDRESSES: &[&str] =
    &["remote.url", "remote.pushurl", "submodule.url", "branch.remote", "branch.pushremote"];

/// Whether a setting runs nothing. It goes by a list of what is known to be safe, since git keeps
/// gaining settings that run programs.
pub fn is_harmless(key: &str, value: &[u8]) -> bool {
    // `helper::address` names a program.
    let is_plain_address = !value.starts_with(b"-")
        && !value
            .split(|byte| *byte == b'/')
            .next()
            .unwrap_or_default()
            .windows(2)
            .any(|pair| pair == b"::");
    // A file beyond the worktree could put a secret into the user's next commit message.
    let stays_inside = !value.contains(&b'~')
        && !value.starts_with(b"/")
        && !value.windows(2).any(|pair| pair == b"..");
    (key == "submodule.update" && !value.starts_with(b"!"))
        || (key == "commit.template" && stays_inside)
        || HARMLESS.contains(&key)
        || key.split_once('.').is_some_and(|(section, _)| HARMLESS_SECTIONS.contains(&section))
        || (ADDRESSES.contains(&key) && is_plain_address)
}
