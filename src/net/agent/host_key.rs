//! An SSH server's public key or certificate, and the check of its signatures.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};

use super::wire::{ssh_string, take_ssh_string};

const CERTIFICATE: &str = "-cert-v01@openssh.com";
const HOST_CERTIFICATE: [u8; 4] = 2u32.to_be_bytes();

#[derive(Clone)]
pub struct HostKey {
    /// As `known_hosts` holds it; for a certificate, the key within.
    pub public: Vec<u8>,
    /// Set only for a host certificate that is in date, and whose signature holds.
    pub certificate: Option<Certificate>,
}

#[derive(Clone)]
pub struct Certificate {
    pub authority: Vec<u8>,
    /// The host's names. With none, it holds for any.
    pub principals: Vec<String>,
}

impl HostKey {
    pub fn read(blob: &[u8]) -> Option<Self> {
        let mut rest = blob;
        let kind = str::from_utf8(take_ssh_string(&mut rest)?).ok()?;
        let Some(kind) = kind.strip_suffix(CERTIFICATE) else {
            return Some(Self { public: blob.to_vec(), certificate: None });
        };
        let _nonce = take_ssh_string(&mut rest)?;
        let mut public = ssh_string(kind.as_bytes());
        for _ in 0..if kind == "ssh-ed25519" { 1 } else { 2 } {
            public.extend(ssh_string(take_ssh_string(&mut rest)?));
        }
        Some(Self { public, certificate: Certificate::read(blob, rest) })
    }

    /// As `ssh-keygen -l` prints it.
    pub fn fingerprint(&self) -> String {
        let digest = ring::digest::digest(&ring::digest::SHA256, &self.public);
        format!("SHA256:{}", STANDARD_NO_PAD.encode(digest))
    }

    pub(super) fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        verify(&self.public, message, signature).is_some()
    }
}

impl Certificate {
    /// `rest` is the part of `whole` after the certified key.
    fn read(whole: &[u8], mut rest: &[u8]) -> Option<Self> {
        let _serial = rest.split_off(..8)?;
        let is_for_host = rest.split_off(..4)? == HOST_CERTIFICATE;
        let _name = take_ssh_string(&mut rest)?;
        let mut principals = take_ssh_string(&mut rest)?;
        let mut time = || Some(u64::from_be_bytes(rest.split_off(..8)?.try_into().ok()?));
        let validity = time()?..time()?;
        let has_critical_options = !take_ssh_string(&mut rest)?.is_empty();
        let _extensions = take_ssh_string(&mut rest)?;
        let _reserved = take_ssh_string(&mut rest)?;
        let authority = take_ssh_string(&mut rest)?;
        let signed = &whole[..whole.len() - rest.len()];
        verify(authority, signed, take_ssh_string(&mut rest)?)?;
        let now = std::time::UNIX_EPOCH.elapsed().ok()?.as_secs();
        let principals = std::iter::from_fn(|| take_ssh_string(&mut principals));
        (is_for_host && !has_critical_options && validity.contains(&now)).then(|| Self {
            authority: authority.to_vec(),
            principals: principals.map(|name| String::from_utf8_lossy(name).into_owned()).collect(),
        })
    }
}

/// `None` also for P-521 and for RSA with SHA-1, which `ring` lacks or shuns.
fn verify(mut key: &[u8], message: &[u8], mut signature: &[u8]) -> Option<()> {
    let kinds = (take_ssh_string(&mut key)?, take_ssh_string(&mut signature)?);
    let mut signature = take_ssh_string(&mut signature)?;
    let (algorithm, size) = match kinds {
        (b"ssh-ed25519", b"ssh-ed25519") => {
            let key = UnparsedPublicKey::new(&signature::ED25519, take_ssh_string(&mut key)?);
            return key.verify(message, signature).ok();
        }
        (b"ssh-rsa", hash) => {
            let algorithm = match hash {
                b"rsa-sha2-256" => &signature::RSA_PKCS1_2048_8192_SHA256,
                b"rsa-sha2-512" => &signature::RSA_PKCS1_2048_8192_SHA512,
                _ => return None,
            };
            let key =
                RsaPublicKeyComponents { e: take_number(&mut key)?, n: take_number(&mut key)? };
            return key.verify(algorithm, message, &padded(signature, key.n.len())?).ok();
        }
        (b"ecdsa-sha2-nistp256", b"ecdsa-sha2-nistp256") => {
            (&signature::ECDSA_P256_SHA256_FIXED, 32)
        }
        (b"ecdsa-sha2-nistp384", b"ecdsa-sha2-nistp384") => {
            (&signature::ECDSA_P384_SHA384_FIXED, 48)
        }
        _ => return None,
    };
    let _curve = take_ssh_string(&mut key)?;
    let mut half = || padded(take_number(&mut signature)?, size);
    let signature = [half()?, half()?].concat();
    UnparsedPublicKey::new(algorithm, take_ssh_string(&mut key)?).verify(message, &signature).ok()
}

/// SSH puts a zero before a number whose top bit is set.
fn take_number<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    take_ssh_string(rest).map(|number| number.strip_prefix(&[0]).unwrap_or(number))
}

fn padded(number: &[u8], size: usize) -> Option<Vec<u8>> {
    Some([&vec![0; size.checked_sub(number.len())?], number].concat())
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    /// A certificate carries a signature by its authority, so ssh-keygen gives one of each kind to check.
    #[test]
    fn each_kind_of_key_proves_what_it_signed_and_nothing_else() {
        for kind in ["ed25519", "ecdsa -b 256", "ecdsa -b 384", "rsa -b 2048"] {
            let folder = tempfile::tempdir().unwrap();
            let make =
                format!("ssh-keygen -qN '' -t {kind} -f a && ssh-keygen -qhs a -I a -n box a.pub");
            let mut shell = std::process::Command::new("sh");
            assert!(shell.args(["-c", &make]).current_dir(&folder).status().unwrap().success());
            let [public, mut certificate] = ["a.pub", "a-cert.pub"].map(|name| {
                let line = std::fs::read_to_string(folder.path().join(name)).unwrap();
                STANDARD.decode(line.split(' ').nth(1).unwrap()).unwrap()
            });
            let key = HostKey::read(&certificate).unwrap();
            assert_eq!(key.public, public, "{kind}");
            assert_eq!(key.certificate.unwrap().principals, ["box"]);
            let nonce = 50;
            certificate[nonce] ^= 1;
            assert!(HostKey::read(&certificate).unwrap().certificate.is_none());
        }
    }
}
