//! Adds a server to the config file or takes one out, and leaves the rest as the user wrote it.

use toml_edit::{DocumentMut, Item, Table, Value};

use super::server::McpServer;
use crate::config::dirs::Dirs;
use crate::config::{edit, parse};
use crate::problem::Problem;

pub fn add(dirs: &Dirs, name: &str, server: &McpServer) -> Result<(), Problem> {
    server.check(name).map_err(|flaw| flaw.in_source(name))?;
    let written = toml_edit::ser::to_document(server)
        .map_err(|error| Problem::caused("cannot write the server as TOML", &error))?;
    let is_set = |value: &Value| match value {
        Value::Array(items) => !items.is_empty(),
        Value::InlineTable(fields) => !fields.is_empty(),
        other => other.as_bool() != Some(false),
    };
    change(dirs, |document| {
        if document.get("mcp").and_then(|mcp| mcp.get("servers")?.get(name)).is_some() {
            return Err(Problem::usage(format!("your config already has a server {name}"))
                .fix("choose another name, or first take it out with `backstay mcp remove`"));
        }
        // The example config has `servers = {}`, which is no place for sections.
        if let Some(mcp) = document.get_mut("mcp").and_then(Item::as_table_mut)
            && mcp.get("servers").and_then(Item::as_inline_table).is_some_and(|it| it.is_empty())
        {
            let comments = mcp.key("servers").map(|key| key.leaf_decor().clone());
            let mut first = Table::new();
            *first.decor_mut() = comments.unwrap_or_default();
            first.decor_mut().set_suffix("");
            let mut servers = Table::new();
            servers.set_implicit(true);
            servers.insert(name, Item::Table(first));
            mcp.remove("servers");
            mcp.insert("servers", Item::Table(servers));
        }
        for (key, item) in written.iter() {
            if let Some(value) = item.as_value().filter(|value| is_set(value)) {
                edit::put(
                    document.as_table_mut(),
                    &["mcp", "servers", name, key],
                    Some(value.clone()),
                );
            }
        }
        Ok(())
    })
}

/// Tells whether the file had it.
pub fn remove(dirs: &Dirs, name: &str) -> Result<bool, Problem> {
    let mut was_there = false;
    change(dirs, |document| {
        let mcp = document.get_mut("mcp").and_then(Item::as_table_like_mut);
        let servers = mcp.and_then(|mcp| mcp.get_mut("servers")?.as_table_like_mut());
        let Some(servers) = servers else { return Ok(()) };
        let above_key = servers.key(name).map(|key| key.leaf_decor().clone());
        let Some(removed) = servers.remove(name) else { return Ok(()) };
        was_there = true;
        let section = removed.as_table();
        let decor = section.map(|section| section.decor().clone()).or(above_key);
        let above = decor.as_ref().and_then(|decor| decor.prefix()?.as_str());
        if let Some(comments) = above.filter(|above| above.contains('#')) {
            keep_comments(document, comments, section.and_then(Table::position));
        }
        Ok(())
    })?;
    Ok(was_there)
}

/// The comments above a section go with it in TOML's tree, though they may be about the whole file.
/// They move to the section that follows, or else to the end.
fn keep_comments(document: &mut DocumentMut, comments: &str, position: Option<isize>) {
    let mut sections = Vec::new();
    decors(document.as_table_mut(), &mut |at, _| sections.push(at));
    let next = sections.into_iter().filter(|at| position.is_some_and(|own| *at > own)).min();
    match next {
        Some(next) => decors(document.as_table_mut(), &mut |at, decor| {
            if at == next {
                let own = decor.prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default();
                decor.set_prefix(format!("{comments}{own}"));
            }
        }),
        None => {
            let own = document.trailing().as_str().unwrap_or_default();
            document.set_trailing(format!("{comments}{own}"));
        }
    }
}

/// Visits what stands around each section's header, with the section's place in the file.
fn decors(table: &mut Table, visit: &mut dyn FnMut(isize, &mut toml_edit::Decor)) {
    if let Some(at) = table.position().filter(|_| !table.is_implicit()) {
        visit(at, table.decor_mut());
    }
    for (_, item) in table.iter_mut() {
        match item {
            Item::Table(inner) => decors(inner, visit),
            Item::ArrayOfTables(all) => all.iter_mut().for_each(|inner| decors(inner, visit)),
            _ => {}
        }
    }
}

fn change(
    dirs: &Dirs,
    edit: impl FnOnce(&mut DocumentMut) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let in_file = |fault: parse::Fault| fault.in_file(&dirs.show(&dirs.config_file()));
    edit::update(dirs, |old| {
        let mut done = Ok(());
        let new = edit::reworked(old, |document| done = edit(document)).map_err(in_file)?;
        done?;
        // A fault that the file had before must not keep its server from being removed.
        if parse::parse(old).is_ok() {
            parse::parse(&new).map_err(in_file)?;
        }
        Ok(new)
    })
}
