//! A real git repository to compare the formats with, and damage to feed to the parsers.

mod config;
mod split_index;

use std::process::Command;

pub const HASHES: [&str; 2] = ["sha1", "sha256"];

pub struct Repository(tempfile::TempDir);

impl Repository {
    pub fn new(init_options: &str) -> Self {
        let repository = Self(tempfile::tempdir().unwrap());
        repository.run(&format!("git init --template= -b main {init_options}"));
        repository
    }

    /// Runs a shell script that must succeed, and gives its output.
    pub fn run(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(self.0.path()).env_clear();
        let newer = std::env::var("BACKSTAY_TEST_NEW_GIT").map(|top| format!("{top}/bin:"));
        command.env("PATH", newer.unwrap_or_default() + &std::env::var("PATH").unwrap());
        command.env("HOME", self.0.path().join("no-home"));
        command.env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("GIT_TEST_FSYNC", "0");
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "A Tester");
            command.env(format!("GIT_{role}_EMAIL"), "tester@example.com");
            command.env(format!("GIT_{role}_DATE"), "1700000000 -0230");
        }
        let output = command.output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn read(&self, path: &str) -> Vec<u8> {
        std::fs::read(self.0.path().join(path)).unwrap()
    }

    pub fn write(&self, path: &str, bytes: &[u8]) {
        std::fs::write(self.0.path().join(path), bytes).unwrap();
    }
}

/// A copy that is cut short, or has a few bytes changed.
pub fn damage(bytes: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut damaged = bytes.to_vec();
    if random.u8(..4) == 0 {
        damaged.truncate(random.usize(..bytes.len()));
    } else {
        for _ in 0..random.u8(1..4) {
            let choices = [0, 0xff, b'\n', random.u8(..)];
            damaged[random.usize(..bytes.len())] = choices[random.usize(..choices.len())];
        }
    }
    damaged
}
