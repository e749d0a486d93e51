//! A call whose output Backstay already has: piped input, a `!command`'s output, errors that a language
//! server found late, the change under review, an attachment. No model is offered it. As a call, the text is scrubbed,
//! screened, cut to size and stored like any other that is not the user's word.

use super::context::Context;
use super::outcome::{Failure, Outcome};
use super::output::Capture;
use super::pictures;
use super::tool::{Tool, Traits};
use super::toolbox::Toolbox;
use crate::planner::Scope;
use crate::policy::assessment::Assessment;
use crate::protocol::Image;
use crate::secrets::scrub;
use crate::text::counted;

#[derive(Default)]
pub struct Given {
    pub name: &'static str,
    pub title: String,
    pub text: String,
    /// An image's bytes, in place of the text.
    pub image: Vec<u8>,
    /// Our own sentences on what it is.
    pub remarks: Vec<String>,
    pub diagnostics: Vec<String>,
}

impl Given {
    /// Of an image, or else of text.
    pub fn of(content: Vec<u8>, remark: &str) -> Self {
        let given = Self { remarks: vec![remark.to_owned()], ..Self::default() };
        match Image::media_type_of(&content) {
            Some(_) => Self { image: content, ..given },
            None => Self { text: String::from_utf8_lossy(&content).into_owned(), ..given },
        }
    }
}

impl Tool for Given {
    fn name(&self) -> &str {
        self.name
    }

    fn title(&self) -> String {
        self.title.clone()
    }

    fn traits(&self) -> Traits {
        Traits::read_only()
    }

    /// Tool rules and `tools.enabled` limit what a model may call, and this is no model's call.
    fn assess(&self, _: &Toolbox, _: &Context) -> Result<Assessment, Failure> {
        Ok(Assessment::default())
    }

    fn run(&self, toolbox: &Toolbox, _: &Context) -> Result<Outcome, Failure> {
        let scratch = toolbox.sandbox.view(Scope::default())?.scratch;
        if let Some(picture) = pictures::outcome(&self.image) {
            return Ok(Outcome { remarks: self.remarks.clone(), ..picture? });
        }
        // Before the cut, which could divide a secret, and so that the saved file holds none.
        let text = scrub::output(&self.text);
        let mut capture = Capture::new(&scratch, &drop);
        capture.push(text.as_bytes());
        let output = capture.text();
        let mut summary = counted(text.lines().count(), "line");
        if output != text {
            summary += "; the model gets the start and the end";
        }
        Ok(Outcome {
            remarks: self.remarks.clone(),
            diagnostics: self.diagnostics.clone(),
            ..Outcome::ok(output, if self.diagnostics.is_empty() { summary } else { String::new() })
        })
    }
}
