//! The fuzz target for a model's event stream.

use super::wire::Reader;
use crate::config::Api;

/// A stream gives the same answer however it is cut into chunks.
pub fn stream(bytes: &[u8]) {
    for api in [Api::Chat, Api::Responses, Api::Anthropic] {
        let read = |size: usize| {
            let mut reader = Reader::new(api);
            for piece in bytes.chunks(size) {
                reader.feed(piece, &mut drop).ok()?;
            }
            let reply = reader.finish(&mut drop).ok()?;
            let calls = reply.calls().map(|call| (call.name.clone(), call.arguments.clone()));
            Some((reply.texts().collect::<String>(), calls.collect::<Vec<_>>()))
        };
        assert_eq!(read(usize::MAX), read(1 + bytes.len() % 7));
    }
}
