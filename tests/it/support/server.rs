//! A scripted MCP server. It runs in the test; the program that triptych starts is a bash script that passes the lines on.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

/// What the script does with a request.
pub enum Act {
    /// What a plain server of an older revision would.
    Usual,
    Answer(Value),
    Refuse(i32, &'static str),
    Ignore,
    Exit,
}

/// The script's end of a connection, for what it sends besides answers.
pub struct Line(Option<BufReader<TcpStream>>);

impl Line {
    pub fn write(&mut self, text: &str) {
        let _ = self.0.as_mut().unwrap().get_mut().write_all(text.as_bytes());
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(&format!("{}\n", json!({"jsonrpc": "2.0", "method": method, "params": params})));
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.write(&format!("{}\n", json!({"jsonrpc": "2.0", "id": "asked", "method": method, "params": params})));
        self.read().unwrap_or_default()
    }

    fn read(&mut self) -> Option<Value> {
        serde_json::from_str(&self.0.as_mut()?.lines().next()?.ok()?).ok()
    }
}

type Script = Box<dyn FnMut(&str, &Value, &mut Line) -> Act + Send>;

#[derive(Clone)]
pub struct Server {
    port: u16,
    pub tools: Arc<Mutex<Vec<Value>>>,
    heard: Arc<Mutex<Vec<Value>>>,
    script: Arc<Mutex<Script>>,
}

pub fn tool(name: &str) -> Value {
    json!({"name": name, "description": format!("Does {name}."), "inputSchema": {"type": "object"}})
}

pub fn says(text: &str) -> Act {
    Act::Answer(json!({"content": [{"type": "text", "text": text}]}))
}

impl Server {
    /// Each tool answers with its name and its arguments.
    pub fn new(tools: impl IntoIterator<Item = Value>) -> Self {
        Self::with(tools, |_, _, _| Act::Usual)
    }

    /// The script gets each request's method and the whole message.
    pub fn with(
        tools: impl IntoIterator<Item = Value>,
        script: impl FnMut(&str, &Value, &mut Line) -> Act + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            tools: Arc::new(Mutex::new(tools.into_iter().collect())),
            heard: Arc::default(),
            script: Arc::new(Mutex::new(Box::new(script))),
        };
        let shared = server.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                socket.set_nodelay(true).unwrap();
                let (server, mut line) = (shared.clone(), Line(Some(BufReader::new(socket))));
                std::thread::spawn(move || {
                    while let Some(message) = line.read() {
                        server.react(&message, &mut line).inspect(|answer| line.write(&format!("{answer}\n")));
                    }
                });
            }
        });
        server
    }

    /// For a server over HTTP.
    pub fn answer(&self, message: &Value) -> Option<Value> {
        self.react(message, &mut Line(None))
    }

    fn react(&self, message: &Value, line: &mut Line) -> Option<Value> {
        self.heard.lock().unwrap().push(message.clone());
        let (method, params, id) = (message["method"].as_str()?, &message["params"], message.get("id")?);
        let scripted = self.script.lock().unwrap()(method, message, line);
        let act = match (scripted, method) {
            (Act::Usual, "initialize") => Act::Answer(Self::greeting(json!({"tools": {}}))),
            (Act::Usual, "tools/list") => Act::Answer(json!({"tools": *self.tools.lock().unwrap()})),
            (Act::Usual, "tools/call") => {
                says(&format!("{} {}", params["name"].as_str().unwrap(), params["arguments"]))
            }
            (act, _) => act,
        };
        let refusal = |code, text| Some(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text}}));
        match act {
            Act::Answer(result) => Some(json!({"jsonrpc": "2.0", "id": id, "result": result})),
            Act::Usual => refusal(-32601, "no such method"),
            Act::Refuse(code, text) => refusal(code, text),
            Act::Ignore => None,
            Act::Exit => line.0.take()?.get_ref().shutdown(Shutdown::Both).ok().and(None),
        }
    }

    pub fn greeting(capabilities: Value) -> Value {
        json!({"protocolVersion": "2024-11-05", "capabilities": capabilities, "serverInfo": {"name": "s", "version": "1"}})
    }

    /// The parameters of each message with this method.
    pub fn heard(&self, method: &str) -> Vec<Value> {
        let heard = self.heard.lock().unwrap();
        heard.iter().filter(|message| message["method"] == method).map(|message| message["params"].clone()).collect()
    }

    /// Shell code that connects. Then descriptor 3 has the server's output.
    pub fn connect(&self) -> String {
        format!("exec 3<>/dev/tcp/127.0.0.1/{}; cat <&0 >&3 &", self.port)
    }

    /// Its entry in `.mcp.json`. It exits with code 3.
    pub fn entry(&self) -> Value {
        self.entry_after(":")
    }

    pub fn entry_after(&self, setup: &str) -> Value {
        json!({"command": "bash", "args": ["-c", format!("{setup}; {} cat <&3; exit 3", self.connect())]})
    }
}
