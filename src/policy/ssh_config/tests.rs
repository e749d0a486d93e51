use super::{SshConfig, Substitutes};

const CONFIG: &str = r#"
Host web w?b2 # a comment
  HostName=web.test
  Port 2222
  SetEnv TOKEN=made-up
  LocalCommand touch ran
Host db
  HostName db.internal
  ProxyJump me@web,other
Host old
  ProxyCommand ssh -q -W %h:%p -p 24 gate.test
Host loop
  ProxyJump loop
Host *.lab !printer.lab
  Include lab
  Port 25
Match exec "touch ran" host *
  Port 1
Match final host *.test
  Port 27
Host short
  HostName %h.test
Host other
  HostName other.test
  ProxyCommand corkscrew proxy 80 %h %p made-up
Match host other.test
  Port 26
  ProxyJump web
Match originalhost mine user me
  Port 28
"#;

fn config() -> SshConfig {
    SshConfig::parse(CONFIG, &mut |_| vec!["Host a.*\nHostName a.example\n".to_owned()])
}

#[test]
fn an_alias_leads_where_ssh_would_go() {
    for (alias, port, target, first_hop) in [
        ("plain", None, "plain:22", "plain:22"),
        ("web", None, "web.test:2222", "web.test:2222"),
        ("wob2", Some(22), "web.test:22", "web.test:22"),
        ("db", None, "db.internal:22", "web.test:2222"),
        ("old", None, "old:22", "gate.test:24"),
        ("a.lab", None, "a.example:25", "a.example:25"),
        ("a.home", None, "a.home:22", "a.home:22"),
        ("printer.lab", None, "printer.lab:22", "printer.lab:22"),
        ("short", None, "short.test:27", "short.test:27"),
        ("other", None, "other.test:26", "other.test:26"),
    ] {
        let route = config().route(alias, port).unwrap();
        assert_eq!([route.target.to_string(), route.first_hop.to_string()], [target, first_hop]);
    }
    assert_eq!(config().route("loop", None), None);
    assert_eq!(config().route("mine", None), None);
}

#[test]
fn the_copy_has_no_command_and_no_secret() {
    let copy =
        config().render(&Substitutes { proxy_command: "ours", home: "/h", identity: &|_| None });
    assert!(!copy.contains("made-up") && !copy.contains("touch"), "{copy}");
    assert!(copy.contains("Match originalhost \"*.lab,!printer.lab\" originalhost \"a.*\"\n"));
}

#[test]
fn a_file_that_includes_itself_ends() {
    SshConfig::parse("Include config", &mut |_| vec!["Include config".to_owned()]);
}
