// A C REPL whose code runs in another process, or on another machine.
//
//     cc repl.c -pthread -o repl $(pkg-config --cflags --libs jitscope)
//     jitscope executor --listen tcp://:7000 &
//     ./repl tcp://:7000 [KEY_FILE]
//
//     def DEFINITION    defines a function or a variable, or replaces a function
//     print EXPRESSION  prints an integer
//     text EXPRESSION   prints a string
//     STATEMENT         runs it
//
// Code can call `history(N)`, which asks the REPL for its line N. Ctrl-C abandons what is running.

#define _GNU_SOURCE
#include <fcntl.h>
#include <jitscope.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOW JITSCOPE_AUTO_REGISTER_ON
#define MOST_LINES 10000

static const char PRELUDE[] =
    "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n"
    "unsigned jitscope_call_controller(const char *, const void *, size_t, void **, size_t *);\n"
    "static inline char *history(long number) {\n"
    "    void *line;\n"
    "    jitscope_call_controller(\"history\", &number, sizeof number, &line, NULL);\n"
    "    return line;\n"
    "}\n";

static jitscope_session *session;
static char *lines[MOST_LINES];
static _Atomic long line_count;
// What each line is told of earlier definitions.
static char *declarations[MOST_LINES];

static bool ok(jitscope_status status) {
    if (status == JITSCOPE_OK) return true;
    printf("%s\n", jitscope_last_error());
    // After a crash, the executor's report has come before this.
    if (status == JITSCOPE_ERROR_DISCONNECTED) exit(1);
    return false;
}

// Compiles `code` between `before` and `after`, with the number of the latest line.
static jitscope_link *compile(const char *before, const char *code, const char *after) {
    char object[] = "/tmp/repl-XXXXXX", command[100];
    int file = mkstemp(object);
    if (file < 0) return perror(object), NULL;
    snprintf(command, sizeof command, "${CC:-cc} -g -fPIC -c -x c - -o %s", object);
    FILE *compiler = popen(command, "w");
    jitscope_link *link = NULL;
    if (compiler) {
        fputs(PRELUDE, compiler);
        for (long index = 0; index < line_count; index++)
            if (declarations[index]) fprintf(compiler, "extern %s;\n", declarations[index]);
        fprintf(compiler, "#line %ld \"repl\"\n%s%s%s\n", line_count, before, code, after);
        if (pclose(compiler) == 0) jitscope_link_file(link = jitscope_link_new(), object);
    }
    close(file);
    unlink(object);
    return link;
}

static void define(const char *code) {
    jitscope_link *link = compile("", code, "");
    if (!link) return;
    jitscope_link_replace(link);
    if (ok(jitscope_session_link(session, NULL, link, NOW, NULL)))
        declarations[line_count - 1] = strndup(code, strcspn(code, "{=;"));
}

static bool evaluate(const char *before, const char *code, const char *after, uint64_t *result) {
    jitscope_link *link = compile(before, code, after);
    jitscope_value value;
    if (!link || !ok(jitscope_session_evaluate(session, NULL, link, NOW, "cell", NULL, 0, &value)))
        return false;
    *result = value.integer;
    return true;
}

static void print_text(const char *code) {
    uint64_t string, release;
    char *text;
    // A literal would go with its cell, so the cell returns a copy.
    if (!evaluate("char *cell(void) { return strdup(", code, "); }", &string)) return;
    if (ok(jitscope_session_read_string(session, string, &text))) printf("\"%s\"\n", text), free(text);
    if (ok(jitscope_session_lookup(session, NULL, "free", &release)))
        ok(jitscope_session_call(session, release, &string, 1, NULL));
}

static void run(const char *line) {
    uint64_t value;
    if (strncmp(line, "def ", 4) == 0) {
        define(line + 4);
    } else if (strncmp(line, "text ", 5) == 0) {
        print_text(line + 5);
    } else if (strncmp(line, "print ", 6) == 0) {
        if (evaluate("long cell(void) { return ", line + 6, "; }", &value)) printf("%ld\n", (long)value);
    } else {
        evaluate("void cell(void) { ", line, "; }", &value);
    }
}

static void history(void *context, const void *data, size_t size, jitscope_reply *reply) {
    long number = 0;
    if (size == sizeof number) memcpy(&number, data, size);
    if (number < 1 || number > line_count) jitscope_reply_error(reply, "no such line");
    else jitscope_reply_bytes(reply, lines[number - 1], strlen(lines[number - 1]));
}

// Interrupting takes a round trip, which a signal handler must not make.
static void *await_ctrl_c(void *signals) {
    for (int number; sigwait(signals, &number) == 0;) {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
        if (jitscope_session_interrupt(session, NULL)) puts(jitscope_last_error());
        pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    }
    return NULL;
}

int main(int count, char **arguments) {
    if (count < 2 || count > 3) return fputs("usage: repl EXECUTOR [KEY_FILE]\n", stderr), 2;
    setvbuf(stdout, NULL, _IOLBF, 0);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    jitscope_remote *remote = jitscope_remote_new(arguments[1]);
    if (count == 3) jitscope_remote_key_file(remote, arguments[2]);
    jitscope_remote_stream(remote, 0, open("/dev/null", O_RDONLY)); // Our input is not the code's.
    if (!ok(jitscope_remote_connect(remote, &session, NULL)) ||
        !ok(jitscope_session_on_call(session, "history", history, NULL)))
        return 1;
    pthread_t watcher;
    pthread_create(&watcher, NULL, await_ctrl_c, &signals);

    for (size_t size = 0; line_count < MOST_LINES; size = 0) {
        if (isatty(0)) printf("%ld> ", line_count + 1), fflush(stdout);
        char **line = &lines[line_count];
        if (getline(line, &size, stdin) < 0) break;
        (*line)[strcspn(*line, "\n")] = 0;
        line_count++;
        run(*line);
    }
    pthread_cancel(watcher);
    pthread_join(watcher, NULL);
    jitscope_session_free(session);
}
