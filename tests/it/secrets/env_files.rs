//! The secret values of an open `.env` stay out of output, and its other settings do not.

use serde_json::json;

use crate::support::server::Step;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks};

/// Each secret, and each line of one, holds `Hidden`.
const SECRETS: &str = r#"# note: 'tis for development
JDBC_URL="jdbc:postgresql://localhost/shop?user=shop&password=Hidden01"
Connections__Default="Server=db;Database=shop;User Id=sa;Password=Hidden02;"
BLOBS="AccountName=shop;AccountKey=Hidden03==;EndpointSuffix=blobs.invalid"
RPC_URL=https://rpc.invalid/v2/Hidden04a1B2c3D4e5F6g7H8
MAPS_URL=https://maps.invalid/api?api_key=Hidden05
ADMIN_PASSWORD='$Hidden06'
ONE_URL=postgres://shop:a#Hidden07@localhost/shop
TWO_URL=postgres://shop:a/Hidden08@localhost/shop
THREE_URL=postgres://shop:a%40Hidden09@localhost/shop
MNEMONIC="apple banana Hidden cherry"
API_TOKEN=Hidden10	# production
JWT_SECRET=Hidden11#production
SIGN_KEY="Hidden12\nHidden13"
DJANGO_SECRET="a\$Hidden14"
"#;

#[test]
fn secrets_are_scrubbed_as_written_and_as_loaders_parse_them() {
    let mut world = World::new();
    world.write(".env", SECRETS);
    world.write(
        "print.js",
        "const it = process.env;
        const password = decodeURIComponent(new URL(it.THREE_URL).password);
        console.log([it.API_TOKEN, it.JWT_SECRET, ...it.SIGN_KEY.split('\\n'), password].join(' | '));",
    );
    let line =
        "cat .env; node --env-file=.env print.js; . ./.env; echo \"$DJANGO_SECRET | $API_TOKEN\"";
    let said = User::start(&mut world).allow(line, json!({"read": [".env"]}), "read .env");
    assert_lacks(&said, "Hidden");
    for part in [
        "Server=db;Database=shop;User Id=sa;Password=[scrubbed: Connections__Default];",
        "https://rpc.invalid/v2/[scrubbed: RPC_URL]",
        "[scrubbed: JWT_SECRET] | [scrubbed: SIGN_KEY] | [scrubbed: SIGN_KEY] | [scrubbed: THREE_URL]",
        "[scrubbed: DJANGO_SECRET] | [scrubbed: API_TOKEN]",
    ] {
        assert_has(&said, part);
    }
}

#[test]
fn settings_and_a_weak_password_leave_source_code_alone() {
    let settings = "AUTH_MODE=session\nAUTH_DRIVER=database\nCOOKIE_SAMESITE=strict\nJWT_ISSUER=shopfront\nTOKEN_TTL=604800\nCACHE_KEY_PREFIX=shop_v2\n";
    let source = "from django.contrib.sessions import x  # use strict; the database of shopfront, shop_v2, 604800";
    let mut world = World::new();
    world.write(
        ".env",
        format!("{settings}POSTGRES_PASSWORD=django\nDB=postgres://shop:django@db/shop\n"),
    );
    world.write("app.py", source);
    let mut user = User::start(&mut world);
    let said = user.allow("cat .env", json!({"read": [".env"]}), "read .env");
    assert_has(&said, &format!("{settings}POSTGRES_PASSWORD=[scrubbed: POSTGRES_PASSWORD]\n"));
    assert_lacks(&said, "django");
    user.turn("read", vec![Step::call("read_file", json!({"path": "app.py"}))]);
    assert_has(&user.server.results().pop().unwrap(), source);
}
