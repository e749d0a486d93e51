//! Keeps secrets out of all that is stored, shown or sent to a model.
//!
//! `stored` loads the user's own secrets, which the model knows only by name. `scrub` takes their
//! values, and strings that look like credentials, out of text; start there. Their storage is in
//! `config::secret_store`, and `net::bound` puts a value into a request.

pub mod random;
pub mod scrub;
pub mod stored;
