//! What the model is given: the system prompt, the history and its compaction, and what files have to say to it.

pub mod attachments;
pub mod bearings;
pub mod compaction;
pub mod guidance;
pub mod history;
pub mod job_news;
pub mod mcp_tools;
pub mod mentions;
pub mod piped_input;
pub mod prompt;
pub mod side_results;
pub mod window;
