//! The exits that a line's `$SECRET:NAME` handles are, and which of them the config allows with no question.
//!
//! A line that `[[secrets.use]]` covers runs without what earlier calls exported, and may set no
//! variable but one that holds a handle. Otherwise an earlier call could steer the allowed program.

use super::machine::{Machine, Places};
use super::programs::Finder;
use crate::config::NetworkMode;
use crate::planner::Scope;
use crate::policy::command::Form;
use crate::policy::effects::Effects;
use crate::policy::exit::{Exit, SecretUse};
use crate::protocol::Host;
use crate::secrets::stored::{self, HANDLE, Secrets};
use crate::sync::lock;
use crate::tools::shell::request::Shell;
use crate::tools::shell::secrets::value_of;
use crate::tools::shell::state::ShellState;
use crate::tools::{Context, Failure, Toolbox};
use crate::workspace::capabilities::JobSees;

/// An exit for each secret that the call uses.
pub fn exits(
    toolbox: &Toolbox,
    shell: &Shell,
    is_outside: bool,
    context: &Context,
) -> Result<Vec<Exit>, Failure> {
    if shell.handles.names.is_empty() {
        return Ok(Vec::new());
    }
    let settings = &context.workspace.settings.secrets;
    let known = stored::loaded();
    if !settings.enabled {
        return Err(format!("not run: secret handles are switched off, so {HANDLE}NAME stands for nothing; go on without it").into());
    }
    let mut exits = Vec::new();
    for name in &shell.handles.names {
        let secret = known.get(name).ok_or_else(|| unknown(name, &known))?;
        value_of(name, &known)?;
        let host = |text: &String| {
            Host::parse(text, 443)
                .ok_or_else(|| format!("not run: {name} is bound to {text}, which is not a host"))
        };
        let hosts = secret.hosts(settings).iter().map(host).collect::<Result<Vec<_>, _>>()?;
        let (allowance, reason) = match allowance(toolbox, shell, context, name, !hosts.is_empty())?
        {
            Allowance::Given(words) => (Some(words), None),
            Allowance::Withheld(why) => (None, why),
        };
        let barred = obstacle(toolbox, shell, context, !hosts.is_empty(), is_outside);
        let exit = Exit::to_use(SecretUse { name: name.clone(), hosts, allowance });
        exits.push(Exit { barred: barred.map(Into::into), reason: reason.map(Into::into), ..exit });
    }
    Ok(exits)
}

fn unknown(name: &str, known: &Secrets) -> String {
    let names: Vec<&str> = known.list.iter().map(|secret| secret.name()).collect();
    let others = match names.as_slice() {
        [] => "none is stored".to_owned(),
        names => format!("the names are {}", names.join(", ")),
    };
    format!(
        "not run: there is no secret called {name}; {others}. The user can add one with `backstay secret set {name}`"
    )
}

/// Why nobody can allow the use.
fn obstacle(
    toolbox: &Toolbox,
    shell: &Shell,
    context: &Context,
    is_bound: bool,
    is_outside: bool,
) -> Option<&'static str> {
    let settings = &context.workspace.settings;
    let capabilities = &context.workspace.capabilities;
    let revealing = if is_bound { JobSees::Variables } else { JobSees::Processes };
    let shares_processes = capabilities.confines && capabilities.job_sees >= revealing;
    [
        (shell.is_job(), "a job or a terminal outlives its call, and so gets no secret"),
        (
            is_bound && (is_outside || !capabilities.confines),
            "only the sandbox's proxy can put a bound secret in, and this command would not go through it",
        ),
        (is_bound && settings.network.mode == NetworkMode::None, "network.mode is none"),
        (
            shares_processes && toolbox.jobs.running() > 0,
            "on this back end a job can look at a call's processes; stop the jobs first",
        ),
    ]
    .into_iter()
    .find_map(|(applies, why)| applies.then_some(why))
}

enum Allowance {
    /// What the config allows, in words.
    Given(String),
    /// With the reason, if the config names the command.
    Withheld(Option<&'static str>),
}

fn allowance(
    toolbox: &Toolbox,
    shell: &Shell,
    context: &Context,
    name: &str,
    is_bound: bool,
) -> Result<Allowance, Failure> {
    let workspace = &*context.workspace;
    let line = &shell.line;
    if workspace.tainted {
        return Ok(Allowance::Withheld(None));
    }
    let entries = || workspace.settings.secrets.of(name);
    if is_bound && entries().any(|entry| entry.any_command) {
        return Ok(Allowance::Given("any command".into()));
    }
    let is_run = |allowed: &&String| {
        line.commands.iter().any(|command| {
            let mut words = command.words.iter();
            allowed.split_whitespace().all(|wanted| {
                words.next().is_some_and(|word| word.form == Form::Plain && word.text == wanted)
            })
        })
    };
    let Some(allowed) = entries().flat_map(|entry| &entry.commands).find(is_run) else {
        return Ok(Allowance::Withheld(None));
    };
    let effects = Effects::of(line);
    if !shell.handles.is_lone
        || !line.is_single()
        || line.commands.len() > 1
        || effects.hides_code
        || effects.moves_path
    {
        return Ok(Allowance::Withheld(Some(
            "the config allows that command only alone: with no other command, redirection, expansion or variable",
        )));
    }
    // It will run without the variables that earlier calls set.
    let places = Places::of(workspace);
    let state = ShellState::default();
    let view = toolbox.view(Scope::default())?;
    let folder = lock(&toolbox.shell).folder(workspace);
    let machine = Machine { view: &view, places: &places, shell: &state, folder: &folder };
    let search_path = workspace.variables.get("PATH").unwrap_or_default();
    let finder = Finder {
        workspace,
        places: &places,
        folder: &folder,
        search_path,
        machine: Some(&machine),
    };
    Ok(match finder.doubt(&effects, &finder.all(&effects)) {
        None => Allowance::Given(allowed.clone()),
        doubt => Allowance::Withheld(doubt),
    })
}
