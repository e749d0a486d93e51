//! With `workspace.expose_paths = false`: puts names in the place of the home folder and the write roots.

use std::path::Path;

use serde_json::Value;

use crate::workspace::Workspace;

#[derive(Default, Clone)]
pub struct PathAliases {
    /// Each path as it may be written, with its name. The longest comes first.
    names: Vec<(String, String)>,
}

impl PathAliases {
    pub fn of(workspace: &Workspace, scratch: &Path) -> Self {
        if workspace.settings.workspace.expose_paths {
            return Self::default();
        }
        let mut names = Vec::new();
        let mut add = |path: &Path, name: String| {
            names.push((workspace.dirs.show(path), name.clone()));
            names.push((path.display().to_string(), name));
        };
        for (name, root) in workspace.aliases() {
            // In a container, the project has a place of its own.
            let inside = workspace.inside(&root);
            add(
                &root,
                if inside == root { format!("${name}") } else { inside.display().to_string() },
            );
        }
        add(scratch, "$SCRATCH".into());
        // The home folder may also be reached through a link.
        let homes =
            workspace.variables.paths("HOME").into_iter().chain([workspace.dirs.home.clone()]);
        names.extend(homes.map(|home| (home.display().to_string(), "~".into())));
        Self::new(names)
    }

    fn new(mut names: Vec<(String, String)>) -> Self {
        names.iter_mut().for_each(|(path, _)| path.truncate(path.trim_end_matches('/').len()));
        names.retain(|(path, _)| path.len() > 1);
        names.sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));
        Self { names }
    }

    pub fn cover_strings(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.cover(&text).into(),
            Value::Array(items) => items.into_iter().map(|it| self.cover_strings(it)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, it)| (key, self.cover_strings(it))).collect()
            }
            other => other,
        }
    }

    pub fn cover(&self, text: &str) -> String {
        if self.names.is_empty() {
            return text.to_owned();
        }
        let in_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
        let mut covered = String::new();
        let mut done = 0;
        for (at, _) in text.match_indices(['/', '~']) {
            let fits = |(path, _): &&(String, String)| {
                // `/root` is also the end of `/var/root`. A longer path is no such accident.
                let starts = path[1..].contains('/') || !text[..at].ends_with(in_name);
                starts && text[at..].strip_prefix(path).is_some_and(|it| !it.starts_with(in_name))
            };
            if let Some((path, name)) = self.names.iter().find(fits).filter(|_| at >= done) {
                covered.extend([&text[done..at], name]);
                done = at + path.len();
            }
        }
        covered + &text[done..]
    }
}

#[cfg(test)]
mod tests {
    use super::PathAliases;

    #[test]
    fn only_whole_paths_are_covered() {
        let names = [("/root", "~"), ("/root/app/", "$WORKSPACE"), ("~/app", "$WORKSPACE")];
        let path_aliases =
            PathAliases::new(names.map(|(path, name)| (path.into(), name.into())).into());
        for (text, expected) in [
            ("at /root/app/a.rs:3, in ~/app.", "at $WORKSPACE/a.rs:3, in $WORKSPACE."),
            ("PATH=/root/bin:/root", "PATH=~/bin:~"),
            ("-I/root/app file:///root/é", "-I$WORKSPACE file://~/é"),
            ("/root/apple /rooted /var/root", "~/apple /rooted /var/root"),
        ] {
            assert_eq!(path_aliases.cover(text), expected);
        }
    }
}
