//! The one integration-test binary. Every test drives the real `backstay`.

mod backends;
mod commands;
mod config;
mod daily;
mod exits;
mod faults;
mod file_tools;
mod grants;
mod layers;
mod layout;
mod lines;
mod models;
mod network;
mod policy_files;
mod rehearsal;
mod sandbox;
mod screen;
mod secrets;
mod shell_tool;
mod stopping;
mod stored;
mod support;
mod tui;
mod tui_terminal;
mod turns;
mod undo;
