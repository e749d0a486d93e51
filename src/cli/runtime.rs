//! The async runtime of a subcommand, and the signals that end it.

use tokio::signal::unix::{SignalKind, signal};

use crate::problem::Problem;

pub fn block_on<T>(work: impl Future<Output = Result<T, Problem>>) -> Result<T, Problem> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Problem::caused("cannot start the runtime", &error))?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

/// Takes over the signals that end a program, and gives the number of the first that comes.
pub fn termination() -> Result<impl Future<Output = i32>, Problem> {
    let listen = |number| {
        signal(SignalKind::from_raw(number))
            .map_err(|error| Problem::caused("cannot listen for signals", &error))
    };
    let mut interrupt = listen(libc::SIGINT)?;
    let mut terminate = listen(libc::SIGTERM)?;
    let mut hang_up = listen(libc::SIGHUP)?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => libc::SIGINT,
            _ = terminate.recv() => libc::SIGTERM,
            _ = hang_up.recv() => libc::SIGHUP,
        }
    })
}
