//! A `host:port`, in the one form in which it is decided, shown and dialled.

use std::fmt;
use std::net::IpAddr;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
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
        let name = match name.strip_prefix('[') {
            Some(address) => {
                address.strip_suffix(']')?.parse::<IpAddr>().ok()?.to_canonical().to_string()
            }
            None => {
                let name = name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase();
                let is_label = |label: &str| {
                    !label.is_empty()
                        && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
                };
                (name.len() <= 253 && name.split('.').all(is_label)).then_some(name)?
            }
        };
        (port != 0).then_some(Self { name, port })
    }

    pub fn is_loopback(&self) -> bool {
        self.name == "localhost"
            || self.name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    /// Whether an address that the name resolved to may be dialled. A private one must have been
    /// named outright, or any public name could lead into the user's own network.
    pub fn may_dial(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        is_public(address)
            || self.name.parse() == Ok(address)
            || (self.name == "localhost" && address.is_loopback())
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => {
            let [first, second, ..] = v4.octets();
            let shared = first == 100 && (64..128).contains(&second);
            !(v4.is_private()
                || v4.is_loopback()
                || v4.is_link_local()
                || shared
                || first == 0
                || first >= 224)
        }
        // Only 2000::/3 is given out for global use.
        IpAddr::V6(v6) => v6.segments()[0] & 0xe000 == 0x2000,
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
        for bad in ["", "a:0", "a:b", "a b:1", "a@b:1", "*:443", "a..b", "https://a", "ä.test"] {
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
        for private in
            ["10.0.0.1", "127.0.0.1", "169.254.0.1", "::ffff:192.168.0.1", "fd00::1", "0.0.0.0"]
        {
            assert!(!may("a.test", private), "{private}");
        }
    }
}
