//! Takes secrets out of text, and leaves a mark such as `[scrubbed: key]` in their place.
//!
//! There are two searches. `values` finds the secrets that this process has learned, also when they
//! are wrapped, escaped or encoded, and `shapes` finds strings that look like credentials. Start
//! with `output`, which does both to a whole text; `stream` does the same to text that comes in
//! pieces.

mod fold;
pub mod marks;
mod shapes;
mod span;
mod stream;
#[cfg(test)]
mod tests;
pub mod values;
mod weak;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

pub use shapes::{SECRET_ENDINGS, has_placeholder_word, is_placeholder, is_random, user_infos};
use span::{Span, merged};
pub use stream::{Paced, Scrubber, Scrubbing};
pub use values::{MIN_VALUE, Values};

/// The known values. The list belongs to the process and only grows, so that no writer of output
/// can be handed a stale one.
static KNOWN: LazyLock<RwLock<Arc<Values>>> = LazyLock::new(RwLock::default);

/// From now on, all output has a mark with this label in the value's place.
pub fn learn(label: &str, value: &str) {
    extend_known(|known| known.with(label, value));
}

/// Like `learn`, for a value that is also an ordinary word. It is scrubbed only where it stands as
/// `name`'s value.
pub fn learn_weak(name: &str, value: &str) {
    extend_known(|known| known.with_weak(name, value));
}

fn extend_known(extend: impl FnOnce(&Values) -> Option<Values>) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    if let Some(more) = extend(&known) {
        *known = Arc::new(more);
    }
}

pub fn known() -> Arc<Values> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner).clone()
}

/// The text without known values, and without what looks like a credential.
pub fn output(text: &str) -> Cow<'_, str> {
    marked(text, &find_all(&known(), text.as_bytes()))
}

/// Whether the text holds what looks like a credential, known or not.
pub fn holds_credential_shape(text: &str) -> bool {
    !shapes::find(text.as_bytes()).is_empty()
}

/// The text with nothing in the place of what looks like a credential, for a file that programs go
/// on to parse.
pub fn without_shapes(text: &str) -> String {
    let mut kept = text.as_bytes().to_vec();
    merged(shapes::find(text.as_bytes()))
        .into_iter()
        .rev()
        .for_each(|span| drop(kept.drain(span.range)));
    String::from_utf8_lossy(&kept).into_owned()
}

/// The text without known values, but with any look-alikes: for what the user wrote.
pub fn values(text: &str) -> Cow<'_, str> {
    marked(text, &merged(known().find(text.as_bytes())))
}

fn find_all(values: &Values, text: &[u8]) -> Vec<Span> {
    merged([values.find(text), shapes::find(text)].concat())
}

#[derive(Clone, Copy, PartialEq)]
enum Cover {
    Mark,
    /// For a stream whose length is promised.
    Stars,
}

/// That part of the text, with the spans covered. Line breaks stay, so that line numbers do.
fn covered(text: &[u8], part: Range<usize>, spans: &[Span], cover: Cover) -> Vec<u8> {
    let mut shown = Vec::with_capacity(part.len());
    let mut from = part.start;
    for span in spans {
        let start = span.range.start.max(from);
        let end = span.range.end.min(part.end);
        if start >= end {
            continue;
        }
        shown.extend(&text[from..start]);
        let hidden = text[start..end].iter().copied();
        match cover {
            Cover::Mark => {
                shown.extend(marks::of(&span.label).bytes());
                shown.extend(hidden.filter(|byte| *byte == b'\n'));
            }
            Cover::Stars => {
                shown.extend(hidden.map(|byte| if b"\r\n".contains(&byte) { byte } else { b'*' }))
            }
        }
        from = end;
    }
    shown.extend(&text[from..part.end]);
    shown
}

fn marked<'a>(text: &'a str, spans: &[Span]) -> Cow<'a, str> {
    if spans.is_empty() {
        return text.into();
    }
    let shown = covered(text.as_bytes(), 0..text.len(), spans, Cover::Mark);
    String::from_utf8_lossy(&shown).into_owned().into()
}
