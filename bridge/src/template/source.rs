//! Reads a template's text before it is compiled.

use minijinja::machinery::{tokenize, Token};
use minijinja::syntax::SyntaxConfig;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct TemplateTraits {
    loops_over_content: bool,
    names_developer_role: bool,
}

/// The text as MiniJinja needs it, and what it shows about the messages that it expects.
pub fn prepare(text: &str, syntax: &SyntaxConfig) -> (String, TemplateTraits) {
    // Jinja reads every kind of line end as "\n".
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let plain = with_plain_spaces(&text);
    // The compiler reports syntax errors.
    let (tokens, spans): (Vec<_>, Vec<_>) =
        tokenize(&plain, false, syntax.clone()).map_while(Result::ok).unzip();

    let mut prepared = String::new();
    let mut copied = 0;
    for (pair, spans) in tokens.windows(2).zip(spans.windows(2)) {
        let (gap, next) = (spans[0].end_offset as usize, spans[1].start_offset as usize);
        let replacement = match pair {
            [Token::TemplateData(_) | Token::BlockEnd | Token::VariableEnd, _] => continue,
            // A generation block marks text for training. Here it is only a scope.
            [Token::BlockStart, Token::Ident("generation")] => Some("with"),
            [Token::BlockStart, Token::Ident("endgeneration")] => Some("endwith"),
            _ => None,
        };
        prepared += &text[copied..gap];
        prepared += &plain[gap..next];
        prepared += replacement.unwrap_or_default();
        copied = if replacement.is_some() { spans[1].end_offset as usize } else { next };
    }
    prepared += &text[copied..];

    let traits = TemplateTraits {
        loops_over_content: loops_over_content(&tokens),
        names_developer_role: tokens.iter().any(|token| matches!(token, Token::Str("developer"))),
    };
    (prepared, traits)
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
