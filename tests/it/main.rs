//! The one integration-test binary. Every test drives the real `backstay`.
#![allow(dead_code)]

mod config;
mod models;
mod support;
mod tui;
mod tui_terminal;
