//! Tells which server a signature would log in to.
//!
//! A login's signature covers the id of its session. Since OpenSSH 8.9, ssh first shows the agent the server's
//! own signature of that id (`session-bind@openssh.com`), which no command can forge. A server that is as recent
//! also has its key put among the signed data (`publickey-hostbound-v00@openssh.com`), and checks it there.

use super::host_key::HostKey;
use super::wire::take_ssh_string;

const BIND: &[u8] = b"session-bind@openssh.com";
const USERAUTH_REQUEST: u8 = 50;
/// Each hop of a forwarded agent adds one.
const MAX_BINDS: usize = 16;

/// The sessions that one connection to the agent is bound to.
#[derive(Default)]
pub struct Sessions {
    proven: Vec<(Vec<u8>, HostKey)>,
    /// As they came, for the user's own agent, which needs them for the limits of `ssh-add -h`.
    pub binds: Vec<Vec<u8>>,
}

pub enum Signature {
    Login(HostKey),
    /// Of a commit or a tag.
    Git,
    /// It may be a login to any server.
    Unknown,
}

impl Sessions {
    /// `None` unless the message is an extension that binds a session.
    pub fn bind(&mut self, message: &[u8]) -> Option<()> {
        let mut rest = message.get(1..)?;
        (take_ssh_string(&mut rest)? == BIND && self.binds.len() < MAX_BINDS).then_some(())?;
        let key = HostKey::read(take_ssh_string(&mut rest)?)?;
        let id = take_ssh_string(&mut rest)?;
        if key.has_signed(id, take_ssh_string(&mut rest)?) {
            self.proven.push((id.to_vec(), key));
        }
        self.binds.push(message.to_vec());
        Some(())
    }

    pub fn signature_of(&self, data: &[u8]) -> Signature {
        match data.strip_prefix(b"SSHSIG").and_then(|mut rest| take_ssh_string(&mut rest)) {
            Some(b"git") => Signature::Git,
            _ => self.server_of(data).map_or(Signature::Unknown, Signature::Login),
        }
    }

    fn server_of(&self, mut data: &[u8]) -> Option<HostKey> {
        let id = take_ssh_string(&mut data)?;
        (*data.split_off_first()? == USERAUTH_REQUEST).then_some(())?;
        let _user = take_ssh_string(&mut data)?;
        let _service = take_ssh_string(&mut data)?;
        let method = take_ssh_string(&mut data)?;
        let _has_signature = data.split_off_first()?;
        let _algorithm = take_ssh_string(&mut data)?;
        let _users_key = take_ssh_string(&mut data)?;
        let server = match method {
            b"publickey-hostbound-v00@openssh.com" => HostKey::read(take_ssh_string(&mut data)?)?,
            b"publickey" => self.proven.iter().find(|(known, _)| known == id)?.1.clone(),
            _ => return None,
        };
        data.is_empty().then_some(server)
    }
}

#[cfg(test)]
mod tests {
    use ring::signature::{Ed25519KeyPair, KeyPair};

    use super::*;
    use crate::net::agent::wire::ssh_string;

    fn strings(parts: &[&[u8]]) -> Vec<u8> {
        parts.iter().flat_map(|part| ssh_string(part)).collect()
    }

    #[test]
    fn a_login_is_for_the_server_that_signed_its_session() {
        let [server, other] =
            [1, 2].map(|it| Ed25519KeyPair::from_seed_unchecked(&[it; 32]).unwrap());
        let public = strings(&[b"ssh-ed25519", server.public_key().as_ref()]);
        let login = [
            strings(&[b"session"]),
            vec![USERAUTH_REQUEST],
            strings(&[b"dev", b"ssh-connection", b"publickey"]),
            vec![1],
            strings(&[b"ssh-ed25519", b"key"]),
        ];
        for (signer, id, is_known) in
            [(&server, "session", true), (&other, "session", false), (&server, "another", false)]
        {
            let signature = strings(&[b"ssh-ed25519", signer.sign(id.as_bytes()).as_ref()]);
            let bind = [vec![27], strings(&[BIND, &public, id.as_bytes(), &signature]), vec![0]];
            let mut sessions = Sessions::default();
            sessions.bind(&bind.concat()).unwrap();
            let found = sessions.server_of(&login.concat());
            assert_eq!(found.map(|key| key.public), is_known.then(|| public.clone()));
        }
    }
}
