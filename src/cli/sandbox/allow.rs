//! `backstay sandbox allow`: the saved rules.

use crate::cli::app::App;
use crate::cli::{input, print};
use crate::config;
use crate::policy::rules::in_words;
use crate::problem::Problem;
use crate::workspace::rules;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Remove a rule
    Remove {
        /// Its number in the list
        number: usize,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
}

pub fn run(app: &App, action: Option<Action>) -> Result<u8, Problem> {
    let (workspace, _) = app.workspace()?;
    let all = &workspace.settings.sandbox.allow;
    let Some(Action::Remove { number, yes }) = action else {
        if all.is_empty() {
            print::out("no rules; `a` in a dialog saves one");
        }
        for (number, rule) in (1..).zip(all) {
            let inactive =
                rules::load(rule, &workspace).err().map(|why| format!("\n   inactive: {why}"));
            print::out(format!(
                "{number}  {}{}",
                in_words(rule, &workspace.dirs),
                inactive.unwrap_or_default()
            ));
        }
        return Ok(0);
    };
    let rule = number.checked_sub(1).and_then(|index| all.get(index)).ok_or_else(|| {
        Problem::usage(format!("there is no rule {number}"))
            .fix("`backstay sandbox allow` lists them")
    })?;
    let words = in_words(rule, &workspace.dirs);
    if !yes {
        print::out(format!("rule {number} allows {words}"));
        let Some(is_wanted) = input::agrees("Remove it?") else {
            print::out("");
            return Err(
                Problem::usage("nothing was changed, since no answer came").fix("add --yes")
            );
        };
        if !is_wanted {
            print::out("nothing was changed");
            return Ok(1);
        }
    }
    config::remove_rule(&workspace.dirs, number - 1, rule)?;
    print::out(format!("removed the rule for {words}"));
    Ok(0)
}
