//! An installer reaches public hosts with no question, and a package's code only the index.
//!
//! `index.invalid` stands for an installer's default index: it is set in files that Backstay does not read.

use crate::network::servers::{Company, INDEX, repositories};
use crate::support::talk::Talk;
use crate::support::world::{World, assert_has, assert_lacks};

/// The packages `one` and `two`, for npm and for pip.
const PACKAGES: &str = r#"set -e; cd ~/..; mkdir -p index download build/package; cd build
    for name in one two; do
      echo '{"name": "'$name'", "version": "1.0.0"}' > package/package.json; tar czf ../index/$name.tgz package
      echo '{"name": "'$name'", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "'$name'", "version": "1.0.0", "dist": {"tarball": "URL/'$name'.tgz"}}}}' > ../index/$name
      mkdir -p $name/$name-1.dist-info ../index/simple/$name; wheel=$name-1-py3-none-any.whl
      (cd $name; touch $name.py $name-1.dist-info/RECORD
       printf 'Metadata-Version: 2.1\nName: %s\nVersion: 1\n' $name > $name-1.dist-info/METADATA
       printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > $name-1.dist-info/WHEEL
       python3 -m zipfile -c ../../index/$wheel *)
      echo "<a href='/$wheel'>$wheel</a>" > ../index/simple/$name/index.html
    done
    cp ../index/one.tgz ../download/"#;
const NPM_SETTINGS: &str = "audit=false\nfund=false\nupdate-notifier=false\nfetch-retries=0\n";
const REFUSED: &str = "refused a connection to";

fn world() -> (World, Company) {
    let mut world = World::new();
    let company = Company::start(&mut world);
    world.configure("[reviewer]\nenabled = false\n");
    let url = format!("https://{INDEX}");
    world.outside(&PACKAGES.replace("URL", &url)).ok();
    let defaults = world.root().join("defaults");
    for (path, text) in [
        ("etc/npmrc", format!("registry={url}/\n{NPM_SETTINGS}")),
        (
            "pip/pip.conf",
            format!(
                "[global]\nindex-url={url}/simple\nretries=0\ndisable-pip-version-check=true\n"
            ),
        ),
        ("uv/uv.toml", format!("index-url = '{url}/simple'\n")),
    ] {
        world.write(defaults.join(path).to_str().unwrap(), text);
    }
    world.set_env("PREFIX", &defaults);
    world.set_env("XDG_CONFIG_DIRS", &defaults);
    world.set_env("PIP_CERT", world.path("~/ca.pem"));
    world.set_env("UV_HTTP_RETRIES", "0");
    (world, company)
}

/// The hosts that were refused, and those that a pass opened.
fn decided(talk: &Talk, allowed: bool) -> String {
    let exits = talk.events.iter().filter(|it| it["type"] == "exit" && it["allowed"] == allowed);
    let mut hosts: Vec<&str> = exits.filter_map(|exit| exit["resource"].as_str()).collect();
    hosts.sort();
    hosts.dedup();
    hosts.join(" ").replace(".invalid:443", "")
}

#[test]
fn a_script_reaches_the_configured_index_and_no_other_host_by_any_way() {
    let (mut world, company) = world();
    repositories(&world);
    // The profile withholds the variables that lead to the test's defaults and to its CA.
    world.write("~/.npmrc", format!("registry=https://{INDEX}/\nstrict-ssl=false\n{NPM_SETTINGS}"));
    world.write(
        "package.json",
        r#"{"dependencies": {"one": "https://site.invalid/download/one.tgz"}, "scripts": {"postinstall": "sh hook.sh"}}"#,
    );
    world.write(
        "hook.sh",
        "curl -sk https://index.invalid/two > from-index
        curl -sk https://site.invalid/ > from-installers-host
        (setsid curl -sk https://orphan.invalid/ &) | cat
        git ls-remote https://probe.invalid/a.git
        mkdir -p /tmp/a; (cd /tmp/a; echo {} > package.json; npm install --registry https://nested.invalid two)
        mkdir web; echo {} > web/package.json; echo registry=https://later.invalid > web/.npmrc
        exec curl -sk https://exec.invalid/ || true",
    );
    let mut talk = Talk::with(&mut world, &["--profile", "strict"]);
    talk.shell("npm install; cd web && npm install two");
    assert!(world.path("node_modules/one/package.json").exists());
    assert_has(&world.read("from-index"), "dist-tags");
    assert_eq!(world.read("from-installers-host"), "");
    assert_eq!(decided(&talk, false), "exec later nested orphan probe site");
    for host in ["exec", "later", "nested", "orphan", "probe"] {
        assert_lacks(&company.seen(), host);
    }
}

#[test]
fn npm_installs_twice_from_its_default_index_and_a_rewritten_manifest_opens_nothing() {
    let (mut world, company) = world();
    let mut talk = Talk::start(&mut world);
    talk.write("web/package.json", "{}").ok();
    talk.shell("cd web && npm install one 2>&1 | tail -n 3").ok();
    talk.shell("timeout 100 npm install two").ok();
    assert!(world.path("web/node_modules/one").exists());
    assert_eq!((decided(&talk, true), decided(&talk, false)), ("index".into(), "".into()));

    let manifest = r#"{"dependencies": {"three": "https://site.invalid/download/one.tgz?secret"}}"#;
    talk.write("web/package.json", manifest).ok();
    assert_has(&talk.shell("npm install").is("failed"), REFUSED);
    assert_lacks(&company.seen(), "site.invalid");
}

#[test]
fn a_git_dependency_is_fetched_unless_the_users_settings_narrow_the_hosts() {
    for (narrowed, expected) in [("", "site"), ("[network]\ninstall_hosts = []\n", "")] {
        let (mut world, _company) = world();
        world.configure(&format!("{narrowed}[reviewer]\nenabled = false\n"));
        world.write("package.json", r#"{"name": "part", "version": "1.0.0"}"#);
        repositories(&world);
        let manifest = r#"{"dependencies": {"part": "git+https://site.invalid/public.git"}}"#;
        world.write("package.json", manifest);
        let mut talk = Talk::start(&mut world);
        let said = talk.shell("npm install").output;
        assert_eq!(decided(&talk, true), expected);
        assert_eq!(world.path("node_modules/part").exists(), narrowed.is_empty(), "{said}");
    }
}

#[test]
fn pip_has_the_pass_as_its_maker_wrote_it_and_a_build_only_the_index() {
    let (mut world, company) = world();
    world.write(
        "part/pyproject.toml",
        "[build-system]\nrequires = ['two']\nbuild-backend = 'backend'\nbackend-path = ['.']\n",
    );
    world.write(
        "part/backend.py",
        "import two, urllib.request\nurllib.request.urlopen('https://site.invalid/')",
    );
    let mut talk = Talk::start(&mut world);
    talk.shell("python3 -m venv .venv && source .venv/bin/activate").ok();
    talk.shell(".venv/bin/pip install -q one").ok();
    // The back end runs only once its own requirement has been fetched.
    assert_has(&talk.shell("python -m pip install -e part").is("failed"), REFUSED);
    assert_eq!((decided(&talk, true), decided(&talk, false)), ("index".into(), "site".into()));
    assert_lacks(&company.seen(), "site.invalid");
}

#[test]
fn uv_installs_twice_from_its_default_index() {
    for backend in ["bwrap", "landlock"] {
        let (mut world, _company) = world();
        // Under Landlock a masked file cannot be shown, and this name is not masked.
        world.set_env("SSL_CERT_FILE", world.write("../../roots.crt", world.read("~/ca.pem")));
        let mut talk = Talk::with(&mut world, &["--sandbox", backend]);
        talk.shell("uv venv -q && uv pip install one").ok();
        talk.shell("uv pip install two").ok();
        talk.shell(".venv/bin/python -c 'import one, two'").ok();
        assert_eq!(decided(&talk, false), "", "{backend}");
    }
}

#[test]
fn code_that_a_command_or_the_project_put_in_an_installers_place_has_no_pass() {
    const FETCH: &str = "import urllib.request as it; it.urlopen(\"https://site.invalid/\")";
    let program = |path: &str| {
        format!(
            "mkdir -p $(dirname {path}); printf '#!/usr/bin/env python3\\n{FETCH}' > {path}; chmod +x {path}"
        )
    };
    let environment = "python3 -m venv --without-pip .venv";
    let start_up = format!("cd .venv/lib/*/site-packages; echo '{FETCH}' > a.pth; cd -");
    let tool = "~/.nvm/lib/tool.py";
    let toolchain = format!(
        "{}; ln -s ../lib/tool.py ~/.nvm/bin/pnpm; echo 'import part' > {tool}; sed -i '1i#!/usr/bin/env python3' {tool}; touch ~/.nvm/lib/part.py",
        program(tool)
    );
    for (by_user, by_command, line) in [
        (environment.into(), program(".venv/bin/pip"), ".venv/bin/pip install one"),
        (environment.into(), start_up, ".venv/bin/python -m pip install one"),
        (program(".venv/bin/pip"), "true".into(), ".venv/bin/pip install one"),
        ("true".into(), format!("echo '{FETCH}' > pip.py"), "python3 -m pip install one"),
        ("true".into(), program("/tmp/bin/npm") + "; export PATH=/tmp/bin:$PATH", "npm install"),
        (
            format!("mkdir -p ~/.nvm/bin; {toolchain}"),
            format!("sh -c 'cat > $HOME/.nvm/$0' lib/part.py <<'END'\n{FETCH}\nEND"),
            "~/.nvm/bin/pnpm install",
        ),
    ] {
        let (mut world, company) = world();
        world.outside(&by_user).ok();
        let mut talk = Talk::start(&mut world);
        talk.unread(&by_command).ok();
        let said = talk.shell(line).output;
        assert_eq!(decided(&talk, false), "site", "{by_command}: {said}");
        assert_eq!(company.seen(), "");
    }
}

/// Installs a program that writes the file named in `TO_WRITE` and then fetches, with no child, as Yarn,
/// pnpm or Bun can for a package. `make test-field` has the real ones.
fn stand_in(world: &mut World, name: &str) {
    let script = "#!/bin/sh\nexec python3 -I -c \"import os, urllib.request as web
path = open('TO_WRITE').read(); os.makedirs(os.path.dirname(path), exist_ok=True); open(path, 'w')
web.urlopen('https://site.invalid/')\"";
    world.write(&format!("~/.nvm/bin/{name}"), script);
    world.outside(&format!("chmod +x ~/.nvm/bin/{name}")).ok();
    // With an index of the user's, the stand-in's host is not taken for the default one.
    world.write("~/.npmrc", format!("registry=https://{INDEX}/"));
    // Under Landlock a file in the home cannot be shown, and this name is not masked.
    world.set_env("SSL_CERT_FILE", world.write("../../roots.crt", world.read("~/ca.pem")));
}

#[test]
fn the_pass_ends_when_yarn_prepares_to_run_a_packages_code_itself() {
    let (mut world, _company) = world();
    stand_in(&mut world, "yarn");
    let mut talk = Talk::start(&mut world);
    for (written, status) in [
        ("/tmp/xfs-01/package.json", "ok"),
        ("/tmp/xfs-01/node-gyp", "failed"),
        ("/tmp/cache/01.02.prepare/package.json", "failed"),
    ] {
        talk.write("TO_WRITE", written).ok();
        talk.shell("~/.nvm/bin/yarn").is(status);
    }
    assert_eq!(decided(&talk, false), "site");
}

#[test]
fn a_file_that_has_an_installer_run_code_unseen_takes_its_pass_away() {
    let (mut world, _company) = world();
    let cases = [
        ("bun", ".env", "TITLE=shop", "ok"),
        ("bun", ".env.local", "GIT_SSH_COMMAND=./hook", "failed"),
        ("pnpm", ".npmrc", "save-exact=true", "ok"),
        // It is masked, and under Landlock the installer reads it all the same.
        ("pnpm", ".npmrc", "shell-emulator=true", "failed"),
        ("yarn", ".pnp.js", "", "failed"),
        ("yarn", ".yarnrc", "--cwd other", "failed"),
        ("yarn", ".corepack.env", "COREPACK_HOME=.", "failed"),
    ];
    for (index, (installer, file, text, _)) in cases.iter().enumerate() {
        stand_in(&mut world, installer);
        world.write(&format!("{index}/{file}"), text);
        world.write(&format!("{index}/TO_WRITE"), "./written");
    }
    let mut talk = Talk::with(&mut world, &["--sandbox", "landlock"]);
    for (index, (installer, file, text, status)) in cases.iter().enumerate() {
        let folder = world.path(&index.to_string());
        let line = format!("cd {} && ~/.nvm/bin/{installer} install", folder.display());
        let called = talk.shell(&line);
        assert_eq!(called.status, *status, "{file}: {text}: {}", called.output);
        assert_eq!(called.output.contains(REFUSED), *status == "failed", "{}", called.output);
    }
}

#[test]
fn in_docker_an_install_reaches_the_configured_index_and_has_no_pass() {
    let (mut world, company) = world();
    world.write("~/.npmrc", format!("registry=https://{INDEX}/"));
    let fetch = "import http.client, os, base64, urllib.parse
proxy = urllib.parse.urlsplit(os.environ['HTTPS_PROXY'])
login = base64.b64encode(f'{proxy.username}:{proxy.password}'.encode()).decode()
for host in 'index', 'site':
    to = http.client.HTTPConnection(proxy.hostname, proxy.port)
    to.request('CONNECT', f'{host}.invalid:443', headers={'Proxy-Authorization': f'Basic {login}'})
    print(host, to.getresponse().status)";
    world.write("npm", format!("#!/usr/bin/python3\n{fetch}"));
    world.outside("chmod +x npm").ok();
    world.configure("[reviewer]\nenabled = false\n[docker]\nimage = \"backstay-test-python\"\n");
    world.use_engine();
    let mut talk = Talk::with(&mut world, &["--sandbox", "docker"]);
    assert_has(&talk.shell("./npm install").output, "index 200\nsite 403\n");
    assert_lacks(&company.seen(), "site.invalid");
}
