//! What can be wrong with a policy file, and on which line.

/// The planner puts the file's name and the line in front of the cause's sentence.
#[derive(Debug)]
pub struct Error {
    pub line: usize,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("this is not UTF-8 text")]
    NotUtf8,
    /// With the parser's own words.
    #[error("this is not YAML: {0}")]
    NotYaml(String),
    #[error("a second document starts")]
    SecondDocument,
    #[error("it nests more than {0} levels deep")]
    TooDeep(usize),
    #[error("a key must be a word")]
    KeyIsNoWord,
    #[error("the key {0} appears twice")]
    RepeatedKey(String),
    #[error("aliases and tags are not read; write the value out")]
    AliasOrTag,
    #[error("api_version is unknown; only assay/v1 is read")]
    UnknownVersion,
    #[error("the key {key} is unknown; there are only {known}")]
    UnknownKey { key: String, known: &'static str },
    #[error("{0} is none of read, write and execute")]
    UnknownRight(String),
    #[error("an entry must name exactly one path")]
    NotOnePath,
    #[error("{0} must hold keys with values")]
    NotMap(String),
    #[error("{0} must be a list")]
    NotList(String),
    #[error("an entry must be a text that is not empty")]
    NotText,
    #[error(transparent)]
    Endpoint(EndpointError),
}

impl Cause {
    pub(super) fn at(self, line: usize) -> Error {
        Error { line, cause: self }
    }
}

/// Why an entry of `net.allow` or `net.deny` cannot be enforced. Each variant holds the entry.
#[derive(Debug, thiserror::Error)]
pub enum EndpointError {
    #[error("{0} is not TCP; UDP and all other protocols stay shut")]
    NotTcp(String),
    #[error("{0} names port 0, to which nothing can connect")]
    PortZero(String),
    #[error("{0} is a range; list each port")]
    Range(String),
    #[error("{0:?} has no port from 1 to 65535")]
    NoPort(String),
    #[error("{0} is neither a port nor a host:port")]
    NoHost(String),
}
