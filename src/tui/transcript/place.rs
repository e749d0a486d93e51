//! A place in the transcript that stays put when lines wrap anew.

/// A place in the source text, which is the same place at any width.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub entry: usize,
    pub para: usize,
    pub offset: usize,
}

impl Place {
    pub const END: Self = Self::of(usize::MAX);

    pub const fn of(entry: usize) -> Self {
        Self { entry, para: 0, offset: 0 }
    }
}
