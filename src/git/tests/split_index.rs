//! Compares joined indexes with what git makes of the split ones.

use super::{HASHES, Repository, damage};
use crate::git::index::entries;
use crate::git::split_index::{shared_name, unsplit};

/// Leaves a split index with deletions, replacements, additions, conflicts and every flag. The
/// replacements and deletions are enough to fill whole words of the bitmaps.
const HISTORY: &str = r#"
    git config splitIndex.maxPercentChange 100
    touch symlink skipped assumed intended intended-later
    one=$(echo 1 | git hash-object -w --stdin)
    two=$(echo 2 | git hash-object -w --stdin)
    files() { for n in $(seq $2 $3); do printf "$1\tdir/$n\n"; done; }
    conflict() { for stage in 1 2 3; do printf "100644 $one $stage\t$1\n"; done; }
    git add symlink skipped assumed
    git add -N intended
    { files "100644 $one" 100 499; conflict resolved; conflict open; } | git update-index --index-info
    git update-index --split-index
    {
        files "100755 $two" 110 260; files "0 $one" 300 450; files "100644 $two" 600 602
        conflict later; printf "100644 $two\tresolved\n100644 $two\t%05000d\n" 0
    } | git update-index --index-info
    git update-index --skip-worktree skipped --assume-unchanged assumed
    git add -N intended-later
"#;

fn split_files(repository: &Repository) -> (Vec<u8>, Vec<u8>) {
    let index = repository.read(".git/index");
    let shared = repository.read(&format!(".git/{}", shared_name(&index).unwrap()));
    (index, shared)
}

/// Checks that git sees no difference, and that it joins the two files to the same bytes.
fn check(repository: &Repository) {
    let state = "git ls-files --stage -v; git ls-files --resolve-undo; git status --porcelain=2";
    let state = format!("export GIT_OPTIONAL_LOCKS=0; {state}");
    let (index, shared) = split_files(repository);
    let wanted = repository.run(&state);
    let joined = unsplit(&index, &shared).unwrap();
    assert_eq!(shared_name(&joined), None);

    repository.run("git -c index.skipHash=false update-index --no-split-index");
    assert_eq!(entries(&joined), entries(&repository.read(".git/index")));
    assert!(joined == repository.read(".git/index"));
    repository.write(".git/index", &joined);
    assert_eq!(repository.run(&format!("rm .git/sharedindex.*; {state}")), wanted);
    repository.run("git fsck");
}

#[test]
fn a_joined_index_stages_the_same() {
    for hash in HASHES {
        // Git moves between versions 2 and 3 by itself, as entries need extended flags.
        for version in [2, 4] {
            let repository = Repository::new(&format!("--object-format={hash}"));
            repository.run(&format!("git config index.version {version}\n{HISTORY}"));
            check(&repository);
        }
    }
}

#[test]
fn small_indexes_and_skipped_checksums_keep_their_hash() {
    for hash in HASHES {
        for change in ["true", "git -c index.skipHash=true update-index --chmod=+x file"] {
            let repository = Repository::new(&format!("--object-format={hash}"));
            repository.run(&format!(
                "echo 1 >file; touch -t 202001010000 file; git add file
                git update-index --split-index; {change}"
            ));
            check(&repository);
        }
    }
}

#[test]
fn a_sha256_replacement_that_also_reads_as_sha1_keeps_its_id() {
    // Where SHA-1 has its flags, this id has the length of what then looks like a path.
    let id = format!("{}000a{}", "11".repeat(20), "22".repeat(10));
    let repository = Repository::new("--object-format=sha256");
    repository.run(&format!(
        "touch file; git add file; git update-index --split-index
        git -c splitIndex.maxPercentChange=100 update-index --cacheinfo 100644,{id},file"
    ));
    let (index, shared) = split_files(&repository);
    for index in [unsplit(&index, &shared).unwrap(), index] {
        assert_eq!(crate::git::hex(entries(&index).unwrap()[0].id), id);
    }
}

#[test]
fn damaged_indexes_cause_no_panic() {
    let mut random = fastrand::Rng::with_seed(3);
    for version in [2, 4] {
        let repository = Repository::new("");
        repository.run(&format!(
            "git config index.version {version}; git config splitIndex.maxPercentChange 100
            touch a b c d; git add a b c; git update-index --split-index
            git rm --cached a; git update-index --chmod=+x b; git add -N d"
        ));
        let (mut index, shared) = split_files(&repository);
        assert_eq!(unsplit(&shared, &shared), None);
        // Without a checksum, damage reaches the entries and the bitmaps.
        let end = index.len() - 20;
        index[end..].fill(0);
        assert!(unsplit(&index, &shared).is_some());
        for _ in 0..1500 {
            let damaged = damage(&index, &mut random);
            shared_name(&damaged);
            if let Some(joined) = unsplit(&damaged, &shared) {
                assert!(entries(&joined).is_some());
            }
            let damaged = damage(&shared, &mut random);
            assert!(damaged == shared || unsplit(&index, &damaged).is_none());
        }
    }
}
