//! Reads a template's text before it is compiled.

use minijinja::machinery::{tokenize, Token};
use minijinja::syntax::SyntaxConfig;

use super::nesting;
use crate::Result;

// The compiler recurses along chains such as `a + b + c` and `elif`, the former in quadratic time.
const MAX_TOKENS: usize = 200_000;
const MAX_TOKENS_IN_TAG: usize = 10_000;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct TemplateTraits {
    loops_over_content: bool,
    names_developer_role: bool,
}

/// The text as MiniJinja needs it, and what it shows about the messages that it expects.
pub fn prepare(text: &str, syntax: &SyntaxConfig) -> Result<(String, TemplateTraits)> {
    // Jinja reads every kind of line end as "\n".
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let plain = with_plain_spaces(&text);
    // The compiler reports syntax errors.
    let (tokens, spans): (Vec<_>, Vec<_>) = tokenize(&plain, false, syntax.clone())
        .map_while(|token| token.ok())
        .take(MAX_TOKENS + 1)
        .unzip();
    check_length(&tokens)?;

    let mut prepared = String::new();
    let mut copied = 0;
    let mut tag_start = 0;
    for (index, (pair, spans)) in tokens.windows(2).zip(spans.windows(2)).enumerate() {
        let (gap, next) = (spans[0].end_offset as usize, spans[1].start_offset as usize);
        let replacement = match pair {
            [Token::TemplateData(_) | Token::BlockEnd | Token::VariableEnd, _] => {
                tag_start = index + 1;
                continue;
            }
            // A generation block marks text for training. Here it is only a scope.
            [Token::BlockStart, Token::Ident("generation")] => Some("with"),
            [Token::BlockStart, Token::Ident("endgeneration")] => Some("endwith"),
            _ => None,
        };
        prepared += &text[copied..gap];
        prepared += &plain[gap..next];
        if matches!(pair[1], Token::BlockEnd) {
            prepared += &nesting_check(&tokens[tag_start..=index]).unwrap_or_default();
        }
        prepared += replacement.unwrap_or_default();
        copied = if replacement.is_some() { spans[1].end_offset as usize } else { next };
    }
    prepared += &text[copied..];

    let traits = TemplateTraits {
        loops_over_content: loops_over_content(&tokens),
        names_developer_role: tokens.iter().any(|token| matches!(token, Token::Str("developer"))),
    };
    Ok((prepared, traits))
}

fn check_length(tokens: &[Token]) -> Result<()> {
    if tokens.len() > MAX_TOKENS {
        return Err(format!("it has more than {MAX_TOKENS} names, values and signs").into());
    }
    let mut tags = tokens.split(|token| matches!(token, Token::BlockEnd | Token::VariableEnd));
    match tags.any(|tag| tag.len() > MAX_TOKENS_IN_TAG) {
        true => {
            Err(format!("a tag has more than {MAX_TOKENS_IN_TAG} names, values and signs").into())
        }
        false => Ok(()),
    }
}

/// For a tag that assigns to a namespace, text that ends it and adds one to check each value.
fn nesting_check(tag: &[Token]) -> Option<String> {
    use Token::{Assign, BlockStart, Dot, Ident, Pipe};
    let [BlockStart, Ident("set"), rest @ ..] = tag else { return None };
    // Without `=`, the tag opens a block whose text it assigns.
    let end = rest.iter().position(|token| matches!(token, Assign | Pipe))?;
    let checks = rest[..end].windows(3).filter_map(|three| match three {
        [Ident(owner), Dot, Ident(name)] => {
            Some(format!(" %}}{{% set {owner}.{name} = {}({owner}.{name}) ", nesting::CHECK))
        }
        _ => None,
    });
    matches!(rest[end], Assign).then(|| checks.collect())
}

/// Inside a tag Jinja takes any space, such as the no-break ones of text copied from a web page, and
/// MiniJinja only ASCII's. This keeps every offset.
fn with_plain_spaces(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_whitespace() && !character.is_ascii() {
            plain.extend(std::iter::repeat_n(' ', character.len_utf8()));
        } else {
            plain.push(character);
        }
    }
    plain
}

/// Whether a loop runs over the `content` of an earlier loop's item.
fn loops_over_content(tokens: &[Token]) -> bool {
    use Token::{BlockStart, BracketOpen, Dot, Ident, Str};
    let mut items = std::collections::HashSet::new();
    (0..tokens.len()).any(|start| {
        let [BlockStart, Ident("for"), Ident(item), Ident("in"), subject @ ..] = &tokens[start..]
        else {
            return false;
        };
        let found = matches!(subject,
            [Ident(owner), Dot, Ident("content"), ..] | [Ident(owner), BracketOpen, Str("content"), ..]
            if items.contains(owner));
        items.insert(item);
        found
    })
}
