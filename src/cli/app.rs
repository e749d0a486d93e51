//! From the global flags to a site, and to the conversation that goes on there.

use std::path::{Path, PathBuf};

use super::{policy, sandbox};
use crate::agent::{Budget, Models, Setup};
use crate::config::{Dirs, Flags};
use crate::model::Endpoint;
use crate::problem::Problem;
use crate::sandbox::policy_file::Proof;
use crate::sandbox::{Site, real_folder};
use crate::store::Store;

pub enum Resume {
    No,
    Newest,
    /// The user picks one, unless there is only one.
    Pick,
    Id(String),
}

/// What the global flags and the environment say.
pub struct App {
    pub dirs: Dirs,
    pub flags: Flags,
    pub policy: policy::Flags,
    pub folder: PathBuf,
}

impl App {
    /// The site of the working folder. It makes no store where there is none.
    pub fn site(&self) -> Result<(Site, Store), Problem> {
        self.site_at(&self.folder)
    }

    pub fn site_at(&self, folder: &Path) -> Result<(Site, Store), Problem> {
        let settings = crate::config::load(&self.dirs, &self.flags)?;
        let store = Store::peek(&self.dirs.data)?;
        Ok((Site::find(self.dirs.clone(), settings, folder, &store)?, store))
    }

    /// A path from the command line, which counts from the working folder.
    pub fn path(&self, path: Option<PathBuf>) -> Result<PathBuf, Problem> {
        Ok(real_folder(&self.folder)?.join(path.unwrap_or_default()))
    }

    /// The site of a conversation, and its id if it is a stored one.
    pub fn conversation(&self, resume: Resume) -> Result<(Site, Option<String>), Problem> {
        let (mut site, id) = self.find_conversation(resume)?;
        self.apply_policy(&mut site, Proof::Launch)?;
        sandbox::make_ready(&site)?;
        Ok((site, id))
    }

    fn find_conversation(&self, resume: Resume) -> Result<(Site, Option<String>), Problem> {
        let (site, store) = self.site()?;
        site.configured_roots()?;
        let missing = |what: String| {
            Problem::failed(what).fix("`backstay history` lists a project's conversations")
        };
        match resume {
            Resume::No => Ok((site, None)),
            Resume::Pick if store.conversations(&site.project.path)?.len() > 1 => Ok((site, None)),
            Resume::Newest | Resume::Pick => {
                let newest = store.conversations(&site.project.path)?.pop();
                let id = newest.ok_or_else(|| {
                    Problem::failed(format!(
                        "{} has no conversation to continue",
                        self.dirs.show(&site.project.path)
                    ))
                    .fix("start one without --continue or resume")
                })?;
                Ok((site, Some(id)))
            }
            Resume::Id(id) => {
                let project = store
                    .project_of(&id)?
                    .ok_or_else(|| missing(format!("there is no conversation {id}")))?;
                Ok((
                    if project == site.project.path { site } else { self.site_at(&project)?.0 },
                    Some(id),
                ))
            }
        }
    }

    pub fn setup(
        &self,
        site: Site,
        endpoint: Endpoint,
        resume: Option<String>,
        attached: bool,
    ) -> Setup {
        let (dirs, flags) = (self.dirs.clone(), self.flags.clone());
        Setup {
            models: Models::connect(endpoint, &site.settings),
            budget: Budget::default(),
            site,
            resume,
            attached,
            is_dry: false,
            greeting: None,
            reload: Box::new(move || crate::config::load(&dirs, &flags)),
        }
    }
}

pub fn no_model() -> Problem {
    Problem::usage("no model is set up")
        .fix("run `backstay login`, set a provider's key such as ANTHROPIC_API_KEY, or name a server in BACKSTAY_BASE_URL; `backstay tour` needs none")
}
