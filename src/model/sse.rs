//! Server-sent events, from bytes that arrive in any pieces.

const MAX_EVENT_BYTES: usize = 16 << 20;

#[derive(Debug, PartialEq)]
pub struct Event {
    pub name: String,
    pub data: String,
}

#[derive(Debug)]
pub struct TooLarge;

#[derive(Default)]
pub struct Parser {
    line: Vec<u8>,
    after_return: bool,
    name: String,
    data: Option<String>,
}

impl Parser {
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Vec<Event>, TooLarge> {
        let mut events = Vec::new();
        for &byte in bytes {
            match byte {
                b'\n' if self.after_return => {}
                b'\n' | b'\r' => events.extend(self.end_line()),
                _ => self.line.push(byte),
            }
            self.after_return = byte == b'\r';
        }
        let held = self.line.len() + self.data.as_ref().map_or(0, String::len);
        if held > MAX_EVENT_BYTES { Err(TooLarge) } else { Ok(events) }
    }

    /// The last event of a server that leaves out the final blank line. It may be cut short.
    pub fn finish(&mut self) -> Option<Event> {
        self.end_line().or_else(|| self.end_line())
    }

    fn end_line(&mut self) -> Option<Event> {
        let bytes = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_start_matches('\u{feff}');
        if line.is_empty() {
            let name = std::mem::take(&mut self.name);
            return self.data.take().map(|data| Event { name, data });
        }
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match (field, &mut self.data) {
            ("event", _) => self.name = value.to_owned(),
            ("data", Some(data)) => data.extend(["\n", value]),
            ("data", None) => self.data = Some(value.to_owned()),
            // Older llama.cpp servers report a failure in a field of their own.
            ("error", _) => (self.name, self.data) = (field.to_owned(), Some(value.to_owned())),
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_ending_and_every_split_give_the_same_events() {
        let stream =
            "\u{feff}event: a\r\ndata: 日本\r\ndata:b\r\n\r\n: note\n\nid: 1\rdata: c\r\rdata: d";
        for split in 0..stream.len() {
            let (head, tail) = stream.as_bytes().split_at(split);
            let mut parser = Parser::default();
            let mut events = parser.feed(head).unwrap();
            events.extend(parser.feed(tail).unwrap());
            events.extend(parser.finish());
            let seen: Vec<_> = events.iter().map(|e| (e.name.as_str(), e.data.as_str())).collect();
            assert_eq!(seen, [("a", "日本\nb"), ("", "c"), ("", "d")], "split at {split}");
        }
    }

    #[test]
    fn an_endless_line_is_refused() {
        assert!(Parser::default().feed(&vec![b'x'; MAX_EVENT_BYTES + 1]).is_err());
    }
}
