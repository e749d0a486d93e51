//! `backstay sandbox run`: one command, no model, in the same sandbox as a call.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::cli::app::App;
use crate::cli::{print, rehearsal, termination};
use crate::policy::command::Line;
use crate::problem::Problem;
use crate::protocol::Mode;
use crate::sandbox::journal::Witness;
use crate::sandbox::policy_file::{Learner, Proof};
use crate::sandbox::{
    Cut, Finished, Folder, Invocation, Launch, Role, Sandbox, Scope, Site, backend, blocks, guard,
    real_folder, report,
};
use crate::store::Store;
use crate::tools::{Oversight, named_paths, refuse_loss, refuse_unsaved};
use crate::undo::NewTurn;

/// As timeout(1) has it.
const TIMED_OUT: u8 = 124;

#[derive(clap::Args)]
pub struct Args {
    /// Run it in this folder, which is then its project
    #[arg(long, value_name = "DIR")]
    workdir: Option<PathBuf>,
    #[command(flatten)]
    rehearsal: rehearsal::Flags,
    /// With --dry-run, print JSON, and send the command's own output to stderr
    #[arg(long, requires = "dry_run")]
    json: bool,
    /// Write the policy that the command's writes and hosts would need
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    learn: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub async fn run(app: &App, args: Args) -> Result<u8, Problem> {
    args.rehearsal.check()?;
    let (mut site, peeked) = app.site_at(&real_folder(&app.path(args.workdir)?)?)?;
    // In a folder of a registered project, that project is where `undo` will look.
    let mut turn = NewTurn::new(&site, None, String::new());
    site.adopt_folder()?;
    app.apply_policy(&mut site, Proof::Launch)?;
    let learner = args.learn.map(|file| Learner::new(&app.path(Some(file))?)).transpose()?;
    super::make_ready(&site)?;
    let signalled = termination()?;
    let (data, is_dry) = (&app.dirs.data, args.rehearsal.dry_run);
    let (store, folder) = match is_dry {
        true => (peeked, Folder::traceless(data)?),
        false => (Store::open(data)?, Folder::passing(data)?),
    };
    let sandbox = Sandbox::start(site.clone(), folder, store)?;

    let words: Vec<String> =
        args.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    // An argument may itself be a shell line, as after `bash -c`.
    let inner =
        words.iter().filter(|word| word.contains(' ')).flat_map(|word| Line::read(word).words);
    let all: Vec<String> = words.iter().cloned().chain(inner).collect();
    let named = named_paths(all.iter().map(String::as_str), &site.folder, &site);
    let scope = Scope {
        read_only: site.settings.permissions.mode == Mode::Plan,
        named,
        opened: site.paths_named(all.iter().map(String::as_str)),
        grants: Vec::new(),
    };
    let (output, errors) = (io::stdout(), io::stderr());
    let output = if args.json { errors.as_fd() } else { output.as_fd() };
    let streams =
        [io::stdin().as_fd(), output, errors.as_fd()].map(|stream| stream.try_clone_to_owned());
    let [Ok(input), Ok(output), Ok(errors)] = streams else {
        return Err(Problem::failed("cannot pass on the standard streams")
            .fix("redirect them from and to /dev/null, and do not close them"));
    };
    let invocation = Invocation {
        arguments: args.command,
        folder: site.folder.clone(),
        streams: [input, output, errors],
    };
    let attended = io::stdin().is_terminal();
    let (stop, title) = (
        CancellationToken::new(),
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default(),
    );
    let stopping = stop.clone();
    let mut waiting = tokio::task::spawn_blocking(move || {
        if is_dry {
            let (finished, report) =
                super::rehearse::run(&sandbox, scope, invocation, &title, attended, &stopping)?;
            return Ok((finished, Some(report)));
        }
        turn.title = title;
        as_turn(&sandbox, &site, scope, invocation, (turn, learner), attended, &stopping)
            .map(|finished| (finished, None))
    });
    let (finished, signal) = tokio::select! {
        finished = &mut waiting => (finished, None),
        signal = signalled => {
            stop.cancel();
            (waiting.await, Some(signal))
        }
    };
    let (finished, report) =
        finished.map_err(|error| Problem::caused("the wait for the command failed", &error))??;
    let status = match (signal, finished.cut) {
        (Some(signal), _) => 128 + signal as u8,
        (None, Some(Cut::Time(_))) => TIMED_OUT,
        (None, Some(_)) => (finished.status as u8).max(1),
        (None, None) => finished.status as u8,
    };
    let Some(report) = report else { return Ok(status) };
    if args.json {
        let mut object = report.json();
        object["status"] = status.into();
        print::json(&object);
    } else {
        print::notes(report.result.warnings());
        report.print();
    }
    Ok(args.rehearsal.status(&report, status))
}

/// Runs the command as a turn of its own, and says on stderr what the user must know.
fn as_turn(
    sandbox: &Sandbox,
    site: &Site,
    scope: Scope,
    invocation: Invocation,
    (turn, learner): (NewTurn, Option<Learner>),
    attended: bool,
    stop: &CancellationToken,
) -> Result<Finished, Problem> {
    sandbox.open()?;
    let recovered = guard::recover(sandbox, site)?;
    print::notes(recovered.quarantined.first().map(|_| guard::Recovered::NOTICE.to_owned()));
    print::notes(recovered.quarantined.iter().map(|item| item.describe(site)));
    recovered.close();
    // It comes up while the snapshot is taken.
    sandbox.start_spare(scope.clone(), Role::Alone, None);
    let oversight = Oversight::default();
    let line = turn.title.clone();
    oversight.undo.waits.attend(stop.clone(), |text| print::notes([text]));
    oversight.undo.announce_turn(turn);
    if let Err(refusal) = refuse_loss(&line, sandbox, site, &oversight.undo, &scope, stop) {
        oversight.finish_turn(sandbox, site, false);
        return Err(refusal);
    }
    let ran = oversight.around(sandbox, scope.clone(), &[], &|| false, stop, || {
        // A failed snapshot is said before the command can make use of it.
        print::notes(oversight.undo.notices());
        refuse_unsaved(sandbox, &oversight.undo)?;
        let (process, view) =
            sandbox.launch(Launch::new(scope, invocation, Role::Alone).adjusting(move |plan| {
                if !attended {
                    plan.environment.set_unattended();
                }
            }))?;
        // Somebody at the terminal can end it themselves.
        let limit =
            (!attended).then(|| Duration::from_secs(site.settings.sandbox.limits.timeout_s));
        let journal: Arc<dyn Witness> = oversight.undo.journal.clone();
        let witness = learner.iter().fold(journal, |journal, learner| learner.beside(journal));
        let process = process.recorded(witness, None, view.site.clone());
        let finished = process.wait(None, limit, stop, &mut |_| {});
        print::notes(finished.notes.clone());
        print::notes(finished.traffic.troubles.iter().map(ToString::to_string));
        // A program that succeeds has done without what it could not write, and its streams are passed on as they are.
        let is_refused = finished.status != 0 || !finished.seen.refused.is_empty();
        let blocks = blocks::find(&view, &finished, &line, "").into_iter();
        print::notes(blocks.filter_map(|block| {
            // What is said of a read is a whole sentence.
            match block.is_remark || block.brief.starts_with("read ") {
                true => Some(block.what),
                false => is_refused.then(|| format!("blocked {}", block.what)),
            }
        }));
        print::notes(report::closed_in_scripts(&view, &finished, &line));
        if is_refused {
            print::notes(
                report::full_folders(&view)
                    .into_iter()
                    .chain(backend::choose(&site.settings).ownership_warning(site)),
            );
        }
        print::notes(
            finished
                .cut
                .iter()
                .filter(|cut| **cut != Cut::Stopped)
                .map(|cut| report::cut(cut, site)),
        );
        Ok::<_, Problem>((finished, view))
    });
    let (_, tally) = oversight.finish_turn(sandbox, site, false);
    oversight.undo.collect();
    print::notes([sandbox.notices(), oversight.undo.notices()].concat());
    print::notes(tally.remarks().into_iter().filter(|(_, warns)| *warns).map(|(remark, _)| remark));
    let (finished, aftermath) = ran?;
    print::notes(aftermath.quarantined.iter().map(|item| item.describe(site)));
    let Some((finished, view)) = finished.transpose()? else { return Ok(Finished::default()) };
    if let Some(learner) = learner {
        print::notes(learner.finish(&view, &finished)?);
    }
    Ok(finished)
}
