//! The files that people bring from Claude Code and Codex, written as those assistants' manuals give them.

mod hooks;
mod instructions;
mod skills;
