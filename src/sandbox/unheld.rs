//! Starts a command where no holder mounts its tree: in a container, under Landlock alone, or with
//! no sandbox at all.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::docker::Dock;
use super::folder::{Folder, Leftovers};
use super::launcher::wire::{Guest, Proxy};
use super::process::{Invocation, Process};
use super::view::View;
use super::{
    GIVEN_FOLDER, OWN_FOLDER, Role, Scope, certificates, hard_links, journal, network, stage,
    unshared,
};
use crate::config::Backend;
use crate::net;
use crate::policy::plan::Plan;
use crate::policy::region::Backing;
use crate::problem::Problem;

/// What is the same for every back end.
pub struct Start<'a> {
    pub folder: &'a Folder,
    pub scope: &'a Scope,
    pub invocation: &'a Invocation,
    pub role: &'a Role,
    pub adjust: &'a dyn Fn(&mut Plan),
}

impl Start<'_> {
    /// Writes out the files that the plan shows in our own folder, and points the arguments and
    /// the CA variables at them.
    fn unmounted(&self, view: &mut View) -> Result<(Invocation, Leftovers), Problem> {
        let given = Leftovers::within(&self.folder.given());
        let name = given.path.file_name().unwrap_or_default();
        let is_container = view.site.settings.sandbox.backend == Backend::Docker;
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
                self.invocation.streams.each_ref().map(|stream| stream.try_clone());
            Ok(Invocation {
                arguments: self
                    .invocation
                    .arguments
                    .iter()
                    .map(place)
                    .collect::<io::Result<_>>()?,
                folder: view.site.inside(&self.invocation.folder),
                streams: [input?, output?, errors?],
            })
        };
        let bundles = certificates::VARIABLES.iter().filter_map(|name| {
            let path =
                view.plan.environment.get(name).filter(|path| Path::new(path).is_absolute())?;
            Some(place(&path.to_owned()).map(|path| (OsString::from(name), path)))
        });
        let (invocation, bundles) = made()
            .and_then(|invocation| Ok((invocation, bundles.collect::<io::Result<Vec<_>>>()?)))
            .map_err(|error| Problem::caused("cannot write the command's files", &error))?;
        view.plan.environment.0.extend(bundles);
        Ok((invocation, given))
    }

    pub fn on_host(&self, view: &mut View) -> Result<Process, Problem> {
        let mut variables = view.site.variables.outside();
        variables.set("SCRATCH", &view.scratch);
        view.plan.environment = variables;
        (self.adjust)(&mut view.plan);
        let (invocation, given) = self.unmounted(view)?;
        let guest = Guest { proxy: None, spare_bash: Vec::new() };
        let mut process = Process::guest(None, &invocation, &view.plan.environment, guest, None)
            .map_err(|failure| Problem::failed(failure.message))?;
        process.leftovers.push(given);
        Ok(process)
    }

    pub fn under_landlock(&self, view: &mut View, call: Leftovers) -> Result<Process, Problem> {
        let site = view.site.clone();
        unshared::redirect(&mut view.plan, &site, self.folder)
            .map_err(|error| Problem::caused("cannot make the private caches", &error))?;
        certificates::show_users(&mut view.plan, &site);
        (self.adjust)(&mut view.plan);
        let network = self.network(view, &call)?;
        let (invocation, given) = self.unmounted(view)?;
        if journal::is_available(&site) {
            hard_links::unshare_granted_files(&view.plan, &site)?;
        } else {
            hard_links::unshare_ahead(&view.plan, &site)?;
        }
        let (mut plan, placeholders) = unshared::in_place(&view.plan, &site, self.folder)?;
        super::closing::hide_without_mounts(&mut plan);
        let mut process =
            Process::unshared(&plan, &site, &invocation, network, matches!(self.role, Role::Job))
                .map_err(|failure| {
                Problem::failed(format!(
                    "this command's sandbox did not start: {}",
                    failure.message
                ))
            })?;
        (process.placeholders, process.leftovers) = (placeholders, vec![call, given]);
        Ok(process)
    }

    /// The helpers for logins, Node and the JVM need mounts and the host's libraries, so only the proxy is taken.
    fn network(&self, view: &mut View, call: &Leftovers) -> Result<(Proxy, net::Setup), Problem> {
        let mut fitted = view.plan.clone();
        let (proxy, setup) = network::fit(
            &mut fitted,
            &view.site,
            (self.folder, call),
            self.role,
            &self.scope.grants,
        )
        .map_err(|error| Problem::caused("cannot set up the command's proxy", &error))?;
        view.plan.hosts = fitted.hosts;
        Ok((proxy, net::Setup { agent: None, ..setup }))
    }

    pub fn in_container(
        &self,
        view: &mut View,
        dock: &mut Dock,
        call: Leftovers,
    ) -> Result<Process, Problem> {
        let site = view.site.clone();
        view.plan.environment = dock.variables(&site, &view.plan.environment);
        (self.adjust)(&mut view.plan);
        if site.settings.blanks_all() {
            super::protections::blank_git(&mut view.plan);
        }
        let (proxy, setup) = self.network(view, &call)?;
        let pins: Vec<PathBuf> = view.plan.pins().into_iter().map(Path::to_owned).collect();
        let mut staged = view.plan.clone();
        let stages = stage::prepare(&mut staged, &call.path)?;
        hard_links::unshare_ahead(&staged, &site)?;
        super::docker::hand_over(&call.path, dock.user);
        let container = dock.container(&staged, &pins, &site, self.folder)?;

        let (mut invocation, given) = self.unmounted(view)?;
        if invocation
            .arguments
            .first()
            .is_some_and(|program| super::bash().is_ok_and(|bash| bash == *program))
        {
            invocation.arguments[0] = "bash".into();
        }
        for stream in invocation.streams.iter().filter(|_| nix::unistd::geteuid().is_root()) {
            // Or the container's user could not reopen root's pipe as /dev/stdout.
            if nix::sys::stat::fstat(stream)
                .is_ok_and(|found| found.st_mode & libc::S_IFMT == libc::S_IFIFO)
                && !matches!(self.role, Role::Alone)
            {
                let _ = std::os::unix::fs::fchown(stream, Some(dock.user.0), None);
            }
        }
        let guest = Guest {
            proxy: Some(proxy).filter(|proxy| proxy.has_network),
            spare_bash: dock.kit.bash(),
        };
        let mut process = Process::guest(
            Some(container),
            &invocation,
            &view.plan.environment,
            guest,
            Some(setup),
        )
        .map_err(|failure| {
            Problem::failed(format!(
                "this command did not start in its container: {}",
                failure.message
            ))
        })?;
        process.stages = stages;
        process.leftovers.extend([call, given]);
        Ok(process)
    }
}
