//! `backstay mcp add` and `remove`. `add` takes the lines that servers' own pages give for other assistants.

use crate::cli::print;
use crate::config::mcp::editing;
use crate::config::{Dirs, McpServer};
use crate::problem::Problem;

#[derive(clap::Args)]
pub struct Args {
    /// A name for it; its tools become mcp__NAME__TOOL
    name: String,
    /// Its address, or after -- its command
    #[arg(value_name = "URL|COMMAND", required_unless_present = "url", conflicts_with = "url")]
    target: Vec<String>,
    /// Its address
    #[arg(long)]
    url: Option<String>,
    /// stdio or http; an address means http
    #[arg(short, long, value_name = "KIND")]
    transport: Option<String>,
    /// A variable for its command; write '${NAME}' to pass one of yours, and keep its value out of the config
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for its address
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// A host that its command can reach
    #[arg(long, value_name = "HOST:PORT")]
    host: Vec<String>,
    /// A folder that its command can write
    #[arg(long, value_name = "FOLDER")]
    write: Vec<String>,
}

pub fn add(dirs: &Dirs, args: Args) -> Result<(), Problem> {
    let pairs = |written: &[String], mark: char, form: &str| {
        let pair = |text: &String| {
            text.split_once(mark)
                .map(|(name, value)| (name.trim().to_owned(), value.trim_start().to_owned()))
        };
        // What was written is not repeated, since it may be a token.
        written
            .iter()
            .map(pair)
            .collect::<Option<_>>()
            .ok_or_else(|| Problem::usage(format!("write it like {form}")))
    };
    let mut words = args.target;
    let is_address =
        matches!(&words[..], [only] if only.starts_with("http://") || only.starts_with("https://"));
    let url = if is_address { words.pop() } else { args.url };
    let mut words = words.into_iter();
    let server = McpServer {
        kind: args.transport,
        command: words.next(),
        args: words.collect(),
        env: pairs(&args.env, '=', "--env NAME=VALUE")?,
        url,
        headers: pairs(&args.header, ':', "--header 'NAME: VALUE'")?,
        hosts: args.host,
        write: args.write,
        ..McpServer::default()
    };
    editing::add(dirs, &args.name, &server)?;
    print::out(format!(
        "added {} to {}; `backstay mcp check` starts it",
        args.name,
        dirs.show(&dirs.config_file())
    ));
    Ok(())
}

pub fn remove(dirs: &Dirs, name: &str) -> Result<(), Problem> {
    if !editing::remove(dirs, name)? {
        return Err(Problem::failed(format!("your config has no server {name}")).fix(
            "`backstay mcp list` shows the servers; for a project's, use `backstay mcp untrust`",
        ));
    }
    print::out(format!("removed {name} from {}", dirs.show(&dirs.config_file())));
    Ok(())
}
