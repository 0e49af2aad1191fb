//! One sequence's place in a grammar.

use std::sync::Arc;

use llguidance::toktrie::TokEnv;
use llguidance::TokenParser;

use super::reason;
use crate::Result;

pub struct Matcher {
    inner: llguidance::Matcher,
    tokens: TokEnv,
    /// Those that the grammar names, other than end tokens.
    pub special_tokens: Arc<[u32]>,
    /// How many end tokens follow the text. llguidance is not shown them, as it takes none once
    /// the text cannot go on.
    ends: usize,
}

impl Clone for Matcher {
    /// A plain clone would share a locked lexer, and one request's slow mask would hold up others.
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.deep_clone(),
            tokens: self.tokens.clone(),
            special_tokens: self.special_tokens.clone(),
            ends: self.ends,
        }
    }
}

impl Matcher {
    pub fn new(parser: TokenParser, special_tokens: Arc<[u32]>) -> Result<Self> {
        if !parser.parser.grammar().lexer_spec().can_rollback() {
            return Err("stop= and max_tokens= are not supported in rules; use suffix=".into());
        }
        let tokens = parser.token_env.clone();
        let inner = llguidance::Matcher::new(Ok(parser));
        let mut matcher = Self { inner, tokens, special_tokens, ends: 0 };
        // A grammar that matches nothing shows it here, before a reply has begun.
        matcher.fill_mask(&mut [])?;
        Ok(matcher)
    }

    pub fn fill_mask(&mut self, words: &mut [u32]) -> Result<()> {
        let mask = match self.ends {
            0 => self.inner.compute_mask_or_eos().map_err(|error| explain(&*error))?,
            _ => self.tokens.tok_trie().eos_token_set(),
        };
        let count = words.len().min(mask.as_slice().len());
        words[..count].copy_from_slice(&mask.as_slice()[..count]);
        words[count..].fill(0);
        Ok(())
    }

    pub fn consume(&mut self, token: u32) -> Result<bool> {
        let trie = self.tokens.tok_trie();
        if trie.eos_tokens().contains(&token) {
            let complete = self.inner.is_accepting().map_err(|error| explain(&*error))?;
            self.ends += usize::from(complete);
            return Ok(complete);
        }
        if self.ends > 0 || token as usize >= trie.vocab_size() || trie.token(token).is_empty() {
            return Ok(false);
        }
        Ok(self.inner.try_consume_tokens(&[token]).map_err(|error| explain(&*error))? == 1)
    }

    pub fn roll_back(&mut self, count: usize) -> Result<()> {
        let ends = count.min(self.ends);
        self.ends -= ends;
        Ok(self.inner.rollback(count - ends).map_err(|error| explain(&*error))?)
    }
}

fn explain(error: &dyn std::error::Error) -> String {
    match reason(error) {
        text if text.starts_with("NoExtension") => "no text can satisfy it".into(),
        text => text,
    }
}
