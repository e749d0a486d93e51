//! Keeps secrets out of all that is stored, shown or sent to a model. `stored` holds the user's own, and `scrub`
//! takes those, and strings that look like credentials, out of text.

pub mod random;
pub mod scrub;
pub mod stored;
