use super::{guard, slice, Buffer, Text};
use crate::grammar::{overdue, Compiler, Matcher};
use crate::tokenizer::Tokenizer;

#[no_mangle]
unsafe extern "C" fn tokenmill_grammar_compiler_new(
    tokenizer: &Tokenizer,
    vocabulary_size: u32,
    end_tokens: *const u32,
    end_count: usize,
    compiler: &mut *mut Compiler,
    out: &mut Buffer,
) -> bool {
    guard(out, || {
        let made = Compiler::new(tokenizer, vocabulary_size, slice(end_tokens, end_count))?;
        *compiler = Box::into_raw(Box::new(made));
        Ok(Vec::new())
    })
}

#[no_mangle]
extern "C" fn tokenmill_grammar_compiler_free(_compiler: Option<Box<Compiler>>) {}

#[no_mangle]
unsafe extern "C" fn tokenmill_grammar_compile(
    compiler: &Compiler,
    spec: Text,
    matcher: &mut *mut Matcher,
    out: &mut Buffer,
) -> bool {
    guard(out, || {
        let spec = serde_json::from_str(spec.as_str()?)?;
        *matcher = Box::into_raw(Box::new(compiler.compile(spec)?));
        Ok(Vec::new())
    })
}

#[no_mangle]
extern "C" fn tokenmill_grammar_overdue() -> usize {
    overdue()
}

#[no_mangle]
extern "C" fn tokenmill_matcher_copy(
    matcher: &Matcher,
    copy: &mut *mut Matcher,
    out: &mut Buffer,
) -> bool {
    guard(out, || {
        *copy = Box::into_raw(Box::new(matcher.clone()));
        Ok(Vec::new())
    })
}

#[no_mangle]
extern "C" fn tokenmill_matcher_free(_matcher: Option<Box<Matcher>>) {}

#[no_mangle]
unsafe extern "C" fn tokenmill_matcher_fill_mask(
    matcher: &mut Matcher,
    words: *mut u32,
    count: usize,
    out: &mut Buffer,
) -> bool {
    guard(out, || {
        matcher.fill_mask(std::slice::from_raw_parts_mut(words, count))?;
        Ok(Vec::new())
    })
}

#[no_mangle]
extern "C" fn tokenmill_matcher_consume(
    matcher: &mut Matcher,
    token: u32,
    allowed: &mut bool,
    out: &mut Buffer,
) -> bool {
    guard(out, || {
        *allowed = matcher.consume(token)?;
        Ok(Vec::new())
    })
}

#[no_mangle]
extern "C" fn tokenmill_matcher_roll_back(
    matcher: &mut Matcher,
    count: usize,
    out: &mut Buffer,
) -> bool {
    guard(out, || matcher.roll_back(count).map(|()| Vec::new()))
}

#[no_mangle]
extern "C" fn tokenmill_matcher_special_tokens(matcher: &Matcher, out: &mut Buffer) -> bool {
    guard(out, || Ok(matcher.special_tokens.iter().flat_map(|id| id.to_ne_bytes()).collect()))
}
