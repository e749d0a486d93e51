//! The fuzz target for a reftable, which a command can write.

use std::collections::BTreeMap;

use super::read::{Budget, Table};

/// No table makes the reader panic, and each name that it gives is safe to use as a path.
pub fn table(bytes: &[u8]) {
    super::table_names(bytes);
    let Some(table) = Table::parse(bytes.to_vec()) else { return };
    let mut refs = BTreeMap::new();
    let mut budget = Budget::full();
    table.apply_refs(&mut refs, &mut budget);
    table.apply_logs(&mut BTreeMap::new(), &mut budget);
    assert!(refs.keys().all(|name| super::format::is_safe_name(name)));
}
