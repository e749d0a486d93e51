//! Scrubbing, handles and bound hosts. Every secret is made up, and every server is the test's own.

mod scrubbing;
