//! The files that a plan makes up for a command, where the back end mounts no tree of its own to show them in.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::planner::View;
use crate::policy::region::Backing;
use crate::problem::Problem;
use crate::sandbox::egress::certificates;
use crate::sandbox::launch::Invocation;
use crate::workspace::Folder;
use crate::workspace::folder::Leftovers;
use crate::workspace::locations::{GIVEN_FOLDER, OWN_FOLDER};

/// Writes out the files that the plan shows in our own folder, and points the arguments and
/// the CA variables at them.
pub fn write_given_files(
    view: &mut View,
    invocation: &Invocation,
    folder: &Folder,
) -> Result<(Invocation, Leftovers), Problem> {
    let given = Leftovers::within(&folder.given());
    let name = given.path.file_name().unwrap_or_default();
    let is_container = view.workspace.capabilities.image.is_some();
    let seen_at =
        if is_container { Path::new(GIVEN_FOLDER).join(name) } else { given.path.clone() };
    let place = |argument: &OsString| -> io::Result<OsString> {
        let path = Path::new(argument);
        let (start, region) = view.plan.at(path);
        Ok(match (&region.backing, path.file_name()) {
            _ if !start.starts_with(OWN_FOLDER) => argument.clone(),
            (Backing::Content { bytes, .. }, Some(name)) => {
                fs::create_dir_all(&given.path)?;
                fs::set_permissions(&given.path, Permissions::from_mode(0o755))?;
                fs::write(given.path.join(name), bytes)?;
                fs::set_permissions(given.path.join(name), Permissions::from_mode(0o644))?;
                seen_at.join(name).into()
            }
            (Backing::Private(real), _) if !is_container => real
                .join(path.strip_prefix(start).unwrap_or(path))
                .components()
                .collect::<PathBuf>()
                .into(),
            _ => argument.clone(),
        })
    };
    let made = || -> io::Result<Invocation> {
        let [input, output, errors] =
            invocation.streams.each_ref().map(|stream| stream.try_clone());
        Ok(Invocation {
            arguments: invocation.arguments.iter().map(place).collect::<io::Result<_>>()?,
            folder: view.workspace.inside(&invocation.folder),
            streams: [input?, output?, errors?],
            terminal: invocation.terminal,
        })
    };
    let bundles = certificates::VARIABLES.iter().filter_map(|name| {
        let path = view.plan.environment.get(name).filter(|path| Path::new(path).is_absolute())?;
        Some(place(&path.to_owned()).map(|path| (OsString::from(name), path)))
    });
    let (invocation, bundles) = made()
        .and_then(|invocation| Ok((invocation, bundles.collect::<io::Result<Vec<_>>>()?)))
        .map_err(|error| Problem::caused("cannot write the command's files", &error))?;
    view.plan.environment.0.extend(bundles);
    Ok((invocation, given))
}
