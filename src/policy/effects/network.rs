//! The hosts that a command names, and what it sends them.

use super::address::{Address, Port, Scheme, url_start};
use super::{Effect, Reader, words};
use crate::policy::command::table::{ProgramFacts, Role};
use crate::policy::command::{Arguments, Form, Input, Word};
use crate::protocol::Login;

const SENDING: &str = "upload send post push publish share submit transfer deploy";
const COPYING: &str = "upload send copy push publish sync deploy transfer scp rsync backup";

fn is_remote(word: &Word) -> bool {
    word.text.split('/').next().is_some_and(|start| start.contains(':') && !start.starts_with(':'))
}

fn named(files: &[Word]) -> String {
    let names: Vec<&str> =
        files.iter().take(5).map(|word| word.known().unwrap_or("files")).collect();
    names.join(", ") + if files.len() > 5 { " and more" } else { "" }
}

impl Reader<'_> {
    fn upload(&mut self, what: &str, to: Option<&Address>, called: &str) {
        self.add(Effect::Upload { what: what.to_owned(), to: to.cloned(), called: words(called) });
    }

    fn reach(&mut self, address: &Option<Address>) {
        self.effects.opaque |= address.is_none();
        self.effects.list.extend(address.clone().map(Effect::Connect));
    }

    pub fn publish(&mut self, entry: &ProgramFacts, arguments: &Arguments) {
        let registry =
            arguments.value(["--registry", "--repository-url", "--publish-url", "--index"]);
        let urls = registry
            .into_iter()
            .chain(arguments.operands.iter().filter(|_| entry.operands != Role::Forge));
        let address = urls.filter_map(url_start).find_map(Address::of_url);
        let said: Vec<&str> = self.command.words.iter().take(3).map_while(Word::known).collect();
        let called: Vec<&str> = entry.called.iter().collect();
        self.upload(
            &format!("what `{}` sends", said.join(" ")),
            address.as_ref(),
            &called.join(" "),
        );
        self.effects.list.extend(address.map(Effect::Connect));
    }

    pub fn fetch(&mut self, arguments: &Arguments) {
        let is_curl = self.command.name() == "curl";
        let sent = if is_curl { sent_by_curl(arguments) } else { sent_by_wget(arguments) };
        self.each(sent.iter().filter(|word| !word.is_unknown()), Effect::Read);
        let urls: Vec<&Word> =
            arguments.operands.iter().chain(arguments.values(["--url"])).collect();
        self.effects.opaque |= urls.is_empty() || sent.iter().any(Word::is_unknown);
        if let Some(hosts) = arguments.value(["--noproxy"]) {
            self.effects.unproxied = Some(hosts.text.clone());
        }
        if arguments.has(["--unix-socket", "--abstract-unix-socket"]) {
            self.each(arguments.values(["--unix-socket"]), Effect::Socket);
            return;
        }
        let is_rerouted = is_curl
            && arguments.has(["-x", "--proxy", "--connect-to", "--socks5", "--socks5-hostname"]);
        for word in urls {
            let url = url_start(word).unwrap_or_default();
            if let Some(path) = url.strip_prefix("file://") {
                self.each([&word.part(path)], Effect::Read);
                continue;
            }
            // A bare word is more likely the value of an option that the table lacks.
            let is_bare =
                !url.contains("://") && !url.contains(['.', ':']) && !url.starts_with("localhost");
            let address =
                Address::of_url(url).or_else(|| Address::of_url(&format!("http://{url}")));
            let address = address.filter(|_| !is_bare && !is_rerouted);
            self.reach(&address);
            if !sent.is_empty() && (address.is_some() || !is_bare || word.is_unknown()) {
                let name = |word: &Word| match word.known() {
                    Some("-") => Word::new("its input", Form::Plain),
                    None => Word::new("data", Form::Plain),
                    _ => word.clone(),
                };
                self.upload(
                    &named(&sent.iter().map(name).collect::<Vec<_>>()),
                    address.as_ref(),
                    SENDING,
                );
            }
            self.save(word, arguments, is_curl);
        }
    }

    /// The file that a download makes, where no option names it.
    fn save(&mut self, url: &Word, arguments: &Arguments, is_curl: bool) {
        let by_url = if is_curl {
            arguments.has(["-O", "--remote-name"])
        } else {
            !arguments.has(["-O", "-P", "--output-document", "--directory-prefix", "--spider"])
        };
        let folder = arguments.value(["--output-dir"]).filter(|_| is_curl);
        let name = match arguments.value(["-o", "--output"]).filter(|_| folder.is_some()) {
            Some(name) => name.clone(),
            None if !by_url => return,
            None if url.text.matches('/').count() > 2 && url.form == Form::Plain => url.clone(),
            None => Word::unknown(),
        };
        self.put(&[name], folder.unwrap_or(&Word::new(".", Form::Plain)), Some(true), true);
    }

    fn port(&self, arguments: &Arguments) -> Option<Port> {
        let port = match self.command.name() {
            "rsync" => arguments.value(["-e", "--rsh"]).and_then(|shell| {
                Some(shell.part(shell.text.split_once(" -p")?.1.split_whitespace().next()?))
            }),
            name => arguments.value([if name.starts_with("ssh") { "-p" } else { "-P" }]).cloned(),
        };
        port.map_or(Some(Port::Unsaid), |port| port.known()?.parse().ok().map(Port::Given))
    }

    /// Whether an option sends the connection another way than its operand says.
    fn is_rerouted(&mut self, arguments: &Arguments) -> bool {
        let says = |word: &&Word, parts: &[&str]| {
            parts.iter().any(|part| word.text.to_lowercase().contains(part))
        };
        let settings = arguments.values(["-o", "-e", "--rsh"]);
        if settings.iter().any(|word| says(word, &["command", "/"])) {
            self.effects.hides_code = true;
        }
        let is_rsync = self.command.name() == "rsync";
        (!is_rsync && arguments.has(["-J"]))
            || settings
                .iter()
                .any(|word| says(word, &["proxy", "hostname", "port=", "port ", " -j"]))
    }

    pub fn login(&mut self, arguments: &Arguments) {
        let Some(target) = arguments.operands.first() else { return };
        let port = self.port(arguments).filter(|_| !self.is_rerouted(arguments));
        let address = target.known().zip(port).and_then(|(target, port)| {
            Address::of_remote(target, port).or_else(|| Address::of_ssh_login(target, port))
        });
        self.reach(&address);
        if self.command.input != Input::Nothing && !arguments.has(["-n", "-N"]) {
            self.upload("its input", address.as_ref(), COPYING);
        }
    }

    pub fn transfer(&mut self, arguments: &Arguments) {
        let Some((to, sources)) = arguments.operands.split_last() else { return };
        let port = self.port(arguments).filter(|_| !self.is_rerouted(arguments));
        let address = |word: &Word| Address::of_remote(&word.text, port?);
        let (remote, local): (Vec<Word>, Vec<Word>) = sources.iter().cloned().partition(is_remote);
        for word in remote.iter().chain([to].into_iter().filter(|word| is_remote(word))) {
            self.reach(&address(word));
        }
        let is_rsync = self.command.name() == "rsync";
        if sources.is_empty() || (is_rsync && arguments.has(["-n", "--dry-run", "--list-only"])) {
            return;
        }
        self.each(&local, Effect::Read);
        if is_remote(to) {
            return self.upload(&named(sources), address(to).as_ref(), COPYING);
        }
        let name = |word: &Word| match word.text.rsplit(':').next() {
            // With a slash at its end, rsync copies what the folder holds.
            Some(path) if !path.ends_with('/') && !arguments.has(["-R", "--relative"]) => {
                word.part(path)
            }
            _ => Word::unknown(),
        };
        self.put(&sources.iter().map(name).collect::<Vec<_>>(), to, None, true);
    }

    pub fn connect(&mut self, arguments: &Arguments) {
        if arguments.has(["-U", "--unixsock"]) {
            return self.each(arguments.operands.first(), Effect::Socket);
        }
        if arguments.operands.is_empty() {
            return;
        }
        let usual =
            (self.command.name() == "telnet" && arguments.operands.len() == 1).then_some(23);
        let port = arguments.text(1).parse().ok().or(usual);
        let address =
            port.and_then(|port| Address::of_login(arguments.text(0), Scheme::Other, port));
        self.reach(&address);
        if self.command.input != Input::Nothing && !arguments.has(["-z"]) {
            self.upload("its input", address.as_ref(), SENDING);
        }
    }

    pub fn forge(&mut self, arguments: &Arguments) {
        self.effects.opaque = true;
        if !["", "help", "version", "completion", "config", "alias"].contains(&arguments.text(0)) {
            self.add(Effect::Borrow(Login::Gh));
        }
        if ["gist", "release"].contains(&arguments.text(0))
            && ["create", "upload"].contains(&arguments.text(1))
        {
            self.each(arguments.operands.iter().skip(2), Effect::Read);
        }
    }

    pub fn bucket(&mut self, arguments: &Arguments) {
        self.hand(&arguments.operands);
        let skip = if ["s3", "storage"].contains(&arguments.text(0)) { 2 } else { 1 };
        if let [from, to, ..] = arguments.operands.get(skip..).unwrap_or_default()
            && (is_remote(to) && !is_remote(from))
        {
            self.each([from], Effect::Read);
            self.upload(&format!("{} to {}", from.text, to.text), None, COPYING);
        }
    }
}

/// The files that it sends; `-` is its input, and an unknown word some command's output.
fn sent_by_curl(arguments: &Arguments) -> Vec<Word> {
    let mut sent: Vec<Word> =
        arguments.values(["-T", "--upload-file"]).into_iter().cloned().collect();
    for (option, value) in &arguments.options {
        let Some(value) = value else { continue };
        let file = match option.as_str() {
            "-d" | "--data" | "--data-ascii" | "--data-binary" | "--json" => {
                value.text.strip_prefix('@')
            }
            "--data-urlencode" => {
                value.text.split_once('@').filter(|(name, _)| !name.contains('=')).map(|it| it.1)
            }
            "-F" | "--form" => value
                .text
                .split_once('=')
                .and_then(|(_, it)| it.strip_prefix(['@', '<'])?.split(';').next()),
            "--data-raw" | "--form-string" => None,
            _ => continue,
        };
        sent.extend(
            file.or((value.form == Form::Output).then_some("")).map(|file| value.part(file)),
        );
    }
    sent
}

fn sent_by_wget(arguments: &Arguments) -> Vec<Word> {
    let output = arguments
        .values(["--post-data", "--body-data"])
        .into_iter()
        .filter(|it| it.form == Form::Output);
    arguments.values(["--post-file", "--body-file"]).into_iter().chain(output).cloned().collect()
}
