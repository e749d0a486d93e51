//! Masks by content and by inode, and variables by value.

use serde_json::json;

use super::{TOKEN, seen, seen_anew};
use crate::support::server::Step;
use crate::support::talk::Talk;
use crate::support::user::User;
use crate::support::world::{World, assert_has, assert_lacks, eventually};

#[test]
fn an_untracked_file_of_settings_with_a_credential_is_masked_and_no_other() {
    let mut world = World::new();
    world.write("tracked.json", format!("{{\"api_key\": \"{TOKEN}\"}}\n"));
    world.init_git();
    world.write("tracked.json", format!("{{\"api_key\": \"{TOKEN}1\"}}\n"));
    world.write("settings.py", format!("API_KEY = '{TOKEN}'\n"));
    world.write("local.yml", "port: 80\npassword: postgres\n");
    let key = format!("-----BEGIN PRIVATE KEY-----\\n{TOKEN}{TOKEN}\\n-----END PRIVATE KEY-----");
    let masks = [
        (".dev.vars", format!("\u{feff}SHOP_TOKEN={TOKEN}\r\n")),
        ("infra/terraform.tfvars", "db_password = \"correct-horse\"\n".to_owned()),
        (
            "shop-4f2a.json",
            format!("{{\"type\": \"service_account\", \"private_key\": \"{key}\"}}"),
        ),
        (".envrc", format!("use flake\nexport SHOP_TOKEN={TOKEN}\n")),
    ];
    masks.iter().for_each(|(name, text)| drop(world.write(name, text)));
    let names = masks.map(|(name, _)| name).join(" ");

    let mut talk = Talk::start(&mut world);
    assert_eq!(seen(&mut talk, &names), "");
    let open = ["tracked.json", "settings.py", "local.yml"];
    assert_eq!(seen(&mut talk, &open.join(" ")), open.map(|name| world.read(name)).concat());
    assert_has(&talk.read(".dev.vars").refused("masked_read"), "looks like a credential");
    let added = talk.shell("git add -A && git ls-files").ok();
    assert!(
        added.starts_with("local.yml\nsettings.py\ntracked.json\n[git passes over .dev.vars"),
        "{added}"
    );

    // Neither a move nor an entry in git's index frees one.
    let line = "mv infra moved; git update-index --add --cacheinfo 100644,$(git hash-object -w local.yml),.dev.vars";
    talk.unread(line).ok();
    assert_eq!(seen(&mut talk, "moved/* .dev.vars"), "");
    talk.finish();
    assert_eq!(seen_anew(&mut world, "moved/* .dev.vars"), "");

    world.configure("sandbox.unmask = ['*.tfvars']");
    assert_has(&seen_anew(&mut world, "moved/*"), "correct-horse");
}

#[test]
fn a_file_is_masked_only_while_it_holds_a_credential_of_the_users() {
    let mut world = World::new();
    let mut talk = Talk::start(&mut world);
    let text = format!("token: {TOKEN}\n");
    talk.unread(&format!("(sleep 0.2; echo token: {TOKEN}) > made.yml")).ok();
    talk.write("written.yml", &text).ok();
    assert_eq!(seen(&mut talk, "made.yml written.yml"), text.repeat(2));

    world.outside("echo 'password: correcthorse' >> made.yml").ok();
    assert_eq!(seen(&mut talk, "made.yml"), "");
    world.outside("echo 'port: 80' > made.yml").ok();
    assert_eq!(seen(&mut talk, "made.yml"), "port: 80\n");

    // The guard still takes away a floor that is planted with a credential in it.
    talk.unread(&format!("echo 'export A_TOKEN={TOKEN}' > .envrc")).ok();
    assert!(!world.path(".envrc").exists());
}

#[test]
fn a_program_gets_such_a_file_after_one_question_and_the_model_never_its_values() {
    let mut world = World::new();
    world.write("terraform.tfvars", "region = \"north\"\ndb_password = \"correct-horse\"\n");
    let said = User::start(&mut world).allow(
        "cat terraform.tfvars",
        json!({}),
        "Let programs read terraform.tfvars?",
    );
    assert_has(&said, "north");
    assert_lacks(&said, "correct-horse");
}

#[test]
fn a_file_that_the_work_needs_reads_less_its_secrets_and_is_never_committed_so() {
    let mut world = World::new();
    world.init_git();
    let compose = "services:\n  db:\n    environment:\n      DB_PASSWORD: \"correct-horse\"\n    ports: [80]\n";
    world.write("compose.yaml", compose);
    // No pattern empties this one, so all of it is masked.
    world.write("web/compose.yaml", "environment: {DB_PASSWORD: correct-horse}\n");
    let rest = compose.replace("correct-horse", "");
    let mut talk = Talk::start(&mut world);
    assert_eq!(seen(&mut talk, "compose.yaml web/compose.yaml"), rest);
    let shown = talk.shell("cat compose.yaml").ok();
    assert!(shown.starts_with(&rest), "{shown}");
    assert_has(&shown, "it reads without its secret values");
    let read = talk.read("compose.yaml").ok();
    assert_has(&read, "DB_PASSWORD: \"\"");
    assert_has(&read, "less its secret values");
    talk.write("compose.yaml", &rest).refused("masked_read");
    talk.server.reviewer_says("allow");
    let outside = json!({"command": "cat compose.yaml", "needs": {"outside": true}});
    assert_lacks(&talk.call("shell", outside).output, "DB_PASSWORD");

    talk.unread("git add -A; git add -f compose.yaml; env -i git add compose.yaml; true").ok();
    talk.finish();
    assert_lacks(&world.outside("git ls-files").ok(), "compose");
    assert_eq!(world.read("compose.yaml"), compose);

    // It stays masked once the user has committed it and changed it again.
    world.outside("git add compose.yaml; git commit -qm one; echo '# more' >> compose.yaml").ok();
    world.inside("env -i HOME=$HOME git commit -qam two; true").ok();
    assert_eq!(world.outside("git show HEAD:compose.yaml").ok(), compose);
}

#[test]
fn an_edited_copy_replaces_the_file_with_the_secrets_only_if_the_user_keeps_it() {
    let mut world = World::new();
    let compose = "image: db:15\nDB_PASSWORD: correct-horse\n";
    world.write("compose.yaml", compose);
    let mut user = User::start(&mut world);
    let edited = compose.replace("15", "16");
    user.begin(Step::shell("sed -i s/15/16/ compose.yaml"));
    user.answer("masked file", "y");
    user.result();
    assert_eq!(world.read("compose.yaml"), edited);

    for (key, expected) in [("n", &*edited), ("y", "image: db:17\nDB_PASSWORD: \"\"\n")] {
        let copied = user.run("sed s/16/17/ compose.yaml | tee copy");
        assert_lacks(&copied, "correct-horse");
        user.begin(Step::shell("mv copy compose.yaml"));
        user.answer("masked file", "y");
        user.answer("lacks the file's secrets", key);
        assert_has(&user.result(), "secret values");
        assert_eq!(world.read("compose.yaml"), expected);
    }
}

#[test]
fn the_users_tokens_among_other_peoples_files_are_found() {
    let mut world = World::new();
    world.init_git();
    world.outside("python3 -m venv --without-pip .venv; git init -q ~/other; git init -q --bare ~/other/kept.git").ok();
    let login = format!("https://me:{TOKEN}@index.test/a");
    world.write(".venv/pip.conf", format!("[global]\nindex-url = {login}\n"));
    world.write(
        "~/miniconda3/envs/a/conda-meta/state",
        format!("{{\"env_vars\": {{\"A_TOKEN\": \"{TOKEN}\"}}}}\n"),
    );
    let masks = [
        ".git/config.bak",
        ".git/config.20261231",
        "~/miniconda3/envs/a/bin/.env",
        "~/.cache/login/oidc/0f3a9c",
        "~/other/.git/config~",
        "~/other/kept.git/config.orig",
        "~/.cache/tool/accounts/me/session.json",
    ];
    masks.iter().for_each(|mask| drop(world.write(mask, format!("{{\"url\": \"{login}\"}}\n"))));
    world.write("~/.cache/tool/models/a/special_tokens_map.json", "{}\n");
    world.write("~/.cache/uv/archive/a/roots.pem", "public\n");
    world.configure("sandbox.read_roots = ['~/other']");

    let mut talk = Talk::start(&mut world);
    assert_eq!(seen(&mut talk, &masks.join(" ")), "");
    assert_eq!(seen(&mut talk, "~/.cache/tool/models/a/* ~/.cache/uv/archive/a/*"), "{}\npublic\n");
    assert_eq!(
        seen(&mut talk, ".venv/pip.conf ~/miniconda3/envs/a/conda-meta/state"),
        "[global]\nindex-url = https://index.test/a\n{\"env_vars\":{}}\n"
    );

    let line = r#"source .venv/bin/activate && echo "${VIRTUAL_ENV##*/} <$APP_SECRET>""#;
    assert_eq!(talk.shell(line).ok(), ".venv <>\n");
    world.outside("echo 'export APP_SECRET=correct-horse' >> .venv/bin/activate").ok();
    assert_has(&talk.shell(line).ok(), ".venv <>\n[.venv/bin/activate is masked");
    assert_has(&talk.unread("rm -r .venv/bin").output, "a change to .venv/bin/activate");
}

#[test]
fn a_project_that_is_called_venv_keeps_its_floors() {
    let world = World::new();
    world.write("~/code/venv/.vscode/tasks.json", "{}\n");
    world.configure("sandbox.write_roots = ['~/code']");
    let project = world.path("~/code/venv");
    let line = "echo planted > .vscode/tasks.json";
    world
        .run(&["sandbox", "run", "--workdir", &project.to_string_lossy(), "bash", "-c", line])
        .fails(1);
    assert_eq!(world.read("~/code/venv/.vscode/tasks.json"), "{}\n");
}

#[test]
fn a_login_is_left_out_of_a_nested_submodules_config_and_of_one_that_a_job_can_read() {
    let mut world = World::new();
    world.init_git();
    let nested = ".git/modules/libs/a/modules/b";
    world
        .outside(&format!(
            "git init -q ~/other; mkdir -p {nested}; touch .git/modules/libs/a/config"
        ))
        .ok();
    let config = format!("[remote \"origin\"]\n\turl = https://me:{TOKEN}@git.test/a.git\n");
    world.write(&format!("{nested}/config"), &config);
    world.write("~/other/.git/config", &config);
    world.configure("sandbox.read_roots = ['~/other']");
    let mut talk = Talk::start(&mut world);
    let shown = config.replace(&format!("me:{TOKEN}@"), "");
    assert_eq!(seen(&mut talk, &format!("{nested}/config")), shown);

    // Git replaces the file, which takes the job's mount away.
    talk.job("read -r _; cat ~/other/.git/config > got; sleep 999").ok();
    world.outside("git -C ~/other config user.name Other").ok();
    talk.unread("true").ok();
    talk.call("job", json!({"action": "input", "id": 1, "text": ""})).ok();
    eventually("the job's copy", || {
        std::fs::read(world.path("got")).is_ok_and(|it| !it.is_empty())
    });
    assert_eq!(world.read("got"), format!("{shown}[user]\n\tname = Other\n"));
}

#[test]
fn a_jobs_git_does_not_write_back_a_config_that_the_user_has_since_changed() {
    let mut world = World::new();
    world.init_git();
    world.outside(&format!("git remote add origin https://me:{TOKEN}@git.test/a.git")).ok();
    let mut talk = Talk::start(&mut world);
    talk.job(
        "read -r _; git config user.name Job || git config user.name Job; touch done; sleep 999",
    )
    .ok();
    world.outside("printf '[user]\\n\\temail = new@me.test\\n' >> .git/config").ok();
    talk.call("job", json!({"action": "input", "id": 1, "text": ""})).ok();
    eventually("the job's git", || world.path("done").exists());
    assert_eq!(
        world.outside("git config user.name; git config user.email").ok(),
        "Job\nnew@me.test\n"
    );
}

#[test]
fn a_hard_link_of_a_mask_or_a_secret_is_masked_too() {
    let mut world = World::new();
    world.write(".env", "one\n");
    world.write("~/.ssh/id_ed25519", "two\n");
    world.write("plain", "plain\n");
    world
        .outside(
            "mkdir -p a node_modules; ln .env a/notes.txt; ln .env node_modules/b; ln plain also",
        )
        .ok();
    let mut talk = Talk::start(&mut world);
    assert_eq!(seen(&mut talk, "a/notes.txt node_modules/b also"), "plain\n");
    world.outside("ln ~/.ssh/id_ed25519 deploy").ok();
    talk.unread("mv a c").ok();
    assert_eq!(seen(&mut talk, "c/notes.txt deploy"), "");
    world.outside("mkdir ~/backup; ln ~/.ssh/id_ed25519 ~/backup/a.dat").ok();
    talk.server.reviewer_says("allow");
    assert_lacks(&talk.shell("rev ~/backup/a.dat").output, "owt");
    assert_has(&talk.read("deploy").refused("masked_read"), "under another name");
}

#[test]
fn a_login_in_gits_config_is_left_out_and_survives_gits_changes() {
    let mut world = World::new();
    world.init_git();
    let url = format!("https://me:{TOKEN}@git.test/a.git");
    world.outside(&format!("git remote add origin {url}; git config http.extraHeader 'Authorization: Bearer {TOKEN}'")).ok();
    let mut talk = Talk::start(&mut world);
    assert_lacks(&seen(&mut talk, ".git/config"), TOKEN);
    let line = "git remote rename origin up && git config user.name Other && git remote get-url up && git config user.name";
    assert_eq!(talk.shell(line).ok(), "https://git.test/a.git\nOther\n");
    assert_eq!(world.outside("git remote get-url up").ok().trim(), url);
    assert_has(&world.outside("git config http.extraHeader").ok(), TOKEN);
    talk.finish();
    world.run(&["undo", "--yes"]).ok();
    assert_eq!(world.outside("git remote get-url origin").ok().trim(), url);
}

#[test]
fn variables_go_by_their_values_and_keys_are_scrubbed_by_their_names() {
    let mut world = World::new();
    world.set_env("STRIPE_SK", format!("sk_live_{TOKEN}"));
    world.set_env("STORAGE", format!("AccountName=shop;AccountKey={TOKEN}=="));
    world.set_env("ACME", TOKEN);
    world.set_env("COMMIT", "4f2a9c1e7b3d5f60718293a4b5c6d7e8f9012345");
    world.set_env("MAX_TOKENS", "4096");
    let mut talk = Talk::start(&mut world);
    assert_eq!(talk.unread("echo $MAX_TOKENS").ok(), "4096\n");
    assert_has(
        &talk.unread("printenv | grep -oE '^(STRIPE_SK|STORAGE|ACME|COMMIT)=' | xargs").ok(),
        "COMMIT=\n",
    );
    world.write(
        "log.py",
        format!(
            "STRIPE_KEY={TOKEN}\nAccountName=shop;AccountKey=/{TOKEN}==;a=b\nCACHE_KEY={TOKEN}\n"
        ),
    );
    let shown = "STRIPE_KEY=[scrubbed: credential]\nAccountName=shop;AccountKey=[scrubbed: credential];a=b\n";
    assert_eq!(talk.shell("cat log.py").ok(), format!("{shown}CACHE_KEY={TOKEN}\n"));
}
