//! A stack of tables, read as one set of refs and reflogs. `write` adds a table to it.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::format::{Log, is_safe_name};
use super::read::{Budget, Table};

/// The tables of one `tables.list`, merged.
pub struct Stack {
    pub(super) tables: Vec<Table>,
    refs: BTreeMap<Vec<u8>, Vec<u8>>,
    /// Decoded on first use. `None` if a log block is damaged.
    logs: OnceLock<Option<BTreeMap<Vec<u8>, Log>>>,
}

impl Stack {
    /// `tables` oldest first. `None` if any is damaged or of an unknown version. Reads refs; logs
    /// are decoded only when they are needed.
    pub fn parse(tables: Vec<Vec<u8>>) -> Option<Self> {
        let tables: Vec<Table> = tables.into_iter().map(Table::parse).collect::<Option<_>>()?;
        if tables.iter().any(|table| table.id_length != tables[0].id_length) {
            return None;
        }
        let mut refs = BTreeMap::new();
        let mut budget = Budget::full();
        for table in &tables {
            table.apply_refs(&mut refs, &mut budget)?;
        }
        refs.retain(|name, _| is_safe_name(name));
        Some(Self { tables, refs, logs: OnceLock::new() })
    }

    /// Every live ref (`HEAD`, `ORIG_HEAD`, `refs/...`), by name, with what its loose file would
    /// hold: `<hex>\n` or `ref: <name>\n`. Names that are not safe as paths are left out.
    ///
    /// An annotated tag has `<hex> <hex>\n`, with the object that it leads to. Without that, git may
    /// take a restored tag for a lightweight one. In a loose file, git ignores what follows the id.
    pub fn refs(&self) -> &BTreeMap<Vec<u8>, Vec<u8>> {
        &self.refs
    }

    /// A ref's reflog in the text format of `.git/logs/<name>`, oldest first. `None` if it has no
    /// entry, or if the stack's logs are damaged.
    pub fn log(&self, name: &[u8]) -> Option<Vec<u8>> {
        let text: Vec<u8> = self.logs()?.get(name)?.values().flatten().copied().collect();
        (!text.is_empty()).then_some(text)
    }

    pub(super) fn logs(&self) -> Option<&BTreeMap<Vec<u8>, Log>> {
        let decode = || {
            let mut logs = BTreeMap::new();
            let mut budget = Budget::full();
            for table in &self.tables {
                table.apply_logs(&mut logs, &mut budget)?;
            }
            Some(logs)
        };
        self.logs.get_or_init(decode).as_ref()
    }
}
