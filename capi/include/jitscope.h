/* jitscope: gdb, lldb, exceptions and perf for JIT-compiled code.
 *
 * A call that can fail returns a jitscope_status, and changes nothing unless that is JITSCOPE_OK.
 * Strings end in a zero byte and, like arrays, are copied unless the call says otherwise. A pointer
 * may be NULL only where the call says so. Any thread may make any call, but a builder belongs to
 * one thread at a time.
 *
 * Generated from capi/src by `UPDATE_HEADER=1 cargo test -p jitscope-capi`. Do not edit. */

#ifndef JITSCOPE_H
#define JITSCOPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A description being built. Mistakes in it are reported by jitscope_register_function.
typedef struct jitscope_function jitscope_function;

// A link being built. Mistakes in it are reported by jitscope_session_link.
typedef struct jitscope_link jitscope_link;

// Registered code.
typedef struct jitscope_registration jitscope_registration;

// A linker, and the process in which its code runs: the executor.
//
// Calls take a `space`: the name of a set of modules in which each symbol has one definition.
// NULL means "main", and any other name makes the set on first use.
typedef struct jitscope_session jitscope_session;

// A temporary file that lets debuggers show source text which is held in memory.
typedef struct jitscope_source jitscope_source;

// A registered .eh_frame section.
typedef struct jitscope_unwind_table jitscope_unwind_table;

// The outcome of a call. Later releases may add codes.
typedef uint32_t jitscope_status;

// When a debugger hears of a change.
typedef uint32_t jitscope_auto_register;

// A function of the caller's, and the pointer that the caller gave with it.
typedef void (*jitscope_callback)(void *context);

// Something that jitscope counts.
typedef uint32_t jitscope_counter;

// One function that an address is in. Later releases may add fields at the end.
typedef struct jitscope_frame {
  // Its name, demangled, or NULL.
  const char *function;
  // The path of its source file, or NULL.
  const char *file;
  // Counted from 1, or 0 if unknown.
  uint32_t line;
  // Counted from 1, or 0 if unknown.
  uint32_t column;
} jitscope_frame;

// Receives a frame, which is valid only during the call.
typedef void (*jitscope_frame_callback)(void *context, const struct jitscope_frame *frame);

// A file that tells Linux perf about JIT-compiled code.
typedef uint32_t jitscope_perf_format;

// How to get from a function's frame to its caller's.
typedef uint32_t jitscope_unwind;

// The type of a variable or a result.
typedef uint32_t jitscope_type;

// Where a variable is, from the end of the prologue to the return.
typedef struct jitscope_location {
  // A register's DWARF number. On x86-64, 0 to 7 are rax, rdx, rcx, rbx, rsi, rdi, rbp and rsp,
  // 8 to 15 are r8 to r15, and 17 to 32 are xmm0 to xmm15.
  uint16_t base;
  // Whether the variable is in memory, at the register's value plus `offset`.
  bool in_memory;
  // In bytes.
  int32_t offset;
} jitscope_location;

// How much debuggers are told about linked code.
typedef uint32_t jitscope_debug_info;

// Names what one link made. It is never 0, and never reused.
typedef uint64_t jitscope_module;

// The call succeeded.
#define JITSCOPE_OK 0

// An argument is NULL, out of range or damaged.
#define JITSCOPE_ERROR_INVALID 1

// The range overlaps code that is registered.
#define JITSCOPE_ERROR_OVERLAP 2

// A file could not be read or written.
#define JITSCOPE_ERROR_FILE 3

// The build has removed the symbols that debuggers look for.
#define JITSCOPE_ERROR_HIDDEN_SYMBOLS 4

// Something else still depends on what the call would change.
#define JITSCOPE_ERROR_IN_USE 5

// A bug in jitscope.
#define JITSCOPE_ERROR_INTERNAL 6

// Nothing defines a symbol.
#define JITSCOPE_ERROR_UNDEFINED 7

// Two things define a symbol.
#define JITSCOPE_ERROR_DUPLICATE 8

// A reference cannot reach its target.
#define JITSCOPE_ERROR_RELOCATION 9

// The request makes no sense, or the executor cannot meet it.
#define JITSCOPE_ERROR_REFUSED 10

// The executor cannot be reached, or has ended.
#define JITSCOPE_ERROR_DISCONNECTED 11

// At the next jitscope_flush, together with everything else that is pending.
#define JITSCOPE_AUTO_REGISTER_OFF 0

// Before the call returns.
#define JITSCOPE_AUTO_REGISTER_ON 1

// /tmp/perf-PID.map, with names only.
#define JITSCOPE_PERF_MAP 0

// jit-PID.dump in $JITDUMPDIR or the current folder, with names, lines and code.
#define JITSCOPE_PERF_JITDUMP 1

// Calls so far of __jit_debug_register_code, each of which stops a debugged process.
#define JITSCOPE_COUNT_RENDEZVOUS 0

// Functions, objects and images that are registered or pending.
#define JITSCOPE_COUNT_REGISTRATIONS 1

// ELF files on the debugger's list.
#define JITSCOPE_COUNT_ENTRIES 2

// Requests that wait for a flush.
#define JITSCOPE_COUNT_PENDING 3

// Bytes of debug information held.
#define JITSCOPE_COUNT_BYTES 4

// Unwind tables, after compaction.
#define JITSCOPE_COUNT_UNWIND_TABLES 5

// The code leaves the stack pointer and all callee-saved registers alone.
#define JITSCOPE_UNWIND_LEAF 0

// The code starts with `push rbp; mov rbp, rsp`, restores rbp just before each `ret`, and leaves
// the other callee-saved registers alone.
#define JITSCOPE_UNWIND_FRAME_POINTER 1

// The data is DWARF call frame instructions, as in an FDE under the CIE that compilers use: code
// alignment 1, data alignment -8, and the return address on top of the stack.
#define JITSCOPE_UNWIND_INSTRUCTIONS 2

// The data is a whole .eh_frame section for this function, with absolute pointers.
#define JITSCOPE_UNWIND_EH_FRAME 3

// int8_t
#define JITSCOPE_I8 0

// int16_t
#define JITSCOPE_I16 1

// int32_t
#define JITSCOPE_I32 2

// int64_t
#define JITSCOPE_I64 3

// uint8_t
#define JITSCOPE_U8 4

// uint16_t
#define JITSCOPE_U16 5

// uint32_t
#define JITSCOPE_U32 6

// uint64_t
#define JITSCOPE_U64 7

// float
#define JITSCOPE_F32 8

// double
#define JITSCOPE_F64 9

// bool
#define JITSCOPE_BOOL 10

// void *
#define JITSCOPE_POINTER 11

// Symbols, unwind rules and all DWARF. This is the default.
#define JITSCOPE_DEBUG_INFO_FULL 0

// Symbols and unwind rules.
#define JITSCOPE_DEBUG_INFO_SYMBOLS 1

// Nothing. Exceptions still unwind.
#define JITSCOPE_DEBUG_INFO_NONE 2

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// What went wrong in this thread's last failed call, and what to do about it. The text is never
// NULL, and is valid until this thread's next failure.
const char *jitscope_last_error(void);

// Registers a finished ELF image, whose section headers hold the addresses at which it runs.
// If `registration` is NULL, it stays registered for good.
jitscope_status jitscope_register_elf(const void *image,
                                      size_t size,
                                      jitscope_auto_register when,
                                      struct jitscope_registration **registration);

// Lets exceptions pass through the `code_size` bytes at `code`, for an image that has been loaded.
// `eh_frame` is its relocated .eh_frame section, with the terminator. It is not copied, and must
// stay in place until jitscope_unwind_table_free.
jitscope_status jitscope_register_eh_frame(const void *eh_frame,
                                           size_t size,
                                           const void *code,
                                           size_t code_size,
                                           struct jitscope_unwind_table **table);

// Deregisters a table whose code no thread is in, and frees the handle, which may be NULL.
void jitscope_unwind_table_free(struct jitscope_unwind_table *table);

// Unregisters code that no thread is in, and frees the handle, which may be NULL.
//
// `release`, unless NULL, is called once no debugger has a description of the code: the time to
// free its memory. With JITSCOPE_AUTO_REGISTER_OFF that may be in the next jitscope_flush.
jitscope_status jitscope_unregister(struct jitscope_registration *registration,
                                    jitscope_auto_register when,
                                    jitscope_callback release,
                                    void *context);

// Tells the debugger of everything that is pending. The new code becomes one entry, but an image
// that cannot be merged gets its own. Code that a session links can call this without the library.
jitscope_status jitscope_flush(void);

// Chooses whether small entries and unwind tables are merged as they pile up. It is on at first.
void jitscope_set_compaction(bool enabled);

// The present value of a counter, or 0 for one that this release does not have.
uint64_t jitscope_count(jitscope_counter counter);

// Calls `visit` for each function that `address` is in, innermost first; never, if it is not in
// registered code. For a return address, ask about the byte before it. This takes a lock and
// allocates, so it is not safe in the handler of an asynchronous signal.
jitscope_status jitscope_symbolize(const void *address,
                                   jitscope_frame_callback visit,
                                   void *context);

// Reports all code, registered already or later, to Linux perf. Both formats can be on at once.
jitscope_status jitscope_enable_perf(jitscope_perf_format format);

// Checks that the build has kept the two symbols through which debuggers find the code. If not,
// jitscope_last_error says how to keep them.
jitscope_status jitscope_self_check(void);

// Puts entries on another JIT's list. Call it before registering anything, with the addresses of
// that JIT's __jit_debug_descriptor and __jit_debug_register_code, which must stay loaded.
//
// `lock` and `unlock` take and release the lock that the other JIT holds when it changes the list.
// It must not be held during any call to jitscope. They may be NULL if the other JIT never changes
// the list during such a call.
jitscope_status jitscope_use_descriptor(void *descriptor,
                                        void (*rendezvous)(void),
                                        jitscope_callback lock,
                                        jitscope_callback unlock,
                                        void *context);

// Starts describing the `size` bytes of code at `code`. It never returns NULL.
struct jitscope_function *jitscope_function_new(const char *name, const void *code, size_t size);

// Names the source file of the lines that follow. Call it again for code from another file.
void jitscope_function_file(struct jitscope_function *function, const char *path);

// Says that the code from `offset` up to the next such offset comes from `line`, counted from 1.
// Calls may come in any order. The lowest offset also covers the code before it.
void jitscope_function_line(struct jitscope_function *function, size_t offset, uint32_t line);

// Says how to find the caller. Without this, debuggers guess and exceptions cannot pass. The rules
// must be correct. Pass NULL and 0 for the kinds that take no data.
void jitscope_function_unwind(struct jitscope_function *function,
                              jitscope_unwind kind,
                              const void *data,
                              size_t size);

// Adds the next parameter.
void jitscope_function_parameter(struct jitscope_function *function,
                                 const char *name,
                                 jitscope_type of,
                                 struct jitscope_location at);

// Adds a local variable.
void jitscope_function_local(struct jitscope_function *function,
                             const char *name,
                             jitscope_type of,
                             struct jitscope_location at);

// Says that the function returns a value as a C function would, for `finish` and for calls.
void jitscope_function_returns(struct jitscope_function *function, jitscope_type of);

// Frees a description without registering it. It may be NULL.
void jitscope_function_free(struct jitscope_function *function);

// Registers the function, and frees `function` whether or not that succeeds. Unwind rules take
// effect at once, whatever `when` says. If `registration` is NULL, it stays registered for good.
jitscope_status jitscope_register_function(struct jitscope_function *function,
                                           jitscope_auto_register when,
                                           struct jitscope_registration **registration);

// Writes `text` to a file under $TMPDIR. `name` is what users will type, as in `break NAME:3`.
// Keep the source as long as code from it is registered.
jitscope_status jitscope_source_new(const char *name,
                                    const char *text,
                                    size_t size,
                                    struct jitscope_source **source);

// The path to pass to jitscope_function_file, valid as long as the source.
const char *jitscope_source_path(const struct jitscope_source *source);

// Removes the file and frees the handle, which may be NULL.
void jitscope_source_free(struct jitscope_source *source);

// Starts a link with no inputs. It never returns NULL.
struct jitscope_link *jitscope_link_new(void);

// Adds an object file, a static archive or a shared library.
void jitscope_link_file(struct jitscope_link *link, const char *path);

// Adds an object or an archive that is in memory. `name` is for messages.
void jitscope_link_bytes(struct jitscope_link *link,
                         const char *name,
                         const void *data,
                         size_t size);

// Adds what `cc -lNAME` would.
void jitscope_link_library(struct jitscope_link *link, const char *name);

// Takes the archive member that defines `symbol`, even if no object refers to it.
void jitscope_link_require(struct jitscope_link *link, const char *symbol);

// Chooses how much debuggers are told.
void jitscope_link_debug_info(struct jitscope_link *link, jitscope_debug_info info);

// Links each object only when one of its functions is first called.
//
// If such a link fails, `on_failure`, unless NULL, is called on any thread and finds the reason in
// jitscope_last_error. When it returns, the executor's process aborts.
void jitscope_link_lazy(struct jitscope_link *link, jitscope_callback on_failure, void *context);

// Frees a link without making it. It may be NULL.
void jitscope_link_free(struct jitscope_link *link);

// Starts a session whose code runs in this process, on the threads that call it.
jitscope_status jitscope_session_new(struct jitscope_session **session);

// Starts a session whose code runs in another process. `executor` is "spawn", which runs the
// `jitscope` command in $PATH, or "tcp://HOST:PORT", "unix://PATH" or "exec:COMMAND". `key_file`
// is for TCP, and may be NULL for the default key.
jitscope_status jitscope_session_connect(const char *executor,
                                         const char *key_file,
                                         struct jitscope_session **session);

// Unloads every module and ends the session, which may be NULL. No thread may be using it.
void jitscope_session_free(struct jitscope_session *session);

// Links a module, registers it and runs its constructors, and frees `link` whether or not that
// succeeds. If `module` is NULL, it stays loaded until the session ends.
jitscope_status jitscope_session_link(const struct jitscope_session *session,
                                      const char *space,
                                      struct jitscope_link *link,
                                      jitscope_auto_register when,
                                      jitscope_module *module);

// Makes `name` mean `address` in the executor, until `module` is unloaded. That may be NULL.
jitscope_status jitscope_session_define(const struct jitscope_session *session,
                                        const char *space,
                                        const char *name,
                                        uint64_t address,
                                        jitscope_module *module);

// Sets the `count` spaces to search after `space` and before the executor's own symbols.
jitscope_status jitscope_session_set_search_order(const struct jitscope_session *session,
                                                  const char *space,
                                                  const char *const *order,
                                                  size_t count);

// Finds a function or a variable. In this process, the address can be cast to a pointer.
jitscope_status jitscope_session_lookup(const struct jitscope_session *session,
                                        const char *space,
                                        const char *name,
                                        uint64_t *address);

// Calls a function with up to six integer or pointer arguments. `result`, which may be NULL, gets
// the whole register, so cast it to the function's type.
jitscope_status jitscope_session_call(const struct jitscope_session *session,
                                      uint64_t function,
                                      const uint64_t *arguments,
                                      size_t count,
                                      uint64_t *result);

// Reads `size` bytes of the session's modules into `buffer`.
jitscope_status jitscope_session_read(const struct jitscope_session *session,
                                      uint64_t address,
                                      void *buffer,
                                      size_t size);

// Writes `size` bytes to variables of the session's modules.
jitscope_status jitscope_session_write(const struct jitscope_session *session,
                                       uint64_t address,
                                       const void *data,
                                       size_t size);

// Runs a module's destructors, takes it from unwinders and debuggers, and frees its names and its
// memory. This is refused while another module refers to it.
jitscope_status jitscope_session_unload(const struct jitscope_session *session,
                                        jitscope_module module,
                                        jitscope_auto_register when);

// As jitscope_flush, in the executor's process.
jitscope_status jitscope_session_flush(const struct jitscope_session *session);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* JITSCOPE_H */
