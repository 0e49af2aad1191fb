//! Fits a JSON schema to llguidance. No edit lets through a value that the schema forbids.

use serde_json::{json, Map, Value};

use crate::Result;

type Keywords = Map<String, Value>;

const SCHEMA_MAPS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const SCHEMAS_OR_LISTS: [&str; 7] =
    ["items", "prefixItems", "additionalItems", "additionalProperties", "anyOf", "oneOf", "allOf"];
const COMBINERS: [&str; 5] = ["$ref", "anyOf", "allOf", "enum", "const"];
const OBJECT_RULES: [&str; 4] = ["properties", "patternProperties", "required", "minProperties"];

/// Formats that any string has. Pydantic writes them for secrets, bytes and paths.
const EMPTY_FORMATS: [&str; 3] = ["password", "binary", "path"];

/// llguidance holds numbers as doubles, which have every integer only up to here.
const EXACT_LIMIT: i64 = 1 << 53;

/// `whitespace` is the pattern of what may stand between JSON's tokens, if anything may.
pub fn prepare(schema: Value, whitespace: Option<&str>, always_close: bool) -> Result<Value> {
    let mut schema = match schema {
        Value::Bool(true) => json!({}),
        Value::Object(_) => schema,
        _ => return Err("a schema must be an object".into()),
    };
    let mut merges_objects = false;
    visit(&mut schema, &mut |keywords| {
        drop_empty_rules(keywords);
        require_discriminator(keywords);
        narrow_vast_bounds(keywords);
        merges_objects |= merges_object_rules(keywords);
        keep_to_the_calendar(keywords);
        check_constants(keywords)
    })?;
    if always_close || !merges_objects {
        visit(&mut schema, &mut |keywords| {
            close_object(keywords);
            Ok(())
        })?;
    }

    let mut options = Keywords::new();
    options.insert("whitespace_flexible".into(), false.into());
    options.insert("whitespace_pattern".into(), whitespace.into());
    if let Some(own) = schema["x-guidance"].as_object() {
        if own.contains_key("whitespace_flexible") {
            options.clear();
        }
        options.extend(own.clone());
    }
    schema["x-guidance"] = options.into();
    Ok(schema)
}

fn visit(schema: &mut Value, action: &mut impl FnMut(&mut Keywords) -> Result<()>) -> Result<()> {
    let keywords = match schema {
        Value::Array(list) => return list.iter_mut().try_for_each(|item| visit(item, action)),
        Value::Object(keywords) => keywords,
        _ => return Ok(()),
    };
    action(keywords)?;
    for (name, value) in keywords {
        if SCHEMAS_OR_LISTS.contains(&name.as_str()) {
            visit(value, action)?;
        } else if let (true, Value::Object(map)) = (SCHEMA_MAPS.contains(&name.as_str()), value) {
            map.values_mut().try_for_each(|member| visit(member, action))?;
        }
    }
    Ok(())
}

/// Schema generators write these, and llguidance would refuse them though they forbid nothing.
fn drop_empty_rules(keywords: &mut Keywords) {
    keywords.retain(|name, value| match name.as_str() {
        "deprecated" => false,
        "uniqueItems" => *value != false,
        "propertyNames" => *value != json!({"type": "string"}),
        "format" => !EMPTY_FORMATS.iter().any(|format| value == format),
        _ => true,
    });
}

/// llguidance takes `oneOf` only if it can tell the branches apart. That needs their tag to be
/// required, and it looks behind a branch's `$ref` only if some keyword stands beside `oneOf`.
fn require_discriminator(keywords: &mut Keywords) {
    if !keywords.contains_key("oneOf") {
        return;
    }
    let tag = keywords.get("discriminator").and_then(|value| value.get("propertyName")).cloned();
    if let Value::Array(required) = keywords.entry("required").or_insert(json!([])) {
        required.extend(tag);
    }
}

/// Whether one object may have to meet, or fail, the rules of two schemas.
fn merges_object_rules(keywords: &Keywords) -> bool {
    let count = |names: &[&str]| names.iter().filter(|name| keywords.contains_key(**name)).count();
    keywords.contains_key("oneOf")
        || keywords.get("allOf").and_then(Value::as_array).is_some_and(|all| all.len() > 1)
        || count(&COMBINERS) + count(&OBJECT_RULES).min(1) > 1
}

/// An object that lists its properties gets no others unless it asks: left free, models invent
/// keys without end.
fn close_object(keywords: &mut Keywords) {
    let Some(Value::Object(properties)) = keywords.get("properties") else { return };
    let mut required = keywords.get("required").and_then(Value::as_array).into_iter().flatten();
    let is_listed = |name: &Value| name.as_str().is_some_and(|name| properties.contains_key(name));
    if required.all(is_listed)
        && !keywords.contains_key("patternProperties")
        && !keywords.contains_key("minProperties")
    {
        keywords.entry("additionalProperties").or_insert(false.into());
    }
}

/// llguidance's formats admit the year 0, February 29 of any year and a 60th second. Parsers do not.
fn keep_to_the_calendar(keywords: &mut Keywords) {
    const YEAR: &str = "([1-9]...|0[1-9]..|00[1-9].|000[1-9])";
    const FOURTH: &str = "(0[48]|[2468][048]|[13579][26])";
    const TIME: &str = "..:..:[0-5]";
    let date =
        format!("({YEAR}-((0[13-9]|1.)-..|02-([01].|2[0-8]))|(..{FOURTH}|{FOURTH}00)-02-29)");
    let start = match keywords.get("format").and_then(Value::as_str) {
        Some("date") => date,
        Some("time") => TIME.into(),
        Some("date-time") => format!("{date}.{TIME}"),
        _ => return,
    };
    let pattern = format!("^{start}");
    if !keywords.contains_key("pattern") {
        keywords.insert("pattern".into(), pattern.into());
    } else if let Value::Array(all) = keywords.entry("allOf").or_insert(json!([])) {
        all.push(json!({ "pattern": pattern }));
    }
}

/// Generators give the whole range of an int64 or a double, which llguidance cannot spell.
fn narrow_vast_bounds(keywords: &mut Keywords) {
    for (name, value) in keywords {
        let sign = match name.as_str() {
            "maximum" | "exclusiveMaximum" => 1,
            "minimum" | "exclusiveMinimum" => -1,
            _ => continue,
        };
        if value.as_f64().is_some_and(|bound| bound * sign as f64 >= EXACT_LIMIT as f64) {
            *value = (sign * EXACT_LIMIT).into();
        }
    }
}

/// Refuses integers of which llguidance would write a neighbour.
fn check_constants(keywords: &Keywords) -> Result<()> {
    let listed = keywords.get("enum").and_then(Value::as_array).into_iter().flatten();
    let single = ["const", "minimum", "maximum"].into_iter().filter_map(|name| keywords.get(name));
    let is_inexact = |value: &&Value| {
        let size = value.as_u64().or(value.as_i64().map(i64::unsigned_abs));
        size.is_some_and(|size| size > EXACT_LIMIT as u64)
    };
    match listed.chain(single).find(is_inexact) {
        Some(value) => Err(format!("the number {value} is beyond 2^53").into()),
        None => Ok(()),
    }
}
