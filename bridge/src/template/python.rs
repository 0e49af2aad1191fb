//! Where Python differs from MiniJinja: how values print, what a space is, and some methods.

use minijinja::value::{from_args, Tuple, Value, ValueKind};
use minijinja::{Environment, Error, State};
use minijinja_contrib::pycompat;
use unicode_categories::UnicodeCategories;

use super::failure;
use super::nesting::MAX_DEPTH;

pub fn install(environment: &mut Environment) {
    environment.set_formatter(|out, state, value| match value.as_str() {
        Some(text) => Ok(out.write_str(text)?),
        None => Ok(out.write_str(&to_text(state, value)?)?),
    });
    environment.set_unknown_method_callback(call_method);
    environment.add_filter("string", to_text);
    environment.add_filter("trim", |state: &State, value: &Value, characters: Option<&str>| {
        Ok::<_, Error>(to_text(state, value)?.trim_matches(strippable(characters)).to_owned())
    });
    environment.add_test("iterable", is_collection);
    environment.add_test("sequence", is_collection);
}

fn is_collection(value: &Value) -> bool {
    !value.is_none() && value.try_iter().is_ok()
}

/// What `str.strip(characters)` removes.
fn strippable(characters: Option<&str>) -> impl Fn(char) -> bool + '_ {
    move |character| match characters {
        Some(characters) => characters.contains(character),
        None => character.is_whitespace() || ('\x1c'..='\x1f').contains(&character),
    }
}

fn call_method(
    state: &mut State,
    value: &Value,
    name: &str,
    args: &[Value],
) -> Result<Value, Error> {
    let result = match value.as_str() {
        Some(text) => string_method(text, name, args)?,
        None => None,
    };
    result.map_or_else(|| pycompat::unknown_method_callback(state, value, name, args), Ok)
}

fn string_method(text: &str, name: &str, args: &[Value]) -> Result<Option<Value>, Error> {
    let characters = || from_args(args).map(|(characters,)| strippable(characters));
    let part = || from_args::<(&str,)>(args).map(|(part,)| part);
    let triple = |parts: [&str; 3]| Value::from(Tuple::from(parts.map(Value::from)));
    Ok(Some(match name {
        "strip" => text.trim_matches(characters()?).into(),
        "lstrip" => text.trim_start_matches(characters()?).into(),
        "rstrip" => text.trim_end_matches(characters()?).into(),
        "removeprefix" => text.strip_prefix(part()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(part()?).unwrap_or(text).into(),
        "partition" => triple(match text.split_once(part()?) {
            Some((before, after)) => [before, part()?, after],
            None => [text, "", ""],
        }),
        "rpartition" => triple(match text.rsplit_once(part()?) {
            Some((before, after)) => [before, part()?, after],
            None => ["", "", text],
        }),
        "rsplit" => {
            let (separator, limit): (&str, Option<i64>) = from_args(args)?;
            let limit = limit.and_then(|limit| usize::try_from(limit).ok());
            let parts: Vec<_> =
                text.rsplitn(limit.map_or(usize::MAX, |limit| limit + 1), separator).collect();
            parts.into_iter().rev().collect()
        }
        _ => return Ok(None),
    }))
}

/// Text that is paid for in fuel as it grows, since a small value can print as a huge one.
pub struct Printer<'a, 'template, 'env> {
    state: &'a State<'template, 'env>,
    pub text: String,
}

impl<'a, 'template, 'env> Printer<'a, 'template, 'env> {
    pub fn new(state: &'a State<'template, 'env>) -> Self {
        Self { state, text: String::new() }
    }

    pub fn push(&mut self, text: &str) -> Result<(), Error> {
        self.state.consume_fuel(1 + text.len() as u64 / 64)?;
        self.text += text;
        Ok(())
    }

    /// The items of a list, or the keys of a map, that lies `depth` containers deep.
    pub fn items_of(&self, container: &Value, depth: usize) -> Result<Vec<Value>, Error> {
        if depth > MAX_DEPTH {
            return Err(failure("a value is nested too deeply to print"));
        }
        container.try_iter()?.checked().map(|item| self.state.consume_fuel(1).and(item)).collect()
    }
}

/// Python's `str`.
fn to_text(state: &State, value: &Value) -> Result<String, Error> {
    if matches!(value.kind(), ValueKind::String | ValueKind::Undefined) {
        return Ok(value.to_string());
    }
    let mut out = Printer::new(state);
    write_repr(&mut out, value, 0)?;
    Ok(out.text)
}

fn write_repr(out: &mut Printer, value: &Value, depth: usize) -> Result<(), Error> {
    let (open, close) = match value.kind() {
        ValueKind::Map => ("{", "}"),
        ValueKind::Seq if value.is_tuple() => {
            ("(", if value.len() == Some(1) { ",)" } else { ")" })
        }
        ValueKind::Seq | ValueKind::Iterable => ("[", "]"),
        ValueKind::String => return out.push(&string_repr(value.as_str().unwrap_or_default())),
        ValueKind::Number if !value.is_integer() => {
            return out.push(&float_repr(value.clone().try_into()?))
        }
        ValueKind::Undefined => return out.push("Undefined"),
        _ => return out.push(&value.to_string()),
    };
    out.push(open)?;
    for (index, item) in out.items_of(value, depth)?.iter().enumerate() {
        if index > 0 {
            out.push(", ")?;
        }
        write_repr(out, item, depth + 1)?;
        if value.kind() == ValueKind::Map {
            out.push(": ")?;
            write_repr(out, &value.get_item(item)?, depth + 1)?;
        }
    }
    out.push(close)
}

fn string_repr(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let mut repr = String::from(quote);
    for character in text.chars() {
        let is_hidden = character != ' ' && (character.is_other() || character.is_separator());
        match (character, u32::from(character)) {
            ('\n' | '\r' | '\t' | '\\', _) => repr.extend(character.escape_default()),
            _ if character == quote => repr.extend(['\\', quote]),
            _ if !is_hidden => repr.push(character),
            (_, code @ ..=0xFF) => repr += &format!("\\x{code:02x}"),
            (_, code @ ..=0xFFFF) => repr += &format!("\\u{code:04x}"),
            (_, code) => repr += &format!("\\U{code:08x}"),
        }
    }
    repr.push(quote);
    repr
}

/// Rust and Python choose the same digits and notation, but Python writes exponents as `e+07`.
pub fn float_repr(number: f64) -> String {
    let text = format!("{number:?}").to_lowercase();
    match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => text,
    }
}
