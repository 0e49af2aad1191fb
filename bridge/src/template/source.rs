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
    // The compiler reports syntax errors.
    let (tokens, spans): (Vec<_>, Vec<_>) =
        tokenize(&text, false, syntax.clone()).map_while(Result::ok).unzip();

    // A generation block marks text for training. Here it is only a scope.
    let mut prepared = String::new();
    let mut copied = 0;
    for (pair, span) in tokens.windows(2).zip(spans.iter().skip(1)) {
        let replacement = match pair {
            [Token::BlockStart, Token::Ident("generation")] => "with",
            [Token::BlockStart, Token::Ident("endgeneration")] => "endwith",
            _ => continue,
        };
        prepared += &text[copied..span.start_offset as usize];
        prepared += replacement;
        copied = span.end_offset as usize;
    }
    prepared += &text[copied..];

    let traits = TemplateTraits {
        loops_over_content: loops_over_content(&tokens),
        names_developer_role: tokens.iter().any(|token| matches!(token, Token::Str("developer"))),
    };
    (prepared, traits)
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
