//! Tells which masks a command opened. Each mask has a backing file of its own, so inotify on those
//! files names them, and no other `open` pays for it.

use std::collections::HashMap;
use std::ffi::OsString;

use nix::sys::inotify::{AddWatchFlags, WatchDescriptor};

use crate::fs::watcher::Watcher;

pub struct MaskOpens {
    inotify: Watcher,
    masks: HashMap<WatchDescriptor, OsString>,
}

impl MaskOpens {
    pub fn watch(masks: &[OsString]) -> Self {
        let inotify = Watcher::new();
        let flags =
            AddWatchFlags::IN_OPEN | AddWatchFlags::IN_ONESHOT | AddWatchFlags::IN_DONT_FOLLOW;
        let watch = |mask: &OsString| {
            Some((inotify.as_ref()?.add_watch(mask.as_os_str(), flags).ok()?, mask.clone()))
        };
        let masks = masks.iter().filter_map(watch).collect();
        Self { inotify, masks }
    }

    pub fn opened(mut self) -> Vec<OsString> {
        let batches = std::iter::from_fn(|| self.inotify.as_ref()?.read_events().ok());
        let opens = batches.flatten().filter(|event| event.mask.contains(AddWatchFlags::IN_OPEN));
        opens.filter_map(|event| self.masks.remove(&event.wd)).collect()
    }
}
