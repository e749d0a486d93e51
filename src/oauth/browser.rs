//! Opens an address in the user's browser.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use url::Url;

use crate::config::{Variables, variable};
use crate::diagnostics::OrLog;
use crate::workspace::locations::{SYSTEM_FOLDERS, system_program};

/// Tells whether a browser was asked to. Whether a page appeared cannot be known, so the caller
/// always shows the address too.
pub fn open(url: &Url) -> bool {
    let Some(opener) = system_program("xdg-open").filter(|_| has_desktop(&variable)) else {
        return false;
    };
    let started = Command::new(opener)
        .arg(url.as_str())
        // xdg-open is a script that runs many programs by name, and the user's search path can
        // hold a folder that commands write.
        .env("PATH", SYSTEM_FOLDERS.join(":"))
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // Ctrl-C at the terminal must not close the browser.
        .process_group(0)
        .spawn();
    let Some(mut child) = started.or_warn() else { return false };
    // xdg-open can last as long as the browser does.
    std::thread::Builder::new().spawn(move || child.wait().or_log()).or_log();
    true
}

/// Over SSH, a display is either a slow forwarded one or one that the user is not sitting at.
fn has_desktop(variables: Variables) -> bool {
    let is_set = |name| variables(name).is_some_and(|value| !value.is_empty());
    (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")) && !is_set("SSH_CONNECTION")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_browser_is_opened_only_at_a_local_desktop() {
        for (set, expected) in [
            (&["DISPLAY"][..], true),
            (&["WAYLAND_DISPLAY"], true),
            (&["DISPLAY", "SSH_CONNECTION"], false),
            (&[], false),
        ] {
            let variables = |name: &str| set.contains(&name).then(|| "x".to_owned());
            assert_eq!(super::has_desktop(&variables), expected, "{set:?}");
        }
    }
}
