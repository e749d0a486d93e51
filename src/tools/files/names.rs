//! The names that `@` completes.

use std::ops::ControlFlow;

use tokio_util::sync::CancellationToken;

use super::fence::Fence;
use super::request::{File, Find};
use super::walk;
use crate::diagnostics::OrLog;
use crate::planner::Scope;
use crate::tools::toolbox::Toolbox;

impl Toolbox {
    /// Visits what `list_files` could list in the working folder, by relative path and in a fixed
    /// order. False if it did not get to the end.
    pub fn each_file_name(&self, stop: &CancellationToken, mut visit: impl FnMut(&str)) -> bool {
        let Some(view) = self.sandbox.view(Scope::default()).or_warn() else { return false };
        let request = File::List(Find::default());
        let Ok(fence) = Fence::new(&request, ".", &view) else { return false };
        let folder = &view.workspace.folder;
        let walked = walk::files(&view, &fence, folder, stop, |path| {
            path.strip_prefix(folder)
                .ok()
                .and_then(|it| it.to_str())
                .into_iter()
                .for_each(&mut visit);
            ControlFlow::Continue(())
        });
        walked.is_ok()
    }
}
