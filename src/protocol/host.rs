//! A `host:port`, in the one form in which it is decided, shown and dialled.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

/// A command's `NO_PROXY`: the names of the sandbox's own loopback.
pub const UNPROXIED: &str = "localhost,127.0.0.1,0.0.0.0,::1";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Host {
    pub name: String,
    pub port: u16,
}

impl Host {
    /// Reads `host`, `host:port` or `[address]:port`.
    pub fn parse(text: &str, default_port: u16) -> Option<Self> {
        let (name, port) = match text.rsplit_once(':') {
            Some((name, port)) if !port.ends_with(']') => (name, port.parse().ok()?),
            _ => (text, default_port),
        };
        // The name is read as a browser reads it, so `0x7f.1` is an address, and a look-alike
        // letter shows as `xn--`.
        let name = match url::Host::parse(name).ok().filter(|_| !name.contains('%'))? {
            url::Host::Ipv4(address) => address.to_string(),
            url::Host::Ipv6(address) => address.to_canonical().to_string(),
            url::Host::Domain(name) => {
                let name = name.strip_suffix('.').unwrap_or(&name);
                let is_label = |label: &str| {
                    !label.is_empty()
                        && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
                };
                (name.len() <= 253 && name.split('.').all(is_label)).then(|| name.to_owned())?
            }
        };
        (port != 0).then_some(Self { name, port })
    }

    /// With the scheme's usual port, if the URL names none.
    pub fn of_url(url: &url::Url) -> Option<Self> {
        Self::parse(url.host_str()?, url.port_or_known_default()?)
    }

    /// Whether `parse` finds a port in this text, and so does not use its default.
    pub fn names_port(text: &str) -> bool {
        text.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'))
    }

    /// For a name and a port that come apart, where an IPv6 address has no brackets.
    pub fn new(name: &str, port: u16) -> Option<Self> {
        Self::parse(&Self { name: name.trim_matches(['[', ']']).to_owned(), port }.to_string(), 0)
    }

    pub fn at(address: IpAddr, port: u16) -> Self {
        Self { name: address.to_canonical().to_string(), port }
    }

    /// `None` for a name.
    pub fn address(&self) -> Option<IpAddr> {
        self.name.parse().ok()
    }

    pub fn is_loopback(&self) -> bool {
        self.name == "localhost" || self.address().is_some_and(|address| address.is_loopback())
    }

    /// Whether an address that the name resolved to may be dialled. A private one must have been
    /// named outright, or any public name could lead into the user's own network.
    pub fn may_dial(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        is_public(address)
            || self.address() == Some(address)
            || (self.name == "localhost" && address.is_loopback())
    }
}

fn is_public(address: IpAddr) -> bool {
    let embedded = |high: u16, low: u16| {
        is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
    };
    match address {
        IpAddr::V4(v4) => !matches!(
            v4.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..128, ..]
                | [169, 254, ..]
                | [172, 16..32, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                // Azure serves each machine its own settings there.
                | [168, 63, 129, 16]
        ),
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 and 6to4 lead to the IPv4 address that they hold.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
            // So does Teredo, which hides it.
            [0x2001, 0, ..] => false,
            // Only 2000::/3 is given out for global use.
            [first, ..] => first & 0xe000 == 0x2000,
        },
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.contains(':') {
            write!(f, "[{}]:{}", self.name, self.port)
        } else {
            write!(f, "{}:{}", self.name, self.port)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Host;

    #[test]
    fn names_have_one_form() {
        let shown = |text| Host::parse(text, 443).map(|host| host.to_string());
        assert_eq!(shown("Example.COM.").as_deref(), Some("example.com:443"));
        assert_eq!(shown("[::ffff:10.0.0.1]:80").as_deref(), Some("10.0.0.1:80"));
        assert_eq!(shown("[::1]").as_deref(), Some("[::1]:443"));
        assert_eq!(shown("Ä.test").as_deref(), Some("xn--4ca.test:443"));
        for loopback in ["0x7f.1", "2130706433", "0177.0.0.1", "127.1.", "１２７。0。0。1"] {
            assert_eq!(shown(loopback).as_deref(), Some("127.0.0.1:443"), "{loopback}");
        }
        for bad in [
            "",
            "a:0",
            "a:b",
            "a b:1",
            "a@b:1",
            "*:443",
            "a..b",
            "https://a",
            "%61",
            "a\0b",
            "1.2.3.256",
            "[fe80::1%1]",
        ] {
            assert_eq!(shown(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_private_address_must_be_named() {
        let may =
            |host, address: &str| Host::parse(host, 80).unwrap().may_dial(address.parse().unwrap());
        assert!(
            may("a.test", "203.0.113.9") && may("10.0.0.1", "10.0.0.1") && may("localhost", "::1")
        );
        assert!(may("a.test", "64:ff9b::cb00:7109") && may("a.test", "2001:db8::1"));
        for private in [
            "10.0.0.1",
            "127.0.0.1",
            "169.254.0.1",
            "::ffff:192.168.0.1",
            "fd00::1",
            "0.0.0.0",
            "64:ff9b::a00:1",
            "2002:7f00:1::",
            "::a00:1",
            "100.64.0.1",
        ] {
            assert!(!may("a.test", private), "{private}");
        }
    }
}
