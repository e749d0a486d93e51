//! Diagnostics and lookups with real language servers.

use serde_json::json;

use super::{errors, next_errors};
use crate::support::talk::Talk;
use crate::support::world::{World, assert_has};

/// A library with one old error and a function `total`, and a second file that calls that.
struct Sample {
    library: (&'static str, &'static str),
    caller: (&'static str, &'static str),
    others: &'static [(&'static str, &'static str)],
    /// An edit that gives `total` one more parameter.
    widening: (&'static str, &'static str),
}

fn with_tools(folder: &str, programs: &str) -> World {
    let mut world = World::new();
    let programs = world.visible_tools(folder.as_ref()).join(programs);
    let path = world.env.iter().find(|it| it.0 == "PATH").unwrap().1.clone();
    world.set_env("PATH", format!("{}:{}", programs.display(), path.display()));
    world
}

fn try_out(mut world: World, Sample { library, caller, others, widening }: Sample) {
    for (path, text) in others.iter().chain([&library, &caller]) {
        world.write(path, text);
    }
    let mut talk = Talk::start(&mut world);
    talk.edit(library.0, "price * 2", "pryce * 2").ok();
    let found = next_errors(&mut talk, 0);
    assert!(
        found.len() == 1 && found[0].starts_with(library.0) && found[0].contains("pryce"),
        "{found:#?}"
    );

    // By a command, with the old error pushed down a line, and into a file that the model has not seen.
    let (old, new) = widening;
    talk.shell(&format!(
        "sed -i -e 's/pryce/price/' -e 's/{old}/{new}/' -e '1s/$/\\n/' {}",
        library.0
    ))
    .ok();
    let found = next_errors(&mut talk, 1);
    assert!(found.len() == 1 && found[0].starts_with(caller.0), "{found:#?}");

    let mut find = |arguments| talk.call("find_symbol", arguments).ok();
    let definition = find(json!({"action": "definition", "name": "total", "path": caller.0}));
    assert!(
        definition.starts_with(library.0)
            && definition.contains(new)
            && definition.contains("price * 2"),
        "{definition}"
    );
    assert_has(&find(json!({"action": "symbols", "path": library.0})), "function total");
    assert_has(&find(json!({"action": "symbols", "name": "total"})), library.0);
    talk.shell(&format!("sed -i 's/{new}/{old}/' {}", library.0)).ok();
    let references =
        talk.call("find_symbol", json!({"action": "references", "name": "total"})).ok();
    assert_has(&references, &format!("{}:", caller.0));
    assert_eq!(talk.finish()["changed"], json!([library.0]));
    assert_eq!(errors(&talk).len(), 2, "{:#?}", errors(&talk));
}

#[test]
fn pyright() {
    let sample = Sample {
        library: (
            "shop/cart.py",
            "\u{feff}# é\r\nold: int = 'text'\r\ndef total(price: int):\r\n    return price * 2\r\n",
        ),
        caller: ("main.py", "from shop.cart import total\n\nprint('é😀', total(1))\n"),
        others: &[],
        widening: ("(price: int)", "(price: int, tax: int)"),
    };
    try_out(with_tools("target/tools/lsp", "node_modules/.bin"), sample);
}

#[test]
fn typescript_language_server() {
    let sample = Sample {
        library: (
            "src/index.ts",
            "// A cart.\nconst old: number = 'text';\nexport function total(price: number) {\n  return price * 2;\n}\n",
        ),
        caller: ("src/main.ts", "import { total } from './index';\n\ntotal(1);\n"),
        others: &[(
            "tsconfig.json",
            r#"{"compilerOptions": {"strict": true, "lib": ["es5"], "types": []}}"#,
        )],
        widening: ("(price: number)", "(price: number, tax: number)"),
    };
    try_out(with_tools("target/tools/lsp", "node_modules/.bin"), sample);
}

/// It reads a header from the disk, so it cannot tell what a change to one has broken elsewhere.
#[test]
fn clangd() {
    let mut world = World::new();
    world.write("my cart.c", "int old = missing;\nint total(int price) { return price * 2; }\nint main() { return total(1); }\n");
    let mut talk = Talk::start(&mut world);
    talk.edit("my cart.c", "int total(int price)", "\nint total(int price, int tax)").ok();
    let found = next_errors(&mut talk, 0);
    assert!(found.len() == 1 && found[0].starts_with("my cart.c:4:"), "{found:#?}");
    let references =
        talk.call("find_symbol", json!({"action": "references", "name": "total()"})).ok();
    assert_has(&references, "my cart.c:4:int main()");
    assert_eq!(talk.finish()["changed"], json!(["my cart.c"]));
}

#[cfg(feature = "more-servers")]
#[test]
fn rust_analyzer() {
    let sample = Sample {
        library: (
            "src/cart.rs",
            "// A cart.\npub fn old() -> u8 { \"text\" }\npub fn total(price: i32) -> i32 {\n    price * 2\n}\n",
        ),
        caller: ("src/main.rs", "mod cart;\n\nfn main() {\n    cart::total(1);\n}\n"),
        others: &[
            ("Cargo.toml", "[package]\nname = \"shop\"\nversion = \"0.1.0\"\nedition = \"2021\"\n"),
            (
                "Cargo.lock",
                "# This file is automatically @generated by Cargo.\n# It is not intended for manual editing.\nversion = 4\n\n[[package]]\nname = \"shop\"\nversion = \"0.1.0\"\n",
            ),
        ],
        widening: ("(price: i32)", "(price: i32, _tax: i32)"),
    };
    try_out(World::new(), sample);
}

#[cfg(feature = "more-servers")]
#[test]
fn rust_analyzer_says_that_it_lacks_a_lock_file_and_checks_after_a_build() {
    let mut world = World::new();
    crate::support::samples::cargo_project(&world);
    let mut talk = Talk::start(&mut world);
    talk.edit("src/lib.rs", "a - b", "a + b").ok();
    super::step_until(&mut talk, "the line", |talk| {
        talk.notices().contains("until a build has run")
    });
    talk.shell("cargo check --offline").ok();
    talk.edit("src/lib.rs", "a + b", "a + missing").ok();
    assert_has(&next_errors(&mut talk, 0)[0], "missing");
    talk.finish();
}

#[cfg(feature = "more-servers")]
#[test]
fn gopls() {
    let sample = Sample {
        library: (
            "cart.go",
            "package main\n\nvar old int = \"text\"\n\nfunc total(price int) int {\n\treturn price * 2\n}\n",
        ),
        caller: ("main.go", "package main\n\nfunc main() {\n\ttotal(1)\n}\n"),
        others: &[("go.mod", "module shop\n\ngo 1.19\n")],
        widening: ("(price int)", "(price int, tax int)"),
    };
    try_out(with_tools("target/tools/gopls", "bin"), sample);
}
