//! A map from paths that finds the deepest entry above a path, or all entries below one. A plan's
//! regions are kept in it.
//!
//! Comparing `Path`s part by part would be most of a call's cost, so a key is the path's bytes with
//! a NUL after each part: `/a/b` becomes `/␀a␀b␀`. An ancestor's key is then a prefix, and `/a/b`
//! sorts directly after `/a`, before `/a-b`.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Ends each part of a key, and sorts before any name.
const END: u8 = 0;

/// A clone shares its entries.
#[derive(Clone)]
pub struct PathMap<T>(Arc<BTreeMap<Arc<[u8]>, Slot<T>>>);

type Slot<T> = Arc<(PathBuf, T)>;

fn parts<T>(entry: &Slot<T>) -> (&Path, &T) {
    (&entry.0, &entry.1)
}

impl<T: PartialEq> PartialEq for PathMap<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && self.0.iter().zip(&*other.0).all(|((key, entry), (other_key, other))| {
                Arc::ptr_eq(entry, other) || (key == other_key && entry.1 == other.1)
            })
    }
}

fn key(path: &Path) -> Vec<u8> {
    let mut key = Vec::with_capacity(path.as_os_str().len() + 2);
    if let Some(names) = plain_names(path) {
        key.extend([b'/', END]);
        key.extend(names.iter().map(|byte| if *byte == b'/' { END } else { *byte }));
        key.push(END);
        return key;
    }
    for part in path {
        for byte in part.as_encoded_bytes() {
            match byte {
                // A name from a config file can hold a NUL, and must not pass for two names.
                0 | 1 => key.extend([1, byte + 1]),
                _ => key.push(*byte),
            }
        }
        key.push(END);
    }
    key
}

/// What follows the first slash, if `Path` would take all of it as it is written.
fn plain_names(path: &Path) -> Option<&[u8]> {
    let names = path.as_os_str().as_encoded_bytes().strip_prefix(b"/")?;
    let mut start = 0;
    let mut ends = memchr::memchr3_iter(b'/', 0, 1, names).chain([names.len()]);
    let is_plain = ends.all(|end| {
        let name = &names[std::mem::replace(&mut start, end + 1)..end];
        !matches!(name, b"" | b".") && names.get(end).is_none_or(|byte| *byte == b'/')
    });
    is_plain.then_some(names)
}

impl<T: Clone> PathMap<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn insert(&mut self, path: PathBuf, value: T) {
        Arc::make_mut(&mut self.0).insert(key(&path).into(), Arc::new((path, value)));
    }

    pub fn remove(&mut self, path: &Path) {
        Arc::make_mut(&mut self.0).remove(&*key(path));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, &T)> {
        self.0.values().map(parts)
    }

    /// The deepest entry at or above `path` for which `counts` holds.
    pub fn deepest(&self, path: &Path, counts: impl Fn(&T) -> bool) -> Option<(&Path, &T)> {
        let key = key(path);
        let mut wanted = key.as_slice();
        loop {
            let mut before = self.0.range::<[u8], _>((Bound::Unbounded, Bound::Included(wanted)));
            let (nearest, entry) = before.next_back()?;
            let is_above = wanted.starts_with(nearest);
            if is_above && counts(&entry.1) {
                return Some(parts(entry));
            }
            // Any entry above `path` sorts before this one, and so lies above it too.
            let shared = match is_above {
                true => nearest.len().checked_sub(1)?,
                false => wanted.iter().zip(&**nearest).take_while(|(a, b)| a == b).count(),
            };
            wanted = &wanted[..=memchr::memrchr(END, &wanted[..shared])?];
        }
    }

    /// The entries at and below `path`.
    pub fn within<'a>(
        &'a self,
        path: &Path,
    ) -> impl Iterator<Item = (&'a Path, &'a T)> + use<'a, T> {
        let key = key(path);
        let from = self.0.range::<[u8], _>((Bound::Included(&*key), Bound::Unbounded));
        from.take_while(move |(below, _)| below.starts_with(&key)).map(|(_, entry)| parts(entry))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_orders_and_nests_as_paths_do() {
        let mut paths =
            ["/", "/a", "/a/b", "/a/b/c", "/a-b", "/a b", "/ab", "/a\0b", "/a\x01\x01b"]
                .map(Path::new);
        let mut map = PathMap::new();
        paths.iter().for_each(|path| map.insert(path.into(), ()));
        paths.sort();
        assert!(map.iter().map(|(path, ())| path).eq(paths));
        for asked in paths
            .into_iter()
            .chain(["/a//b/", "/a/./x", "/abc", "a/b", "/a/c/d", "/a/b/a", "/a/."].map(Path::new))
        {
            let above = asked.ancestors().find(|above| paths.contains(above));
            assert_eq!(map.deepest(asked, |()| true).map(|(path, ())| path), above);
            let outer = above.and_then(|it| it.ancestors().skip(1).find(|it| paths.contains(it)));
            let skips_first = std::cell::Cell::new(true);
            let second = map.deepest(asked, |()| !skips_first.replace(false));
            assert_eq!(second.map(|(path, ())| path), outer);
            let below = paths.into_iter().filter(|path| path.starts_with(asked));
            assert!(map.within(asked).map(|(path, ())| path).eq(below), "{asked:?}");
        }
    }
}
