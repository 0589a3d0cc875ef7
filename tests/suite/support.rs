//! Running the binary, and small random models with the real tokenizers.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use candle_core::{DType, Device, Tensor};
use candle_nn::{VarBuilder, VarMap};
use candle_transformers::models::{llama, xlm_roberta};
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;
use rhetor::models::Source;
use rhetor::ops::{Backend, DeviceChoice, Kernels, Precision};
use serde_json::{Value, json};

pub const ENCODER: &str = "FacebookAI/xlm-roberta-base@e73636d4f797dec63c3081bb6ed5c7b0bb3f2089";
pub const MODEL: &str = "HuggingFaceTB/SmolLM2-360M@f8027fd0eaeea54caa13c31d31b9fdc459c38b49";

pub fn seeded(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

pub fn random(seed: u64, shape: &[usize]) -> Tensor {
    let mut random = seeded(seed);
    let values: Vec<f32> =
        (0..shape.iter().product()).map(|_| random.random_range(-1.0..1.0)).collect();
    Tensor::from_vec(values, shape, &Device::Cpu).unwrap()
}

pub fn values(tensor: &Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

/// What a language model that gives its tokens these weights would offer.
pub fn likeliest(weights: &[f32], count: usize) -> rhetor::decode::Next {
    let total: f32 = weights.iter().sum();
    let mut next: Vec<_> = (0..).zip(weights).filter(|(_, weight)| **weight > 0.0).collect();
    next.sort_by(|a, b| b.1.total_cmp(a.1));
    next.into_iter().take(count).map(|(token, weight)| (token, (weight / total).ln())).collect()
}

pub fn backend(kernels: Kernels, precision: Precision) -> Backend {
    Backend::new(DeviceChoice::Cpu, Some(precision), Some(kernels)).unwrap()
}

/// The code that a GPU runs, on the CPU.
pub fn plain() -> Backend {
    backend(Kernels::Candle, Precision::F32)
}

/// One backend for each instruction set of this CPU, fastest first.
pub fn fused(precision: Precision) -> impl Iterator<Item = Backend> {
    Kernels::available().map(move |kernels| backend(kernels, precision))
}

/// `count` sentences of plain English.
pub fn prose(count: usize, seed: u64) -> String {
    let lines: Vec<&str> = include_str!("../../benches/prompts.txt").lines().collect();
    let mut random = seeded(seed);
    let sentence = |_| match (lines.choose(&mut random).unwrap(), random.random_bool(0.4)) {
        (line, true) => format!("{line}, because the well-known route was closed."),
        (line, false) => format!("{line}."),
    };
    (0..count).map(sentence).collect::<Vec<_>>().join(" ")
}

pub fn rhetor(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rhetor"));
    command.args(arguments).stdin(Stdio::null());
    command
}

#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// Returns what it printed, after checking that its complaint holds each of `words`.
#[track_caller]
pub fn fails(command: &mut Command, words: &[&str]) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let complaint = String::from_utf8_lossy(&stderr);
    assert!(matches!(status.code(), Some(1 | 2)), "{status}: {complaint}");
    assert!(
        words.iter().all(|word| complaint.contains(word)),
        "{words:?} are not all in: {complaint}"
    );
    String::from_utf8(stdout).unwrap()
}

pub struct Server {
    process: Child,
    pub address: String,
    log: Option<JoinHandle<String>>,
}

pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

impl Reply {
    pub fn read(mut stream: TcpStream) -> Self {
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        Self {
            status: head[9..12].parse().unwrap(),
            head: head.to_lowercase(),
            body: body.to_owned(),
        }
    }

    /// Each server-sent event's name and data.
    pub fn events(&self) -> Vec<(&str, Value)> {
        assert!(self.head.contains("text/event-stream"), "{}", self.body);
        let events = self
            .body
            .split("\n\n")
            .filter_map(|event| event.strip_prefix("event: ")?.split_once("\ndata: "));
        events.map(|(name, data)| (name, serde_json::from_str(data).unwrap())).collect()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Server {
    pub fn start(flags: &[&str]) -> Self {
        Self::until("ready in", rhetor(&["serve", "--port=0"]).args(flags))
    }

    /// Runs `command` up to the log line with `words` and its address.
    pub fn until(words: &str, command: &mut Command) -> Self {
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap());
        let mut server = Self { process, address: String::new(), log: None };
        let mut lines = String::new();
        while !lines.contains(words) {
            assert!(log.read_line(&mut lines).unwrap() > 0, "{lines}");
        }
        let url = lines.rsplit("http://").next().unwrap();
        server.address =
            url.chars().take_while(|c| c.is_ascii_digit() || ".:".contains(*c)).collect();
        server.log =
            Some(std::thread::spawn(move || lines + &std::io::read_to_string(log).unwrap()));
        server
    }

    /// `line` is a method and a path. Further header lines may follow the content's `kind`.
    pub fn open(&self, line: &str, kind: &str, body: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(
            stream,
            "{line} HTTP/1.0\r\ncontent-type: {kind}\r\ncontent-length: {}\r\n\r\n",
            body.len()
        )
        .unwrap();
        stream.write_all(body).unwrap();
        stream
    }

    pub fn send(&self, line: &str, kind: &str, body: &[u8]) -> Reply {
        Reply::read(self.open(line, kind, body))
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send(&format!("GET {path}"), "text/plain", b"")
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.send(&format!("POST {path}"), "application/json", body.to_string().as_bytes())
    }

    pub fn terminate(&self) {
        succeeds(Command::new("sh").args(["-c", &format!("kill {}", self.process.id())]));
    }

    /// Stops it as an operator would, and returns its log.
    pub fn stop(mut self) -> String {
        self.terminate();
        assert!(self.process.wait().unwrap().success());
        self.log.take().unwrap().join().unwrap()
    }
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(30), "it never came to hold");
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// An empty folder that outlives the test, for looking into after a failure.
pub fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::remove_dir_all(&folder).ok();
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

pub fn write(folder: &Path, name: &str, content: impl AsRef<[u8]>) -> String {
    let path = folder.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path.display().to_string()
}

/// A model folder whose tensors are whatever candle-transformers' own `build` asks for.
fn tiny_model(
    name: &str,
    tokenizer_of: &str,
    config: &Value,
    build: impl FnOnce(VarBuilder),
) -> String {
    let folder = scratch(name);
    let variables = VarMap::new();
    build(VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu));
    for (name, variable) in variables.data().lock().unwrap().iter() {
        let centre = f64::from(name.to_lowercase().ends_with("norm.weight"));
        let seed =
            name.bytes().fold(0_u64, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
        variable.set(&random(seed, variable.dims()).affine(0.3, centre).unwrap()).unwrap();
    }
    variables.save(folder.join("model.safetensors")).unwrap();
    write(&folder, "config.json", config.to_string());
    std::fs::copy(
        Source::new(tokenizer_of).unwrap().file("tokenizer.json").unwrap(),
        folder.join("tokenizer.json"),
    )
    .unwrap();
    folder.display().to_string()
}

pub fn encoder_config() -> Value {
    json!({"model_type": "xlm-roberta", "vocab_size": 250_002, "hidden_size": 24, "intermediate_size": 40,
        "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 300, "type_vocab_size": 1,
        "pad_token_id": 1, "layer_norm_eps": 1e-5, "hidden_act": "gelu", "position_embedding_type": "absolute",
        "attention_probs_dropout_prob": 0.0, "hidden_dropout_prob": 0.0})
}

pub fn oracle_encoder(weights: VarBuilder) -> xlm_roberta::XLMRobertaModel {
    xlm_roberta::XLMRobertaModel::new(&serde_json::from_value(encoder_config()).unwrap(), weights)
        .unwrap()
}

pub fn llama_json() -> Value {
    json!({"model_type": "llama", "vocab_size": 49_152, "hidden_size": 24, "intermediate_size": 40,
        "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5,
        "max_position_embeddings": 512, "rope_theta": 500.0, "hidden_act": "silu", "eos_token_id": 0})
}

pub fn llama_config() -> llama::Config {
    serde_json::from_value::<llama::LlamaConfig>(llama_json()).unwrap().into_config(false)
}

pub static TINY_ENCODER: LazyLock<String> = LazyLock::new(|| {
    tiny_model("tiny-encoder", ENCODER, &encoder_config(), |weights| drop(oracle_encoder(weights)))
});

pub static TINY_MODEL: LazyLock<String> = LazyLock::new(|| {
    tiny_model("tiny-model", MODEL, &llama_json(), |weights| {
        drop(llama::Llama::load(weights, &llama_config()).unwrap())
    })
});

/// Each row is an id, a form and its notes, or else a whole line.
pub fn conllu(rows: &[&str]) -> String {
    let line = |row: &&str| match row.splitn(3, ' ').collect::<Vec<_>>()[..] {
        [id, form, notes] if id != "#" => format!("{id}\t{form}\t_\t_\t_\t_\t_\t_\t_\t{notes}\n"),
        _ => format!("{row}\n"),
    };
    rows.iter().map(line).collect()
}

/// The numbers in the last row of a command's table, by their columns' names.
pub fn figures(command: &mut Command) -> BTreeMap<String, f64> {
    let table = succeeds(command);
    let [names, cells] =
        [table.lines().next(), table.lines().last()].map(|row| row.unwrap().split('|'));
    let figure =
        |(name, cell): (&str, &str)| Some((name.trim().to_owned(), cell.trim().parse().ok()?));
    names.zip(cells).filter_map(figure).collect()
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}
