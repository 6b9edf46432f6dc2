//! Finding the libraries of an executor that is not like this machine.

use std::ffi::c_char;

use crate::boundary::{self, null};
use crate::link::{build, jitscope_link, library};
use crate::session::{jitscope_session, with};
use crate::status::jitscope_status;

/// Says where this machine has the executor's libraries, as `cc --sysroot` does. Later links take
/// libc's static helpers from there, and jitscope_link_library_for finds the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_set_sysroot(
    session: *const jitscope_session,
    folder: *const c_char,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            Ok(session.session.set_sysroot(boundary::path(folder, "folder")?)?)
        })
    }
}

/// As jitscope_link_library_in, where a compiler for the executor of `session` looks. An executor
/// with a sysroot, or with another kind of CPU, needs this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_link_library_for(
    link: *mut jitscope_link,
    session: *const jitscope_session,
    name: *const c_char,
    folders: *const *const c_char,
    count: usize,
) {
    // SAFETY: the header's contract.
    unsafe {
        build(link, |link| {
            let platform = session.as_ref().ok_or_else(|| null("session"))?.session.platform();
            Ok(link.input(library(platform, name, folders, count)?))
        });
    }
}
