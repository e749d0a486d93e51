//! Small disks that a test can fill.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::world::{Ran, assert_has};

const IS_INSIDE: &str = "BACKSTAY_TEST_HAS_OWN_MOUNTS";

/// Runs the calling test again in a mount namespace of its own, and `body` only there.
pub fn with_own_mounts(body: impl FnOnce()) {
    if std::env::var_os(IS_INSIDE).is_some() {
        return body();
    }
    // The harness names each test's thread after it.
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new("unshare");
    command.arg("-rm").arg(std::env::current_exe().unwrap()).args([
        "--exact",
        &test,
        "--nocapture",
    ]);
    let said = Ran::from(command.env(IS_INSIDE, "1").output().unwrap()).ok();
    assert_has(&said, "1 passed");
    print!("{said}");
}

/// A tmpfs over a folder, for as long as this lives.
pub struct SmallDisk {
    folder: PathBuf,
    /// It has no name, so no snapshot sees it.
    filler: File,
}

impl SmallDisk {
    pub fn mount(folder: &Path, megabytes: u64) -> Self {
        std::fs::create_dir_all(folder).unwrap();
        let options = format!("size={megabytes}m,mode=755");
        let none = nix::mount::MsFlags::empty();
        nix::mount::mount(Some("tmpfs"), folder, Some("tmpfs"), none, Some(&*options)).unwrap();
        Self { folder: folder.to_owned(), filler: tempfile::tempfile_in(folder).unwrap() }
    }

    /// Leaves about so many bytes free.
    pub fn fill(&self, leaving: u64) {
        // Somebody else may take room between the look and the grab.
        for _ in 0..20 {
            let disk = nix::sys::statvfs::statvfs(&self.folder).unwrap();
            let more = (disk.blocks_available() * disk.fragment_size()).saturating_sub(leaving);
            let from = self.filler.metadata().unwrap().len().cast_signed();
            if more == 0
                || nix::fcntl::posix_fallocate(&self.filler, from, more.cast_signed()).is_ok()
            {
                return;
            }
        }
        panic!("cannot fill {}", self.folder.display());
    }

    pub fn free(&self) {
        self.filler.set_len(0).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        nix::mount::umount2(&self.folder, nix::mount::MntFlags::MNT_DETACH).ok();
    }
}
