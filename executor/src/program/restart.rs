//! Starting this process again, with what a program needs from the start.
//!
//! The loader takes its orders from the environment. The new process puts that back as it was, so
//! that the program and its children see nothing of this.

use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::{env, io, process, ptr, thread};

use indexmap::IndexMap;
use jitscope_debug_object::SharedLibrary;
use jitscope_rpc_schema::Requirements;
use once_cell::sync::OnceCell;
use rustix::fs::{MemfdFlags, memfd_create};

use super::allocator;
use crate::memory::page_size;
use crate::native::Trust;

/// Asks a new process to see to its requirements itself. Its value is from [`encode`]. Controllers
/// set it for executors of other releases, so it is part of the protocol.
pub const WANTED: &str = "JITSCOPE_PROVISIONS";
/// Says that the loader has had its orders.
const PROVIDED: &str = "JITSCOPE_PROVIDED";
/// The descriptor of the [`generated_library`], which has done its work by then.
const GENERATED: &str = "JITSCOPE_GENERATED";
/// Starts the name under which a variable's own value waits.
const SAVED: &str = "JITSCOPE_SAVED_";

const PRELOAD: &str = "LD_PRELOAD";
const TUNABLES: &str = "GLIBC_TUNABLES";
const RUST_STACK: &str = "RUST_MIN_STACK";

/// glibc's own alignment of static TLS.
const TLS_ALIGN: u64 = 64;
/// Left over for libraries and small blocks.
const SPARE_TLS: u64 = 1024;
/// What Rust gives a thread, of which glibc takes the static TLS.
const STACK_SIZE: u64 = 2 << 20;

static CURRENT: OnceCell<Requirements> = OnceCell::new();

/// What this process has, if it is one that is started again when it lacks something.
pub fn current() -> Option<&'static Requirements> {
    CURRENT.get()
}

/// Whether a restart is worth asking for when the program could do without. Under qemu-user it may
/// well fail. That shows the program as the process's executable, but itself as the thread's.
pub(super) fn is_dependable() -> bool {
    let executable = |of| std::fs::read_link(format!("/proc/{of}/exe")).ok();
    current().is_some() && executable("self") == executable("thread-self")
}

/// What [`WANTED`] asks for.
pub fn wanted() -> io::Result<Option<Requirements>> {
    read(WANTED)
}

fn read(name: &str) -> io::Result<Option<Requirements>> {
    let bad = || io::Error::other(format!("{name} is for jitscope's own use; unset it"));
    env::var_os(name).map(|text| decode(&text).ok_or_else(bad)).transpose()
}

/// Takes up what [`restart`] or [`WANTED`] left in the environment. It may not return.
///
/// # Safety
///
/// This is the first thing that `main` does. Whoever set the variables runs any code they like here.
pub unsafe fn settle() -> io::Result<()> {
    let (wanted, provided) = (wanted()?, read(PROVIDED)?);
    if let Some(wanted) = wanted.as_ref().filter(|it| it.static_tls > 0 || !it.preload.is_empty()) {
        let Err(error) = restart(wanted, env::args_os(), &[]);
        return Err(error);
    }
    let is_restarted = provided.is_some();
    // The kernel has named the process after the link in `/proc`.
    let name = env::args_os().next().filter(|_| is_restarted).unwrap_or_default();
    if let Some(name) = Path::new(&name).file_name() {
        rustix::thread::set_name(&CString::new(name.as_bytes())?)?;
    }
    let requirements = CURRENT.get_or_init(|| provided.or(wanted).unwrap_or_default());
    if requirements.own_allocator {
        // SAFETY: the caller's promise.
        allocator::make_ready(unsafe { Trust::new() })?;
    }
    if requirements.static_tls > STACK_SIZE / 8 {
        // Rust reads its variable once, for the first thread.
        let _ = thread::Builder::new().spawn(|| ())?.join();
    }
    // SAFETY: there is no other thread to read the environment, and nothing owns the descriptor.
    unsafe {
        for name in [PRELOAD, TUNABLES, RUST_STACK].into_iter().filter(|_| is_restarted) {
            let saved = format!("{SAVED}{name}");
            match env::var_os(&saved) {
                Some(value) => env::set_var(name, value),
                None => env::remove_var(name),
            }
            env::remove_var(saved);
        }
        let generated = env::var(GENERATED).ok().filter(|_| is_restarted);
        generated.and_then(|number| number.parse().ok()).map(|descriptor| libc::close(descriptor));
        env::remove_var(GENERATED);
        env::remove_var(WANTED);
        env::remove_var(PROVIDED);
    }
    Ok(())
}

/// Runs this executable in place of the process, with `arguments` from `argv[0]` on, and with more
/// `variables` for the caller's own use.
pub fn restart(
    requirements: &Requirements,
    arguments: impl IntoIterator<Item = OsString>,
    variables: &[(&str, String)],
) -> io::Result<Infallible> {
    let Requirements { preload, static_tls, tls_align, .. } = requirements;
    let mut preload: Vec<_> =
        preload.iter().map(|path| OsStr::from_bytes(path).to_owned()).collect();
    let executable_stack =
        preload.extract_if(.., |path| path == Requirements::EXECUTABLE_STACK).count() > 0;
    if let Some(path) =
        preload.iter().find(|it| it.as_bytes().iter().any(|byte| b" :".contains(byte)))
    {
        let path = path.display();
        return Err(io::Error::other(format!("{PRELOAD} takes no space or colon, as in {path}")));
    }
    preload.extend(env::var_os(PRELOAD));
    let generated = generated_library(*tls_align, executable_stack)?;
    let path = |file: &File| format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd());
    preload.extend(generated.as_ref().map(|file| path(file).into()));
    let mut orders = vec![(PRELOAD, preload)];
    if *static_tls > 0 {
        let size = static_tls.saturating_add(SPARE_TLS);
        let tunable = format!("glibc.rtld.optional_static_tls={size}").into();
        orders.push((TUNABLES, env::var_os(TUNABLES).into_iter().chain([tunable]).collect()));
        orders.push((RUST_STACK, vec![size.saturating_add(STACK_SIZE).to_string().into()]));
    }

    let mut environment: IndexMap<_, _> =
        env::vars_os().filter(|(name, _)| name != WANTED).collect();
    for name in [PRELOAD, TUNABLES, RUST_STACK] {
        environment.extend(env::var_os(name).map(|value| (format!("{SAVED}{name}").into(), value)));
    }
    environment
        .extend(orders.into_iter().map(|(name, parts)| (name.into(), parts.join(OsStr::new(":")))));
    environment.extend(variables.iter().map(|(name, value)| (name.into(), value.into())));
    environment
        .extend(generated.as_ref().map(|it| (GENERATED.into(), it.as_raw_fd().to_string().into())));
    environment.insert(PROVIDED.into(), encode(requirements));
    let assign = |(name, value)| [name, value].join(OsStr::new("="));
    execute(arguments, environment.into_iter().map(assign))
}

/// Not `Command::exec`, which hands the file to a shell where an emulator cannot run it.
fn execute(
    arguments: impl IntoIterator<Item = OsString>,
    environment: impl IntoIterator<Item = OsString>,
) -> io::Result<Infallible> {
    let text = |word: OsString| CString::new(word.into_vec());
    let arguments: Vec<_> = arguments.into_iter().map(text).collect::<Result<_, _>>()?;
    let environment: Vec<_> = environment.into_iter().map(text).collect::<Result<_, _>>()?;
    let list =
        |words: &[CString]| Vec::from_iter(words.iter().map(|it| it.as_ptr()).chain([ptr::null()]));
    let (argv, envp) = (list(&arguments), list(&environment));
    // SAFETY: both lists end in null, and their strings outlive the call.
    unsafe { libc::execve(c"/proc/self/exe".as_ptr(), argv.as_ptr(), envp.as_ptr()) };
    Err(io::Error::last_os_error())
}

/// A library that has the loader align all static TLS and make stacks executable, if either is
/// needed.
fn generated_library(tls_align: u64, executable_stack: bool) -> io::Result<Option<File>> {
    if tls_align <= TLS_ALIGN && !executable_stack {
        return Ok(None);
    }
    let mut library = SharedLibrary::new(page_size());
    library.thread_locals(1, tls_align.max(1), &[]);
    library.executable_stack = executable_stack;
    let mut file = File::from(memfd_create("jitscope-library", MemfdFlags::empty())?);
    io::Write::write_all(&mut file, &library.finish())?;
    Ok(Some(file))
}

/// The fields in their order, a line each.
pub fn encode(requirements: &Requirements) -> OsString {
    let Requirements { preload, static_tls, tls_align, own_allocator } = requirements;
    let mut text = format!("{static_tls}\n{tls_align}\n{own_allocator}").into_bytes();
    preload.iter().for_each(|path| text.extend([b'\n'].iter().chain(path.iter())));
    OsString::from_vec(text)
}

fn decode(text: &OsStr) -> Option<Requirements> {
    let mut lines = text.as_bytes().split(|byte| *byte == b'\n');
    let mut line = || str::from_utf8(lines.next()?).ok();
    let (static_tls, tls_align) = (line()?.parse().ok()?, line()?.parse().ok()?);
    let own_allocator = line()?.parse().ok()?;
    let preload = lines.map(|path| path.to_vec().into()).collect();
    Some(Requirements { preload, static_tls, tls_align, own_allocator })
}
