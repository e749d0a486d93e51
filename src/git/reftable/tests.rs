//! Compares the reader and the writer with the real git, which has reftables since 2.45.

use std::io::Write;

use super::format::Changes;
use super::stack::Stack;
use super::write::NewTable;
use super::{is_own_table, table_names};
use crate::git::tests::{HASHES, Repository, damage};

const ID: &str = "1111111111111111111111111111111111111111";

fn repository(hash: &str) -> Repository {
    let repository = Repository::new(&format!("--ref-format=reftable --object-format={hash}"));
    repository.run("echo 0 >file; git add file; git commit -m first");
    repository
}

fn tables(repository: &Repository) -> Vec<Vec<u8>> {
    let list = repository.read(".git/reftable/tables.list");
    let names = table_names(&list).unwrap();
    names.iter().map(|name| repository.read(&format!(".git/reftable/{name}"))).collect()
}

fn stack(repository: &Repository) -> Stack {
    Stack::parse(tables(repository)).unwrap()
}

fn push(repository: &Repository, table: NewTable) {
    let name = table.name;
    assert!(is_own_table(&name));
    let list = [&repository.read(".git/reftable/tables.list"), name.as_bytes(), b"\n"].concat();
    repository.write(&format!(".git/reftable/{name}"), &table.bytes);
    repository.write(".git/reftable/tables.list", &list);
}

fn set(name: &str, text: impl Into<Vec<u8>>) -> Changes {
    [(name.into(), Some(text.into()))].into()
}

/// The refs as `git show-ref` prints them, if none but `HEAD` is symbolic.
fn shown(stack: &Stack) -> String {
    let refs = stack.refs().iter().filter(|(name, _)| name.starts_with(b"refs/"));
    let lines = refs.flat_map(|(name, id)| {
        [id.split(u8::is_ascii_whitespace).next().unwrap(), b" ", name, b"\n"].concat()
    });
    String::from_utf8(lines.collect()).unwrap()
}

#[test]
fn restores_refs_tags_and_stashes() {
    let state = "git for-each-ref; git show-ref -d; git symbolic-ref HEAD; git describe
        git stash list --date=raw; git reflog --date=raw";
    for hash in HASHES {
        let repository = repository(hash);
        repository.run(
            "git tag -a v1 -m one; git branch old
            for n in 1 2 3; do echo $n >file; git stash push -m $n; done",
        );
        let wanted = repository.run(state);
        let before = stack(&repository);
        assert_eq!(shown(&before), repository.run("git show-ref"));
        assert_eq!(before.refs()[&b"HEAD"[..]], b"ref: refs/heads/main\n");

        repository.run(
            "git tag -d v1; git branch -D old; git pack-refs
            git switch -c new; git stash drop 'stash@{1}'",
        );
        let after = stack(&repository);
        assert_eq!(shown(&after), repository.run("git show-ref"));
        let names = || before.refs().keys().chain(after.refs().keys());
        let refs = names().map(|name| (name.clone(), before.refs().get(name).cloned())).collect();
        let logs = names().map(|name| (name.clone(), before.log(name))).collect();
        push(&repository, after.table_with(&refs, &logs).unwrap());

        for next in ["git fsck", "git pack-refs; git fsck"] {
            repository.run(next);
            assert_eq!(repository.run(state), wanted);
            let restored = stack(&repository);
            assert_eq!(restored.refs(), before.refs());
            assert!(logs.iter().all(|(name, text)| restored.log(name) == *text));
        }
        push(&repository, stack(&repository).table_with(&refs, &logs).unwrap());
        let left = "git stash drop -q; git stash pop -q; cat file; git stash list --format=%gs";
        assert_eq!(repository.run(left), "2\nOn main: 1\n");
    }
}

#[test]
fn ten_thousand_refs_and_a_long_log_span_blocks() {
    for hash in HASHES {
        let repository = repository(hash);
        let before = stack(&repository);
        let id = &before.refs()[&b"refs/heads/main"[..]];
        let refs = (0..10_000).flat_map(|n| set(&format!("refs/tags/{n}"), &id[..])).collect();
        let log = before.log(b"HEAD").unwrap().repeat(500);
        let mut logs = set("refs/tags/1", &log[..]);
        logs.extend(set("refs/tags/2", &log[..]));
        push(&repository, before.table_with(&refs, &logs).unwrap());
        // Compaction adds the indexes, which the reader must step over.
        for next in ["true", "git pack-refs"] {
            repository.run(next);
            let stack = stack(&repository);
            assert_eq!(stack.refs().len(), 10_002);
            assert_eq!(shown(&stack), repository.run("git show-ref"));
            assert_eq!(stack.log(b"refs/tags/2").unwrap(), log);
            assert_eq!(repository.run("git rev-parse refs/tags/9999").as_bytes(), id);
            assert_eq!(repository.run("git reflog refs/tags/2").lines().count(), 500);
        }
    }
}

#[test]
fn logs_match_those_of_loose_refs() {
    let history = "git commit --allow-empty -m \"$(printf %02000d 0) <é>\"; git update-ref HEAD @~";
    let loose = Repository::new("--ref-format=files");
    loose.run("echo 0 >file; git add file; git commit -m first");
    loose.run(history);
    let repository = repository("sha1");
    repository.run(history);
    assert_eq!(stack(&repository).log(b"HEAD").unwrap(), loose.read(".git/logs/HEAD"));

    // This gives the line without a message a tab.
    loose.run("git reflog expire --expire=never --expire-unreachable=never HEAD");
    let text = loose.read(".git/logs/HEAD");
    let table = stack(&repository).table_with(&Changes::new(), &set("HEAD", &text[..]));
    push(&repository, table.unwrap());
    let show = "git reflog --date=raw | sed 's/ *$//'";
    assert_eq!(repository.run(show), loose.run(show));
    repository.run("git pack-refs");
    assert_eq!(stack(&repository).log(b"HEAD").unwrap(), text);

    repository.run("git reflog expire --expire=all HEAD; git reflog exists HEAD");
    assert_eq!(stack(&repository).log(b"HEAD"), None);
}

#[test]
fn a_message_longer_than_a_block_is_cut_so_that_git_can_compact() {
    let repository = repository("sha1");
    let before = stack(&repository);
    let mut text = before.log(b"HEAD").unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    text.pop();
    text.extend((0..10_000).map(|_| random.u8(b' '..)).chain([b'\n']));
    push(&repository, before.table_with(&Changes::new(), &set("HEAD", &text[..])).unwrap());
    repository.run("git pack-refs; git fsck");
    let kept = stack(&repository).log(b"HEAD").unwrap();
    assert!(kept.len() > 4000 && text.starts_with(&kept[..kept.len() - 1]));
}

#[test]
fn malformed_names_and_values_are_refused() {
    assert_eq!(table_names(b"a.ref\nb.ref\n"), Some(vec!["a.ref", "b.ref"]));
    for list in ["../a\n", "/a\n", "..\n", "a\0\n"] {
        assert_eq!(table_names(list.as_bytes()), None);
    }
    assert!(!is_own_table("0x000000000001-0x000000000003-22ab9b8a.ref"));
    assert!(!is_own_table("../x-bac557a7.ref"));

    let empty = Stack::parse(Vec::new()).unwrap();
    let none = Changes::new();
    for text in ["", ID, "11\n", "ref: \n", "ref: a\nb\n"] {
        assert_eq!(empty.table_with(&set("HEAD", text), &none), None);
    }
    assert_eq!(empty.table_with(&set("refs/../x", format!("{ID}\n")), &none), None);
    assert_eq!(empty.table_with(&none, &set("HEAD", format!("{ID} {ID} nobody\n"))), None);

    let sha256 = format!("{}\n", "2".repeat(64));
    let table = empty.table_with(&set("a/xx/b", &*sha256), &none).unwrap().bytes;
    let stack = Stack::parse(vec![table.clone()]).unwrap();
    assert_eq!(stack.refs()[&b"a/xx/b"[..]], sha256.as_bytes());
    assert_eq!(stack.table_with(&set("HEAD", format!("{ID}\n")), &none), None);
    let start = memchr::memmem::find(&table, b"a/xx/b").unwrap();
    for name in [b"a/../b", b"/axx/b", b"a/x\0/b"] {
        let mut table = table.clone();
        table[start..][..name.len()].copy_from_slice(name);
        assert!(Stack::parse(vec![table]).unwrap().refs().is_empty());
    }
    let mut wrong_crc = table;
    *wrong_crc.last_mut().unwrap() ^= 1;
    assert!(Stack::parse(vec![wrong_crc]).is_none());
}

#[test]
fn damaged_tables_cause_no_panic() {
    let repository = repository("sha1");
    repository.run("git tag -a v1 -m one; echo 1 >file; git stash; git pack-refs");
    let table = tables(&repository).remove(0);
    let (body, footer) = table.split_at(table.len() - 68);
    let log_position = u64::from_be_bytes(*footer[48..].first_chunk().unwrap()) as usize;
    let (before_logs, compressed) = body.split_at(log_position + 4);
    let mut inflater = flate2::write::ZlibDecoder::new(Vec::new());
    inflater.write_all(compressed).unwrap();
    let log_block = inflater.finish().unwrap();

    let mut random = fastrand::Rng::with_seed(2);
    for round in 0..1500 {
        let damaged = match round % 3 {
            0 => damage(&table, &mut random),
            1 => [&damage(body, &mut random), footer].concat(),
            // Damage under the compression reaches the log records.
            _ => {
                let level = flate2::Compression::none();
                let mut deflater = flate2::write::ZlibEncoder::new(before_logs.to_vec(), level);
                deflater.write_all(&damage(&log_block, &mut random)).unwrap();
                [&deflater.finish().unwrap(), footer].concat()
            }
        };
        let Some(stack) = Stack::parse(vec![damaged.clone()]) else { continue };
        let Some(text) = stack.log(b"HEAD") else { continue };
        let top = stack.table_with(&Changes::new(), &set("HEAD", &text[..])).unwrap().bytes;
        assert_eq!(Stack::parse(vec![damaged, top]).unwrap().log(b"HEAD"), Some(text));
    }
}
