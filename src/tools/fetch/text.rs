//! A download as text.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use encoding_rs::Encoding;
use html2text::{Element, RcDom};
use tokio_util::sync::CancellationToken;

use crate::tools::files::encoding::Text;

/// Wide, since each wrapped line costs tokens.
const WIDTH: usize = 400;
/// Deeper trees cost quadratic time and a deep stack.
const MAX_DEPTH: usize = 256;
const PATIENCE: Duration = Duration::from_secs(20);

/// Why a download cannot be shown as text.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is neither text nor an image; download it with curl")]
    Binary,
    #[error("its HTML is nested too deeply to read; get it with curl")]
    TooDeep,
    #[error("cannot read its HTML: {0}")]
    Html(#[from] html2text::Error),
}

pub fn of(body: &[u8], content_type: &str, stop: &CancellationToken) -> Result<String, Unreadable> {
    let content_type = content_type.to_lowercase();
    let label = content_type.split_once("charset=").and_then(|(_, it)| it.split(';').next());
    let declared = label.and_then(|it| Encoding::for_label(it.trim_matches('"').as_bytes()));
    let text = match declared {
        _ if content_type.starts_with("application/pdf") => None,
        Some(encoding) => Some(encoding.decode(body).0.into_owned()),
        None => Text::decode(body).map(Text::into_shown),
    };
    let text = text.ok_or(Unreadable::Binary)?;
    if !(content_type.contains("html") || content_type.is_empty() && text.starts_with('<')) {
        return Ok(text);
    }

    // Raw mode lists a table's cells, which suits pages that are laid out in tables.
    let config =
        html2text::config::plain().raw_mode(true).no_link_wrapping().allow_width_overflow();
    let source = Hurried { rest: text.as_bytes(), deadline: Instant::now() + PATIENCE, stop };
    let document = config.parse_html(source).map_err(|_| Unreadable::TooDeep)?;
    tame(&document)?;
    Ok(config.render_to_string(config.dom_to_render_tree(&document)?, WIDTH)?)
}

/// The renderer trusts the depth of a tree, and numbers such as `colspan` and `start`.
fn tame(document: &RcDom) -> Result<(), Unreadable> {
    let mut level = vec![document.document.clone()];
    for _ in 0..MAX_DEPTH {
        for node in &level {
            if let Element { attrs, .. } = &node.data {
                attrs.borrow_mut().retain(|it| ["href", "src", "alt"].contains(&&*it.name.local));
            }
        }
        level = level.iter().flat_map(|node| node.children.borrow().clone()).collect();
    }
    level.is_empty().then_some(()).ok_or(Unreadable::TooDeep)
}

/// Ends the parser's work by failing its next read.
struct Hurried<'a> {
    rest: &'a [u8],
    deadline: Instant,
    stop: &'a CancellationToken,
}

impl Read for Hurried<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.stop.is_cancelled() || Instant::now() > self.deadline {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.rest.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_declared_encoding_counts_and_what_is_no_text_is_refused() {
        let read = |body: &[u8], kind| of(body, kind, &CancellationToken::new());
        assert_eq!(read(b"<p>\xe4</p>", "text/html; charset=\"KOI8-R\"").unwrap(), "Д\n");
        assert_eq!(read(b"<p>a</p>", "text/plain").unwrap(), "<p>a</p>");
        assert!(read(b"PK\0\x03", "application/zip").unwrap_err().to_string().contains("curl"));
        assert!(read("<ul><li>a".repeat(120).as_bytes(), "text/html").unwrap().contains("* a"));
        let odd =
            "<ol start=9223372036854775807><li>a<li>b</ol><table><td colspan=4000000000>c<td>d";
        assert!(read(odd.as_bytes(), "text/html").unwrap().contains('d'));
        assert!(matches!(
            read("<b>".repeat(20_000).as_bytes(), "text/html"),
            Err(Unreadable::TooDeep)
        ));
    }

    proptest::proptest! {
        #[test]
        fn no_soup_of_tags_panics(
            html in "(</?(table|tr|td|th|ol|ul|li|pre|a href=x|h1|dl|dd|sup|blockquote|br|img)>|[a語\t\n\u{301} ]){0,40}",
        ) {
            of(html.as_bytes(), "text/html", &CancellationToken::new()).unwrap();
        }
    }
}
