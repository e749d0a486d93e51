//! Overwrites known secrets in a stream, wherever the stream is cut.

/// A shorter one would blot out ordinary words.
const MIN_SECRET: usize = 6;

#[derive(Default)]
pub struct Scrubber {
    /// An end that may be the start of a secret.
    held: Vec<u8>,
}

impl Scrubber {
    /// Lengths stay as they are.
    pub fn pass(&mut self, bytes: &[u8], secrets: &[Vec<u8>]) -> Vec<u8> {
        let mut all = std::mem::take(&mut self.held);
        all.extend(bytes);
        let mut open = all.len();
        for secret in secrets.iter().filter(|secret| secret.len() >= MIN_SECRET) {
            for at in 0..all.len() {
                if all[at] != secret[0] {
                    continue;
                }
                if all[at..].starts_with(secret) {
                    all[at..at + secret.len()].fill(b'*');
                } else if secret.starts_with(&all[at..]) {
                    open = open.min(at);
                }
            }
        }
        self.held = all.split_off(open);
        all
    }

    pub fn rest(self) -> Vec<u8> {
        self.held
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_secret_goes_wherever_the_stream_is_cut() {
        let text = b"a made-made-up b made";
        for cut in 0..text.len() {
            let mut scrubber = super::Scrubber::default();
            let parts =
                [&text[..cut], &text[cut..]].map(|part| scrubber.pass(part, &["made-up".into()]));
            assert_eq!([parts.concat(), scrubber.rest()].concat(), b"a made-******* b made");
        }
    }
}
