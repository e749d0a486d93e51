//! Which files a call works on, when its task runs beside others.
//!
//! Each such task starts on a copy-on-write view of its own, which is merged when it ends. Some calls cannot
//! run on a copy: a job, a commit, an install, most exits. At the first of those the task waits until it has
//! the real files to itself, merges its copy, and stays on the real files. Where the sandbox has no
//! overlays, that happens at its first change.

use std::rc::Rc;

use super::caller::RunTask;
use super::session::Session;
use super::session::tasks::{Hold, Merged, RunningTask};
use crate::call::{Ended, Pending, TaskCopy};
use crate::config::is_mcp_tool;
use crate::diagnostics::OrLog;
use crate::protocol::{CallStatus, Event, Level, Mode};
use crate::sync::lock;
use crate::tools::Failure;

impl Session {
    /// `None` if it never began. The history already answers such a call.
    pub async fn call(&self, pending: &Pending, run_task: Option<RunTask>) -> Option<Ended> {
        let caller = self.caller_of(&pending.call, run_task);
        let task = self.tasks.find(pending.call.task.as_deref()).filter(|it| it.is_beside_others());
        let Some(task) = task.filter(|it| !it.hold.initialized() && pending.request.is_ok()) else {
            return self.call_as(&caller, pending).await;
        };
        let traits = pending.traits();
        let is_command = pending.request.as_ref().is_ok_and(|it| it.shell_line().is_some());
        let copy = task.copy.borrow().clone();
        match copy.filter(|_| traits.works_on_copy || is_command) {
            Some(copy) => {
                self.catch_up(&task, &copy).await;
                if traits.works_on_copy && copy.can_run(pending, &caller).await {
                    return Box::pin(copy.runner.run(pending, &caller)).await;
                }
            }
            None if traits.is_read_only && !is_command => {
                return self.call_as(&caller, pending).await;
            }
            // Undo follows these all the same, and must not take another task's change for theirs.
            None if traits.runs_alongside
                || (is_mcp_tool(&pending.call.tool) && !self.servers().has_writers()) =>
            {
                let _unchanging = self.tasks.real_files.read().await;
                return self.call_as(&caller, pending).await;
            }
            None => {}
        }
        Box::pin(task.hold.get_or_init(|| self.take_real_files(&task))).await;
        let conflicts = {
            let mut merged = task.merged.borrow_mut();
            // From here on they are the task's to settle. A hook could not pass them on.
            let is_told = !traits.is_users_own && std::mem::take(&mut merged.has_failed);
            is_told.then(|| std::mem::take(&mut merged.remarks))
        };
        let Some(conflicts) = conflicts else { return self.call_as(&caller, pending).await };
        task.merged.borrow_mut().remarks = format!("as it worked, the task was told: {conflicts}");
        let why = format!(
            "not run: it needs the real files, on which you work from now on, and not all of your changes reached them:\n{conflicts}"
        );
        let stopped = Pending {
            call: pending.call.clone(),
            request: Err(Failure::Error(why)),
            if_it_fails: None,
            asks_because: None,
        };
        self.call_as(&caller, &stopped).await
    }

    /// Lets a copy show what other tasks have done to the real files.
    async fn catch_up(&self, task: &RunningTask, copy: &TaskCopy) {
        let generation = self.tasks.generation.get();
        if task.generation.replace(generation) != generation {
            // An old version that it goes on showing only makes a conflict likelier.
            copy.runner.with_tools(|tools| tools.sandbox.refresh_copy()).await.flatten().or_warn();
        }
    }

    /// Gives the task its copy, if there can be one.
    pub async fn begin_beside_others(&self, task: &RunningTask) {
        let can_overlay = self.workspace().capabilities.overlays_host && self.is_contained();
        if !can_overlay
            || self.is_rehearsing()
            || self.mode_within(Some(&task.call.id)) == Mode::Plan
        {
            return;
        }
        // While another task writes, an older snapshot must do. That only makes a conflict likelier.
        if let Ok(_unchanging) = self.tasks.real_files.try_read() {
            let stop = self.stop();
            let taken = self.runner.with_recorder(move |recorder| recorder.moment(&stop)).await;
            self.tasks.snapshot.set(taken.flatten().or_warn().flatten());
        }
        task.generation.set(self.tasks.generation.get());
        let copy = TaskCopy::open(&self.runner, self.tasks.snapshot.get()).await;
        task.copy.replace(copy.or_warn().map(Rc::new));
    }

    /// Merges the task's copy, also after an interrupt, and gives the real files back.
    pub async fn end_beside_others(&self, task: &RunningTask) {
        let copy = task.copy.borrow().clone();
        let is_unchanged = match &copy {
            Some(copy) => copy.merging().await.is_ok_and(|it| it.is_none()),
            None => !task.hold.initialized(),
        };
        if is_unchanged {
            task.copy.take();
            if let Some(copy) = copy {
                copy.close().await;
            }
            return;
        }
        drop(copy);
        let hold = task.hold.get_or_init(|| self.take_real_files(task)).await;
        lock(&self.runner.tools.shell).clone_from(&hold.shell);
        self.tasks.generation.update(|count| count + 1);
    }

    async fn take_real_files(&self, task: &RunningTask) -> Hold {
        let waiting = "waiting for another task to leave the real files".to_owned();
        if self.tasks.real_files.try_write().is_err() {
            self.log.show(Event::TaskActivity { task: task.call.id.clone(), text: waiting }).await;
        }
        let real_files = self.tasks.real_files.clone().write_owned().await;
        let shell = lock(&self.runner.tools.shell).clone();
        let copy = task.copy.borrow().clone();
        if let Some(copy) = copy {
            task.merged.replace(self.merge(task, &copy).await);
            self.tasks.generation.update(|count| count + 1);
            lock(&self.runner.tools.shell).clone_from(&lock(&copy.runner.tools.shell));
            task.copy.take();
            copy.close().await;
        }
        Hold { _real_files: real_files, shell }
    }

    async fn merge(&self, task: &RunningTask, copy: &TaskCopy) -> Merged {
        let ended = match copy.merging().await {
            Ok(None) => return Merged::default(),
            Ok(Some(pending)) => {
                let pending = pending.within(Some(&task.call.id));
                let caller = self.caller_of(&pending.call, None).finishing();
                self.call_as(&caller, &pending).await.ok_or("it could not be stored".to_owned())
            }
            Err(problem) => Err(problem.message),
        };
        let why = match ended {
            Ok(Ended { problem: None, result, reach, .. })
                if result.status != CallStatus::Refused =>
            {
                return Merged {
                    files: result.diffs.into_iter().map(|diff| diff.path).collect(),
                    has_failed: result.status != CallStatus::Ok,
                    remarks: result.output,
                    reach,
                };
            }
            Ok(ended) => ended.result.output,
            Err(why) => why,
        };
        let kept = match copy.rescue(&self.scratch) {
            Ok(folder) => format!("are kept in {}", self.workspace().dirs.show(&folder)),
            Err(error) => format!("could not be kept either: {error}"),
        };
        let remarks = format!("a task's changes are not merged ({why}), and {kept}");
        self.log.notice(Level::Warning, &remarks).await;
        Merged { remarks, has_failed: true, ..Merged::default() }
    }
}
