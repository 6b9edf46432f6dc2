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

#define JITSCOPE_VERSION_MAJOR 0
#define JITSCOPE_VERSION_MINOR 1
#define JITSCOPE_VERSION_PATCH 0
// The release as one number, for #if: 1.2.3 is 10203.
#define JITSCOPE_VERSION \
  (JITSCOPE_VERSION_MAJOR * 10000 + JITSCOPE_VERSION_MINOR * 100 + JITSCOPE_VERSION_PATCH)

// Where a callback says what a name is. If it says nothing, the search goes on.
typedef struct jitscope_answer jitscope_answer;

// A description being built. Mistakes in it are reported by jitscope_register_function.
typedef struct jitscope_function jitscope_function;

// A link being built. Mistakes in it are reported by jitscope_session_link.
typedef struct jitscope_link jitscope_link;

// An executor's process. It may outlive the session, and does not keep the process alive.
typedef struct jitscope_process jitscope_process;

// Registered code.
typedef struct jitscope_registration jitscope_registration;

// How to reach an executor. Mistakes in it are reported by jitscope_remote_connect.
typedef struct jitscope_remote jitscope_remote;

// Where a handler puts its answer. If it puts none, the answer is empty.
typedef struct jitscope_reply jitscope_reply;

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

// The type of a variable or a result: one of those below, or one that the function has defined.
typedef uint32_t jitscope_type;

// Where a variable is, from the end of the prologue to the return.
typedef struct jitscope_location {
  // A register's DWARF number. On x86-64, 0 to 7 are rax, rdx, rcx, rbx, rsi, rdi, rbp and rsp,
  // 8 to 15 are r8 to r15, and 17 to 32 are xmm0 to xmm15. On AArch64, 0 to 30 are x0 to x30, 31
  // is sp, and 64 to 95 are v0 to v31.
  uint16_t base;
  // Whether the variable is in memory, at the register's value plus `offset`.
  bool in_memory;
  // In bytes.
  int32_t offset;
} jitscope_location;

// One value of an enum.
typedef struct jitscope_enumerator {
  // Its name.
  const char *name;
  // It must fit the enum's base type.
  int64_t value;
} jitscope_enumerator;

// What a jitscope_rule changes. The frame is where the stack pointer was before the call.
typedef uint32_t jitscope_rule_kind;

// One change to the unwind rules.
typedef struct jitscope_rule {
  // From where it holds: the offset of the instruction after the one that made the change.
  size_t offset;
  // What changes.
  jitscope_rule_kind kind;
  // A register's DWARF number, as in jitscope_location.
  uint16_t reg;
  // As `kind` says.
  int32_t number;
} jitscope_rule;

// How to read a jitscope_place.
typedef uint32_t jitscope_place_kind;

// Where a variable is, with more choices than jitscope_location has.
typedef struct jitscope_place {
  // Which of the other two count, and how.
  jitscope_place_kind kind;
  // A register's DWARF number, as in jitscope_location.
  uint16_t base;
  // An offset must fit 32 bits.
  int64_t number;
} jitscope_place;

// The offsets in a function from `start` up to but not including `end`.
typedef struct jitscope_range {
  // The first.
  size_t start;
  // The one after the last.
  size_t end;
} jitscope_range;

// How much debuggers are told about linked code.
typedef uint32_t jitscope_debug_info;

// Names what one link made. It is never 0, and never reused.
typedef uint64_t jitscope_module;

// Which field of a jitscope_value an argument is in.
typedef uint32_t jitscope_value_kind;

// An argument or a result.
typedef struct jitscope_value {
  // Which of the others counts.
  jitscope_value_kind kind;
  // For JITSCOPE_VALUE_FLOAT.
  float f32;
  // For JITSCOPE_VALUE_DOUBLE.
  double f64;
  // For JITSCOPE_VALUE_INTEGER.
  uint64_t integer;
} jitscope_value;

// Is given the bytes of a jitscope_call_controller. They and `reply` are valid only during the call.
typedef void (*jitscope_handler)(void *context,
                                 const void *data,
                                 size_t size,
                                 struct jitscope_reply *reply);

// Is asked for `name`. Both pointers are valid only during the call.
typedef void (*jitscope_demand_callback)(void *context,
                                         const char *name,
                                         struct jitscope_answer *answer);

// What a program has written. A zero byte follows each stream, and is not counted in its size.
typedef struct jitscope_output {
  // Its standard output.
  const char *out;
  // The size of that.
  size_t out_size;
  // Its standard error, with any crash report.
  const char *err;
  // The size of that.
  size_t err_size;
  // How many bytes of the two came after their limit, and were not kept.
  uint64_t dropped;
} jitscope_output;

// Is given output, which is valid only during the call.
typedef void (*jitscope_output_callback)(void *context, const struct jitscope_output *output);

// Something that a session counts.
typedef uint32_t jitscope_statistic;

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

// The code was abandoned by jitscope_session_interrupt.
#define JITSCOPE_ERROR_INTERRUPTED 12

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

// The code starts with `push rbp; mov rbp, rsp`, restores rbp just before each `ret` or tail
// call, and leaves the other callee-saved registers alone. On AArch64 it starts with
// `stp x29, x30, [sp, #-16]!; mov x29, sp` and leaves by `ldp x29, x30, [sp], #16`.
#define JITSCOPE_UNWIND_FRAME_POINTER 1

// The data is DWARF call frame instructions, as in an FDE under the CIE that compilers use: code
// alignment 1, data alignment -8, and the return address on top of the stack. On AArch64 the code
// alignment is 4 and the return address is in x30.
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

// char. An array of these is shown as a string.
#define JITSCOPE_CHAR 12

// char *, to text that ends in a zero byte
#define JITSCOPE_STRING 13

// The frame is `number` bytes above the value of `reg`.
#define JITSCOPE_RULE_FRAME 0

// The caller's `reg` is in memory at `number` bytes from the frame, a multiple of 8.
#define JITSCOPE_RULE_SAVED 1

// The caller's `reg` is in the register `number`.
#define JITSCOPE_RULE_MOVED 2

// `reg` has the caller's value again.
#define JITSCOPE_RULE_RESTORED 3

// Notes the rules, before an epilogue that other code follows.
#define JITSCOPE_RULE_REMEMBER 4

// The rules are those last remembered and not yet recalled.
#define JITSCOPE_RULE_RECALL 5

// On AArch64, the return address has been signed with key A, or authenticated if it was signed.
#define JITSCOPE_RULE_SIGNING 6

// Gone. Debuggers show it as optimised out.
#define JITSCOPE_PLACE_NOWHERE 0

// In the register `base`.
#define JITSCOPE_PLACE_REGISTER 1

// In memory, at the value of `base` plus `number`.
#define JITSCOPE_PLACE_MEMORY 2

// In memory, `number` bytes from where the stack pointer was before the call. It needs unwind rules.
#define JITSCOPE_PLACE_FRAME 3

// In memory, at the address `number`.
#define JITSCOPE_PLACE_ADDRESS 4

// Not stored, but known to be `number`. For a float, give its bits.
#define JITSCOPE_PLACE_CONSTANT 5

// Not stored, but equal to the value of `base` plus `number`.
#define JITSCOPE_PLACE_COMPUTED 6

// Symbols, unwind rules and all DWARF. This is the default.
#define JITSCOPE_DEBUG_INFO_FULL 0

// Symbols and unwind rules.
#define JITSCOPE_DEBUG_INFO_SYMBOLS 1

// Nothing. Exceptions still unwind.
#define JITSCOPE_DEBUG_INFO_NONE 2

// An integer or a pointer.
#define JITSCOPE_VALUE_INTEGER 0

// A double. The `...` of a variadic function takes no float.
#define JITSCOPE_VALUE_DOUBLE 1

// A float.
#define JITSCOPE_VALUE_FLOAT 2

// Links committed. A lazy module makes many.
#define JITSCOPE_STATISTIC_LINKS 0

// Objects in them, archive members included.
#define JITSCOPE_STATISTIC_OBJECTS 1

// Bytes of code shipped.
#define JITSCOPE_STATISTIC_CODE_BYTES 2

// Bytes of constants, tables and initialised variables shipped.
#define JITSCOPE_STATISTIC_DATA_BYTES 3

// Bytes of debug objects shipped.
#define JITSCOPE_STATISTIC_DEBUG_BYTES 4

// Requests to the executor. Several that travel together count as one.
#define JITSCOPE_STATISTIC_ROUND_TRIPS 5

// JITSCOPE_COUNT_RENDEZVOUS in the executor, as of the last link, unload or flush.
#define JITSCOPE_STATISTIC_RENDEZVOUS 6

// Its JITSCOPE_COUNT_ENTRIES at that time.
#define JITSCOPE_STATISTIC_ENTRIES 7

// Its JITSCOPE_COUNT_BYTES at that time.
#define JITSCOPE_STATISTIC_REGISTERED_BYTES 8

// Nanoseconds spent parsing objects and resolving symbols.
#define JITSCOPE_STATISTIC_RESOLVE_NS 9

// Nanoseconds spent laying out sections and tables.
#define JITSCOPE_STATISTIC_LAYOUT_NS 10

// Nanoseconds that the executor took to load libraries, find symbols and reserve memory.
#define JITSCOPE_STATISTIC_PREPARE_NS 11

// Nanoseconds spent relocating, and merging debug information.
#define JITSCOPE_STATISTIC_RELOCATE_NS 12

// Nanoseconds that the executor took to install and register.
#define JITSCOPE_STATISTIC_COMMIT_NS 13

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
// free its memory. With JITSCOPE_AUTO_REGISTER_OFF that may be in the next jitscope_flush. While a
// debugger may be using code that was merged with this, it is in a later one of either call.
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
// allocates, so a signal handler must use jitscope_lookup instead.
jitscope_status jitscope_symbolize(const void *address,
                                   jitscope_frame_callback visit,
                                   void *context);

// Lets jitscope_lookup find all code, registered already or later. That is off at first, since it
// has each registration read its line tables and keep a copy.
jitscope_status jitscope_enable_lookup(void);

// As jitscope_symbolize, but safe in any signal handler: it takes no lock, allocates nothing and
// leaves errno alone. Returns whether `address` is known, which none is before
// jitscope_enable_lookup. `visit` may be NULL, and must not be left by longjmp.
bool jitscope_lookup(const void *address, jitscope_frame_callback visit, void *context);

// Reports all code, registered already or later, to Linux perf. Both formats can be on at once.
jitscope_status jitscope_enable_perf(jitscope_perf_format format);

// Checks that the build has kept the two symbols through which debuggers find the code, and that no
// other JIT that is loaded now competes for them. If not, jitscope_last_error says what to do.
jitscope_status jitscope_self_check(void);

// Lets a debugger that watches only another JIT, as a plain lldb may, hear of our code through that
// JIT's rendezvous. That JIT's list is never changed. If it announces code at the same moment, such
// a debugger can miss either announcement. Call this once it is loaded; it then stays loaded.
void jitscope_borrow_rendezvous(void);

// Puts entries on another JIT's list. Call it before registering anything, with the addresses of
// that JIT's __jit_debug_descriptor and __jit_debug_register_code, which must stay loaded.
//
// `lock` and `unlock` take and release the lock that the other JIT holds when it changes the list.
// It must not be held during any call to jitscope, or a fork. They may be NULL if the other JIT
// never changes the list during such a call.
jitscope_status jitscope_use_descriptor(void *descriptor,
                                        void (*rendezvous)(void),
                                        jitscope_callback lock,
                                        jitscope_callback unlock,
                                        void *context);

// Registers a relocatable ELF or Mach-O file whose sections another linker has put in memory.
// `addresses[i]` is where the section with the file's i-th header lies, counted from 0. A section
// is not loaded if that is 0, or if i is `count` or more. If `registration` is NULL, the object
// stays registered for good.
jitscope_status jitscope_register_object(const void *object,
                                         size_t size,
                                         const uint64_t *addresses,
                                         size_t count,
                                         jitscope_auto_register when,
                                         struct jitscope_registration **registration);

// Chooses whether jitscope_register_object passes over objects that have no DWARF. It is off at
// first.
void jitscope_set_require_debug_sections(bool required);

// Starts describing the `size` bytes of code at `code`. It never returns NULL.
struct jitscope_function *jitscope_function_new(const char *name, const void *code, size_t size);

// Adds code of the function that lies elsewhere, such as its cold paths. Offsets count on through
// the parts as if they lay end to end, in the order given.
void jitscope_function_part(struct jitscope_function *function, const void *code, size_t size);

// Names the source file of the lines that follow. Call it again for code from another file.
void jitscope_function_file(struct jitscope_function *function, const char *path);

// Says that the code from `offset` up to the next such offset comes from `line`, counted from 1.
// Calls may come in any order. The lowest offset also covers the code before it.
void jitscope_function_line(struct jitscope_function *function, size_t offset, uint32_t line);

// As jitscope_function_line, with a column counted from 1, or 0 for none.
void jitscope_function_line_and_column(struct jitscope_function *function,
                                       size_t offset,
                                       uint32_t line,
                                       uint32_t column);

// Says how to find the caller. Without this, debuggers guess and exceptions cannot pass. The rules
// must be correct. Pass NULL and 0 for the kinds that take no data.
void jitscope_function_unwind(struct jitscope_function *function,
                              jitscope_unwind kind,
                              const void *data,
                              size_t size);

// Adds the next parameter of the function, or of the inlined call that has begun.
void jitscope_function_parameter(struct jitscope_function *function,
                                 const char *name,
                                 jitscope_type of,
                                 struct jitscope_location at);

// Adds a local variable to the scope that has begun, or else to the function.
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

// Defines a struct of `size` bytes. Its fields come later, so they may point to the struct itself.
// Like every defined type, the result means nothing to another function.
jitscope_type jitscope_function_struct(struct jitscope_function *function,
                                       const char *name,
                                       size_t size);

// Defines a union of `size` bytes, whose fields are all at offset 0.
jitscope_type jitscope_function_union(struct jitscope_function *function,
                                      const char *name,
                                      size_t size);

// Adds a field to a struct or a union, at `offset` bytes from its start. It must fit.
void jitscope_function_field(struct jitscope_function *function,
                             jitscope_type owner,
                             const char *name,
                             jitscope_type of,
                             size_t offset);

// Defines an enum of `count` values that is stored as the integer type `base`.
jitscope_type jitscope_function_enum(struct jitscope_function *function,
                                     const char *name,
                                     jitscope_type base,
                                     const struct jitscope_enumerator *values,
                                     size_t count);

// Defines an array of `count` elements.
jitscope_type jitscope_function_array(struct jitscope_function *function,
                                      jitscope_type of,
                                      size_t count);

// Defines a pointer that debuggers can follow.
jitscope_type jitscope_function_pointer_to(struct jitscope_function *function,
                                           jitscope_type target);

// Gives a type another name, as typedef does.
jitscope_type jitscope_function_alias(struct jitscope_function *function,
                                      const char *name,
                                      jitscope_type of);

// In place of jitscope_function_unwind: says how to find the caller by `count` changes to the state
// on entry to a function. They must be correct.
void jitscope_function_unwind_rules(struct jitscope_function *function,
                                    const struct jitscope_rule *rules,
                                    size_t count);

// As jitscope_function_parameter, with a jitscope_place.
void jitscope_function_parameter_at(struct jitscope_function *function,
                                    const char *name,
                                    jitscope_type of,
                                    struct jitscope_place at);

// As jitscope_function_local, with a jitscope_place.
void jitscope_function_local_at(struct jitscope_function *function,
                                const char *name,
                                jitscope_type of,
                                struct jitscope_place at);

// Says that the variable just added is somewhere else while the next instruction to run is at an
// offset from `start` up to `end`. Where such ranges overlap, the last call wins.
void jitscope_function_during(struct jitscope_function *function,
                              size_t start,
                              size_t end,
                              struct jitscope_place at);

// Begins a scope, whose variables are visible only in the `count` ranges. Scopes nest, and each
// needs jitscope_function_end_scope. One lies within the scope around it and does not overlap those
// beside it. One with no code is left out.
void jitscope_function_begin_scope(struct jitscope_function *function,
                                   const struct jitscope_range *ranges,
                                   size_t count);

// Begins a scope that is an inlined call, which gets a frame of its own. The call is at `line` and
// `column` (0 for none) of the current file. The lines of the code in `ranges` are the callee's.
void jitscope_function_begin_inlined(struct jitscope_function *function,
                                     const char *callee,
                                     const struct jitscope_range *ranges,
                                     size_t count,
                                     uint32_t line,
                                     uint32_t column);

// Ends the scope or inlined call that began last.
void jitscope_function_end_scope(struct jitscope_function *function);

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

// As jitscope_link_library, but looks in `count` folders first, as `cc -LFOLDER` would.
void jitscope_link_library_in(struct jitscope_link *link,
                              const char *name,
                              const char *const *folders,
                              size_t count);

// Takes the archive member that defines `symbol`, even if no object refers to it.
void jitscope_link_require(struct jitscope_link *link, const char *symbol);

// Chooses how much debuggers are told.
void jitscope_link_debug_info(struct jitscope_link *link, jitscope_debug_info info);

// Links each object only when one of its functions is first called.
//
// If such a link fails, `on_failure`, unless NULL, is called on any thread and finds the reason in
// jitscope_last_error. When it returns, the executor's process aborts.
void jitscope_link_lazy(struct jitscope_link *link, jitscope_callback on_failure, void *context);

// Gives each function a stable address, where a later link can replace it.
void jitscope_link_replaceable(struct jitscope_link *link);

// Takes over the names of replaceable modules, for every thread and pointer, and is replaceable in
// its turn. Threads inside the old code finish there. A variable keeps its storage and its value;
// if its size would change, the link is refused.
void jitscope_link_replace(struct jitscope_link *link);

// Tells debuggers only of the objects that have DWARF.
void jitscope_link_require_debug_sections(struct jitscope_link *link);

// Lets the module's definitions replace those of the shared libraries in the link, for the whole
// of the executor's process, as a program's do.
void jitscope_link_interpose(struct jitscope_link *link);

// Makes the module part of the process's program for good, as if it had been linked natively with
// -rdynamic: dlsym, dladdr and dl_iterate_phdr find it, and libraries and plug-ins can use it.
void jitscope_link_program(struct jitscope_link *link);

// Leaves the constructors for jitscope_session_initialize or jitscope_session_run_main.
void jitscope_link_defer_initializers(struct jitscope_link *link);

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

// Unloads every module and ends the session, which may be NULL. It waits for its handlers, and no
// other thread may be using it.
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

// Finds the module whose definition `name` means, such as one that a lookup had made on demand.
jitscope_status jitscope_session_module_of(const struct jitscope_session *session,
                                           const char *space,
                                           const char *name,
                                           jitscope_module *module);

// Calls a function with up to 256 integer or pointer arguments. `result`, which may be NULL, gets
// the whole register, so cast it to the function's type.
jitscope_status jitscope_session_call(const struct jitscope_session *session,
                                      uint64_t function,
                                      const uint64_t *arguments,
                                      size_t count,
                                      uint64_t *result);

// Reads `size` bytes of any memory of the executor. A bad address is an error, which may leave
// `buffer` partly filled.
jitscope_status jitscope_session_read(const struct jitscope_session *session,
                                      uint64_t address,
                                      void *buffer,
                                      size_t size);

// Reads the C string at `address` in the executor. `text` gets a copy, which the caller gives to free.
jitscope_status jitscope_session_read_string(const struct jitscope_session *session,
                                             uint64_t address,
                                             char **text);

// Writes `size` bytes to any writable memory of the executor.
jitscope_status jitscope_session_write(const struct jitscope_session *session,
                                       uint64_t address,
                                       const void *data,
                                       size_t size);

// Runs a module's destructors, takes it from unwinders and debuggers, and frees its names and its
// memory. This is refused while another module refers to it, unless that is to a replaceable name
// of which another version is loaded. No thread may be inside it, but for jitscope_session_call.
jitscope_status jitscope_session_unload(const struct jitscope_session *session,
                                        jitscope_module module,
                                        jitscope_auto_register when);

// Unloads all modules of `space`, the latest first, and forgets the space, its search order and its
// callback. This is refused, with nothing changed, while a module elsewhere refers to one of them.
// Search orders pass over it from then on, and its name makes a new space.
jitscope_status jitscope_session_free_space(const struct jitscope_session *session,
                                            const char *space,
                                            jitscope_auto_register when);

// As jitscope_flush, in the executor's process.
jitscope_status jitscope_session_flush(const struct jitscope_session *session);

// Calls a function with up to 256 arguments of any kind. `result`, which may be NULL, gets every
// field filled in: read the one of the function's type.
jitscope_status jitscope_session_invoke(const struct jitscope_session *session,
                                        uint64_t function,
                                        const struct jitscope_value *arguments,
                                        size_t count,
                                        struct jitscope_value *result);

// Links a module, calls its `function` as jitscope_session_invoke does, and unloads it, all in two
// round trips. It frees `link`, which cannot be lazy, replaceable, deferred, interposing or a program.
// The module can use the names of `space`, and adds none. It is unloaded even if the call fails, so
// the result must not point into it.
jitscope_status jitscope_session_evaluate(const struct jitscope_session *session,
                                          const char *space,
                                          struct jitscope_link *link,
                                          jitscope_auto_register when,
                                          const char *function,
                                          const struct jitscope_value *arguments,
                                          size_t count,
                                          struct jitscope_value *result);

// Gets `size` bytes in the executor: a copy of `data`, or zeroes if that is NULL. They take whole
// pages, and stay until jitscope_session_deallocate or the end of the session.
jitscope_status jitscope_session_allocate(const struct jitscope_session *session,
                                          const void *data,
                                          size_t size,
                                          uint64_t *address);

// Gives back what jitscope_session_allocate gave.
jitscope_status jitscope_session_deallocate(const struct jitscope_session *session,
                                            uint64_t address);

// Runs the constructors that links deferred, in the order that they would have had in one link.
jitscope_status jitscope_session_initialize(const struct jitscope_session *session);

// Runs deferred constructors and then `main`, with these arguments as its argv. `status` gets what
// it returned.
jitscope_status jitscope_session_run_main(const struct jitscope_session *session,
                                          uint64_t main,
                                          const char *const *arguments,
                                          size_t count,
                                          int *status);

// As jitscope_session_run_main, but the executor's process then exits as a C program's does.
// `status` gets what a shell would report. In this process, the call returns only on failure.
jitscope_status jitscope_session_run_program(const struct jitscope_session *session,
                                             uint64_t main,
                                             const char *const *arguments,
                                             size_t count,
                                             int *status);

// For linked code, to which its executor offers this function. It gives `size` bytes to the
// session's handler called `name`, and waits for the answer. Any thread may call it.
//
// `result` gets the answer, or after a failure the message, followed by a zero byte. The caller
// gives that to free. `result` and `result_size` may be NULL.
extern jitscope_status jitscope_call_controller(const char *name,
                                                const void *data,
                                                size_t size,
                                                void **result,
                                                size_t *result_size);

// Has `handler` answer when linked code calls jitscope_call_controller with `name`. It takes the
// place of any earlier one. It runs on any thread, on several at once, and may use the session. Code
// that it calls in another process runs on a new thread there.
jitscope_status jitscope_session_on_call(const struct jitscope_session *session,
                                         const char *name,
                                         jitscope_handler handler,
                                         void *context);

// Answers with `size` bytes.
jitscope_status jitscope_reply_bytes(struct jitscope_reply *reply, const void *data, size_t size);

// Makes the call fail with JITSCOPE_ERROR_REFUSED and `message`.
jitscope_status jitscope_reply_error(struct jitscope_reply *reply, const char *message);

// Abandons the calls that are running in another process, and waits until they are over. Each fails
// with JITSCOPE_ERROR_INTERRUPTED. `count`, which may be NULL, gets how many there were. Call it from
// a thread, and not from a signal handler.
//
// The session keeps its modules and their variables. The code is left as by longjmp: what it was
// changing stays half changed, its destructors do not run, its own locks stay held, and threads that
// it started go on. It is left only outside the C library or where that waits for the kernel, so
// malloc and the standard streams still work. If a call comes to no such point in five seconds, this
// fails, and the call goes on at least until the C library returns.
jitscope_status jitscope_session_interrupt(const struct jitscope_session *session,
                                           size_t *count);

// As jitscope_symbolize, for an address in the executor.
jitscope_status jitscope_session_symbolize(const struct jitscope_session *session,
                                           uint64_t address,
                                           jitscope_frame_callback visit,
                                           void *context);

// Gets the id of the executor's process, as its own machine and container know it.
jitscope_status jitscope_session_process_id(const struct jitscope_session *session, int *id);

// Has `callback` asked for each name that a link or a lookup needs and no module defines, before the
// executor's process is searched. It runs on any thread, and may use the session.
//
// An object that it answers with joins the module that asked, and has that link's options. A lazy
// module asks for a function that it only calls at the first call.
jitscope_status jitscope_session_on_demand(const struct jitscope_session *session,
                                           const char *space,
                                           jitscope_demand_callback callback,
                                           void *context);

// Answers with an object file or a static archive.
jitscope_status jitscope_answer_file(struct jitscope_answer *answer, const char *path);

// Answers with an object or an archive that is in memory. `name` is for messages.
jitscope_status jitscope_answer_bytes(struct jitscope_answer *answer,
                                      const char *name,
                                      const void *data,
                                      size_t size);

// Answers with an address in the executor.
jitscope_status jitscope_answer_address(struct jitscope_answer *answer, uint64_t address);

// Starts with `executor`, spelt as for jitscope_session_connect. It never returns NULL.
struct jitscope_remote *jitscope_remote_new(const char *executor);

// Starts with a child process, made from the jitscope command at `binary`. It never returns NULL.
// The child outlives a Ctrl-C that this process handles, but for jitscope_session_run_program.
struct jitscope_remote *jitscope_remote_spawn(const char *binary);

// The key for TCP, instead of the default.
void jitscope_remote_key_file(struct jitscope_remote *remote, const char *path);

// The executor's working directory, on its own machine.
void jitscope_remote_current_dir(struct jitscope_remote *remote, const char *path);

// Adds a variable to the executor's environment.
void jitscope_remote_env(struct jitscope_remote *remote, const char *name, const char *value);

// Makes a copy of `descriptor` the program's standard input, output or error: `stream` 0, 1 or 2.
void jitscope_remote_stream(struct jitscope_remote *remote, uint32_t stream, int descriptor);

// Keeps the program's standard output and error for jitscope_process_take_output. Of each, the first
// `limit` bytes since it was last taken are kept.
void jitscope_remote_capture_output(struct jitscope_remote *remote,
                                    size_t limit);

// Starts a session, and frees `remote` whether or not that succeeds. `process` may be NULL.
jitscope_status jitscope_remote_connect(struct jitscope_remote *remote,
                                        struct jitscope_session **session,
                                        struct jitscope_process **process);

// Frees a builder without connecting. It may be NULL.
void jitscope_remote_free(struct jitscope_remote *remote);

// Sends the program a standard signal, such as SIGINT. Does nothing once it has ended.
jitscope_status jitscope_process_signal(const struct jitscope_process *process, int signal);

// Gives `take` what the program has written since this was last called. After a call, that includes
// all the call's output. It needs jitscope_remote_capture_output.
jitscope_status jitscope_process_take_output(const struct jitscope_process *process,
                                             jitscope_output_callback take,
                                             void *context);

// How the process ended, as a shell would report it; or -1 if it is not known to have.
int jitscope_process_status(const struct jitscope_process *process);

// Fails if output that is relayed from the executor could not be written, which its program has no
// way to notice. The answer is final once the session has been freed.
jitscope_status jitscope_process_check_output(const struct jitscope_process *process);

// Stops the executor, and stores in `sockets` two connections to a debug server for it, which the
// caller closes. This works once in a session, and for every executor but a spawned one.
jitscope_status jitscope_process_debug(const struct jitscope_process *process, int *sockets);

// Frees the handle, which may be NULL.
void jitscope_process_free(struct jitscope_process *process);

// From now on, a crash of this process is reported on standard error by the jitscope command at
// `binary`. This replaces the handlers of the signals that a crash raises.
jitscope_status jitscope_report_crashes(const char *binary);

// Gets the present value of a statistic.
jitscope_status jitscope_session_statistic(const struct jitscope_session *session,
                                           jitscope_statistic statistic,
                                           uint64_t *value);

// As jitscope_set_compaction, in the executor's process.
jitscope_status jitscope_session_set_compaction(const struct jitscope_session *session,
                                                bool enabled);

// As jitscope_enable_perf, in the executor's process.
jitscope_status jitscope_session_enable_perf(const struct jitscope_session *session,
                                             jitscope_perf_format format);

// Says where this machine has the executor's libraries, as `cc --sysroot` does. Later links take
// libc's static helpers from there, and jitscope_link_library_for finds the others.
jitscope_status jitscope_session_set_sysroot(const struct jitscope_session *session,
                                             const char *folder);

// As jitscope_link_library_in, where a compiler for the executor of `session` looks. An executor
// with a sysroot, or with another kind of CPU, needs this.
void jitscope_link_library_for(struct jitscope_link *link,
                               const struct jitscope_session *session,
                               const char *name,
                               const char *const *folders,
                               size_t count);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* JITSCOPE_H */
