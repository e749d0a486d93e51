//! Treats a credential in a closed folder as a mask, though no search has found it yet. An exit
//! that names such a file then goes to the user, as one for a mask does.

use super::home::closed_credential;
use super::view::View;
use crate::policy::exit::{Exit, Grant};
use crate::protocol::ExitKind;
use crate::workspace::locations::is_temporary;

pub fn heed_credential(exit: Exit, view: &View) -> Exit {
    let (path, grant) = match &exit.grant {
        Grant::Open(path) => (path, Grant::Read(path.clone())),
        Grant::Write(path) => (path, exit.grant.clone()),
        _ => return exit,
    };
    let is_unsearched =
        view.plan.is_closed(path) || (is_temporary(path) && exit.kind == ExitKind::Read);
    let reason = (is_unsearched && exit.barred.is_none())
        .then(|| closed_credential(path, &view.plan.names, &view.workspace));
    match reason.flatten() {
        Some(reason) => Exit { kind: ExitKind::MaskedRead, grant, reason: Some(reason), ..exit },
        None => exit,
    }
}
