//! A server's locations and symbols, as lines for the model.

use std::path::PathBuf;

use serde_json::Value;

use super::wire::path_of;
use crate::text::{clipped, counted};
use crate::tools::gates::Readable;

const MAX_WIDTH: usize = 300;
/// With more definitions than this, each gets only its first line.
const MAX_BLOCKS: usize = 3;
const MAX_BLOCK_LINES: usize = 100;
/// The protocol's kinds of symbol, from 1.
const KINDS: &str = "file module namespace package class method property field constructor enum interface function \
    variable constant string number boolean array object key null member struct event operator parameter";

/// `path:line:text` for each location that the model may read. The block that starts there saves it a read.
pub fn quoted(locations: &Value, readable: &Readable, with_blocks: bool) -> Vec<String> {
    let workspace = &readable.view.workspace;
    let all = locations.as_array().map_or(std::slice::from_ref(locations), Vec::as_slice);
    let place = |it: &Value| {
        let line = usize::try_from(it["range"]["start"]["line"].as_u64()?).ok()?;
        Some((workspace.on_host(&path_of(&it["uri"])?), line))
    };
    let mut places: Vec<(PathBuf, usize)> = all.iter().filter_map(place).collect();
    places.sort();
    places.dedup();
    let mut shown = Vec::new();
    for in_file in places.chunk_by(|a, b| a.0 == b.0) {
        let Some(text) = readable.text(&in_file[0].0) else { continue };
        let lines: Vec<&str> = text.lines().collect();
        for (path, number) in in_file {
            let rest = lines.get(*number..).unwrap_or_default();
            let text = match with_blocks && places.len() <= MAX_BLOCKS {
                true => block(rest),
                false => clipped(rest.first().map_or("", |line| line.trim()), MAX_WIDTH),
            };
            shown.push(format!("{}:{}:{text}", workspace.show(path), number.saturating_add(1)));
        }
    }
    shown
}

/// The first line, and those that are indented under it or close its brackets.
fn block(lines: &[&str]) -> String {
    let depth = |line: &str| line.len() - line.trim_start().len();
    let own = lines.first().map_or(0, |line| depth(line));
    let belongs = |line: &&&str| {
        let text = line.trim();
        let goes_on = text.starts_with([')', ']', '}', '{']) || text == "where";
        text.is_empty() || depth(line) > own || (depth(line) == own && goes_on)
    };
    let count = 1 + lines.iter().skip(1).take_while(belongs).count();
    let shown = lines.iter().take(count.min(MAX_BLOCK_LINES)).map(|it| clipped(it, MAX_WIDTH));
    let more = count.saturating_sub(MAX_BLOCK_LINES);
    let more = (more > 0).then(|| format!("[{}]", counted(more, "more line")));
    Vec::from_iter(shown.chain(more)).join("\n").trim_end().to_owned()
}

/// A line for each symbol, in the file's order. A function's own variables are left out.
pub fn outline(symbols: &Value, depth: usize) -> Vec<String> {
    let line_of = |it: &Value| {
        it.get("selectionRange").unwrap_or(&it["location"]["range"])["start"]["line"]
            .as_u64()
            .unwrap_or(0)
    };
    let mut symbols: Vec<&Value> = symbols.as_array().into_iter().flatten().collect();
    symbols.sort_by_key(|it| line_of(it));
    let mut lines = Vec::new();
    for symbol in symbols {
        let number =
            symbol["kind"].as_u64().and_then(|it| usize::try_from(it).ok()?.checked_sub(1));
        let kind = number.and_then(|at| KINDS.split(' ').nth(at)).unwrap_or("symbol");
        let name = clipped(symbol["name"].as_str().unwrap_or_default(), 200);
        lines.push(format!(
            "{}\t{}{kind} {name}",
            line_of(symbol).saturating_add(1),
            "  ".repeat(depth)
        ));
        if !["function", "method", "constructor"].contains(&kind) {
            lines.extend(outline(&symbol["children"], depth + 1));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_block_has_a_long_signature_and_ends_before_the_next_one() {
        let lines = ["def a(", "    b,", ") -> int:", "", "    return b", "", "def c():"];
        assert_eq!(super::block(&lines), lines[..5].join("\n"));
    }
}
