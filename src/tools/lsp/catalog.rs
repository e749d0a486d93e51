//! Which language server a file has: the user's entries, and then the built-in table.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::config::LanguageServer;
use crate::tools::gates::may_run_unasked;
use crate::workspace::Workspace;

/// Where a project keeps its own tools. They come first on a server's `PATH`, which is also how
/// pyright finds the project's packages.
const OWN_TOOLS: [&str; 3] = [".venv/bin", "venv/bin", "node_modules/.bin"];

static BUILT_IN: LazyLock<Vec<LanguageServer>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Table {
        servers: Vec<LanguageServer>,
    }
    let table: Table = toml::from_str(include_str!("../../../assets/language-servers.toml"))
        .expect("the built-in table parses");
    table.servers
});

fn all(workspace: &Workspace) -> impl Iterator<Item = &LanguageServer> {
    let settings = &workspace.settings.lsp;
    let is_hidden =
        |built_in: &LanguageServer| settings.servers.iter().any(|it| it.name == built_in.name);
    let built_in = BUILT_IN.iter().filter(move |it| !is_hidden(it));
    settings.servers.iter().chain(built_in).filter(|it| settings.enabled && !it.command.is_empty())
}

/// The servers for this file's extension, the preferred one first.
pub fn for_file<'a>(
    path: &Path,
    workspace: &'a Workspace,
) -> impl Iterator<Item = &'a LanguageServer> {
    all(workspace).filter(|server| server.covers(path))
}

/// Whether `find_symbol` could get an answer.
pub fn has_any(workspace: &Workspace) -> bool {
    may_run_unasked(workspace)
        && all(workspace).any(|it| it.is_installed(&workspace.folder, workspace))
}

/// The folders of the project's own tools, from `folder` upwards.
pub fn own_tools(folder: &Path, workspace: &Workspace) -> Vec<PathBuf> {
    let above = workspace.folders_up_from(folder);
    above.flat_map(|it| OWN_TOOLS.map(|name| it.join(name))).filter(|it| it.is_dir()).collect()
}

impl LanguageServer {
    pub(super) fn covers(&self, path: &Path) -> bool {
        path.extension()
            .is_some_and(|extension| self.extensions.iter().any(|it| extension == &**it))
    }

    /// An image's programs cannot be seen from here, so there only the user's own entries are tried.
    pub(super) fn is_installed(&self, folder: &Path, workspace: &Workspace) -> bool {
        if workspace.capabilities.image.is_some() {
            return workspace.settings.lsp.servers.contains(self);
        }
        let program = workspace.dirs.expand(&self.command[0]);
        let folders =
            own_tools(folder, workspace).into_iter().chain(workspace.variables.paths("PATH"));
        match self.command[0].contains('/') {
            true => workspace.project.path.join(program).is_file(),
            false => folders.into_iter().any(|it| it.join(&program).is_file()),
        }
    }

    /// The folder that it is started for: the outermost package around the file, or else the nearest
    /// folder with tools of its own. `None` if it needs a package and there is none.
    pub(super) fn root_of(&self, file: &Path, workspace: &Workspace) -> Option<PathBuf> {
        let project = &workspace.project.path;
        let mut above = file.ancestors().skip(1).take_while(|it| it.starts_with(project));
        let root = match self.roots.is_empty() {
            true => above
                .find(|it| OWN_TOOLS.iter().any(|name| it.join(name).is_dir()))
                .or(Some(project)),
            false => {
                above.filter(|it| self.roots.iter().any(|name| it.join(name).is_file())).last()
            }
        };
        root.map(Path::to_owned)
    }

    pub(super) fn language_of<'a>(&'a self, file: &'a Path) -> &'a str {
        self.language.as_deref().unwrap_or(
            match file.extension().and_then(|it| it.to_str()).unwrap_or_default() {
                "rs" => "rust",
                "py" | "pyi" => "python",
                "ts" | "mts" | "cts" => "typescript",
                "js" | "mjs" | "cjs" => "javascript",
                "tsx" => "typescriptreact",
                "jsx" => "javascriptreact",
                "h" => "c",
                "cc" | "cxx" | "hpp" | "hh" => "cpp",
                other => other,
            },
        )
    }
}
