//! Backstay's binary under other names, inside a sandbox, where ssh and git call it and where it
//! stands in for `gh`. It has no rights of its own: it only asks the proxy.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::net::lending::{Lent, Loan};
use crate::net::own::{self, Purpose};
use crate::protocol::Host;

pub const FOLDER: &str = "/run/backstay/net";
pub const BINARY: &str = "/run/backstay/net/backstay";
pub const NAMES: [&str; 5] = ["connect", "credential", "gpg", "ssh-keygen", "bin/gh"];
/// Written out as numbers, this much still fits in a request to the proxy.
const MAX_INPUT: u64 = 1 << 20;

/// `None` unless this process is such a helper.
pub fn main() -> Option<ExitCode> {
    let name = env::args_os().next()?;
    let name = Path::new(&name).file_name()?.to_str()?;
    let run: fn(&[&str]) -> io::Result<()> = match name {
        "connect" => connect,
        "credential" => credential,
        "gpg" => gpg,
        "ssh-keygen" => ssh_keygen,
        "gh" => gh,
        _ => return None,
    };
    env::current_exe().ok().filter(|path| path == Path::new(BINARY))?;
    let words: Vec<String> =
        env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    let done = run(&words.iter().map(String::as_str).collect::<Vec<_>>());
    Some(done.map_or_else(
        |error| {
            let _ = writeln!(io::stderr(), "backstay: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}

/// The password and the port of this command's proxy.
fn proxy() -> io::Result<(String, u16)> {
    let setting = env::var(own::VARIABLE).unwrap_or_default();
    let found = setting.split_once(':');
    found.and_then(|(password, port)| Some((password.into(), port.parse().ok()?))).ok_or_else(
        || io::Error::other(format!("cannot find the proxy: keep the variable {}", own::VARIABLE)),
    )
}

fn ask(purpose: &Purpose) -> io::Result<(Lent, BufReader<TcpStream>)> {
    let (password, port) = proxy()?;
    let mut stream = TcpStream::connect((own::ADDRESS, port))?;
    stream.write_all(&purpose.opening(&password))?;
    let mut stream = BufReader::new(stream);
    let mut line = String::new();
    stream.read_line(&mut line)?;
    let answer: own::WireAnswer =
        serde_json::from_str(&line).unwrap_or(Err("the proxy does not take the request".into()));
    Ok((answer.map_err(io::Error::other)?, stream))
}

fn borrow(loan: Loan) -> io::Result<Lent> {
    ask(&Purpose::Borrow(loan)).map(|(lent, _)| lent)
}

/// Becomes the program that this one stands in for. Only a failure returns.
fn hand_over(name: &str, variables: &[(&str, &str)]) -> io::Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut programs = env::split_paths(&path).map(|folder| folder.join(name));
    let real =
        programs.find(|path| path.canonicalize().is_ok_and(|real| real != Path::new(BINARY)));
    let mut command =
        Command::new(real.ok_or_else(|| io::Error::other(format!("{name} is not installed")))?);
    command.args(env::args_os().skip(1).collect::<Vec<OsString>>());
    Err(command.envs(variables.iter().copied()).exec())
}

/// Ssh's `ProxyCommand`.
fn connect(words: &[&str]) -> io::Result<()> {
    let host = match words {
        [name, port] => port.parse().ok().and_then(|port| Host::new(name, port)),
        _ => None,
    };
    let host = host
        .ok_or_else(|| io::Error::other(format!("{} is not a host and a port", words.join(" "))))?;
    // The conversation's own server comes first.
    let own = host.is_loopback().then(|| TcpStream::connect((host.name.as_str(), host.port)).ok());
    let mut from = match own.flatten() {
        Some(stream) => BufReader::new(stream),
        None => ask(&Purpose::Tunnel(host.to_string()))?.1,
    };
    let mut to = from.get_ref().try_clone()?;
    to.set_nodelay(true)?;
    std::thread::Builder::new().spawn(move || {
        let _ = pump(&mut io::stdin(), &mut to);
        let _ = to.shutdown(Shutdown::Write);
        // Ssh does not wait for us. Once it has gone, a far server's last word would only hold up the call.
        let output = io::stdout();
        let _ = poll(&mut [PollFd::new(output.as_fd(), PollFlags::empty())], PollTimeout::NONE);
        to.shutdown(Shutdown::Read)
    })?;
    pump(&mut from, &mut io::stdout())
}

/// Unlike `io::copy`, it leaves nothing waiting in the line buffer of standard output.
fn pump(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            count => to.write_all(&buffer[..count]).and_then(|()| to.flush())?,
        }
    }
}

fn read_input(input: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(MAX_INPUT + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_INPUT {
        return Err(io::Error::other(format!("the input is over {} MB", MAX_INPUT >> 20)));
    }
    Ok(bytes)
}

/// Git's credential helper. It stores and erases nothing.
fn credential(words: &[&str]) -> io::Result<()> {
    let request = String::from_utf8_lossy(&read_input(io::stdin())?).into_owned();
    let field = |name: &str| {
        request
            .lines()
            .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    };
    let protocol = field("protocol");
    let (["get"], Some(protocol @ ("http" | "https")), Some(host)) =
        (words, protocol.as_deref(), field("host"))
    else {
        return Ok(());
    };
    let lent = borrow(Loan::Git {
        is_https: protocol == "https",
        host,
        path: field("path"),
        user: field("username"),
    })?;
    writeln!(io::stdout(), "username={}\npassword={}", lent.text, lent.token)
}

fn gpg(words: &[&str]) -> io::Result<()> {
    let has_own_keys = env::var_os("GNUPGHOME").is_some_and(|folder| {
        fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
    });
    let (["--status-fd=2", "-bsau", key], false) = (words, has_own_keys) else {
        return hand_over("gpg", &[]);
    };
    let signature =
        borrow(Loan::Gpg { key: (*key).to_owned(), object: read_input(io::stdin())? })?.text;
    // Git believes the signature only after this line.
    io::stderr().write_all(b"\n[GNUPG:] SIG_CREATED \n")?;
    io::stdout().write_all(signature.as_bytes())
}

fn ssh_keygen(words: &[&str]) -> io::Result<()> {
    let ["-Y", "sign", "-n", "git", "-f", key, .., file] = words else {
        return hand_over("ssh-keygen", &[]);
    };
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    if read(key.strip_suffix(".pub").unwrap_or(key)).contains("PRIVATE KEY") {
        return hand_over("ssh-keygen", &[]);
    }
    // Git puts a key that its config spells out into a file of this name.
    let key = if key.contains(".git_signing_key_tmp") { read(key) } else { (*key).to_owned() };
    let object = read_input(fs::File::open(file)?)?;
    let signature = borrow(Loan::SshSignature { key, object })?.text;
    fs::write(format!("{file}.sig"), signature)
}

fn gh(words: &[&str]) -> io::Result<()> {
    let has_token = ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN"]
        .iter()
        .any(|name| env::var_os(name).is_some());
    let needs_none = matches!(
        words,
        [] | ["help" | "version" | "--version" | "completion", ..] | [.., "--help"]
    );
    if has_token || needs_none {
        return hand_over("gh", &[]);
    }
    let lent = borrow(Loan::Gh)?;
    let (password, port) = proxy()?;
    let url = own::proxy_url(own::BORROWER, &password, port);
    let variables = [
        (lent.text.as_str(), lent.token.as_str()),
        ("SSL_CERT_FILE", &lent.ca_file),
        ("HTTPS_PROXY", &url),
        ("https_proxy", &url),
    ];
    hand_over("gh", &variables)
}
