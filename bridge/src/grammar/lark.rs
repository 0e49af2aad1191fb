//! Pieces of llguidance's dialect of Lark.

use serde_json::Value;

use super::cost;
use crate::Result;

pub fn quote(text: &str) -> String {
    Value::from(text).to_string().replace('\x7f', r"\u007f")
}

pub fn regex(pattern: &str) -> Result<String> {
    if pattern.is_empty() {
        return Ok(quote(""));
    }
    if (pattern.len() - pattern.trim_end_matches('\\').len()) % 2 == 1 {
        return Err("the pattern ends in a lone backslash".into());
    }
    // Whoever writes \d means 0 to 9, not the digits of every script.
    Ok(format!("/{}/", llguidance::regex_to_lark(pattern, "d")))
}

/// Passes each `%json` schema of a grammar through `edit`, and checks the size of its regexes.
pub fn edit_schemas(
    grammar: &str,
    max_regex_bytes: usize,
    edit: impl Fn(Value) -> Result<Value>,
) -> Result<String> {
    let mut edited = String::new();
    let mut rest = grammar;
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix("%json") {
            let mut values = serde_json::Deserializer::from_str(after).into_iter();
            let schema = values.next().ok_or("%json needs a schema")??;
            edited += &format!("%json {}", edit(schema)?);
            rest = &after[values.byte_offset()..];
        } else {
            let (piece, after) = rest.split_at(piece_length(rest));
            if piece.starts_with('/') && !piece.starts_with("//") {
                cost::check_regex_size(piece, max_regex_bytes)?;
            }
            edited += piece;
            rest = after;
        }
    }
    Ok(edited)
}

/// The length of the comment, string, regex or single character that `text` starts with.
fn piece_length(text: &str) -> usize {
    if text.starts_with('#') || text.starts_with("//") {
        return text.find('\n').unwrap_or(text.len());
    }
    let mut characters = text.char_indices();
    if let Some((_, delimiter @ ('"' | '/'))) = characters.next() {
        while let Some((_, character)) = characters.next().filter(|&(_, c)| c != delimiter) {
            if character == '\\' {
                characters.next();
            }
        }
    }
    characters.offset()
}

#[derive(Default)]
pub struct SpecialTokens(Vec<(String, u32)>);

impl SpecialTokens {
    pub fn add(&mut self, spelling: &[u8], id: u32) {
        if !spelling.is_empty() {
            self.0.push((String::from_utf8_lossy(spelling).into(), id));
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().map(|(_, id)| *id)
    }

    /// Splits `text` at its first special token: what is before, the token's id, and what is after.
    fn split<'a>(&self, text: &'a str) -> Option<(&'a str, u32, &'a str)> {
        let found = self.0.iter().filter_map(|(spelling, id)| {
            text.split_once(spelling).map(|(before, after)| (before, *id, after))
        });
        found.min_by_key(|(before, _, after)| (before.len(), after.len()))
    }
}

/// Writes rules around markers such as `</think>`. A model may write the special tokens in a marker
/// as such, or spell them out.
pub struct MarkerRules<'a> {
    special_tokens: &'a SpecialTokens,
    rules: Vec<String>,
}

impl<'a> MarkerRules<'a> {
    /// The terminal for free text.
    pub const TEXT: &'static str = "TEXT";

    pub fn new(special_tokens: &'a SpecialTokens) -> Self {
        Self { special_tokens, rules: vec![format!("{}: /(?s:.*)/", Self::TEXT)] }
    }

    pub fn marker(&self, text: &str) -> String {
        let mut items = Vec::new();
        let mut rest = text;
        while let Some((before, id, after)) = self.special_tokens.split(rest) {
            let spelling = &rest[before.len()..rest.len() - after.len()];
            items.push(format!("{} (<[{id}]> | {})", quote(before), quote(spelling)));
            rest = after;
        }
        items.push(quote(rest));
        items.join(" ")
    }

    /// Free text up to the first `trigger`, then the rest of `marker`, which starts with it.
    pub fn text_until(&mut self, trigger: &str, marker: &str) -> String {
        let (text, number) = (Self::TEXT, self.rules.len());
        self.rules.push(format!("until_{number}[lazy]: {text} {}", quote(trigger)));
        let spelled = format!("until_{number} {}", self.marker(&marker[trigger.len()..]));
        match self.special_tokens.split(marker) {
            Some((before, id, after)) if before.len() < trigger.len() => {
                self.rules.push(format!("BEFORE_{number}: {text} {}", quote(before)));
                format!("({spelled} | BEFORE_{number} <[{id}]> {})", self.marker(after))
            }
            _ => format!("({spelled})"),
        }
    }

    pub fn finish(self, start: &str) -> String {
        format!("start: {start}\n{}\n", self.rules.join("\n"))
    }
}
