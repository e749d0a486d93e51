//! A file such as `~/.claude.json`, which the program must write, and which also names servers to run.
//!
//! The program gets a copy. What it changes there goes back key by key, so that another instance's changes stay,
//! and less the keys that would run something or trust something later.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::placeholders;
use crate::config::{self, MixedFile};
use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::problem::Problem;

const MAX_SIZE: u64 = 64 << 20;

type Object = Map<String, Value>;

pub struct MixedCopy {
    rules: MixedFile,
    pub real: PathBuf,
    pub copy: PathBuf,
    /// Holds the private keys from one run to the next.
    remembered: PathBuf,
    /// The copy as it was when it last went back.
    base: Object,
}

/// `None` unless it is a whole object, which it is not while a program writes it in place.
fn read(file: &Path) -> Option<Object> {
    serde_json::from_slice(&files::read_up_to(file, MAX_SIZE)?).or_log()
}

fn text(object: &Object) -> String {
    serde_json::to_string_pretty(object).unwrap_or_default()
}

impl MixedCopy {
    /// `own` is the program's folder for this project, and `live` one for this run.
    pub fn make(rules: &MixedFile, real: &Path, own: &Path, live: &Path) -> Result<Self, Problem> {
        let failed =
            |error: io::Error| Problem::caused(format!("cannot copy {}", real.display()), &error);
        placeholders::make_empty(real).map_err(failed)?;
        let real = real.canonicalize().map_err(failed)?;
        let mut base = read(&real).ok_or_else(|| {
            Problem::failed(format!("{} is no JSON object", real.display()))
                .fix("start the program once without `wrap`, so that it can mend that")
        })?;
        let remembered = own.join("private-keys.json");
        carry_over(&Object::new(), &read(&remembered).unwrap_or_default(), &mut base, &|_| true);
        let copy = live.join("mixed.json");
        fs::write(&copy, text(&base)).map_err(failed)?;
        Ok(Self { rules: rules.clone(), real, copy, remembered, base })
    }

    /// What the user has at the floor keys, less the parts that are named after a folder other than this one.
    pub fn floors(&self, folder: &Path) -> Value {
        let mut floors = only(&self.base, &Vec::from_iter(&self.rules.floor_keys));
        for by_folder in floors.values_mut().filter_map(Value::as_object_mut) {
            by_folder.retain(|key, _| !key.starts_with('/') || folder.starts_with(key));
        }
        floors.into()
    }

    /// Gives the floor keys whose changes it has dropped.
    pub fn write_back(&mut self) -> io::Result<BTreeSet<String>> {
        let Some(now) = read(&self.copy).filter(|now| *now != self.base) else {
            return Ok(BTreeSet::new());
        };
        let MixedFile { floor_keys, private_keys, .. } = &self.rules;
        let before = read(&self.real).ok_or_else(|| io::Error::other("it is no JSON object"))?;
        let mut real = before.clone();
        carry_over(&self.base, &now, &mut real, &|key| {
            !floor_keys.iter().chain(private_keys).any(|it| it == key)
        });
        let is_changed = |key: &&String| only(&now, &[key]) != only(&self.base, &[key]);
        let dropped = floor_keys.iter().filter(is_changed).cloned().collect();
        if real != before {
            config::replace_file(&self.real, &text(&real), None)?;
        }
        let private = Vec::from_iter(private_keys);
        let mut remembered = read(&self.remembered).unwrap_or_default();
        carry_over(&only(&self.base, &private), &only(&now, &private), &mut remembered, &|_| true);
        config::replace_file(&self.remembered, &text(&remembered), Some(0o600))?;
        self.base = now;
        Ok(dropped)
    }
}

/// Makes in `target` the changes that lead from `base` to `changed`, at the keys that `passes`.
fn carry_over(
    base: &Object,
    changed: &Object,
    target: &mut Object,
    passes: &impl Fn(&str) -> bool,
) {
    let none = Object::new();
    let keys: BTreeSet<&String> = base.keys().chain(changed.keys()).collect();
    for key in keys.into_iter().filter(|key| base.get(*key) != changed.get(*key)) {
        let [old, new] = [base, changed].map(|side| side.get(key));
        let holds_object = target.get(key).is_some_and(Value::is_object);
        match new {
            _ if !passes(key) => {}
            // An object goes only key by key, also when it is removed, since it may hold a key that does not pass.
            _ if holds_object || new.is_some_and(Value::is_object) => {
                let mut inner =
                    target.get(key).and_then(Value::as_object).cloned().unwrap_or_default();
                let [old_fields, new_fields] =
                    [old, new].map(|it| it.and_then(Value::as_object).unwrap_or(&none));
                carry_over(old_fields, new_fields, &mut inner, passes);
                match new.filter(|_| inner.is_empty()) {
                    None if inner.is_empty() => drop(target.shift_remove(key)),
                    Some(plain) if !plain.is_object() => {
                        drop(target.insert(key.clone(), plain.clone()))
                    }
                    _ => drop(target.insert(key.clone(), inner.into())),
                }
            }
            Some(new) => drop(target.insert(key.clone(), new.clone())),
            None => drop(target.shift_remove(key)),
        }
    }
}

/// The parts of a tree that lie at these keys, and hold something.
fn only(tree: &Object, keys: &[&String]) -> Object {
    let part = |(key, value): (&String, &Value)| {
        let value =
            if keys.contains(&key) { value.clone() } else { only(value.as_object()?, keys).into() };
        let is_empty = value.as_object().is_some_and(Map::is_empty)
            || value.as_array().is_some_and(Vec::is_empty);
        (!is_empty).then(|| (key.clone(), value))
    };
    tree.iter().filter_map(part).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(base: Value, changed: Value, target: Value, expected: Value) {
        let [base, changed, mut target] =
            [base, changed, target].map(|it| it.as_object().unwrap().clone());
        carry_over(&base, &changed, &mut target, &|key| key != "run");
        assert_eq!(Value::from(target), expected);
    }

    #[test]
    fn changes_go_back_beside_those_of_another_instance_and_less_the_floor_keys() {
        check(
            json!({"a": 1, "b": 1}),
            json!({"a": 2}),
            json!({"a": 1, "b": 1, "c": 1}),
            json!({"a": 2, "c": 1}),
        );
        check(json!({}), json!({"p": {"n": 1, "run": "x"}}), json!({}), json!({"p": {"n": 1}}));
        let guarded = json!({"p": {"n": 1, "run": "own"}});
        check(guarded.clone(), json!({}), guarded.clone(), json!({"p": {"run": "own"}}));
        check(guarded.clone(), json!({"p": 5}), guarded, json!({"p": {"run": "own"}}));
        check(
            json!({"p": {"n": 1}}),
            json!({"p": null}),
            json!({"p": {"n": 1}}),
            json!({"p": null}),
        );
    }
}
