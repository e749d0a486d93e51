//! The kernel sandbox. `make test-kernels` runs this module on older kernels, too.

mod caches;
mod containment;
mod floors;
mod listings;
mod masks;
mod probe;
mod setup;
mod signals;
mod spare;
mod work;
