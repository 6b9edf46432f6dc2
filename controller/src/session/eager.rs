//! Which objects of a lazy module cannot wait for a call.

use jitscope_linker::input::{Class, Object};
use jitscope_linker::resolve::{Global, Resolution};
use object::elf;

use super::request::Options;

/// Thread-local data that fits in what glibc has to spare. More takes a restart of the executor.
const SPARE_TLS: u64 = 512;

/// One answer for each object.
pub(super) fn eager_objects(resolution: &Resolution<'_>, options: Options) -> Vec<bool> {
    let has = |names: &[&[u8]], is_own: bool| {
        let mut named = resolution.globals.iter().filter(|it| names.contains(&it.name));
        named.any(|it| resolution.definer(it).is_some() == is_own)
    };
    // Linking allocates, so it must not happen inside the allocator.
    if options.is_program && has(&[b"malloc", b"free"], true) {
        return vec![true; resolution.objects.len()];
    }
    let thread_locals = |object: &Object<'_>| {
        let defined = object.symbols.iter().filter(|it| it.kind == elf::STT_TLS);
        defined.fold(0u64, |sum, symbol| sum.saturating_add(symbol.size))
    };
    let all_tls = resolution.objects.iter().map(thread_locals).fold(0, u64::saturating_add);
    let needs_static_tls =
        |object| options.is_program && all_tls > SPARE_TLS && thread_locals(object) > 0;
    let mut eager: Vec<_> =
        resolution.objects.iter().map(|it| has_effect(it) || needs_static_tls(it)).collect();

    // Libraries and the loader reach these without going through a stub.
    let looks_up = options.is_program && has(&[b"dlsym", b"dlvsym"], false);
    let shared = &resolution.shared;
    let is_reached = |global: &Global<'_>, is_variable: bool| {
        (options.interpose || options.is_program)
            && global.can_interpose()
            && shared.defines(global.name)
            || options.is_program
                && is_variable
                && !global.hidden
                && (looks_up || shared.needs(global.name))
    };
    for global in &resolution.globals {
        if let Some((object, symbol)) = resolution.definer(global) {
            eager[object.0 as usize] |= is_reached(global, symbol.kind != elf::STT_FUNC);
        }
    }
    eager
}

/// Whether an object has an effect without being called, or must share a link with others.
fn has_effect(object: &Object<'_>) -> bool {
    let has_special_section = (object.sections.iter()).any(|section| {
        section.is_enumerable()
            || matches!(section.class(), Some(Class::Array(..) | Class::Fragment(_)))
    });
    has_special_section
        || object.symbols.iter().any(|symbol| {
            let is_shared_block = symbol.kind == elf::STT_TLS && symbol.hidden;
            let is_bound =
                [b"__start_".as_slice(), b"__stop_"].iter().any(|it| symbol.name.starts_with(it));
            symbol.kind == elf::STT_GNU_IFUNC || is_shared_block || is_bound
        })
}
