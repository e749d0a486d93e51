//! Which keys reach which action: the table's, with the user's changes.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::layouts;
use super::table::{Action, Binding, bindings};
use crate::problem::Problem;
use crate::tui::fuzzy::suggest;

const MODIFIERS: [(&str, KeyModifiers); 3] = [
    ("ctrl-", KeyModifiers::CONTROL),
    ("alt-", KeyModifiers::ALT),
    ("shift-", KeyModifiers::SHIFT),
];
const NAMED: [(&str, KeyCode); 15] = [
    ("enter", KeyCode::Enter),
    ("esc", KeyCode::Esc),
    ("tab", KeyCode::Tab),
    ("space", KeyCode::Char(' ')),
    ("backspace", KeyCode::Backspace),
    ("delete", KeyCode::Delete),
    ("insert", KeyCode::Insert),
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
    ("pgup", KeyCode::PageUp),
    ("pgdn", KeyCode::PageDown),
];
/// Most terminals send the first key of each pair as the second.
const TWINS: [(&str, &str); 3] = [("ctrl-i", "tab"), ("ctrl-m", "enter"), ("ctrl-[", "esc")];
/// Without these, a turn could not be started or stopped.
const NEEDED: [Action; 3] = [Action::Send, Action::Interrupt, Action::Cancel];

/// These lose their usual key to an action that the user has given it, and that is no conflict.
const YIELDING: [Action; 3] = [Action::Background, Action::Share, Action::PasteImage];

thread_local! {
    /// Only the front end's thread reads keys.
    static KEYS: RefCell<Vec<(String, Action)>> = RefCell::new(bindings().flat_map(usual).collect());
}

fn usual(binding: &Binding) -> Vec<(String, Action)> {
    let keys = binding.triggers.iter().filter(|_| !binding.is_command());
    keys.map(|key| ((*key).to_owned(), binding.action)).collect()
}

/// Gives each named action these keys in place of its own.
pub fn remap(changes: &BTreeMap<String, Vec<String>>) -> Result<(), Problem> {
    let names: Vec<String> = bindings().map(|binding| binding.action.name()).collect();
    if let Some(unknown) = changes.keys().find(|name| !names.contains(name)) {
        return Err(
            Problem::usage(format!("there is no action `{unknown}`")).fix(suggest(unknown, &names))
        );
    }
    let mut keys: Vec<(String, Action)> = Vec::new();
    for (binding, name) in bindings().zip(&names) {
        let chosen = match changes.get(name) {
            None if YIELDING.contains(&binding.action) => {
                let given = changes.values().flatten().filter_map(|key| canonical(key, name).ok());
                let given: Vec<String> = given.collect();
                usual(binding).into_iter().filter(|key| !given.contains(&key.0)).collect()
            }
            None => usual(binding),
            Some(written) if written.is_empty() && NEEDED.contains(&binding.action) => {
                return Err(Problem::usage(format!("`{name}` has no key")).fix("give it one"));
            }
            Some(written) => {
                let bound = |key: &String| Ok((canonical(key, name)?, binding.action));
                written.iter().map(bound).collect::<Result<_, Problem>>()?
            }
        };
        for (key, action) in chosen {
            match keys.iter().find(|known| known.0 == key) {
                None => keys.push((key, action)),
                Some((_, other)) if *other == action => {}
                Some((_, other)) => {
                    let other = other.name();
                    let kept = if changes.contains_key(&other) { name } else { &other };
                    return Err(Problem::usage(format!("{key} is both `{other}` and `{name}`"))
                        .fix(format!("give `{kept}` other keys, or none with {kept} = []")));
                }
            }
        }
    }
    KEYS.set(keys);
    Ok(())
}

/// The one spelling of a key: lower case, with its modifiers in order.
fn canonical(written: &str, action: &str) -> Result<String, Problem> {
    let wrong = |flaw: &str, fix: &str| {
        Err(Problem::usage(format!("`{action}`: {written:?} {flaw}")).fix(fix))
    };
    let lower = written.trim().to_lowercase();
    let mut base = lower.as_str();
    let mut held = KeyModifiers::NONE;
    while let Some((prefix, modifier)) = MODIFIERS.iter().find(|it| base.starts_with(it.0)) {
        base = &base[prefix.len()..];
        held |= *modifier;
    }
    let is_text = base == "space" || base.chars().count() == 1;
    let is_function = (1..=12).any(|number| base == format!("f{number}"));
    if !is_text && !is_function && !NAMED.iter().any(|key| key.0 == base) {
        let named = NAMED.map(|key| key.0).join(", ");
        let fix = format!("write ctrl-, alt- or shift-, then a character, f1 to f12, {named}");
        return wrong("is no key", &fix);
    }
    if is_text && (held - KeyModifiers::SHIFT).is_empty() {
        return wrong("types text", "put ctrl- or alt- before it");
    }
    let key = spelled(held, base);
    match TWINS.iter().find(|twins| twins.0 == key) {
        Some((_, twin)) => wrong(&format!("reaches Backstay as {twin}"), "choose another key"),
        None => Ok(key),
    }
}

fn spelled(held: KeyModifiers, base: &str) -> String {
    MODIFIERS.iter().filter(|it| held.contains(it.1)).map(|it| it.0).chain([base]).collect()
}

pub fn action(key: &KeyEvent) -> Option<Action> {
    let (base, held) = match (key.code, NAMED.iter().find(|named| named.1 == key.code)) {
        (_, Some((name, _))) => ((*name).to_owned(), key.modifiers),
        (KeyCode::Char(character), _) => (character.to_lowercase().to_string(), key.modifiers),
        (KeyCode::F(number), _) => (format!("f{number}"), key.modifiers),
        (KeyCode::BackTab, _) => ("tab".to_owned(), key.modifiers | KeyModifiers::SHIFT),
        _ => return None,
    };
    let lookup = |held, base: &str| {
        let name = spelled(held, base);
        KEYS.with_borrow(|keys| keys.iter().find(|key| key.0 == name).map(|key| key.1))
    };
    let in_latin: String = base.chars().map(layouts::latin).collect();
    // Shift is often still down from the last capital.
    [base, in_latin]
        .iter()
        .find_map(|base| lookup(held, base).or_else(|| lookup(held - KeyModifiers::SHIFT, base)))
}

pub fn keys_of(action: Action) -> Vec<String> {
    KEYS.with_borrow(|keys| {
        keys.iter().filter(|key| key.1 == action).map(|key| key.0.clone()).collect()
    })
}
