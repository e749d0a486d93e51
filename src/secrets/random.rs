//! Passwords that Backstay makes up, for its proxy and for stand-ins.

use std::io::{self, Read};

pub fn password() -> io::Result<String> {
    let mut bytes = [0; 16];
    std::fs::File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}
