//! Structured output. Each kind of constraint is written as Lark, which llguidance follows.

mod cost;
mod deadline;
mod ebnf;
mod lark;
mod matcher;
mod schema;
mod spec;

use std::sync::Arc;

use llguidance::api::{GrammarInit, TopLevelGrammar};
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::ParserFactory;

use crate::tokenizer::{TokenKind, Tokenizer};
use crate::Result;
pub use deadline::overdue;
use lark::SpecialTokens;
pub use matcher::Matcher;
use spec::Spec;

#[derive(Clone)]
pub struct Compiler {
    factory: Arc<ParserFactory>,
    special_tokens: Arc<SpecialTokens>,
}

impl Compiler {
    pub fn new(tokenizer: &Tokenizer, vocabulary_size: u32, end_tokens: &[u32]) -> Result<Self> {
        let mut end_tokens = end_tokens.to_vec();
        end_tokens.retain(|&id| id < vocabulary_size);
        let first_end = *end_tokens.first().ok_or("the model has no end-of-text token")?;

        let mut special_tokens = SpecialTokens::default();
        let mut words = Vec::new();
        for id in 0..vocabulary_size {
            let (kind, mut bytes) = tokenizer.piece(id, false)?;
            let is_end = end_tokens.contains(&id);
            if is_end || matches!(kind, TokenKind::Special) {
                // None may stand for text: replies leave out those that a grammar does not name.
                if !is_end {
                    special_tokens.add(&bytes, id);
                }
                bytes.insert(0, TokTrie::SPECIAL_TOKEN_MARKER);
            } else if bytes.contains(&TokTrie::SPECIAL_TOKEN_MARKER) {
                bytes.clear(); // That byte is never part of UTF-8.
            }
            words.push(bytes);
        }
        let trie = TokTrie::from(&TokRxInfo::new(vocabulary_size, first_end), &words);
        // With this environment any spelling of forced text is allowed, so a mask is a function of
        // the text so far, and drafts are judged as the mask would judge them.
        let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie.with_eos_tokens(&end_tokens)));

        let mut factory = ParserFactory::new_simple(&tokens)?;
        let limits = factory.quiet().limits_mut();
        limits.verbose_errors = false;
        limits.step_max_items = 2_000_000; // Recursive EBNF is parsed by the character.
        limits.max_items_in_row = 20_000; // Each optional property takes four.
        Ok(Self { factory: factory.into(), special_tokens: special_tokens.into() })
    }

    pub fn compile(&self, spec: Spec) -> Result<Matcher> {
        spec.check_size()?;
        let own = self.clone();
        deadline::run(spec.max_cpu_seconds, spec.stack_bytes(), move || {
            own.start(spec.to_grammar(&own.special_tokens)?)
        })
    }

    fn start(&self, grammar: TopLevelGrammar) -> Result<Matcher> {
        let factory = &self.factory;
        let (rules, lexer) = GrammarInit::Serialized(grammar)
            .to_internal(Some(factory.tok_env().clone()), factory.limits().clone())
            .map_err(|error| reason(&*error))?;
        cost::check_optional_runs(lexer.regex_builder.exprset())?;
        let rules = rules.optimize();
        let compiled = rules.compile(lexer.clone(), factory.limits());
        cost::check_optional_symbols(&compiled.map_err(|error| reason(&*error))?)?;

        let token_sets = lexer.token_range_lexemes(&lexer.all_lexemes());
        let is_named = |&id: &u32| token_sets.iter().any(|set| set.contains_token(id));
        let special_tokens = self.special_tokens.ids().filter(is_named).collect();

        let parser = factory.create_parser_from_init_default(GrammarInit::Internal(rules, lexer));
        Matcher::new(parser.map_err(|error| reason(&*error))?, special_tokens)
    }
}

/// llguidance's message, less its notes for debugging. It may quote a whole grammar before it gives
/// the cause, so a long one loses its middle.
fn reason(error: &dyn std::error::Error) -> String {
    const KEPT: usize = 250;
    let message = error.to_string().replace("<non-verbose/>", "");
    let message = message.split("<backtrace>").next().unwrap_or_default().trim_end();
    let mut characters: Vec<_> = message.chars().collect();
    if characters.len() > 2 * KEPT {
        characters.splice(KEPT..characters.len() - KEPT, " ... ".chars());
    }
    characters.into_iter().collect()
}
