//! The source keeps to the layers in `docs/architecture.md`.

use std::path::{Path, PathBuf};

use crate::support::world::{World, assert_has};

/// Each module, and what it may import besides `fs`, `image`, `problem`, `suspend`, `sync` and `text`.
const LAYERS: [(&str, &[&str]); 22] = [
    ("elsewhere", &[]),
    (
        "devtools",
        &[
            "cli::print",
            "config",
            "model",
            "net",
            "policy",
            "sandbox",
            "store",
            "tools",
            "tui",
            "undo",
        ],
    ),
    (
        "cli",
        &[
            "agent", "config", "model", "policy", "review", "sandbox", "store", "tools", "tui",
            "undo",
        ],
    ),
    ("tui", &["agent::protocol"]),
    ("review", &["config", "model", "policy"]),
    ("agent", &["config", "model", "policy", "review", "sandbox", "store", "tools", "undo"]),
    ("tools", &["config", "policy", "sandbox", "undo"]),
    ("undo", &["config", "git", "policy", "sandbox", "store"]),
    ("model", &["config"]),
    ("sandbox", &["config", "git", "net", "policy", "store"]),
    ("net", &["policy"]),
    ("policy", &["config", "git"]),
    ("screen", &["config"]),
    ("store", &[]),
    ("config", &[]),
    ("fs", &[]),
    ("git", &[]),
    ("image", &[]),
    ("problem", &[]),
    ("suspend", &[]),
    ("sync", &[]),
    ("text", &[]),
];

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

#[test]
fn imports_go_one_way() {
    for (path, text) in sources()
        .into_iter()
        .filter(|(path, _)| !["lib.rs", "main.rs"].map(Path::new).contains(&path.as_path()))
    {
        let module = Path::new(path.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        let (_, below) = LAYERS
            .iter()
            .find(|(name, _)| *name == module)
            .unwrap_or_else(|| panic!("{module} has no layer"));
        for import in text.split("crate::").skip(1) {
            let group = import.strip_prefix('{').and_then(|group| group.split('}').next());
            for name in group
                .map_or_else(|| vec![import], |group| group.split(',').map(str::trim).collect())
            {
                let allowed = below
                    .iter()
                    .chain(&[module, "fs", "image", "problem", "suspend", "sync", "text"])
                    .chain(
                        ["screen"].iter().filter(|_| !["config", "store", "tui"].contains(&module)),
                    )
                    .any(|allowed| name.starts_with(allowed));
                assert!(allowed, "{} imports {}", path.display(), name.lines().next().unwrap());
            }
        }
    }
}

#[test]
fn policy_does_no_io_and_little_is_unsafe() {
    for (path, text) in sources() {
        assert!(
            !text.contains("allow(unsafe_code)")
                || path.starts_with("sandbox/launcher")
                || path == Path::new("suspend.rs"),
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
