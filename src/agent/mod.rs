//! A conversation: its turns, its history, and the commands that a front end sends it. Each call that the
//! model makes goes to `call`. A front end sends commands and receives events, and nothing else.
//!
//! Start at `session::serving`, which takes the commands. A prompt becomes a `turn`, which runs the
//! `model_loop`; `batch` runs the calls of one answer, and `caller` is their way into `call`. `side_by_side`
//! picks the files that a task's call works on. `context` holds what the model is given, `checks` the proof
//! of its work, `commands` the slash commands, and `log` stores each event.

mod batch;
mod budget;
mod caller;
mod checks;
mod commands;
mod context;
mod extensions;
mod file_finder;
mod hooks;
mod invoking;
mod log;
mod mcp;
mod model_loop;
mod models;
mod output_schema;
mod piped;
mod planning;
mod progress;
mod rehearsing;
mod scrubbing;
mod secrets;
mod session;
mod setup;
mod side_by_side;
mod spending;
mod step;
mod stream;
mod task;
mod turn;
mod undoing;
mod unfinished;

use tokio::sync::{mpsc, oneshot};

pub use budget::Budget;
use commands::conversations;
pub use log::read_events;
pub use models::Models;
pub use output_schema::OutputSchema;
pub use piped::{Piece, Piped};
pub use setup::{Script, Setup};

use crate::problem::Problem;
use crate::protocol::Handle;
use crate::sandbox::Sandbox;
use crate::store::Store;
use crate::tools::Toolbox;
use crate::workspace::Folder;
use crate::workspace::inheritance::Heir;

/// A front end that falls this far behind makes the core wait.
const EVENT_QUEUE: usize = 256;
/// As the main thread has. A review within a call within a task nests deeper than a thread's usual 2 MB
/// allow in a debug build.
const STACK_BYTES: usize = 8 << 20;

pub struct Started {
    pub conversation: String,
    pub handle: Handle,
    /// The models in use when it ended.
    pub left_with: oneshot::Receiver<Models>,
}

/// Starts the core on a thread of its own.
pub fn start(setup: Setup) -> Result<Started, Problem> {
    let data = &setup.workspace.dirs.data;
    let project = &setup.workspace.project.path;
    let open = || if setup.is_dry { Store::peek(data) } else { Store::open(data) };
    let store = open()?;
    let conversation = setup.resume.clone().unwrap_or_else(conversations::new_id);
    let folder = if setup.is_dry {
        Folder::traceless(data)?
    } else {
        Folder::of_conversation(data, &conversation)?
    };
    let scratch = folder.scratch();
    let earlier = log::read_events(&store, &conversation)?;
    let sandbox = Sandbox::start(setup.workspace.clone(), folder, open()?)?;
    if !setup.workspace.capabilities.is_optional {
        sandbox.probe()?;
    }

    let (commands, command_queue) = mpsc::unbounded_channel();
    let (events, event_queue) = mpsc::channel(EVENT_QUEUE);
    let (news, news_queue) = mpsc::unbounded_channel();
    let toolbox = Toolbox::new(sandbox, move |item| drop(news.send(item)));
    let mut log = log::Log::new(store, conversation.clone(), project.clone(), events.clone());
    log.is_dry = setup.is_dry;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Problem::caused("cannot start the runtime", &error))?;
    let (leave, left_with) = oneshot::channel();
    let in_use = setup.workspace.heir.as_ref().and_then(Heir::mark_in_use);
    let core = move || {
        let greeting = setup.greeting.clone();
        let models = runtime.block_on(session::Session::new(setup, log, toolbox, scratch).serve(
            earlier,
            greeting,
            command_queue,
            news_queue,
        ));
        let _ = leave.send(models);
        // A scan is just stopping, and a name lookup cannot be cancelled at all.
        runtime.shutdown_timeout(std::time::Duration::from_secs(2));
        drop(in_use);
        // The front end learns last, once the jobs are stopped and the folders removed.
        drop(events);
    };
    std::thread::Builder::new()
        .name("agent".into())
        .stack_size(STACK_BYTES)
        .spawn(core)
        .map_err(|error| Problem::caused("cannot start a thread", &error))?;
    Ok(Started { conversation, handle: Handle { commands, events: event_queue }, left_with })
}
