//! Changes as a patch that `git apply` takes.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use super::entry::{Entry, FileChange, Kind};
use super::restore::merge::lines;
use super::store::{BlobStore, damaged};
use crate::problem::Problem;

const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// One file's part of the patch; `None` if it lies outside `top`, or its content is not held.
pub fn of(blobs: &BlobStore, top: &Path, file: &FileChange) -> Result<Option<Vec<u8>>, Problem> {
    let old_path = file.renamed_from.as_ref().unwrap_or(&file.path);
    let Some((old_name, new_name)) =
        old_path.strip_prefix(top).ok().zip(file.path.strip_prefix(top).ok())
    else {
        return Ok(None);
    };
    for entry in [file.before, file.after].iter().flatten() {
        if !entry.is_held() || !blobs.holds(entry)? {
            return Ok(None);
        }
    }
    let mut out = Vec::new();
    match file.before.zip(file.after) {
        // Git writes a change of type as a removal and a new file.
        Some((old, new)) if old.kind != new.kind => {
            part(&mut out, blobs, old_name, old_name, Some(old), None)?;
            part(&mut out, blobs, new_name, new_name, None, Some(new))?;
        }
        _ => part(&mut out, blobs, old_name, new_name, file.before, file.after)?,
    }
    Ok(Some(out))
}

fn part(
    out: &mut Vec<u8>,
    blobs: &BlobStore,
    old_name: &Path,
    new_name: &Path,
    before: Option<Entry>,
    after: Option<Entry>,
) -> Result<(), Problem> {
    let mode = |entry: Entry| match entry.kind {
        Kind::Link => "120000",
        _ if entry.mode & 0o100 != 0 => "100755",
        _ => "100644",
    };
    let read = |entry: Option<Entry>| {
        entry.map_or(Ok(Vec::new()), |entry| blobs.read(&entry)?.ok_or_else(damaged))
    };
    let old = read(before)?;
    let new = read(after)?;
    let mut head = match (before.map(mode), after.map(mode)) {
        (None, Some(mode)) => format!("new file mode {mode}\n"),
        (Some(mode), None) => format!("deleted file mode {mode}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
        _ => String::new(),
    };
    if old_name != new_name {
        head += &format!(
            "{}rename from {}\nrename to {}\n",
            if old == new { "similarity index 100%\n" } else { "" },
            quoted("", old_name),
            quoted("", new_name)
        );
    }
    if head.is_empty() && old == new {
        return Ok(());
    }
    let a = quoted("a/", old_name);
    let b = quoted("b/", new_name);
    out.extend(format!("diff --git {a} {b}\n{head}").bytes());
    if old == new {
        return Ok(());
    }
    if old.contains(&0) || new.contains(&0) {
        // Git checks a binary file by its id.
        let id = |entry: Option<Entry>, bytes: &[u8]| {
            entry.map_or("0".repeat(40), |_| {
                sha1_smol::Sha1::from(
                    [format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat(),
                )
                .digest()
                .to_string()
            })
        };
        out.extend(
            format!("index {}..{}\nGIT binary patch\n", id(before, &old), id(after, &new)).bytes(),
        );
        return [new, old]
            .iter()
            .try_for_each(|bytes| literal(out, bytes))
            .map_err(|error| Problem::caused("cannot compress a file", &error));
    }
    let label =
        |entry: Option<Entry>, name| if entry.is_some() { name } else { "/dev/null".to_owned() };
    out.extend(format!("--- {}\n+++ {}\n", label(before, a), label(after, b)).bytes());
    hunks(out, &lines(&old), &lines(&new));
    Ok(())
}

fn hunks(out: &mut Vec<u8>, old: &[&[u8]], new: &[&[u8]]) {
    let operations = capture_diff_slices_deadline(
        Algorithm::Myers,
        old,
        new,
        Some(Instant::now() + Duration::from_secs(2)),
    );
    for group in group_diff_ops(operations, 3) {
        let Some(first) = group.first() else { continue };
        let span =
            |start: usize, count: usize| format!("{},{count}", start + usize::from(count > 0));
        let (removed, added) = group.iter().fold((0, 0), |(old, new), operation| {
            (old + operation.old_range().len(), new + operation.new_range().len())
        });
        out.extend(
            format!(
                "@@ -{} +{} @@\n",
                span(first.old_range().start, removed),
                span(first.new_range().start, added)
            )
            .bytes(),
        );
        for (tag, before, after) in group.iter().map(|operation| operation.as_tag_tuple()) {
            let sides = if tag == DiffTag::Equal {
                [(b' ', &old[before]), (b' ', &[][..])]
            } else {
                [(b'-', &old[before]), (b'+', &new[after])]
            };
            for (sign, line) in
                sides.iter().flat_map(|(sign, lines)| lines.iter().map(move |line| (*sign, *line)))
            {
                out.extend(
                    [
                        &[sign][..],
                        line,
                        if line.ends_with(b"\n") {
                            b""
                        } else {
                            b"\n\\ No newline at end of file\n"
                        },
                    ]
                    .concat(),
                );
            }
        }
    }
}

fn literal(out: &mut Vec<u8>, bytes: &[u8]) -> std::io::Result<()> {
    let mut packer = ZlibEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(bytes)?;
    writeln!(out, "literal {}", bytes.len())?;
    for line in packer.finish()?.chunks(52) {
        // A letter gives the line's length: A to Z, then a to z.
        out.push(BASE85[9 + line.len()]);
        for group in line.chunks(4) {
            let value = (0..4).fold(0u32, |value, at| {
                value << 8 | u32::from(group.get(at).copied().unwrap_or(0))
            });
            out.extend((0..5).rev().map(|place| BASE85[(value / 85u32.pow(place) % 85) as usize]));
        }
        out.push(b'\n');
    }
    writeln!(out)
}

fn quoted(prefix: &str, path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes();
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    let escaped: String = bytes
        .iter()
        .map(|byte| {
            if is_plain(byte) || *byte == b' ' {
                char::from(*byte).to_string()
            } else {
                format!("\\{byte:03o}")
            }
        })
        .collect();
    if bytes.iter().all(is_plain) {
        format!("{prefix}{escaped}")
    } else {
        format!("\"{prefix}{escaped}\"")
    }
}
