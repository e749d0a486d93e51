//! The fuzz target for what undo reads from its store and from the sandbox.

use super::entry::{Change, Tree};
use super::store::encoding::Stored;
use crate::fs::Attributes;
use crate::fs::event::FsEvent;

/// Whatever can be read is read the same once it has been written again.
pub fn stored(bytes: &[u8]) {
    fn survives<T: Stored + PartialEq>(bytes: &[u8]) {
        assert!(T::decode(bytes).is_none_or(|read| T::decode(&read.encode()) == Some(read)));
    }
    survives::<Tree>(bytes);
    survives::<Vec<Change>>(bytes);
    survives::<Attributes>(bytes);
    if let Some(touch) = FsEvent::decode(&mut { bytes }) {
        let mut sent = Vec::new();
        touch.encode(&mut sent).unwrap();
        assert_eq!(FsEvent::decode(&mut sent.as_slice()), Some(touch));
        // The rest may come with the next read.
        assert_eq!(FsEvent::decode(&mut &sent[..sent.len() - 1]), None);
    }
}
