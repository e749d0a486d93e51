//! The last scrub of a call's outcome. Output is also scrubbed as it is read, before any limit can cut a secret in two.

use std::borrow::Cow;

use crate::secrets::scrub;
use crate::tools::Outcome;

pub fn outcome(mut outcome: Outcome) -> Outcome {
    let diffs = outcome.diffs.iter_mut().flat_map(|diff| {
        let sides = diff.hunks.iter_mut().flat_map(|hunk| [&mut hunk.old, &mut hunk.new]);
        sides.chain([&mut diff.path, &mut diff.note])
    });
    let checks = outcome.checks.iter_mut().map(|check| &mut check.command);
    let own = [&mut outcome.output, &mut outcome.summary];
    for text in own
        .into_iter()
        .chain(&mut outcome.blocked)
        .chain(&mut outcome.diagnostics)
        .chain(checks)
        .chain(diffs)
    {
        if let Cow::Owned(scrubbed) = scrub::output(text) {
            *text = scrubbed;
        }
    }
    outcome
}
