//! The diagnostic log's file, which `BACKSTAY_LOG` turns on. Each record becomes one scrubbed line.
//! Several instances can share the file, so it is opened anew for each line.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::SubscriberExt;

use crate::config::Dirs;
use crate::fs::files;
use crate::problem::Problem;
use crate::secrets::scrub;
use crate::text::{clipped, inert};

const VARIABLE: &str = "BACKSTAY_LOG";
const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];
const MAX_FILE: u64 = 5 << 20;
const MAX_LINE: usize = 4 << 10;

/// Installs nothing unless the variable is set, so that each place that logs costs one comparison.
pub fn start(dirs: &Dirs) -> Result<(), Problem> {
    let Some(wanted) = std::env::var_os(VARIABLE).filter(|wanted| !wanted.is_empty()) else {
        return Ok(());
    };
    let level = LEVELS
        .into_iter()
        .find(|level| wanted.eq_ignore_ascii_case(level.as_str()))
        .ok_or_else(|| {
            Problem::usage(format!("{VARIABLE} is {}, which is no level", wanted.display()))
                .fix("set it to error, warn, info, debug or trace, or unset it")
        })?;
    let folder = dirs.xdg_state.join("backstay");
    let log = LogFile(folder.join("backstay.log"));
    files::create_private_folder(&folder).and_then(|()| open(&log.0)).map_err(|error| {
        Problem::usage(format!("cannot write {}: {error}", dirs.show(&log.0)))
            .fix(format!("set XDG_STATE_HOME to a folder that you can write, or unset {VARIABLE}"))
    })?;
    let lines = tracing_subscriber::fmt::layer()
        .with_span_events(FmtSpan::CLOSE)
        .with_target(false)
        // A complaint on stderr would tear the full screen.
        .log_internal_errors(false)
        .with_writer(move || log.clone());
    // The libraries' own records quote headers and bodies, so they stay out.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(ours))
        .map_err(|error| Problem::failed(format!("cannot start the log: {error}")))?;
    tracing::info!(process = std::process::id(), "backstay {} starts", env!("CARGO_PKG_VERSION"));
    Ok(())
}

#[derive(Clone)]
struct LogFile(PathBuf);

impl Write for LogFile {
    /// The formatter hands over a whole record at once, so no secret is split between two scrubs.
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(record);
        let scrubbed = scrub::output(text.trim_end());
        let line = clipped(&inert(&scrubbed).replace('\n', "\\n"), MAX_LINE) + "\n";
        self.with_room_for(line.len() as u64)?.write_all(line.as_bytes())?;
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl LogFile {
    /// A full file takes the place of the one before it.
    fn with_room_for(&self, bytes: u64) -> io::Result<File> {
        let file = open(&self.0)?;
        let opened = file.metadata()?;
        if opened.len() + bytes <= MAX_FILE {
            return Ok(file);
        }
        // Of the instances that find it full, only the first may rename it.
        if file.try_lock().is_ok() && self.0.metadata().is_ok_and(|now| now.ino() == opened.ino()) {
            fs::rename(&self.0, self.0.with_extension("log.1"))?;
        }
        open(&self.0)
    }
}

/// Follows no link, and waits for no reader of a pipe.
fn open(path: &Path) -> io::Result<File> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file =
        File::options().append(true).create(true).mode(0o600).custom_flags(flags).open(path)?;
    file.set_permissions(fs::Permissions::from_mode(0o600))?;
    Ok(file)
}
