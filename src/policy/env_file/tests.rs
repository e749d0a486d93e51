use super::secret_values;

const TOKEN: &str = "a1B2c3D4e5F6g7H8i9J0k1L2";

/// A weak value is expected as `NAME: value`.
#[track_caller]
fn check(text: &str, expected: &[&str]) {
    let found = secret_values(text, "SAMPLE_KEY=from-the-sample");
    let shown = found.iter().map(|secret| match secret.is_weak {
        true => format!("{}: {}", secret.name, secret.value),
        false => secret.value.clone(),
    });
    assert_eq!(shown.collect::<Vec<_>>(), expected, "{text}");
}

#[test]
fn secret_values_are_found_however_the_file_is_written() {
    check("SECRET_KEY=made-up-value\nDEBUG=yes-please\n", &["made-up-value"]);
    check("\u{feff}export API_TOKEN = \"made up # too\"  # mine\r\n", &["made up # too"]);
    check("DB_PASSWORD='made-up-1' \r\nDB_NAME=shop_dev\r\n", &["made-up-1"]);
    check("# OLD_TOKEN=made-up-old\nTOKEN=made-up-new # note", &["made-up-old", "made-up-new"]);
    check(&format!("STRIPE={TOKEN}\n"), &[TOKEN]);
    check("db:\n  password: made-up-yaml\n", &["made-up-yaml"]);
    check("{\n  \"clientSecret\": \"made-up-json\",\n}", &["made-up-json"]);
    check("MNEMONIC=\"apple made up words\"", &["apple made up words"]);
    check("TOKEN=made-up-1\nALIAS=made-up-1", &["made-up-1"]);
}

#[test]
fn each_loaders_reading_is_found() {
    check("TOKEN=made-up-1\t# prod", &["made-up-1"]);
    check("TOKEN=made-up-1#prod", &["made-up-1#prod", "made-up-1"]);
    check("TOKEN='$ummer77'\nA_KEY=$ummer78", &["$ummer77", "$ummer78"]);
    check(r#"TOKEN="a\$made-up""#, &[r"a\$made-up", "a$made-up"]);
    check(r"TOKEN='made-up-1\'", &[r"made-up-1\"]);
    check(
        r#"KEY="made-up-1\nmade-up-2""#,
        &[r"made-up-1\nmade-up-2", "made-up-1\nmade-up-2", "made-up-1", "made-up-2"],
    );
    check("KEY=\"made-up-1\nmade-up-2\"\n", &["made-up-1\nmade-up-2", "made-up-1", "made-up-2"]);
    check(
        "A=made\nKEY=${A}-up-1\nPASS=${UNSET:-made-up-2}",
        &["${A}-up-1", "made-up-1", "made-up-2"],
    );
    check("KEY=$OTHER\nTOKEN=${other}\nPASS=\"$(cat file)\"\nSECRET= # none yet", &[]);
}

#[test]
fn a_stray_quote_hides_no_later_value() {
    for first in ["# note: 'tis mine", "NAME='tis", "NAME=\"open"] {
        check(
            &format!("{first}\nKEY=made-up-1\nPASS='made-up-2'\nTOKEN=\"made-up-3\""),
            &["made-up-1", "made-up-2", "made-up-3"],
        );
    }
}

#[test]
fn a_secret_within_a_value_is_found() {
    check("DB=postgres://shop:made-up-1@localhost/shop", &["made-up-1"]);
    check("DB=postgres://shop:made/up-1@localhost/shop", &["made/up-1"]);
    check("DB=postgres://shop:made%40up@localhost/shop", &["made%40up", "made@up"]);
    check(
        "DB=jdbc:postgresql://localhost/shop?user=shop&password=made;up1&ssl=true",
        &["made;up1"],
    );
    check("DB=Server=db;User Id=sa;Pwd=made&up1;", &["made&up1"]);
    check("DB=\"host=db password='made up 1' dbname=shop\"", &["made up 1"]);
    check("BLOBS=AccountName=shop;AccountKey=bWFkZXVw==;Suffix=test", &["bWFkZXVw=="]);
    check("LOGIN={\"user\":\"shop\",\"pass\":\"made-up-1\"}", &["made-up-1"]);
    check(&format!("RPC=https://rpc.invalid/v2/{TOKEN}"), &[TOKEN]);
    check(&format!("BLOB=https://blob.invalid?sig={TOKEN}"), &[TOKEN]);
    check("DB=postgres://shop:${DB_PASSWORD}@db/shop\nME=http://localhost:3000/@shopkeeper", &[]);
    check("DOCS=https://docs.invalid/internationalization-guide-2024?page=settings", &[]);
}

#[test]
fn settings_about_a_secret_are_none() {
    check("AUTH_MODE=session\nAUTH_DRIVER=database\nCOOKIE_SAMESITE=strict", &[]);
    check("JWT_ISSUER=shopfront\nTOKEN_TTL=604800\nCACHE_KEY_PREFIX=shop_v2_cache", &[]);
    check("AUTH_FLOW=authorization_code\nMAX_TOKENS=100000\n# The API key: ask the team", &[]);
    check(
        "POSTGRES_PASSWORD=postgres\nAUTH_URL=http://localhost:3000\nKEY_FILE=certs/dev.pem",
        &[],
    );
    check("DB_USER=shopper\nDB_PASSWORD=shopper\nSAMPLE_KEY=from-the-sample\nUSE_KEY=true", &[]);
    check(&format!("JWT_SIGNING=made-up-1\nTOKEN_PREFIX={TOKEN}"), &["made-up-1", TOKEN]);
}

#[test]
fn only_a_short_password_or_a_word_of_the_trade_is_weak() {
    check("DB_PASSWORD=django\nPIN_SECRET=1234", &["DB_PASSWORD: django", "PIN_SECRET: 1234"]);
    check("DB=Server=db;Password=admin", &["Password: admin"]);
    check(
        "KEY=plainwordsonly\nPASS=aBcDeFg\nTOKEN=django1\nSECRET=sunshine",
        &["plainwordsonly", "aBcDeFg", "django1", "sunshine"],
    );
}
