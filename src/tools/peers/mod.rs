//! Our calls as Claude Code and Codex name them, so that the hooks and rules which people wrote for
//! those assistants apply here. `calls` translates a call, `patterns` reads `Bash(git push *)`, and
//! `limits` holds calls to such patterns.

pub mod calls;
pub mod limits;
pub mod patterns;
