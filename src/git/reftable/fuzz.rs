//! The fuzz target for a reftable, which a command can write.

use super::format::is_safe_name;
use super::stack::Stack;

/// No table makes the reader panic, and each name that it gives is safe to use as a path.
pub fn table(bytes: &[u8]) {
    super::table_names(bytes);
    let Some(stack) = Stack::parse(vec![bytes.to_vec()]) else { return };
    stack.log(b"HEAD");
    assert!(stack.refs().keys().all(|name| is_safe_name(name)));
}
