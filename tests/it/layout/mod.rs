//! The source keeps to the layers in `docs/internals/architecture.md`.

mod imports;

use std::path::{Path, PathBuf};

use imports::{Imports, circle};

use crate::support::world::{World, assert_has};

/// From the top. A module may use those in the rows below its own.
const LAYERS: [&[&str]; 21] = [
    &["devtools", "elsewhere"],
    &["cli"],
    &["agent", "tui", "acp"],
    &["call"],
    &["tools", "review"],
    &["sandbox", "undo"],
    &["planner"],
    &["net", "model"],
    &["oauth"],
    &["host_programs", "https"],
    &["workspace"],
    &["policy"],
    &["secrets", "injection"],
    &["config", "store"],
    &["protocol"],
    &["git"],
    &["fs"],
    &["suspend"],
    &["problem"],
    &["diagnostics"],
    &["sync", "text"],
];
/// All that `tui` and `acp` may use, so that another front end can do with the same.
const FOR_FRONT_ENDS: [&str; 6] = ["protocol", "suspend", "problem", "diagnostics", "sync", "text"];

/// Each source file's path within `src`, and its text without its unit tests.
fn sources() -> Vec<(PathBuf, String)> {
    // Tests start in the package's folder.
    let files = ignore::Walk::new("src").flatten().map(ignore::DirEntry::into_path);
    let sources: Vec<_> = files
        .filter(|path| {
            path.extension().is_some_and(|extension| extension == "rs")
                && !path.to_string_lossy().contains("/tests")
        })
        .map(|path| {
            let text = std::fs::read_to_string(&path).unwrap();
            let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned();
            (path.strip_prefix("src").unwrap().to_owned(), text)
        })
        .collect();
    assert!(sources.len() > LAYERS.len());
    sources
}

fn imports() -> Imports {
    let sources = sources();
    let files = sources.iter().map(|(path, text)| (path.to_str().unwrap(), text.as_str()));
    Imports::of(files.filter(|(path, _)| !["lib.rs", "main.rs"].contains(path)))
}

fn upward(imports: &Imports) -> Vec<String> {
    let row = |top: &str| {
        LAYERS
            .iter()
            .position(|row| row.contains(&top))
            .unwrap_or_else(|| panic!("{top} has no layer"))
    };
    let mut wrong = Vec::new();
    for (module, used) in imports.graph() {
        let own = row(&module[0]);
        for other in used.iter().filter(|other| other[0] != module[0]) {
            if row(&other[0]) <= own
                || (["tui", "acp"].contains(&&*module[0]) && !FOR_FRONT_ENDS.contains(&&*other[0]))
            {
                wrong.push(format!("{} uses {}", module.join("/"), other.join("/")));
            }
        }
    }
    wrong
}

fn across_layers(imports: &Imports) -> Vec<String> {
    let foreign = imports.re_exports().into_iter().filter(|(module, other)| module[0] != other[0]);
    foreign
        .map(|(module, other)| format!("{} re-exports {}", module.join("/"), other.join("/")))
        .collect()
}

#[test]
fn imports_go_down_and_form_no_circle() {
    let imports = imports();
    assert_eq!(upward(&imports), [""; 0]);
    assert_eq!(circle(&imports.graph()), None);
    assert_eq!(across_layers(&imports), [""; 0]);
}

#[test]
fn each_kind_of_bad_import_is_found() {
    let bad = Imports::of([
        ("fs/mod.rs", "mod a; mod b; pub use b::B; pub use crate::text::T;"),
        ("fs/a.rs", "use super::{B, self as parent}; fn f() { format!(\"{}\", crate::git::G); }"),
        ("fs/b.rs", "use super::a; pub struct B(a::A);"),
        ("git.rs", "use crate::fs::B;"),
        ("text.rs", ""),
        ("tui.rs", "use crate::git::{self as formats}; fn f() { formats::read() }"),
    ]);
    assert_eq!(upward(&bad), ["fs/a uses git", "tui uses git"]);
    assert_eq!(circle(&bad.graph()).unwrap(), ["fs/a", "fs/b"]);
    assert_eq!(across_layers(&bad), ["fs re-exports text"]);
}

/// `config` holds the names that users write, and the defaults that follow from them.
#[test]
fn nothing_outside_the_sandbox_names_a_back_end() {
    let imports = imports();
    for (module, used) in imports.graph().into_iter().filter(|(module, _)| module[0] != "sandbox") {
        for other in used.iter().map(|other| other.join("/")) {
            let is_one = |name| other.starts_with(&format!("sandbox/backend/{name}"));
            assert!(
                !["bwrap", "docker", "landlock", "local"].into_iter().any(is_one),
                "{module:?} uses {other}"
            );
        }
    }
    for (path, text) in sources() {
        let may = path.starts_with("config") || path == Path::new("sandbox/backend/mod.rs");
        assert!(may || !text.contains("BackendName::"), "{}", path.display());
    }
}

#[test]
fn policy_does_no_io_and_little_is_unsafe() {
    for (path, text) in sources() {
        assert!(
            !text.contains("allow(unsafe_code)")
                || path.starts_with("sandbox/jail")
                || ["suspend.rs", "fs/lease.rs"].map(Path::new).contains(&path.as_path()),
            "{}",
            path.display()
        );
        for io in [
            "std::fs",
            "std::process",
            "env::var",
            "nix::",
            "tokio::",
            ".exists()",
            ".is_dir()",
            ".canonicalize()",
            ".metadata()",
        ] {
            assert!(
                !(path.starts_with("policy") && text.contains(io)),
                "{} uses {io}",
                path.display()
            );
        }
    }
}

/// It is built here as it would be there: with no dependency and no other module.
#[test]
fn off_linux_a_dry_run_points_to_docker() {
    let world = World::unregistered();
    let source = std::fs::read_to_string("src/elsewhere.rs").unwrap();
    world.write("elsewhere.rs", source);
    world.outside("rustc --edition 2024 -D warnings elsewhere.rs").ok();
    let run = |line| world.outside(line);
    let said = run("./elsewhere --dry-run");
    assert_has(&said.stdout, "kernel sandbox is unavailable");
    assert_has(&said.stdout, "Docker");
    said.fails(1);
    let json: serde_json::Value =
        serde_json::from_str(&run("./elsewhere --dry-run --json").stdout).unwrap();
    assert_eq!(json["sandbox"]["ready"], false);
    assert_has(&run("./elsewhere exec go").fails(1), "Docker");
}
