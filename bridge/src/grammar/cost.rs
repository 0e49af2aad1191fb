//! Refuses work that llguidance's own limits would not bound. It counts its fuel only between
//! steps, and nothing can stop a step that has begun.

use std::collections::HashSet;

use llguidance::derivre::raw::ExprSet;
use llguidance::derivre::{ExprRef, RegexBuilder};
use llguidance::earley::CGrammar;
use llguidance::regex_to_lark;
use serde_json::Value;

use crate::Result;

/// One step through a run of n optional parts, as in `a?a?a?`, builds n²/2 expressions. This admits
/// a run of about 1000, or many shorter ones.
const MAX_RUN_WORK: usize = 500_000;

/// What llguidance allows for building a grammar's regexes.
const MAX_BUILD_FUEL: u64 = 1_000_000;

pub fn check_size(what: &str, bytes: usize, limit: usize, flag: &str) -> Result<()> {
    match bytes <= limit {
        true => Ok(()),
        false => Err(format!("{what} has {bytes} bytes, and the limit is {limit} ({flag})").into()),
    }
}

/// Parsing turns each `\w` into kilobytes.
pub fn check_regex_size(pattern: &str, limit: usize) -> Result<()> {
    check_size("a regex", pattern.len(), limit, "--max-regex-bytes")
}

/// Looks at the built expressions, since a few rules that use each other can spell a vast run.
pub fn check_optional_runs(expressions: &ExprSet) -> Result<()> {
    // The library does not export its names for the kinds of expression.
    let mut samples = ExprSet::new(256);
    let any = ExprRef::ANY_BYTE;
    let samples_made = [samples.mk_concat(any, any), samples.mk_byte_concat(b"a", any)];
    let [pair, literal] = samples_made.map(|sample| samples.get_tag(sample));

    // The run that each expression starts with. Parts are numbered before their whole.
    let mut runs = vec![0; expressions.len() + 1];
    let mut work = 0;
    for id in (1..runs.len() as u32).map(ExprRef::new).filter(|&id| expressions.is_valid(id)) {
        let (kind, parts) = (expressions.get_tag(id), expressions.get_args(id));
        let run_of = |part: &ExprRef| runs[part.as_usize()];
        runs[id.as_usize()] = match parts {
            [head, tail] if kind == pair && expressions.is_nullable(*head) => {
                work += run_of(tail);
                run_of(head).max(run_of(tail) + 1)
            }
            [head, _] if kind == pair => run_of(head),
            _ if kind == literal => 0,
            _ => parts.iter().map(run_of).max().unwrap_or(0),
        };
    }
    check_run_work(work)
}

/// The parser too is quadratic in a run of optional parts, where rules are not folded into a regex.
pub fn check_optional_symbols(grammar: &CGrammar) -> Result<()> {
    let mut pending = vec![grammar.start()];
    let mut seen = HashSet::from([grammar.start().as_index()]);
    let mut work = 0;
    while let Some(symbol) = pending.pop() {
        for &rule in grammar.rules_of(symbol) {
            let parts = grammar.rule_rhs(rule).0;
            let runs = parts.split(|&part| !grammar.sym_data(part).is_nullable);
            work += runs.map(|run| run.len() * run.len() / 2).sum::<usize>();
            pending.extend(parts.iter().filter(|part| seen.insert(part.as_index())));
        }
    }
    check_run_work(work)
}

fn check_run_work(work: usize) -> Result<()> {
    match work <= MAX_RUN_WORK {
        true => Ok(()),
        false => Err("it has too many optional parts in a row; write a?a?a? as a{0,3}".into()),
    }
}

/// llguidance already steps through a schema's patterns as it reads the schema.
pub fn check_patterns(schema: &Value, max_regex_bytes: usize) -> Result<()> {
    let mut patterns = Vec::new();
    collect_patterns(schema, &mut patterns);
    patterns.sort_unstable();
    patterns.dedup();
    let mut builder = RegexBuilder::new();
    for pattern in patterns {
        check_regex_size(pattern, max_regex_bytes)?;
        // A broken one is llguidance's to report, if it is used.
        let _ = builder.mk_regex_for_serach(&regex_to_lark(pattern, "dw"));
        if builder.exprset().cost() > MAX_BUILD_FUEL {
            return Err("its patterns are too large".into());
        }
    }
    check_optional_runs(builder.exprset())
}

/// Looks everywhere, since a `$ref` may point anywhere.
fn collect_patterns<'a>(value: &'a Value, patterns: &mut Vec<&'a str>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_patterns(item, patterns)),
        Value::Object(members) => {
            for (name, member) in members {
                match (name.as_str(), member) {
                    ("pattern" | "whitespace_pattern", Value::String(text)) => patterns.push(text),
                    ("patternProperties", Value::Object(map)) => {
                        patterns.extend(map.keys().map(String::as_str));
                    }
                    _ => {}
                }
                collect_patterns(member, patterns);
            }
        }
        _ => {}
    }
}
