//! Holds our reading of a config to that of `git config --list`: the same files are refused, and
//! the others give the same keys and values.

use std::process::Command;

use crate::git::config;

const NASTY: &[&[u8]] = &[
    b"",
    b"[a]\nb = one\\\n  two\\\r\n\tthree\n",
    b"[a]\nb = one \\\n\nc = two \\",
    b"[a]\nb = one # no continuation \\\nc = two\n",
    b"# no continuation \\\n[a]\nb\n",
    b"[a]\nb = \" one ; # \" two \"\" ; three\n",
    b"[a]\nb = one \"\"\nc = \"\" two\n",
    b"[a]\nb = \"open\nc = d\"\n",
    b"[a]\nb = \\n\\t\\b\\\\\\\"\n",
    b"[a]\nb = c:\\users\n",
    b"[a]\nb =\nc\nd \t\n",
    b"[a]\nb # comment\n",
    b"[a]\nb c = d\n",
    b"[a]\n1b = c\n",
    b"[a]\nb_c = d\n",
    b"\xef\xbb\xbf[a]\nb = c\n",
    b"\xef\xbb[a]\nb = c\n",
    b"[a]\n\xef\xbb\xbfb = c\n",
    b"[a]\r\nb = c\r\nd\r\n",
    b"[a]\rb = c\rd = e\r\r\n",
    b"[a]\n# hidden\rb = c\n",
    b"[a]\nb = \"c\r\"\n",
    b"[a]\n\x0cb = c\n",
    b"[a]\nb = \x0bc\x0c\n",
    b"[A.B]\nC = D\n",
    b"[A.B.C \"D.E\"]\nf = g\n",
    b"[a.]\nb = c\n[.a]\nb = c\n",
    b"[a \"\"]\nb = c\n[ \"a\"]\nb = c\n",
    b"[a \".b\"]\nc = d\n",
    b"[a \"b\\tc\\n\\\"\\\\]\"]\nd = e\n",
    b"[a \"b\\\nc\"]\nd = e\n",
    b"[a \t\"b\"]\nc = d\n",
    b"[a \"b\" ]\nc = d\n",
    b"[a\"b\"]\nc = d\n",
    b"[a b]\nc = d\n",
    b"[]\na = b\n",
    b"[a",
    b"[a] b = c\n[d]e\n[f][g] h = i [j]\n",
    b"a = before any section\n",
    b"[a]\nb = c\0d\ne = f\n",
    b"[core \"pager\0\"]\na = b\n",
    b"[a]\n\0b = c\n",
    b"[a \"\xe9\"]\nb = \xff\n",
];

/// What `git config --list -z` prints. `None` if the file is refused.
fn our_listing(file: &[u8]) -> Option<Vec<u8>> {
    let config = config::parse(file);
    let mut listing = Vec::new();
    for variable in config.variables {
        listing.extend(variable.key);
        if let Some(value) = variable.value {
            listing.push(b'\n');
            listing.extend(value);
        }
        listing.push(0);
    }
    (!config.has_error).then_some(listing)
}

fn gits_listing(file: &[u8]) -> Option<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("listed"), file).unwrap();
    let output = Command::new("git")
        .args(["config", "--list", "-z", "--file", "listed"])
        .current_dir(folder.path())
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .output()
        .unwrap();
    output.status.success().then_some(output.stdout)
}

/// Gives how many of the files git accepts.
fn check(files: impl Iterator<Item = Vec<u8>>) -> usize {
    // Git before 2.45 turns each blank between a value's words into a space.
    let keeps_tabs = gits_listing(b"[a]b=c\td").unwrap().contains(&b'\t');
    let comparable = |listing: Vec<u8>| {
        let text = listing.escape_ascii().to_string();
        if keeps_tabs { text } else { text.replace("\\t", " ").replace("\\r", " ") }
    };
    let mut accepted = 0;
    for file in files {
        let expected = gits_listing(&file).map(comparable);
        assert_eq!(our_listing(&file).map(comparable), expected, "{}", file.escape_ascii());
        accepted += usize::from(expected.is_some());
    }
    accepted
}

/// A few well-formed lines, half of the time with one byte put in or taken out.
fn generated(random: &mut fastrand::Rng) -> Vec<u8> {
    const HEADERS: &[&str] =
        &["[a]", "[A-1.B]", "[a \"B\"]", "[a.b\t\"c\\t\\\"] #\"]", "[a \"\"]", "", "", "; note"];
    const NAMES: &[&str] = &["k", "\tKey-2 ", " k\t"];
    const PIECES: &[&str] = &[
        "v", "é", " ", "\t", "\"\"", "\" #\"", "\\\n", "\\\r\n", "\\n", "\\b", "\\\\", "\\\"", "#",
        ";", "=", "[x]", "\r",
    ];
    const STRAYS: &[u8] = b"\0\r\n\t\x0b\x0c \"\\[].#;=_1aZ\xef\xff";
    let mut file = Vec::new();
    for _ in 0..random.usize(1..5) {
        file.extend(random.choice(HEADERS).unwrap().bytes());
        file.extend(random.choice(["\n", "\r\n", " ", ""]).unwrap().bytes());
        file.extend(random.choice(NAMES).unwrap().bytes());
        if random.u8(..5) > 0 {
            file.push(b'=');
            for _ in 0..random.usize(..6) {
                file.extend(random.choice(PIECES).unwrap().bytes());
            }
        }
        file.extend(random.choice(["\n", "\n", "\r\n"]).unwrap().bytes());
    }
    let at = random.usize(..file.len());
    match random.u8(..6) {
        0 | 1 => file.insert(at, *random.choice(STRAYS).unwrap()),
        2 => drop(file.remove(at)),
        _ => {}
    }
    file
}

#[test]
fn nasty_configs_read_as_in_git() {
    check(NASTY.iter().map(|file| file.to_vec()));
}

#[test]
fn generated_configs_read_as_in_git() {
    const FILES: usize = 600;
    let mut random = fastrand::Rng::with_seed(1);
    let accepted = check((0..FILES).map(|_| generated(&mut random)));
    assert!((FILES / 2..FILES).contains(&accepted), "git accepts {accepted} of {FILES}");
}
