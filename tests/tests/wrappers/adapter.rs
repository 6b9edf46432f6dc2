//! An editor's end of the Debug Adapter Protocol.

use std::process::Command;

use jitscope_tests::{Background, Run, tool};
use serde_json::{Value, json};

pub struct Adapter {
    /// It has every message made a line, which is how tests read.
    process: Background,
    sent: u32,
    /// Adapters differ in the order of their messages, so those that come early wait here.
    unread: Vec<Value>,
}

impl Adapter {
    /// Starts `adapter`, and initializes it.
    pub fn start(adapter: &Command) -> Self {
        let to_lines = r#""$@" | while read -r _ length && read -r _; do
            read -r -N "${length%?}" body; printf 'message %s\n' "$body"; done"#;
        let mut shell = tool("bash");
        shell.args(["-c", to_lines, "bash"]).arg(adapter.get_program()).args(adapter.get_args());
        shell.envs(adapter.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.env("LC_ALL", "C").env_remove("DEBUGINFOD_URLS");
        let mut adapter = Self { process: shell.background(), sent: 0, unread: Vec::new() };
        let editor = json!({
            "adapterID": "test", "pathFormat": "path", "supportsRunInTerminalRequest": true,
        });
        adapter.call("initialize", editor);
        adapter
    }

    /// Sends a request, and returns its number.
    pub fn ask(&mut self, command: &str, arguments: Value) -> u32 {
        self.send(json!({"type": "request", "command": command, "arguments": arguments}))
    }

    /// Sends a request, which must succeed, and returns the body of the response.
    #[track_caller]
    pub fn call(&mut self, command: &str, arguments: Value) -> Value {
        let number = self.ask(command, arguments);
        let response = self.take(|message| message["request_seq"] == number);
        assert_eq!(response["success"], true, "{response}");
        response["body"].clone()
    }

    /// The body of the next event of this name.
    #[track_caller]
    pub fn event(&mut self, name: &str) -> Value {
        self.take(|message| message["event"] == name)["body"].clone()
    }

    /// Waits until output events have brought `text`.
    #[track_caller]
    pub fn await_output(&mut self, text: &str) {
        let mut output = String::new();
        while !output.contains(text) {
            output += self.event("output")["output"].as_str().unwrap();
        }
    }

    /// Runs the command that the adapter wants run in a terminal.
    #[track_caller]
    pub fn run_in_terminal(&mut self) -> Background {
        let request = self.take(|message| message["command"] == "runInTerminal");
        let words = request["arguments"]["args"].as_array().unwrap();
        let mut words = words.iter().map(|word| word.as_str().unwrap());
        let terminal = Command::new(words.next().unwrap()).args(words).background();
        self.send(json!({
            "type": "response", "command": "runInTerminal", "request_seq": request["seq"],
            "success": true, "body": {"processId": terminal.id()},
        }));
        terminal
    }

    /// Disconnects, and waits for the adapter and whatever shares its output to end.
    #[track_caller]
    pub fn disconnect(mut self, ends_program: bool) {
        self.call("disconnect", json!({"terminateDebuggee": ends_program}));
        self.process.finish();
    }

    fn send(&mut self, mut message: Value) -> u32 {
        self.sent += 1;
        message["seq"] = self.sent.into();
        let text = message.to_string();
        self.process.send(&format!("Content-Length: {}\r\n\r\n{text}", text.len()));
        self.sent
    }

    #[track_caller]
    fn take(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.unread.iter().position(&is_wanted) {
                return self.unread.remove(index);
            }
            self.unread.push(serde_json::from_str(&self.process.await_stdout("message ")).unwrap());
        }
    }
}
