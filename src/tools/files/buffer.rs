//! A file as the user's editor has it. The call is judged as a `read_file` of that path, and the editor's
//! text takes the place of the disk's only where nothing of the file is hidden from the model.

use super::access;
use super::request::{File, Read};
use crate::policy::assessment::Assessment;
use crate::tools::context::Context;
use crate::tools::given::Given;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::tool::{Tool, Traits};
use crate::tools::toolbox::Toolbox;

pub struct Buffer {
    read: File,
    content: Given,
}

impl Buffer {
    pub fn new(path: String, content: Given) -> Self {
        Self { read: File::Read(Read { path, offset: None, limit: None }), content }
    }
}

impl Tool for Buffer {
    fn name(&self) -> &str {
        self.read.name()
    }

    fn title(&self) -> String {
        format!("{}, as attached", self.read.title())
    }

    fn traits(&self) -> Traits {
        self.read.traits()
    }

    fn assess(&self, toolbox: &Toolbox, context: &Context) -> Result<Assessment, Failure> {
        self.read.assess(toolbox, context)
    }

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        match access::is_unhidden(&toolbox.sandbox, &self.read, context)? {
            true => self.content.run(toolbox, context),
            false => self.read.run(toolbox, context),
        }
    }
}
