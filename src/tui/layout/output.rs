//! A command's output, as a terminal would have left it.

use crate::text::without_colours;

/// Drops colour and erase-line codes, and keeps the last state of a line that `\r` redraws. Any
/// other control code stays, to be shown as a mark.
pub fn settled(line: &str) -> String {
    let states = line.rsplit('\r').map(without_colours);
    states.into_iter().find(|state| !state.is_empty()).unwrap_or_default()
}

/// The end of a stream of any length.
#[derive(Default)]
pub struct Tail {
    pub text: String,
    pub dropped_lines: usize,
}

impl Tail {
    const KEPT: usize = 32 * 1024;

    pub fn push(&mut self, more: &str) {
        self.text.push_str(more);
        if self.text.len() > 2 * Self::KEPT {
            let mut cut = self.text.ceil_char_boundary(self.text.len() - Self::KEPT);
            cut += self.text[cut..].find('\n').filter(|&at| at < 1024).map_or(0, |at| at + 1);
            self.dropped_lines += self.text[..cut].matches('\n').count();
            self.text = self.text.split_off(cut);
        }
    }
}
