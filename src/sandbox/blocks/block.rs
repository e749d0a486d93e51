//! One thing that the sandbox kept from a command, and how the model can ask for it.

use crate::policy::reason::Reason;
use crate::policy::region::{Access, Region};
use crate::protocol::notes::BLOCKED;

pub const MAX_NAMED: usize = 5;

/// Something that differed from a run outside, and the one way on.
pub struct Block {
    pub what: String,
    /// For the user's one line, such as `write ~/.config/app`.
    pub brief: String,
    /// What was wanted, as a field of `needs` and its value.
    wanted: Option<(Need, String)>,
    pub way_on: WayOn,
    /// The difference stopped nothing, and the result is still not what it would have been.
    pub is_remark: bool,
}

impl Block {
    pub fn new(what: String, brief: String, way_on: WayOn) -> Self {
        Self { what, brief, wanted: None, way_on, is_remark: false }
    }

    pub fn needing(what: String, need: Need, value: &str) -> Self {
        Self { way_on: WayOn::Needs(need, value.to_owned()), ..Self::closed(what, need, value) }
    }

    pub fn saying(what: String, brief: String, way_on: &str) -> Self {
        Self::new(what, brief, WayOn::Other(way_on.to_owned()))
    }

    /// For what no grant opens.
    pub fn closed(what: String, need: Need, value: &str) -> Self {
        let brief = format!("{} {value}", need.field().trim_end_matches('s'));
        Self { wanted: Some((need, value.to_owned())), ..Self::new(what, brief, WayOn::None) }
    }

    /// For a change to a floor or a mask, which starts at `shown`.
    pub fn protected(shown: &str, region: &Region) -> Self {
        let reason = region.reason;
        let what = match region.access {
            Access::Floor | Access::Redacted => {
                format!("a change to {shown} or a folder above it, which is protected: {reason}")
            }
            _ => format!("a change to {shown}, which is masked and was left in place: {reason}"),
        };
        match region.access {
            _ if reason == Reason::WouldRecordMask => Self {
                way_on: WayOn::NeedsNaming(Need::Read, "the masked files that it tracks"),
                ..Self::closed(what, Need::Write, shown)
            },
            Access::Floor | Access::Mask if !region.own => Self::needing(what, Need::Write, shown),
            _ => Self::closed(what, Need::Write, shown),
        }
    }

    pub fn is_of_read(&self) -> bool {
        matches!(self.wanted, Some((Need::Read, _)))
    }

    /// Whether the way on from this block would end the other too. A write grant opens a mask for reading.
    pub fn covers(&self, other: &Self) -> bool {
        match (&self.wanted, &other.wanted) {
            (Some((Need::Write, written)), Some((Need::Read, read))) => written == read,
            (_, Some((Need::Read, _))) => false,
            _ => self.brief == other.brief,
        }
    }

    pub fn into_remark(self) -> Self {
        Self { is_remark: true, ..self }
    }

    pub fn opens(&self) -> bool {
        matches!(self.way_on, WayOn::Needs(..))
    }

    /// For the model.
    pub fn advice(&self, next: NextCall) -> String {
        const AGAIN: &str = "If the task needs it, call shell again with needs";
        let advice = match &self.way_on {
            WayOn::Needs(Need::Write, _) | WayOn::NeedsNaming(Need::Write, _)
                if next.is_read_only =>
            {
                "In this mode the project is read-only".to_owned()
            }
            WayOn::Needs(..) | WayOn::NeedsNaming(..) if next.is_rehearsal => {
                "A rehearsal opens nothing".to_owned()
            }
            WayOn::Needs(field, value) => {
                let is_relative =
                    matches!(field, Need::Read | Need::Write) && !value.starts_with(['/', '~']);
                let value = next
                    .left_folder
                    .filter(|_| is_relative)
                    .map_or_else(|| value.clone(), |folder| format!("{folder}/{value}"));
                format!("{AGAIN}.{} = [{value:?}]", field.field())
            }
            WayOn::NeedsNaming(field, what) => format!("{AGAIN}.{} naming {what}", field.field()),
            WayOn::Other(way_on) => way_on.clone(),
            WayOn::None => "It cannot be opened".to_owned(),
            WayOn::Refused => "Do not ask for it again".to_owned(),
        };
        format!("{}{}. {advice}", if self.is_remark { "" } else { BLOCKED }, self.what)
    }
}

/// A field of a call's `needs`.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Read,
    Write,
    Hosts,
    Sockets,
    Devices,
}

impl Need {
    fn field(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Hosts => "hosts",
            Self::Sockets => "sockets",
            Self::Devices => "devices",
        }
    }
}

/// What the model can do about a block.
pub enum WayOn {
    /// A field of `needs`, and its value. A path is relative to the working folder.
    Needs(Need, String),
    /// Like `Needs`, where the value is not known.
    NeedsNaming(Need, &'static str),
    Other(String),
    None,
    /// The exit was asked for as the command ran.
    Refused,
}

/// What the next call is like, on which the advice depends.
#[derive(Clone, Copy, Default)]
pub struct NextCall<'a> {
    /// The working folder, if the shell may be in another, from which `needs` would take a relative path.
    pub left_folder: Option<&'a str>,
    pub is_read_only: bool,
    pub is_rehearsal: bool,
}
