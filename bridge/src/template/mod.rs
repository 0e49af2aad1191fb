//! Chat templates: MiniJinja, set up to behave as Jinja does inside Transformers.

mod json;
mod nesting;
mod python;
mod source;

use std::ffi::CString;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{merge_maps, Value};
use minijinja::{AutoEscape, Environment, Error, ErrorKind};

use crate::{deep_stack, Result};
pub use source::TemplateTraits;

const NAME: &str = "chat template";

// One unit of fuel buys an instruction or 64 bytes of data. An empty conversation gets this part of
// the most, and one of so many bytes gets all.
const LEAST_FUEL_SHARE: f64 = 1.0 / 16.0;
const BYTES_FOR_ALL_FUEL: f64 = 2e6;

pub struct Template {
    environment: Environment<'static>,
    max_fuel: u64,
    pub traits: TemplateTraits,
}

impl Template {
    pub fn new(text: &str, max_fuel: u64) -> Result<Self> {
        deep_stack::run(|| Self::compile(text, max_fuel))
    }

    fn compile(text: &str, max_fuel: u64) -> Result<Self> {
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?;
        let (text, traits) = source::prepare(text, &syntax)?;

        let mut environment = Environment::new();
        environment.set_syntax(syntax);
        environment.set_debug(false);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.add_filter("tojson", json::tojson);
        environment.add_function("raise_exception", raise_exception);
        environment.add_function("strftime_now", strftime_now);
        environment.add_function(nesting::CHECK, nesting::check);
        python::install(&mut environment);
        environment.add_template_owned(NAME, text).map_err(describe)?;
        Ok(Self { environment, max_fuel, traits })
    }

    pub fn render(&self, scopes: &str) -> Result<String> {
        let share = LEAST_FUEL_SHARE + scopes.len() as f64 / BYTES_FOR_ALL_FUEL;
        let fuel = (self.max_fuel as f64 * share.min(1.0)) as u64;
        let variables = merge_maps(serde_json::from_str::<Vec<Value>>(scopes)?);
        // A copy shares the compiled template.
        let mut environment = self.environment.clone();
        environment.set_fuel(Some(fuel));
        deep_stack::run(|| {
            Ok(environment.get_template(NAME)?.render(variables).map_err(describe)?)
        })
    }
}

fn describe(error: Error) -> String {
    if error.kind() == ErrorKind::OutOfFuel {
        return "it needs more work or memory than a template may use (--max-template-steps)"
            .into();
    }
    let reason = match (error.kind(), error.detail()) {
        (ErrorKind::InvalidOperation, Some(detail)) => detail.into(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    match error.line() {
        Some(line) => format!("{reason} (line {line})"),
        None => reason,
    }
}

fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

fn raise_exception(message: &Value) -> std::result::Result<Value, Error> {
    Err(failure(message.to_string()))
}

fn strftime_now(format: &str) -> std::result::Result<String, Error> {
    let format = CString::new(format).map_err(|_| failure("the time format holds a NUL"))?;
    let mut text = [0u8; 1024];
    // SAFETY: every pointer is to a live local, and strftime is told the room that it has.
    let size = unsafe {
        let now = libc::time(std::ptr::null_mut());
        let mut local = std::mem::zeroed();
        libc::localtime_r(&now, &mut local);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), &local)
    };
    Ok(String::from_utf8_lossy(&text[..size]).into_owned())
}
