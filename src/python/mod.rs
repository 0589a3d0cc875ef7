//! The extension module `rhetor._rhetor`. Requests and answers cross as the HTTP service's JSON.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::rst::write::Format;
use crate::tasks::{self, Builder, Error, Inputs, ParseRequest, Pending};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How often a waiting call looks for Ctrl-C.
const SIGNAL_CHECK: Duration = Duration::from_millis(100);

pyo3::import_exception!(rhetor.errors, RhetorError);
pyo3::import_exception!(rhetor.errors, InvalidError);
pyo3::import_exception!(rhetor.errors, BusyError);
pyo3::import_exception!(rhetor.errors, LoadError);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid { field, mend } => InvalidError::new_err((field, mend)),
            Error::Busy => BusyError::new_err(error.to_string()),
            Error::Load(error) => LoadError::new_err(format!("{error:#}")),
            Error::Internal(error) => RhetorError::new_err(format!("{error:#}")),
        }
    }
}

fn read<T: DeserializeOwned>(json: &str) -> Result<T, Error> {
    let value: serde_json::Value =
        serde_json::from_str(json).map_err(|error| Error::invalid("request", error))?;
    serde_path_to_error::deserialize(value)
        .map_err(|error| Error::invalid(&error.path().to_string(), error.inner()))
}

/// Waits without the GIL. An interrupt drops `work`, which cancels its requests.
fn wait<T: Send>(py: Python<'_>, work: impl Future<Output = T> + Send) -> PyResult<T> {
    let clock = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let mut work = pin!(work);
    loop {
        match py.detach(|| {
            clock.block_on(async { tokio::time::timeout(SIGNAL_CHECK, &mut work).await })
        }) {
            Ok(result) => return Ok(result),
            Err(_) => py.check_signals()?,
        }
    }
}

/// Each result as a value, or as an exception that is not raised.
fn outcomes<'py, T: IntoPyObject<'py>>(
    py: Python<'py>,
    results: impl IntoIterator<Item = Result<T, Error>>,
) -> PyResult<Vec<Py<PyAny>>> {
    let convert = |result: Result<T, Error>| match result {
        Ok(value) => pyo3::IntoPyObjectExt::into_py_any(value, py),
        Err(error) => Ok(PyErr::from(error).into_value(py).into_any()),
    };
    results.into_iter().map(convert).collect()
}

#[pyclass(frozen, module = "rhetor._rhetor")]
struct Engine(tasks::Engine);

impl Engine {
    fn each<R: DeserializeOwned, T: Serialize + Send>(
        &self,
        py: Python<'_>,
        requests: &[String],
        start: fn(&tasks::Engine, R) -> Pending<T>,
    ) -> PyResult<Vec<Py<PyAny>>> {
        let started =
            requests.iter().map(|json| Pending::from(read(json).map(|own| start(&self.0, own))));
        let answers: Vec<_> = wait(py, self.0.each(started).collect())?;
        let json = |answer: T| Ok(serde_json::to_string(&answer).map_err(anyhow::Error::from)?);
        outcomes(py, answers.into_iter().map(|answer| answer.and_then(json)))
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, settings: &str) -> PyResult<Self> {
        Ok(Self(py.detach(|| read::<Builder>(settings)?.build())?))
    }

    fn relations(&self) -> String {
        serde_json::json!(self.0.relations()).to_string()
    }

    fn parse(&self, py: Python<'_>, requests: Vec<String>) -> PyResult<Vec<Py<PyAny>>> {
        let mut documents = Vec::new();
        let keep = |json: &String| {
            Inputs::try_from(read::<ParseRequest>(json)?).map(|own| documents.push(own))
        };
        let checked: Vec<_> = py.detach(|| requests.iter().map(keep).collect());
        let mut parsed = wait(py, self.0.parse_each(&documents))?.into_iter();
        let results = checked.into_iter().filter_map(|checked| {
            checked.map_or_else(|error| Some(Err(error)), |()| parsed.next())
        });
        outcomes(py, results.map(|trees| Ok(Vec::from_iter(trees?.into_iter().map(Tree)))))
    }

    fn complete(&self, py: Python<'_>, requests: Vec<String>) -> PyResult<Vec<Py<PyAny>>> {
        self.each(py, &requests, tasks::Engine::complete)
    }

    fn compose(&self, py: Python<'_>, requests: Vec<String>) -> PyResult<Vec<Py<PyAny>>> {
        self.each(py, &requests, tasks::Engine::compose)
    }

    fn punctuate(&self, py: Python<'_>, requests: Vec<String>) -> PyResult<Vec<Py<PyAny>>> {
        self.each(py, &requests, tasks::Engine::punctuate)
    }

    fn analyze(&self, py: Python<'_>, requests: Vec<String>) -> PyResult<Vec<Py<PyAny>>> {
        self.each(py, &requests, tasks::Engine::analyse)
    }

    fn rephrase(&self, py: Python<'_>, requests: Vec<String>) -> PyResult<Vec<Py<PyAny>>> {
        self.each(py, &requests, tasks::Engine::rephrase)
    }
}

#[pyclass(frozen, eq, module = "rhetor._rhetor")]
#[derive(PartialEq)]
struct Tree(crate::Tree);

/// The version of a pickled tree.
const TREE_FORMAT: u32 = 1;

#[pymethods]
impl Tree {
    #[new]
    fn new(format: u32, state: &str) -> PyResult<Self> {
        let mend = format_args!(
            "it has format {format} and this rhetor reads {TREE_FORMAT}; upgrade rhetor"
        );
        Error::unless(format == TREE_FORMAT, "tree", mend)?;
        Ok(Self(read(state)?))
    }

    fn __getnewargs__(&self) -> (u32, String) {
        (TREE_FORMAT, serde_json::json!(self.0).to_string())
    }

    #[getter]
    fn text(&self) -> &str {
        &self.0.text
    }

    /// `options` are `format` and `labels`.
    fn write(&self, py: Python<'_>, options: &str) -> PyResult<String> {
        let ParseRequest { format, labels, .. } = read(options)?;
        Ok(py.detach(|| format.unwrap_or(Format::Json).write_with(&self.0, labels)))
    }

    fn outline(&self) -> String {
        crate::rst::write::outline(&self.0)
    }
}

#[pymodule]
fn _rhetor(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Engine>()?;
    module.add_class::<Tree>()?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
