//! The debugger that is being told.

use std::rc::Rc;

use crate::log::Log;
use crate::protocol::Client;
use crate::script::{Script, Wanted};

pub(crate) struct Audience {
    pub(crate) client: Client,
    pub(crate) script: Option<Rc<Script>>,
    pub(crate) log: Rc<Log>,
}

impl Audience {
    /// What its breakpoints could match, if that is known.
    pub(super) fn wanted(&self) -> Option<Rc<Wanted>> {
        self.script.as_ref()?.wanted()
    }

    /// Tells the user if the script can, and otherwise the server's operator.
    pub(super) fn warn(&self, text: &str) {
        if !self.script.as_ref().is_some_and(|script| script.warn(text)) {
            self.log.complain(format_args!("warning: {text}"));
        }
    }
}
