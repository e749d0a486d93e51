//! Times the snapshot that undo takes at the start of a turn, for `make bench-undo`.

use std::path::Path;
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use crate::cli::print;
use crate::config::{self, Dirs, Flags};
use crate::diagnostics::OrLog;
use crate::planner::Scope;
use crate::problem::Problem;
use crate::sandbox::{Sandbox, backend};
use crate::store::Store;
use crate::undo::{NewTurn, Undo};
use crate::workspace::{Folder, Workspace};

/// The search for masks is left out of the time: a conversation makes it once, and not for each turn.
pub fn time() -> Result<(), Problem> {
    let dirs = Dirs::from_env()?;
    let settings = config::load(&dirs, &Flags::default())?;
    let store = Store::open(&dirs.data)?;
    let capabilities = backend::capabilities(&settings);
    let workspace = Workspace::find(dirs, settings, capabilities, Path::new("."), &store)?;
    let sandbox = Sandbox::start(workspace.clone(), Folder::passing(&workspace.dirs.data)?, store)?;
    // Without a sandbox there is still a plan, which is all that a snapshot needs.
    sandbox.open().or_log();
    let view = sandbox.view(Scope::default())?;
    let undo = Undo::default();

    let started = Instant::now();
    undo.announce_turn(NewTurn::new(&workspace, None, "a timed scan".into()));
    undo.prepare(&view, &CancellationToken::new())?;
    let took = started.elapsed();
    undo.finish_turn(&workspace, &|| Ok(view.plan.clone()), None);
    print::out(took.as_micros().to_string());
    Ok(())
}
