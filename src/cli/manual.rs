//! `backstay completions` and `backstay man`, both made from the command line's own definition.

use std::io::{self, Write};

use clap::{Arg, Command, ValueEnum};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::problem::Problem;

const OPENING: &str = r".SH SYNOPSIS
\fBbackstay\fR [\fIOPTIONS\fR] [\fIPROMPT\fR]
.br
\fBbackstay\fR [\fIOPTIONS\fR] \fICOMMAND\fR ...
.SH DESCRIPTION
With no command, it opens the assistant in the working folder, and sends \fIPROMPT\fR as the first message.
There, \fB/help\fR lists the keys and slash commands.
";

const CLOSING: [(&str, &str); 3] = [
    (
        "EXIT STATUS",
        "0: done. 1: failed, or the sandbox is unavailable. 2: bad usage, or a config or policy that cannot be loaded or enforced.",
    ),
    (
        "ENVIRONMENT",
        "BACKSTAY_BASE_URL, BACKSTAY_API, BACKSTAY_MODEL, BACKSTAY_API_KEY, BACKSTAY_REVIEWER_MODEL, BACKSTAY_SANDBOX and BACKSTAY_PROFILE beat the config file, and flags beat them. NO_COLOR turns colours off.",
    ),
    (
        "FILES",
        "The config is $XDG_CONFIG_HOME/backstay/config.toml. Conversations and undo are in $XDG_DATA_HOME/backstay.",
    ),
];

#[derive(Clone, Copy, ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

pub fn completions(shell: Shell, whole: &Command) -> Result<(), Problem> {
    let shell = match shell {
        Shell::Bash => clap_complete::Shell::Bash,
        Shell::Zsh => clap_complete::Shell::Zsh,
        Shell::Fish => clap_complete::Shell::Fish,
    };
    // The generator panics when a write fails, so it does not get the real output.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public(whole), "backstay", &mut script);
    // Fish's script gives up on a line that ends in an option with no value yet, as `--mode ` does.
    let script = String::from_utf8_lossy(&script)
        .replace("2>/dev/null\n    or return\n", "2>/dev/null\n    or return 0\n");
    print(script.as_bytes())
}

pub fn man(whole: &Command) -> Result<(), Problem> {
    print(&page(whole).map_err(|error| Problem::caused("cannot make the man page", &error))?)
}

fn public(whole: &Command) -> Command {
    without_first_message(whole).version(env!("CARGO_PKG_VERSION"))
}

/// Leaves out the first message, since zsh would take any subcommand for it. clap cannot remove an
/// argument, so the command is built anew.
fn without_first_message(command: &Command) -> Command {
    let is_kept = |argument: &&Arg| !(argument.is_positional() && command.has_subcommands());
    let groups = command.get_groups().filter(|_| !command.has_subcommands());
    Command::new(&*command.get_name().to_owned().leak())
        .about(command.get_about().cloned().unwrap_or_default())
        .args(command.get_arguments().filter(is_kept).cloned())
        .groups(groups.cloned())
        .subcommands(command.get_subcommands().map(without_first_message))
}

/// One page for every command, where the generator would refer to a page for each.
fn page(whole: &Command) -> io::Result<Vec<u8>> {
    let man = Man::new(public(whole));
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    page.extend(OPENING.as_bytes());
    man.render_options_section(&mut page)?;
    page.extend(b".SH COMMANDS\n");
    for command in public(whole).get_subcommands() {
        add_command(command, "backstay", &mut page)?;
    }
    for (title, text) in CLOSING {
        Roff::new().control("SH", [title]).text([roman(text)]).to_writer(&mut page)?;
    }
    Ok(page)
}

fn add_command(command: &Command, parent: &str, page: &mut Vec<u8>) -> io::Result<()> {
    let name = format!("{parent} {}", command.get_name());
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    Roff::new().control("SS", [name.as_str()]).text([roman(about)]).to_writer(page)?;
    let mut options = Vec::new();
    Man::new(command.clone().disable_help_flag(true)).render_options_section(&mut options)?;
    let lines = options.split_inclusive(|byte| *byte == b'\n');
    page.extend(lines.filter(|line| !line.starts_with(b".SH")).flatten());
    command.get_subcommands().try_for_each(|inner| add_command(inner, &name, page))
}

/// A reader that has gone, such as `head`, is no failure.
fn print(bytes: &[u8]) -> Result<(), Problem> {
    match io::stdout().write_all(bytes) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Problem::caused("cannot write the output", &error))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {

    #[test]
    fn every_public_argument_has_help() {
        let mut left = vec![<crate::cli::Cli as clap::CommandFactory>::command()];
        while let Some(command) = left.pop() {
            for argument in command.get_arguments().filter(|it| !it.is_hide_set()) {
                assert!(
                    argument.get_help().is_some(),
                    "{} {}",
                    command.get_name(),
                    argument.get_id()
                );
            }
            left.extend(command.get_subcommands().filter(|it| !it.is_hide_set()).cloned());
        }
    }
}
