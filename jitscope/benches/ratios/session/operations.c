// operations.rs, from C. It prints a line for each sample: the name, nanoseconds and round trips.

#include <fcntl.h>
#include <jitscope.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NOW JITSCOPE_AUTO_REGISTER_ON
#define LARGE (16 << 20)

static jitscope_session *session;
static jitscope_process *process;

static void ok(jitscope_status status) {
    if (status) fprintf(stderr, "%s\n", jitscope_last_error()), exit(1);
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static uint64_t trips(const jitscope_session *counted) {
    uint64_t count = 0;
    if (counted) ok(jitscope_session_statistic(counted, JITSCOPE_STATISTIC_ROUND_TRIPS, &count));
    return count;
}

// `size` is "", or ends the name.
#define SAMPLE(name, size, counted, statement)                                                     \
    do {                                                                                           \
        uint64_t before = trips(counted), started = now();                                         \
        statement;                                                                                 \
        uint64_t time = now() - started;                                                           \
        printf("%s%s%s\t%lu\t%lu\n", name, *size ? ", " : "", size, time, trips(counted) - before); \
    } while (0)
#define TIME(name, size, method, ...) \
    SAMPLE(name, size, session, ok(jitscope_session_##method(session, ##__VA_ARGS__)))

static jitscope_link *link_of(const char *name) {
    char path[32];
    jitscope_link *link = jitscope_link_new();
    snprintf(path, sizeof path, "%s.o", name);
    return jitscope_link_file(link, path), link;
}

static uint64_t address_of(const char *name) {
    uint64_t address;
    return ok(jitscope_session_lookup(session, NULL, name, &address)), address;
}

static void connect_to(char **arguments) {
    if (strcmp(arguments[1], "local") == 0) return ok(jitscope_session_new(&session));
    bool is_spawned = strcmp(arguments[1], "spawn") == 0;
    jitscope_remote *remote = is_spawned ? jitscope_remote_spawn(arguments[3]) : jitscope_remote_new(arguments[1]);
    int nothing = open("/dev/null", O_RDONLY);
    jitscope_remote_key_file(remote, arguments[2]);
    jitscope_remote_stream(remote, 0, nothing);
    jitscope_remote_capture_output(remote, LARGE);
    ok(jitscope_remote_connect(remote, &session, &process));
    close(nothing);
}

static void disconnect(void) { jitscope_session_free(session), jitscope_process_free(process); }

static void ignore(void *context) {}
static void ignore_frame(void *context, const jitscope_frame *frame) {}
static void ignore_output(void *context, const jitscope_output *output) {}
static void supply(void *context, const char *name, jitscope_answer *answer) { ok(jitscope_answer_file(answer, "small.o")); }
static void echo(void *context, const void *data, size_t size, jitscope_reply *reply) { ok(jitscope_reply_bytes(reply, data, size)); }
static void post(void *context, const void *data, size_t size, jitscope_reply *reply) { sem_post(context); }
static void *spin(void *unused) { return jitscope_session_call(session, address_of("spin"), NULL, 0, NULL), NULL; }

static const char *const ARGV[] = {"main"};

static void calls(void) {
    uint64_t empty = address_of("empty"), main = address_of("main"), zeroes[256] = {0}, count;
    int number;
    for (int index = 0; index < 20; index++) {
        TIME("call", "", call, empty, NULL, 0, NULL);
        TIME("call", "256 arguments", call, empty, zeroes, 256, NULL);
        TIME("invoke", "", invoke, empty, &(jitscope_value){JITSCOPE_VALUE_DOUBLE}, 1, NULL);
    }
    TIME("run_main", "", run_main, main, ARGV, 1, &number);
    TIME("symbolize", "", symbolize, empty, ignore_frame, NULL);
    TIME("process_id", "", process_id, &number);
    TIME("set_compaction", "", set_compaction, true);
    TIME("statistics", "", statistic, JITSCOPE_STATISTIC_LINKS, &count);
}

static void links(const char *size) {
    jitscope_link *link[6];
    jitscope_module module;
    for (int index = 0; index < 6; index++) link[index] = link_of(size);
    TIME("link", size, link, NULL, link[0], NOW, &module);
    TIME("unload", size, unload, module, NOW);
    TIME("evaluate", size, evaluate, NULL, link[1], NOW, "f0", NULL, 0, NULL);

    ok(jitscope_session_link(session, NULL, link[2], JITSCOPE_AUTO_REGISTER_OFF, &module));
    TIME("flush", size, flush);
    ok(jitscope_session_unload(session, module, NOW));

    jitscope_link_replaceable(link[3]), jitscope_link_replace(link[4]);
    TIME("link replaceable", size, link, "versions", link[3], NOW, NULL);
    TIME("replace", size, link, "versions", link[4], NOW, NULL);
    ok(jitscope_session_free_space(session, "versions", NOW));

    jitscope_link_lazy(link[5], ignore, NULL);
    TIME("link lazily", size, link, NULL, link[5], NOW, &module);
    uint64_t stub = address_of("f0");
    TIME("first lazy call", size, call, stub, NULL, 0, NULL);
    ok(jitscope_session_unload(session, module, NOW));
}

static void names(void) {
    uint64_t found;
    TIME("lookup in a module", "", lookup, NULL, "empty", &found);
    TIME("lookup in the host", "", lookup, NULL, "getenv", &found);
    TIME("lookup again", "", lookup, NULL, "getenv", &found);
    TIME("define", "", define, NULL, "defined", 8, NULL);
    TIME("module_of", "", module_of, NULL, "empty", &found);
    TIME("set_search_order", "", set_search_order, "cells", ARGV, 1);

    ok(jitscope_session_on_demand(session, "cells", supply, NULL));
    TIME("lookup on demand", "", lookup, "cells", "f0", &found);
    TIME("free a namespace", "small", free_space, "cells", NOW);

    for (int index = 0; index < 100; index++) {
        jitscope_link *filler = link_of("filler");
        jitscope_link_defer_initializers(filler);
        ok(jitscope_session_link(session, "cells", filler, NOW, NULL));
    }
    TIME("initialize", "", initialize);
    TIME("free a namespace", "large", free_space, "cells", NOW);
}

static void memory(const char *size, size_t length) {
    char *bytes = memset(malloc(length), 'x', length), *text;
    uint64_t block, ask = address_of("ask"), say = address_of("say");
    TIME("allocate", size, allocate, NULL, length, &block);
    ok(jitscope_session_deallocate(session, block));
    TIME("allocate a copy", size, allocate, bytes, length, &block);
    TIME("write", size, write, block, bytes, length);
    TIME("read", size, read, block, bytes, length);
    TIME("read_string", size, read_string, block, &text);

    uint64_t arguments[] = {block, length};
    ok(jitscope_session_on_call(session, "echo", echo, NULL));
    TIME("call that calls back", size, call, ask, arguments, 2, NULL);
    if (process) {
        TIME("call that prints", size, call, say, arguments, 2, NULL);
        SAMPLE("take_output", size, session, ok(jitscope_process_take_output(process, ignore_output, NULL)));
    }
    TIME("free", size, deallocate, block);
    free(bytes), free(text);
}

static void interrupt(void) {
    static sem_t begun;
    pthread_t spinner;
    sem_init(&begun, 0, 0);
    ok(jitscope_session_on_call(session, "begun", post, &begun));
    pthread_create(&spinner, NULL, spin, NULL);
    sem_wait(&begun);
    TIME("interrupt", "", interrupt, NULL);
    pthread_join(spinner, NULL);
}

// The arguments are the executor, its key, the jitscope command and the number of rounds.
int main(int count, char **arguments) {
    for (int round = atoi(arguments[4]), status; round > 0; round--) {
        SAMPLE("connect", "", NULL, connect_to(arguments));
        ok(jitscope_session_link(session, NULL, link_of("library"), NOW, NULL));
        calls();
        links("small"), links("large");
        names();
        memory("small", 16), memory("large", LARGE);
        if (process) interrupt();
        SAMPLE("end", "", NULL, disconnect());
        if (!process) continue;
        connect_to(arguments);
        ok(jitscope_session_link(session, NULL, link_of("library"), NOW, NULL));
        uint64_t main = address_of("main");
        TIME("run_program", "", run_program, main, ARGV, 1, &status);
        disconnect();
    }
}
