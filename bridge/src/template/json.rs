//! The `tojson` filter of Transformers, which is Python's `json.dumps`.

use minijinja::value::{Kwargs, Value, ValueKind};
use minijinja::{Error, State};

use super::failure;
use super::python::{float_repr, Printer};

pub fn tojson(
    state: &State,
    value: &Value,
    ensure_ascii: Option<Value>,
    indent: Option<Value>,
    keywords: Kwargs,
) -> Result<String, Error> {
    let keyword = |name| keywords.get::<Option<Value>>(name);
    let indent = indent.or(keyword("indent")?).map(|indent| match indent.as_i64() {
        Some(width) => " ".repeat(width.clamp(0, 1024) as usize),
        None => indent.to_string(),
    });
    let separators = match keywords.get::<Option<Vec<String>>>("separators")? {
        Some(pair) => pair.try_into().map_err(|_| failure("separators must be two strings"))?,
        None => [if indent.is_some() { "," } else { ", " }.into(), ": ".into()],
    };
    let style = Style {
        ensure_ascii: ensure_ascii.or(keyword("ensure_ascii")?).is_some_and(|flag| flag.is_true()),
        sort_keys: keyword("sort_keys")?.is_some_and(|flag| flag.is_true()),
        indent,
        separators,
    };
    keywords.assert_all_used()?;

    let mut out = Printer::new(state);
    style.write(&mut out, value, 0)?;
    Ok(out.text)
}

struct Style {
    ensure_ascii: bool,
    sort_keys: bool,
    indent: Option<String>,
    /// After an item, and after a key.
    separators: [String; 2],
}

impl Style {
    fn write(&self, out: &mut Printer, value: &Value, depth: usize) -> Result<(), Error> {
        match value.kind() {
            ValueKind::String => out.push(&self.quote(value.as_str().unwrap_or_default())),
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => {
                self.write_container(out, value, depth)
            }
            _ => out.push(&scalar(value)?),
        }
    }

    fn write_container(&self, out: &mut Printer, value: &Value, depth: usize) -> Result<(), Error> {
        let is_map = value.kind() == ValueKind::Map;
        let mut items = out.items_of(value, depth)?;
        if is_map && self.sort_keys {
            items.sort();
        }
        out.push(if is_map { "{" } else { "[" })?;
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                out.push(&self.separators[0])?;
            }
            self.break_line(out, depth + 1)?;
            if is_map {
                let key = item.as_str().map_or_else(|| scalar(item), |key| Ok(key.into()))?;
                out.push(&self.quote(&key))?;
                out.push(&self.separators[1])?;
                self.write(out, &value.get_item(item)?, depth + 1)?;
            } else {
                self.write(out, item, depth + 1)?;
            }
        }
        if !items.is_empty() {
            self.break_line(out, depth)?;
        }
        out.push(if is_map { "}" } else { "]" })
    }

    fn break_line(&self, out: &mut Printer, depth: usize) -> Result<(), Error> {
        let Some(indent) = &self.indent else { return Ok(()) };
        out.push("\n")?;
        (0..depth).try_for_each(|_| out.push(indent))
    }

    fn quote(&self, text: &str) -> String {
        let quoted = serde_json::Value::from(text).to_string();
        if !self.ensure_ascii {
            return quoted;
        }
        let mut ascii = String::new();
        for unit in quoted.encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte @ ..0x7F) => ascii.push(byte.into()),
                _ => ascii += &format!("\\u{unit:04x}"),
            }
        }
        ascii
    }
}

fn scalar(value: &Value) -> Result<String, Error> {
    Ok(match value.kind() {
        ValueKind::None => "null".into(),
        ValueKind::Bool => value.is_true().to_string(),
        ValueKind::Number if value.is_integer() => value.to_string(),
        ValueKind::Number => {
            float_repr(value.clone().try_into()?).replace("nan", "NaN").replace("inf", "Infinity")
        }
        kind => return Err(failure(format!("a value of type {kind} cannot be written as JSON"))),
    })
}
