//! The syntax of git's config files. Backstay reads them itself, since git sees a repository only
//! inside the sandbox.
//!
//! The guard decides from this reading whether a change makes git run a program, so it must agree
//! with git on every input. `tests/config.rs` holds it to `git config --list`.

use std::ops::Range;

#[derive(Debug, Default)]
pub struct Config {
    pub variables: Vec<Variable>,
    /// Whether git refuses the file. Reading goes on after an error, since the later settings take
    /// effect as soon as the user mends it.
    pub has_error: bool,
}

#[derive(Debug)]
pub struct Variable {
    /// As git lists it: `section.subsection.name`, in lower case but for a quoted subsection.
    pub key: Vec<u8>,
    /// `None` for a name that stands alone, which git takes for true.
    pub value: Option<Vec<u8>>,
    /// Its bytes in the file, from its name to the end of its last line.
    pub span: Range<usize>,
}

pub fn parse(bytes: &[u8]) -> Config {
    const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
    let at = if bytes.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    let mut parser = Parser { bytes, at, config: Config::default() };
    let mut key_prefix = Vec::new();
    while let Some(byte) = parser.peek() {
        match byte {
            b'#' | b';' => parser.skip_line(),
            b'[' => key_prefix = parser.header(),
            _ if byte.is_ascii_alphabetic() => parser.variable(&key_prefix),
            _ => {
                parser.config.has_error |= byte != b'\n' && !is_blank(byte);
                parser.next();
            }
        }
    }
    parser.config
}

struct Parser<'a> {
    bytes: &'a [u8],
    at: usize,
    config: Config,
}

impl Parser<'_> {
    /// Git reads CRLF as LF everywhere, also after a backslash.
    fn peek(&self) -> Option<u8> {
        match self.bytes[self.at..] {
            [] => None,
            [b'\r', b'\n', ..] => Some(b'\n'),
            [byte, ..] => Some(byte),
        }
    }

    fn next(&mut self) -> Option<u8> {
        let byte = self.peek()?;
        self.at += if self.bytes[self.at..].starts_with(b"\r\n") { 2 } else { 1 };
        Some(byte)
    }

    fn next_if(&mut self, is_wanted: impl Fn(u8) -> bool) -> Option<u8> {
        self.peek().filter(|byte| is_wanted(*byte)).and_then(|_| self.next())
    }

    fn next_in_line(&mut self) -> Option<u8> {
        self.next_if(|byte| byte != b'\n')
    }

    fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> Vec<u8> {
        std::iter::from_fn(|| self.next_if(&is_wanted)).collect()
    }

    fn skip_line(&mut self) {
        while self.next_in_line().is_some() {}
    }

    fn expect(&mut self, wanted: u8) {
        self.config.has_error |= self.next_if(|byte| byte == wanted).is_none();
    }

    /// Reads `[a]`, `[a "b"]` or the older `[a.b]`, and gives the start of its keys, such as `a.b.`.
    fn header(&mut self) -> Vec<u8> {
        self.expect(b'[');
        let mut prefix = self.take_while(|byte| is_in_name(byte) || byte == b'.');
        prefix.make_ascii_lowercase();
        if !self.take_while(is_blank).is_empty() {
            prefix.push(b'.');
            self.expect(b'"');
            // In a subsection a backslash only quotes the next byte, so `\t` is the letter t.
            while let Some(byte) = self.next_if(|byte| byte != b'"' && byte != b'\n') {
                prefix.extend(if byte == b'\\' { self.next_in_line() } else { Some(byte) });
            }
            self.expect(b'"');
        }
        self.expect(b']');
        self.config.has_error |= prefix.is_empty();
        prefix.push(b'.');
        prefix
    }

    fn variable(&mut self, key_prefix: &[u8]) {
        let start = self.at;
        let name = self.take_while(is_in_name).to_ascii_lowercase();
        self.take_while(|byte| byte == b' ' || byte == b'\t');
        let value = self.next_if(|byte| byte == b'=').map(|_| self.value());
        // Not even a comment may follow a name that stands alone.
        self.config.has_error |= self.peek().is_some_and(|byte| byte != b'\n');
        self.skip_line();
        self.next();
        self.config.variables.push(Variable {
            key: up_to_nul([key_prefix, &name].concat()),
            value: value.map(up_to_nul),
            span: start..self.at,
        });
    }

    /// Reads to the end of the line, or of its last continuation, and undoes quotes and escapes.
    /// A tab between words stays a tab, though git before 2.45 made it a space.
    fn value(&mut self) -> Vec<u8> {
        let mut value = Vec::new();
        let mut trimmed_length = 0;
        let mut is_quoted = false;
        while let Some(byte) = self.next_in_line() {
            match byte {
                b'#' | b';' if !is_quoted => {
                    self.skip_line();
                    break;
                }
                _ if is_blank(byte) && !is_quoted => {
                    value.extend((!value.is_empty()).then_some(byte));
                    continue;
                }
                b'"' => is_quoted = !is_quoted,
                b'\\' => value.extend(self.escape()),
                _ => value.push(byte),
            }
            trimmed_length = value.len();
        }
        self.config.has_error |= is_quoted;
        value.truncate(trimmed_length);
        value
    }

    /// The byte that the one after a backslash stands for. `None` where the line is continued.
    fn escape(&mut self) -> Option<u8> {
        match self.next()? {
            b'\n' => None,
            b'n' => Some(b'\n'),
            b't' => Some(b'\t'),
            b'b' => Some(0x08),
            other => {
                self.config.has_error |= other != b'\\' && other != b'"';
                Some(other)
            }
        }
    }
}

/// Git counts neither a form feed nor a vertical tab as space.
fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r')
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-'
}

/// Git hands keys and values on as C strings. So `[core "pager<NUL>"] x = y` sets `core.pager`.
fn up_to_nul(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.truncate(memchr::memchr(0, &bytes).unwrap_or(bytes.len()));
    bytes
}
