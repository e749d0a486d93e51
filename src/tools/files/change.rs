//! Works out all that a call would change before it changes anything, and then makes all of it or none.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{UnlinkatFlags, unlinkat};

use super::edit::{self, MAX_EDITED};
use super::encoding::{ESCAPES_NOTE, Text};
use super::patch::{self, Action};
use super::request::{File, Replacement};
use super::seen;
use super::target::{Target, open, unreadable};
use crate::fs::Stamp;
use crate::fs::files::Handle;
use crate::fs::{Content, FsError, replace};
use crate::planner::{Node, View};
use crate::policy::exit::Exit;
use crate::protocol::{FileDiff, Seen};
use crate::sandbox::journal::hard_links::HardLinks;
use crate::text::counted;
use crate::tools::context::Context;
use crate::tools::marks;
use crate::tools::outcome::Failure;
use crate::tools::toolbox::Toolbox;

const MAX_TOGETHER: usize = 128 << 20;

pub struct Change<'a> {
    view: &'a View,
    drafts: Vec<Draft>,
    /// For the model, once it is made.
    pub report: Vec<String>,
}

/// One file. `None` where it does not exist.
struct Draft {
    path: PathBuf,
    shown: String,
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
    mode: Option<u32>,
    /// Whether nothing of `before` goes into `after`.
    is_replaced: bool,
}

impl<'a> Change<'a> {
    pub fn of(request: &File, view: &'a View, targets: &[Target]) -> Result<Self, Failure> {
        let mut change = Self { view, drafts: Vec::new(), report: Vec::new() };
        let target = |written: &str| {
            let found = targets.iter().find(|target| target.written == written);
            found.ok_or_else(|| format!("{written} was not judged"))
        };
        match request {
            File::Write(write) => change.write(target(&write.path)?, &write.content)?,
            File::Edit(edit) => {
                let draft = change.draft(target(&edit.path)?)?;
                let note = draft.rewrite(|file| {
                    let unescaped = |it: &Replacement| Replacement {
                        old: file.unescape(&it.old),
                        new: file.unescape(&it.new),
                        all: it.all,
                    };
                    edit::apply_all(&file.text, &Vec::from_iter(edit.edits.iter().map(unescaped)))
                })?;
                let line = format!("edited {}{note}", draft.shown);
                change.report.push(line);
            }
            File::Patch(operations) => {
                for operation in operations {
                    let destination = operation.destination().map(target).transpose()?;
                    change.operate(&operation.action, target(&operation.path)?, destination)?;
                }
            }
            _ => return Err(Failure::error("this tool changes nothing")),
        }
        Ok(change)
    }

    fn write(&mut self, target: &Target, content: &str) -> Result<(), Failure> {
        let draft = self.draft(target)?;
        let verb = if draft.after.is_none() { "created" } else { "replaced" };
        draft.after.get_or_insert_default();
        draft.is_replaced = true;
        let note = draft.rewrite(|file| {
            let text = &file.text;
            let content = file.unescape(content);
            marks::check_added("content", text, &content)?;
            let uses_crlf =
                text.contains('\n') && text.matches("\r\n").count() == text.matches('\n').count();
            Ok(match uses_crlf && !content.contains('\r') {
                true => (content.replace('\n', "\r\n"), ", keeping its CRLF endings".into()),
                false => (content, String::new()),
            })
        })?;
        let lines = counted(content.lines().count(), "line");
        let line = format!("{verb} {} ({lines}){note}", draft.shown);
        self.report.push(line);
        Ok(())
    }

    fn operate(
        &mut self,
        action: &Action,
        target: &Target,
        destination: Option<&Target>,
    ) -> Result<(), Failure> {
        let draft = self.draft(target)?;
        let shown = draft.shown.clone();
        draft.is_replaced |= matches!(action, Action::Delete);
        let line = match action {
            Action::Add(content) => return self.write(target, content),
            Action::Delete => draft.take().map(|_| format!("deleted {shown}"))?,
            Action::Update { hunks, .. } => {
                let mut note = String::new();
                if !hunks.is_empty() {
                    note = draft.rewrite(|file| {
                        let text = &file.text;
                        let hunks: Vec<_> = hunks
                            .iter()
                            .map(|hunk| hunk.map_text(|line| file.unescape(line)))
                            .collect();
                        for hunk in &hunks {
                            marks::check_added("the patch", text, &hunk.old())?;
                        }
                        let patched = patch::apply(text, &hunks).map_err(Failure::error)?;
                        marks::check_added("the patch", text, &patched)?;
                        Ok((patched, String::new()))
                    })?;
                }
                match destination.filter(|destination| destination.path != target.path) {
                    None => format!("edited {shown}{note}"),
                    Some(destination) => {
                        let moved = (Some(draft.take()?), draft.mode);
                        let new = self.draft(destination)?;
                        if new.after.is_some() {
                            let why = "exists; delete it earlier in the patch to replace it";
                            return Err(format!("{} {why}", new.shown).into());
                        }
                        (new.after, new.mode) = moved;
                        format!("moved {shown} to {}{note}", new.shown)
                    }
                }
            }
        };
        self.report.push(line);
        Ok(())
    }

    fn draft(&mut self, target: &Target) -> Result<&mut Draft, Failure> {
        let known = self.drafts.iter().position(|draft| draft.path == target.path);
        if known.is_none() {
            if self.drafts.iter().flat_map(|it| &it.before).map(Vec::len).sum::<usize>()
                > MAX_TOGETHER
            {
                let most = MAX_TOGETHER >> 20;
                return Err(format!("the files are over {most} MB together; patch fewer").into());
            }
            self.drafts.push(Draft::read(self.view, target)?);
        }
        let at = known.unwrap_or(self.drafts.len() - 1);
        Ok(&mut self.drafts[at])
    }

    pub fn diffs(&self) -> Vec<FileDiff> {
        let plain = |bytes: &Option<Vec<u8>>| {
            let text = bytes.as_deref().and_then(Text::decode).map(Text::into_shown);
            text.unwrap_or_default().replace("\r\n", "\n")
        };
        let diff = |draft: &Draft| FileDiff {
            note: if draft.after.is_none() { "deleted".into() } else { String::new() },
            ..FileDiff::between(draft.shown.clone(), &plain(&draft.before), &plain(&draft.after))
        };
        self.drafts.iter().map(diff).collect()
    }

    /// Fails if it would replace or delete a file that has changed since the model read it.
    pub fn check_unseen(
        &self,
        toolbox: &Toolbox,
        context: &Context,
        may_quote: bool,
    ) -> Result<(), Failure> {
        let mut replaced = self.drafts.iter().filter(|draft| draft.is_replaced);
        let objection = replaced.find_map(|draft| {
            toolbox.versions.objection(
                &context.seen,
                self.view,
                &toolbox.undo,
                &draft.path,
                draft.before.as_ref()?,
                may_quote,
            )
        });
        // It quotes the file, and so is screened as output, which a refusal would not be.
        objection.map_or(Ok(()), |why| Err(Failure::Error(why)))
    }

    /// What the model knows once it is made.
    pub fn seen(&self, context: &Context) -> Seen {
        let written = |it: &Draft| {
            seen::written(
                &context.seen,
                self.view,
                &it.path,
                it.before.as_deref(),
                it.after.as_deref(),
            )
        };
        self.drafts.iter().flat_map(written).collect()
    }

    /// Gives the files that now hold something new.
    pub fn make(&self, toolbox: &Toolbox, context: &Context) -> Result<Vec<PathBuf>, Failure> {
        let view = self.view;
        let mut drafts: Vec<&Draft> =
            self.drafts.iter().filter(|it| it.before.is_some() || it.after.is_some()).collect();
        // A moved file is never in neither place.
        drafts.sort_by_key(|draft| draft.after.is_none());
        for draft in drafts.iter().filter(|_| view.overlays.is_none()) {
            if let Err(loss) = toolbox.undo.journal.announce(&draft.path) {
                let refusal = |why| {
                    format!("refused: undo cannot keep {}: {}; {why}", draft.shown, loss.why.text())
                };
                context
                    .request_exit(Exit::loss(&draft.shown, loss.why))
                    .map_err(|why| Failure::Refused(refusal(why)))?;
            }
        }
        let mut links = HardLinks::new(&view.plan);
        for (at, draft) in drafts.iter().enumerate() {
            if let Err(error) = draft.put(view, &mut links, &draft.before, &draft.after) {
                let stuck = drafts[..at]
                    .iter()
                    .filter(|it| it.put(view, &mut links, &it.after, &it.before).is_err());
                let stuck: String =
                    stuck.map(|it| format!("; {} stays changed", it.shown)).collect();
                return Err(format!("cannot write {}: {error}{stuck}", draft.shown).into());
            }
        }
        Ok(drafts.iter().filter(|it| it.after.is_some()).map(|it| it.path.clone()).collect())
    }
}

impl Draft {
    /// One byte more than can be edited, at most.
    fn content(view: &View, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        match open(view, path).and_then(|file| file.take(MAX_EDITED + 1).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(|_| Some(bytes)),
        }
    }

    fn read(view: &View, Target { path, .. }: &Target) -> Result<Self, Failure> {
        let shown = view.workspace.show(path);
        let before = Self::content(view, path).map_err(|error| unreadable(&shown, &error))?;
        if before.as_ref().is_some_and(|bytes| bytes.len() as u64 > MAX_EDITED) {
            let most = MAX_EDITED >> 20;
            return Err(format!("{shown} is over {most} MB; change it with a command").into());
        }
        let mode = match view.open(path) {
            Ok(Node::File(handle)) => Some(handle.metadata.mode() & 0o7777),
            _ => None,
        };
        Ok(Self {
            path: path.clone(),
            shown,
            after: before.clone(),
            before,
            mode,
            is_replaced: false,
        })
    }

    fn take(&mut self) -> Result<Vec<u8>, Failure> {
        self.after
            .take()
            .ok_or_else(|| unreadable(&self.shown, &io::ErrorKind::NotFound.into()).into())
    }

    /// `change` gives the new text, and a remark that is handed on.
    fn rewrite(
        &mut self,
        change: impl FnOnce(&Text) -> Result<(String, String), Failure>,
    ) -> Result<String, Failure> {
        let bytes = self.take()?;
        let shown = &self.shown;
        let before = Text::decode(&bytes)
            .ok_or_else(|| format!("{shown} is a binary file; change it with a command"))?;
        let unchanged = |why: String| Failure::Error(format!("{shown} was not changed: {why}"));
        let (text, mut note) = change(&before).map_err(|failure| match failure {
            Failure::Error(why) => unchanged(before.escape(&why)),
            refused => refused,
        })?;
        let bytes = before.encode(&text).map_err(|why| unchanged(why.to_string()))?;
        // The model may have meant an escape as source code, if it has not read the file.
        if before.gains_raw_bytes(&text) {
            note = format!("{note}\n{ESCAPES_NOTE}");
        }
        self.after = Some(bytes);
        Ok(note)
    }

    /// Fails if the file no longer holds `expected`, since the user may save it at any moment.
    fn put(
        &self,
        view: &View,
        links: &mut HardLinks,
        expected: &Option<Vec<u8>>,
        bytes: &Option<Vec<u8>>,
    ) -> io::Result<()> {
        let (folder, name) = view.make_parent(&self.path)?;
        let old = Handle::open(&folder, name.as_ref()).ok();
        let stamp = old.as_ref().map(|old| Stamp::of(&old.metadata));
        if Self::content(view, &self.path)? != *expected {
            return Err(FsError::Changed.into());
        }
        match bytes {
            Some(bytes) => {
                let is_in_root = view.plan.enforced_at(&self.path).1.writes_through();
                let unshared = old.filter(|old| {
                    !is_in_root || !links.is_shared(&self.path, &old.metadata, &view.plan)
                });
                let new = Content::bytes(bytes).mode(self.mode).edit();
                let new = new.under_all_names_of(unshared.map(|old| old.identity()));
                let new = if stamp.is_none() { new.only_if_absent() } else { new };
                Ok(replace(&folder, name, new, stamp)?)
            }
            None => Ok(unlinkat(&folder, name, UnlinkatFlags::NoRemoveDir)?),
        }
    }
}
