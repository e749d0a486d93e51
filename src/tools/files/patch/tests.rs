use super::*;

fn update(text: &str, body: &str) -> Result<String, Box<dyn std::error::Error>> {
    match &parse(&format!("{BEGIN}\n*** Update File: a\n{body}\n{END}"))?[0].action {
        Action::Update { hunks, .. } => Ok(apply(text, hunks)?),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_hunk_is_found_by_its_context_and_changes_no_other_byte() {
    let twice = "fn a() {\n  x\n}\nfn b() {\n  x\n  y\n}\n";
    for (text, body, expected) in [
        ("a\nb\nc\n", "@@\n a\n-b\n+B\n c", "a\nB\nc\n"),
        ("a\r\nb\nc\r\n", "-a\n+A\n b\n c\n+d", "A\r\nb\nc\r\nd\r\n"),
        ("a\r\nb", " b\n+c", "a\r\nb\r\nc"),
        ("a\nb", "-b", "a"),
        ("", "+a", "a\n"),
        ("a\nb\n", "@@\n+c", "a\nb\nc\n"),
        ("a\nb\n", "@@ a\n+c", "a\nc\nb\n"),
        ("x\ny\nx\n", "-x\n+z\n*** End of File", "x\ny\nz\n"),
        ("\ta  \n\tb\n", "     a\n-    b\n+\tc", "\ta  \n\tc\n"),
        ("a \u{2014} \u{201c}b\u{201d}\nc\n", " a - \"b\"\n-c", "a \u{2014} \u{201c}b\u{201d}\n"),
        ("a\n\nb\n", "@@ -1,3 +1,3 @@\n a\n\n-b\n+c\n\n@@\n+d", "a\n\nc\nd\n"),
        (twice, "@@ fn b\n-  x\n+  1\n@@ fn b\n-  y", "fn a() {\n  x\n}\nfn b() {\n  1\n}\n"),
        (twice, "@@ fn b() {\n fn b() {\n-  x", "fn a() {\n  x\n}\nfn b() {\n  y\n}\n"),
    ] {
        assert_eq!(update(text, body).unwrap(), expected, "{body:?}");
    }
}

#[test]
fn a_wrapped_patch_is_read() {
    let text = "apply_patch <<'EOF'\r\n*** Begin Patch\r\n*** Add File: a b\r\n+x\r\n\r\n*** Delete File: c\r\n*** End Patch\r\nEOF";
    let expected = [("a b", Action::Add("x\n".into())), ("c", Action::Delete)];
    let expected = expected.map(|(path, action)| Operation { path: path.into(), action });
    assert_eq!(parse(text).unwrap(), expected);
}

#[test]
fn a_fault_says_where_and_why() {
    for (body, expected) in [
        ("b", "line 3: each line of a hunk starts"),
        (" total = 1", "no line that starts with + or -"),
        ("-a\n*** Move to: b", "line 4: *** Move to: comes right after"),
        ("@@ nowhere\n-total = 1", "no line is like its @@ nowhere"),
        ("-total = 2", "The nearest text is:\n1\ttotal = 1"),
        ("-end\n@@\n-total = 1", "hunk 2: its context and - lines were not found after line 2"),
    ] {
        let why = update("total = 1\nend\n", body).unwrap_err().to_string();
        assert!(why.contains(expected), "{why}");
    }
    assert!(parse("*** Begin Patch\n*** Add File: a\n+cut").unwrap_err().to_string().contains(END));
}

proptest::proptest! {
    #[test]
    fn a_patch_adds_and_removes_just_its_own_lines(
        text in "([abé]{0,2}\r?\n){1,5}",
        body in "((@@ ?|[-+ ])[abé]{0,2}\n){0,6}",
    ) {
        if let Ok(patched) = update(&text, body.trim_end_matches('\n')) {
            let count = |mark| body.lines().filter(|line| line.starts_with(mark)).count();
            assert_eq!(patched.lines().count() + count('-'), text.lines().count() + count('+'));
        }
    }
}
