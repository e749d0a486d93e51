//! A call's arguments, read from what the model wrote.

mod file;

use std::path::PathBuf;
use std::str::FromStr;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

pub use file::{File, Find, Read, Replacement};

use crate::config::{Hook, is_mcp_tool};
use crate::policy::command::{Handles, Line};
use crate::policy::names::{MAX_NAMES, MAX_PATH, is_too_deep};
use crate::protocol::{Host, PlanStep};

pub enum Request {
    Shell(Box<Shell>),
    Job(Job),
    File(File),
    Fetch(Fetch),
    Mcp(Mcp),
    /// The user's own command. No model can call it.
    Hook(Box<Shell>),
    Python(Python),
    Skill(Skill),
    /// The agent itself carries out these two, once they have passed the gates.
    Plan(Plan),
    Task(Task),
}

pub struct Mcp {
    /// As the model knows it.
    pub tool: String,
    pub arguments: Map<String, Value>,
}

impl Mcp {
    pub fn written(&self) -> String {
        Value::from(self.arguments.clone()).to_string()
    }
}

pub struct Fetch {
    pub written: String,
    pub url: url::Url,
    pub host: Host,
    pub offset: usize,
}

#[derive(Deserialize)]
struct FetchArguments {
    url: String,
    #[serde(default, deserialize_with = "lenient")]
    offset: Option<usize>,
}

#[derive(Deserialize)]
pub struct Skill {
    pub name: String,
}

#[derive(Deserialize)]
pub struct Task {
    pub prompt: String,
}

#[derive(Deserialize)]
pub struct Plan {
    #[serde(alias = "plan")]
    pub steps: Vec<PlanStep>,
}

const MAX_STEPS: usize = 50;
/// Of a regular expression or a glob.
const MAX_PATTERN: usize = 8 << 10;

#[derive(Deserialize)]
pub struct Python {
    pub code: String,
}

#[derive(Deserialize)]
pub struct Shell {
    pub command: String,
    #[serde(default, deserialize_with = "lenient")]
    pub timeout_s: Option<f64>,
    #[serde(default, deserialize_with = "lenient")]
    pub background: Option<bool>,
    #[serde(default)]
    pub needs: Needs,
    #[serde(skip)]
    pub line: Line,
    #[serde(skip)]
    pub handles: Handles,
    /// It neither gets nor leaves a folder or a variable.
    #[serde(skip)]
    pub is_hook: bool,
}

/// Unknown fields are refused here, since a misspelt need would otherwise go unasked.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Needs {
    pub write: Vec<String>,
    pub hosts: Vec<String>,
    pub sockets: Vec<String>,
    pub devices: Vec<String>,
    pub read: Vec<String>,
    #[serde(deserialize_with = "ports")]
    pub publish: Vec<u16>,
    #[serde(deserialize_with = "lenient")]
    pub outside: Option<bool>,
    pub reason: Option<String>,
}

#[derive(Deserialize)]
pub struct Job {
    pub action: String,
    #[serde(default, deserialize_with = "lenient")]
    pub id: Option<u32>,
    #[serde(alias = "input")]
    pub text: Option<String>,
    #[serde(default, deserialize_with = "lenient")]
    pub wait_s: Option<u64>,
}

/// Small models often quote their numbers and booleans.
fn lenient<'de, D: Deserializer<'de>, T: FromStr>(deserializer: D) -> Result<Option<T>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let wanted = if std::any::type_name::<T>() == "bool" {
        "true or false"
    } else {
        "a positive whole number"
    };
    text.trim().parse().map(Some).map_err(|_| D::Error::custom(format!("{value} is not {wanted}")))
}

/// A list of ports, or a single one; each may be quoted.
fn ports<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u16>, D::Error> {
    let values = match Value::deserialize(deserializer)? {
        Value::Array(values) => values,
        single => vec![single],
    };
    let port = |value: &Value| {
        let port = lenient::<_, u16>(value).ok().flatten().filter(|port| *port > 0);
        port.ok_or_else(|| D::Error::custom(format!("{value} is not a port, such as 5173")))
    };
    values.iter().map(port).collect()
}

/// Some models send every optional field, as null.
fn without_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(without_nulls);
    } else if let Value::Array(items) = value {
        items.iter_mut().for_each(without_nulls);
    }
}

impl Request {
    pub fn parse(tool: &str, arguments: &Value) -> Result<Self, String> {
        fn read<T: DeserializeOwned>(tool: &str, arguments: &Value) -> Result<T, String> {
            if !arguments.is_object() {
                return Err(format!(
                    "the arguments of {tool} are not a JSON object; call it again"
                ));
            }
            let mut arguments = arguments.clone();
            without_nulls(&mut arguments);
            serde_json::from_value(arguments)
                .map_err(|error| format!("bad arguments for {tool}: {error}"))
        }
        let request = match tool {
            "shell" => {
                let shell: Shell = read(tool, arguments)?;
                if shell.command.trim().is_empty() || shell.command.contains('\0') {
                    return Err("bad arguments for shell: command is empty, or holds a NUL".into());
                }
                let handles = Handles::read(&shell.command)?;
                Self::Shell(Box::new(Shell { line: Line::read(&handles.script), handles, ..shell }))
            }
            "run_python" => Self::Python(read(tool, arguments)?),
            "fetch_url" => {
                let FetchArguments { url: written, offset } = read(tool, arguments)?;
                let (url, host) = super::fetch::address(&written)?;
                Self::Fetch(Fetch { written, url, host, offset: offset.unwrap_or(0) })
            }
            "skill" => Self::Skill(read(tool, arguments)?),
            "task" => match read(tool, arguments)? {
                Task { prompt } if prompt.trim().is_empty() => {
                    return Err("bad arguments for task: prompt is empty".into());
                }
                task => Self::Task(task),
            },
            "plan" => match read(tool, arguments)? {
                Plan { steps } if steps.len() > MAX_STEPS => {
                    return Err(format!("a plan has at most {MAX_STEPS} steps"));
                }
                plan => Self::Plan(plan),
            },
            "job" => Self::Job(read(tool, arguments)?),
            "read_file" => Self::File(File::Read(read(tool, arguments)?)),
            "write_file" => Self::File(File::Write(read(tool, arguments)?)),
            "edit_file" => Self::File(File::edit(read(tool, arguments)?)?),
            "apply_patch" => Self::File(File::patch(read(tool, arguments)?)?),
            "search" => Self::File(File::Search(read(tool, arguments)?)),
            "list_files" => Self::File(File::List(read(tool, arguments)?)),
            _ if is_mcp_tool(tool) => {
                // A null can mean something to a server.
                let arguments =
                    arguments.as_object().cloned().map_or_else(|| read(tool, arguments), Ok)?;
                Self::Mcp(Mcp { tool: tool.to_owned(), arguments })
            }
            _ => return Err(format!("there is no tool called {tool}")),
        };
        request.check_sizes().map_err(|why| format!("bad arguments for {tool}: {why}"))?;
        Ok(request)
    }

    fn check_sizes(&self) -> Result<(), String> {
        let paths = match self {
            Self::File(File::Search(find) | File::List(find))
                if find.glob.iter().chain([&find.pattern]).any(|it| it.len() > MAX_PATTERN) =>
            {
                return Err(format!("a pattern is over {} KB", MAX_PATTERN >> 10));
            }
            Self::File(file) => file.paths(),
            Self::Shell(shell) => {
                let Needs { write, sockets, devices, read, .. } = &shell.needs;
                [write, sockets, devices, read].into_iter().flatten().map(String::as_str).collect()
            }
            _ => Vec::new(),
        };
        if paths.into_iter().any(|path| path.len() > MAX_PATH || is_too_deep(path)) {
            return Err(format!(
                "a path is over {MAX_PATH} bytes long or {MAX_NAMES} folders deep"
            ));
        }
        Ok(())
    }

    /// `files` become its `"$@"`.
    pub fn hook(hook: &Hook, files: &[PathBuf]) -> Self {
        let words = files.iter().filter_map(|file| shlex::try_quote(file.to_str()?).ok());
        let script = format!("set -- {}; {}", words.collect::<Vec<_>>().join(" "), hook.command);
        Self::Hook(Box::new(Shell {
            command: hook.command.clone(),
            timeout_s: hook.timeout_s.map(f64::from),
            background: None,
            needs: Needs { outside: Some(hook.outside), ..Needs::default() },
            line: Line::read(&script),
            handles: Handles { script, ..Handles::default() },
            is_hook: true,
        }))
    }

    pub fn tool(&self) -> &str {
        match self {
            Self::Mcp(mcp) => &mcp.tool,
            Self::Hook(_) => "hook",
            Self::Shell(_) => "shell",
            Self::Job(_) => "job",
            Self::File(file) => file.tool(),
            Self::Python(_) => "run_python",
            Self::Fetch(_) => "fetch_url",
            Self::Skill(_) => "skill",
            Self::Plan(_) => "plan",
            Self::Task(_) => "task",
        }
    }

    pub fn title(&self) -> String {
        match self {
            Self::Shell(shell) => shell.command.clone(),
            Self::Python(python) => format!("python\n{}", python.code),
            Self::Fetch(fetch) => format!("fetch {}", fetch.url),
            Self::Skill(skill) => format!("skill {}", skill.name),
            Self::Mcp(mcp) => format!("{} {}", mcp.tool, mcp.written()),
            Self::Hook(shell) => format!("hook: {}", shell.command),
            Self::Plan(_) => "plan".to_owned(),
            Self::Task(task) => format!("task: {}", task.prompt.trim()),
            Self::Job(job) => {
                let details = job.id.iter().map(u32::to_string).chain(job.text.clone());
                ["job".to_owned(), job.action.clone()]
                    .into_iter()
                    .chain(details)
                    .collect::<Vec<_>>()
                    .join(" ")
            }
            Self::File(file) => file.title(),
        }
    }

    pub fn is_read_only(&self) -> bool {
        match self {
            Self::Shell(shell) => shell.line.is_plainly_read_only() && !shell.is_background(),
            // Input can make a job do anything.
            Self::Job(job) => job.action != "input",
            Self::File(file) => !file.writes(),
            Self::Python(_) | Self::Mcp(_) | Self::Hook(_) => false,
            // A task's own calls are each judged.
            Self::Fetch(_) | Self::Skill(_) | Self::Plan(_) | Self::Task(_) => true,
        }
    }

    /// Whether its order among its neighbours cannot matter.
    pub fn runs_alongside(&self) -> bool {
        match self {
            Self::Shell(shell) => {
                self.is_read_only()
                    && shell.needs.is_empty()
                    && !shell.line.programs().contains(&"cd")
            }
            Self::File(_) => self.is_read_only(),
            _ => false,
        }
    }

    pub fn has_no_needs(&self) -> bool {
        !matches!(self, Self::Shell(shell) if !shell.needs.is_empty())
    }

    /// The model's own reason for the exits that it asks for.
    pub fn claim(&self) -> Option<String> {
        match self {
            Self::Shell(shell) => {
                shell.needs.reason.clone().filter(|reason| !reason.trim().is_empty())
            }
            _ => None,
        }
    }
}

impl Shell {
    pub fn is_background(&self) -> bool {
        self.background == Some(true)
    }
}

impl Needs {
    pub fn count(&self) -> usize {
        let lists = [&self.write, &self.hosts, &self.sockets, &self.devices, &self.read];
        lists.iter().map(|list| list.len()).sum::<usize>()
            + self.publish.len()
            + usize::from(self.outside == Some(true))
    }

    pub fn is_empty(&self) -> bool {
        self.count() == 0
    }
}
