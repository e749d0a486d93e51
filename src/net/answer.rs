//! Stars out secrets in an HTTP answer on its way to a command, since a server can quote the
//! bound secret or the proxy login that we put into the request.

use std::sync::Arc;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::Response;
use hyper::body::{Bytes, Frame};
use hyper::header::{HeaderName, HeaderValue, MaxSizeReached};

use crate::secrets::scrub::{Scrubber, Values};

pub type Answer = Response<UnsyncBoxBody<Bytes, hyper::Error>>;

/// Lengths stay as they are. The reason phrase and any trailers are left out.
pub fn starred(answer: Answer, values: Arc<Values>) -> Result<Answer, MaxSizeReached> {
    let (head, body) = answer.into_parts();
    let mut scrubber = Scrubber::starring(values);
    let mut starred = Response::new(());
    *starred.status_mut() = head.status;
    *starred.version_mut() = head.version;
    for (name, value) in &head.headers {
        let name = HeaderName::from_bytes(&scrubber.finish(name.as_ref()));
        let value = HeaderValue::from_bytes(&scrubber.finish(value.as_bytes()));
        if let (Ok(name), Ok(value)) = (name, value) {
            starred.headers_mut().try_append(name, value)?;
        }
    }
    Ok(starred.map(|()| scrubbed(body, scrubber)))
}

fn scrubbed(
    body: UnsyncBoxBody<Bytes, hyper::Error>,
    scrubber: Scrubber,
) -> UnsyncBoxBody<Bytes, hyper::Error> {
    let frames = futures_util::stream::unfold(Some((body, scrubber)), |state| async {
        let (mut body, mut scrubber) = state?;
        let data = |bytes: Vec<u8>| Ok(Frame::data(Bytes::from(bytes)));
        let passed = match tokio::time::timeout(Scrubber::PAUSE, body.frame()).await {
            Err(_) => scrubber.pause(),
            Ok(Some(Ok(frame))) => scrubber.pass(&frame.into_data().unwrap_or_default()),
            Ok(Some(Err(error))) => return Some((Err(error), None)),
            Ok(None) => return Some((data(scrubber.finish(&[])), None)),
        };
        Some((data(passed), Some((body, scrubber))))
    });
    StreamBody::new(frames).boxed_unsync()
}
