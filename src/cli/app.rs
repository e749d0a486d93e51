//! From the global flags to a workspace, and to the conversation that goes on there.

use std::path::{Path, PathBuf};

use super::{policy_flags, readiness};
use crate::agent::{Budget, Models, Script, Setup};
use crate::config::{DEFAULT_PROFILE, Dirs, Flags};
use crate::model::Endpoint;
use crate::problem::Problem;
use crate::sandbox::backend;
use crate::sandbox::policy_file::Proof;
use crate::store::{Store, WRAPPED};
use crate::workspace::Workspace;
use crate::workspace::current::real_folder;

pub enum Resume {
    No,
    Newest,
    /// The user picks one, unless there is only one.
    Pick,
    Id(String),
}

/// What the global flags and the environment say.
#[derive(Clone)]
pub struct App {
    pub dirs: Dirs,
    pub flags: Flags,
    pub policy: policy_flags::Flags,
    pub folder: PathBuf,
    /// What was done for the flags, which the first conversation tells.
    pub greeting: Option<String>,
}

impl App {
    /// The workspace of the working folder. It makes no store where there is none.
    pub fn workspace(&self) -> Result<(Workspace, Store), Problem> {
        self.workspace_at(&self.folder)
    }

    pub fn workspace_at(&self, folder: &Path) -> Result<(Workspace, Store), Problem> {
        let settings = crate::config::load(&self.dirs, &self.flags)?;
        let store = Store::peek(&self.dirs.data)?;
        let capabilities = backend::capabilities(&settings);
        Ok((Workspace::find(self.dirs.clone(), settings, capabilities, folder, &store)?, store))
    }

    /// A path from the command line, which counts from the working folder.
    pub fn path(&self, path: Option<PathBuf>) -> Result<PathBuf, Problem> {
        Ok(real_folder(&self.folder)?.join(path.unwrap_or_default()))
    }

    /// The workspace of a conversation, and its id if it is a stored one.
    pub fn conversation(&mut self, resume: Resume) -> Result<(Workspace, Option<String>), Problem> {
        let (mut workspace, store) = self.workspace()?;
        workspace.configured_roots()?;
        let id = self.find_conversation(resume, &workspace.project.path, &store)?;
        if let Some(id) = &id {
            let project = store.project_of(id)?.ok_or_else(|| {
                Problem::failed(format!("there is no conversation {id}"))
                    .fix("`backstay history` lists a project's conversations")
            })?;
            let profile = store.profile_of(id, DEFAULT_PROFILE)?;
            if profile.is_some() || project != workspace.project.path {
                // It stays, as the flag would, so that /new and /fork do not drop it.
                self.flags.recalled_profile = profile.or(self.flags.recalled_profile.take());
                let folder =
                    if project == workspace.project.path { &self.folder } else { &project };
                workspace = self.workspace_at(folder)?.0;
            }
        }
        self.apply_policy(&mut workspace, Proof::Launch)?;
        readiness::make_ready(&workspace)?;
        Ok((workspace, id))
    }

    fn find_conversation(
        &self,
        resume: Resume,
        project: &Path,
        store: &Store,
    ) -> Result<Option<String>, Problem> {
        let own = || {
            let all = store.conversations(project)?.into_iter();
            Ok::<_, Problem>(Vec::from_iter(all.filter(|id| !id.starts_with(WRAPPED))))
        };
        match resume {
            Resume::No => Ok(None),
            Resume::Id(id) => Ok(Some(id)),
            Resume::Pick if own()?.len() > 1 => Ok(None),
            Resume::Newest | Resume::Pick => own()?.pop().map(Some).ok_or_else(|| {
                let project = self.dirs.show(project);
                Problem::failed(format!("{project} has no conversation to continue"))
                    .fix("start one without --continue or resume")
            }),
        }
    }

    pub fn setup(
        &self,
        workspace: Workspace,
        endpoint: Endpoint,
        resume: Option<String>,
        attached: bool,
    ) -> Setup {
        let dirs = self.dirs.clone();
        let flags = self.flags.clone();
        let profile = &workspace.settings.permissions.profile;
        let is_recalled =
            flags.profile.is_none() && flags.recalled_profile.as_ref() == Some(profile);
        let greeting = is_recalled
            .then(|| format!("the profile is {profile}, as before; --profile names another"));
        Setup {
            models: Models::connect(endpoint, &workspace.settings),
            budget: Budget::default(),
            script: Script::default(),
            workspace,
            resume,
            attached,
            is_dry: false,
            greeting,
            reload: Box::new(move || crate::config::load(&dirs, &flags)),
        }
    }
}

pub fn no_model() -> Problem {
    Problem::usage("no model is set up")
        .fix("run `backstay login`, set a provider's key such as ANTHROPIC_API_KEY, or name a server in BACKSTAY_BASE_URL or with --provider; `backstay tour` needs none")
}
