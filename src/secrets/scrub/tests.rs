use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};

use super::stream::Scrubber;
use super::values::Values;
use super::{find_all, marked, marks};

const VALUE: &str = "made/up \"vä😀lue\"?>~%41\\n-0123456789";
const MARK: &str = "[scrubbed: A]";

fn values() -> Arc<Values> {
    Arc::new(Values::of([("A", VALUE), ("B", "b-made-up")]))
}

fn scrubbed(text: &str) -> String {
    marked(text, &find_all(&values(), text.as_bytes())).into_owned()
}

fn wrapped(text: &str, width: usize, glue: &str) -> String {
    let lines = text.as_bytes().chunks(width).map(|line| str::from_utf8(line).unwrap());
    lines.collect::<Vec<_>>().join(glue)
}

fn spellings() -> Vec<String> {
    let hex: String = VALUE.bytes().map(|byte| format!("{byte:02x}")).collect();
    let json = serde_json::to_string(VALUE).unwrap().trim_matches('"').to_owned();
    vec![
        VALUE.to_owned(),
        hex.to_uppercase(),
        wrapped(&hex, 2, " "),
        url::form_urlencoded::byte_serialize(VALUE.as_bytes()).collect(),
        VALUE.bytes().map(|byte| format!("%{byte:02x}")).collect(),
        VALUE.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect(),
        json.replace('/', "\\/"),
        json,
        hex,
    ]
}

fn random(length: usize) -> String {
    "a1B2c3D4e5F6g7H8i9J0".chars().cycle().take(length).collect()
}

fn private_key(glue: &str) -> String {
    let line = |edge| format!("-----{edge} RSA PRIVATE {}-----", "KEY");
    [line("BEGIN"), wrapped(&random(150), 64, glue), line("END")].join(glue)
}

/// Each text, and the part of it that must go.
fn credentials() -> Vec<(String, String)> {
    let keys = [
        ["gh", "p_", &random(36)].concat(),
        ["sk-", "ant-", "api03-", &random(40)].concat(),
        ["sk", "-", &random(48)].concat(),
        ["AK", "IA", "MADEUP0123456789"].concat(),
        ["xox", "b-", "12-34-", &random(24)].concat(),
        ["ey", "J", &random(17), ".ey", "J", &random(20), ".", &random(43)].concat(),
    ];
    let placed = [
        ("postgres://app:@@@db.test/app", "tr0ub4dor"),
        ("https://@@@git.test/a.git", &random(24)),
        ("> Authorization: Bearer @@", "made-up-0123"),
        ("{\"authorization\": \"Basic @@\"}", "bWFkZTp1cC0x"),
        ("DB_PASSWORD=@@", "hunter2&hunter2"),
        ("export AWS_SECRET_ACCESS_KEY='@@'", &random(40)),
        ("  password: @@", "S3cret-made-up"),
        ("{\"apiKey\":\"@@\",\"a\":1}", &random(32)),
        ("GET /a?page_token=2&access_token=@@&b=1", &random(20)),
        ("X-Api-Key: @@", &random(20)),
    ];
    let placed = placed.map(|(text, secret)| (text.replacen("@@", secret, 1), secret.to_owned()));
    keys.map(|key| (format!("use {key}, then"), key)).into_iter().chain(placed).collect()
}

#[test]
fn a_value_goes_in_every_spelling() {
    for spelling in spellings() {
        for before in ["a ", "100%", "C:\\ "] {
            assert_eq!(scrubbed(&format!("{before}{spelling}!")), format!("{before}{MARK}!"));
        }
    }
    assert_eq!(scrubbed("%0b-made-up"), "%0[scrubbed: B]");
}

#[test]
fn a_weak_password_goes_only_where_it_stands_as_a_value() {
    let values = Values::default().with_weak("DB_PASS", "django").unwrap();
    let scrubbed = |text: &str| marked(text, &find_all(&values, text.as_bytes())).into_owned();
    for text in [
        "DB_PASS=django # dev",
        ".env:2:export DB_PASS='django'",
        "  db_pass: django",
        "{'PASSWORD': 'django'}",
        "[\"DB_PASS\"]=>\"django\"",
        "postgres://shop:django@db/shop",
    ] {
        assert_eq!(scrubbed(text), text.replace("django", "[scrubbed: DB_PASS]"));
    }
    for text in
        ["import django", "django", "engine = django", "password = django.get()", "DB_PASS=djangos"]
    {
        assert_eq!(scrubbed(text), text);
    }
    assert!(values.are_in(STANDARD.encode("A=1\nDB_PASS=django\n").as_bytes()));
    assert!(!values.are_in(b"docs.djangoproject.invalid"));
}

#[test]
fn base64_goes_at_every_alignment_and_however_it_is_wrapped() {
    for (lead, alphabet) in (0..6).zip([STANDARD, URL_SAFE].iter().cycle()) {
        let encoded = alphabet.encode(format!("{}{VALUE}\n", "u".repeat(lead)));
        for glue in ["", "\n", "\r\n    ", "\\n"] {
            let text = wrapped(&encoded, 19, glue);
            let shown = scrubbed(&text);
            let left = shown.replace(MARK, "").replace(glue, "").replace('\n', "");
            assert!(left.len() <= lead * 4 / 3 + 6, "{shown}");
            assert_eq!(shown.lines().count(), text.lines().count());
        }
    }
}

#[test]
fn what_looks_like_a_credential_goes_and_its_line_stays() {
    for (text, secret) in credentials() {
        let shown = scrubbed(&text);
        let mark = marks::first(&shown).unwrap_or_else(|| panic!("{text}"));
        assert_eq!(shown, text.replace(&secret, mark));
        assert_eq!(scrubbed(&shown), shown);
    }
    let mark = "[scrubbed: private key]";
    assert_eq!(scrubbed(&format!("a\n{}\nb", private_key("\n"))), format!("a\n{mark}\n\n\n\n\nb"));
    assert_eq!(scrubbed(&format!("\"{}\"", private_key("\\n"))), format!("\"{mark}\""));
    assert_eq!(scrubbed(&private_key("\n+  ")[..100]).trim_end(), mark);
}

#[test]
fn hashes_and_ordinary_source_stay() {
    for text in [
        "checksum = \"9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08\"",
        "\"integrity\": \"sha512-z4PhNX7vuL3xVChQ1m2AB9Yg5AULVxXcg/SpIdNs6c5H0NE8XYXysP+DGNKHfuwvY7kxvUdBeoGlODJ6+SfaPg==\"",
        "id: 123e4567-e89b-12d3-a456-426614174000",
        "\"jsonwebtoken\": \"9.0.0-beta.1a2b3c4d\"",
        "Version=4.0.0.0, PublicKeyToken=b77a5c561934e089",
        "let token = lexer.next_token_utf8();",
        "    password: Option<Utf8String>,",
        "    secret: Ed25519SecretKey,",
        "    PrivateKey: testP256PrivateKey,",
        "password = self.password2",
        "token = \"string_literal\"",
        "PASSWORD=$DB_PASSWORD_1 TOKEN=${CI_TOKEN_2} API_KEY=your-key-here-1",
        "password: \"at least 8 letters\"",
        "Authorization: Bearer $TOKEN, or Authorization: Bearer ACCESS_TOKEN",
        "postgres://postgres:postgres@localhost https://user:password@a.test ssh://git@a.test",
        "class=\"sk-fading-circle-with-a-very-long-name\" task-0123456789abcdef0123456789abcdef",
        "if line == \"-----BEGIN PRIVATE KEY-----\" { until(\"-----END PRIVATE KEY-----\") }",
        include_str!("../../../Cargo.lock"),
    ] {
        assert_eq!(scrubbed(text), text);
    }
}

#[test]
fn a_stream_comes_out_the_same_wherever_it_is_cut() {
    let mut parts = spellings();
    parts.extend(credentials().into_iter().map(|(text, _)| text + "\n"));
    parts.extend([private_key("\n"), wrapped(&STANDARD.encode(VALUE), 7, "\n")]);
    parts.extend(["made/up", "b-made-", "50% \\", "plain words"].map(str::to_owned));
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..150 {
        let text: String = (0..4)
            .flat_map(|_| [parts[rng.usize(..parts.len())].as_str(), [" | ", "\n"][rng.usize(..2)]])
            .collect();
        let mut marking = Scrubber::marking(values());
        let mut starring = Scrubber::starring(values());
        let mut marked = Vec::new();
        let mut starred = Vec::new();
        let mut rest = text.as_bytes();
        let longest = rng.usize(2..60);
        while !rest.is_empty() {
            let chunk = rest.split_off(..rng.usize(1..longest).min(rest.len())).unwrap();
            marked.extend(marking.pass(chunk));
            starred.extend(starring.pass(chunk));
        }
        marked.extend(marking.finish(&[]));
        starred.extend(starring.finish(&[]));
        assert_eq!(String::from_utf8(marked).unwrap(), scrubbed(&text));
        assert_eq!(starred, starring.finish(text.as_bytes()), "{text}");
        assert_eq!(starred.len(), text.len());
    }
}

#[test]
fn a_pause_shows_a_prompt_and_at_most_three_bytes_of_a_value() {
    let mut scrubber = Scrubber::marking(values());
    assert_eq!([scrubber.pass(b"Your name, ma"), scrubber.pause()], [&b""[..], b"Your name, ma"]);
    let mut shown = scrubber.pass(b"'am: ");
    for byte in VALUE.bytes() {
        shown.extend([scrubber.pass(&[byte]), scrubber.pause()].concat());
    }
    assert_eq!(String::from_utf8(shown).unwrap(), format!("'am: mad{MARK}"));
}

#[test]
fn a_file_is_searched_across_its_chunks() {
    let file = [".".repeat((64 << 10) - 4), VALUE.to_owned()].concat();
    assert!(values().are_in_file(|| Ok(file.as_bytes())));
    assert!(!values().are_in_file(|| Ok(&file.as_bytes()[..file.len() - 1])));
}

#[test]
fn only_a_mark_that_is_new_counts_as_added() {
    assert_eq!(marks::added(MARK, &format!("a {MARK}")), None);
    assert_eq!(marks::added(MARK, &MARK.repeat(2)), Some(MARK));
    assert_eq!(marks::first("grep -F '[scrubbed: ' log"), None);
}
