//! A `shell` call that was allowed to run with no sandbox.

use std::time::Duration;

use super::output::Capture;
use super::process::{bash, outcome, streams};
use super::request::Shell;
use super::secrets::Given;
use super::terminal::Terminal;
use super::{Context, Failure, Outcome, Toolbox};
use crate::policy::exit::ExitKind;
use crate::sandbox::{Invocation, Scope};

/// It gets none of the shell's state, which a contained command may have shaped.
pub fn run(
    toolbox: &Toolbox,
    request: &Shell,
    context: &Context,
    limit: Duration,
) -> Result<Outcome, Failure> {
    let site = &context.site;
    let scratch = toolbox.sandbox.view(Scope::default())?.scratch;
    let mut environment = site.variables.outside();
    if !context.is_users_choice {
        environment = environment.without_secrets(&site.settings.sandbox);
    }
    environment.set_unattended();
    environment.set("SCRATCH", &scratch);
    site.aliases().into_iter().for_each(|(name, root)| environment.set(&name, root));
    environment.0.extend(Given::to(context)?.variables.0);
    let script = &request.handles.script;
    let (reader, streams) = streams(None)?;
    // A window must outlive its call, and a terminal's end would hang it up.
    let opens_window =
        context.granted.iter().any(|exit| matches!(exit.kind, ExitKind::Desktop | ExitKind::Bus));
    let mut terminal = context
        .prompts
        .clone()
        .filter(|_| !opens_window)
        .and_then(|prompts| Terminal::open(prompts).ok());
    let attached = terminal.as_ref().and_then(|terminal| terminal.attach(script).ok());
    let arguments = bash(&[&super::shell_script::outside(attached.as_ref().unwrap_or(script))])?;
    let invocation = Invocation { arguments, folder: site.folder.clone(), streams };
    let process = toolbox.sandbox.launch_outside(invocation, environment)?.killed_by(&context.kill);
    let mut capture = Capture::new(&scratch, &*context.live);
    let finished = process.wait(Some(reader), Some(limit), &context.stop, &mut |bytes| {
        terminal.iter_mut().for_each(Terminal::look);
        capture.push(bytes)
    });
    Ok(outcome(capture.text(), Vec::new(), finished, site))
}
