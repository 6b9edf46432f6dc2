//! lldb-dap, as an editor drives it.

use jitscope_tests::{Background, Run, tool};
use serde_json::{Value, json};

use crate::support::{Engine, wrapped};

/// An adapter whose every message has been made a line, which is how tests read.
struct Adapter(Background, u32);

impl Adapter {
    fn ask(&mut self, command: &str, arguments: Value) {
        self.1 += 1;
        let request =
            json!({"seq": self.1, "type": "request", "command": command, "arguments": arguments});
        let request = request.to_string();
        self.0.send(&format!("Content-Length: {}\r\n\r\n{request}", request.len()));
    }

    /// The body of the next message whose `field` is `name`.
    fn body(&mut self, field: &str, name: &str) -> Value {
        loop {
            let message: Value = serde_json::from_str(&self.0.await_stdout("message ")).unwrap();
            if message[field] == name {
                return message["body"].clone();
            }
        }
    }
}

#[test]
fn lldb_dap_stops_in_merged_code() {
    let engine = Engine::build();
    let adapter = wrapped(&tool("lldb-dap"));
    let to_lines = r#""$@" | while read -r _ length && read -r _; do
        read -r -N "${length%?}" body; printf 'message %s\n' "$body"; done"#;
    let mut shell = tool("bash");
    shell.args(["-c", to_lines, "bash"]).arg(adapter.get_program()).args(adapter.get_args());
    shell
        .envs(adapter.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .env("LC_ALL", "C");
    let mut adapter = Adapter(shell.background(), 0);

    adapter.ask("initialize", json!({"adapterID": "lldb-dap", "pathFormat": "path"}));
    adapter.ask("launch", json!({"program": engine.0.path("engine"), "args": ["each:0:100"]}));
    adapter.body("event", "initialized");
    adapter.ask("setFunctionBreakpoints", json!({"breakpoints": [{"name": "f099"}]}));
    adapter.ask("configurationDone", json!({}));
    let thread = adapter.body("event", "stopped")["threadId"].clone();
    adapter.ask("stackTrace", json!({"threadId": thread}));
    let top = &adapter.body("command", "stackTrace")["stackFrames"][0];
    assert_eq!((&top["name"], &top["line"]), (&json!("f099"), &json!(3)));
    adapter.ask("modules", json!({}));
    assert_eq!(
        adapter.body("command", "modules").to_string().matches("\"name\":\"JIT(").count(),
        2
    );
}
