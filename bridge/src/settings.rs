//! What Transformers changes in a tokenizer after it has read tokenizer.json.

use serde::Deserialize;
use tokenizers::decoders::{byte_fallback::ByteFallback, fuse::Fuse, sequence, strip::Strip};
use tokenizers::normalizers::{Replace, NFC};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::pre_tokenizers::{sequence::Sequence, split};
use tokenizers::{AddedToken, NormalizerWrapper, SplitDelimiterBehavior, Tokenizer};

use crate::tokenizer::is_byte_level;
use crate::Result;

const QWEN2_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const NO_NORMALIZER: Option<NormalizerWrapper> = None;

#[derive(Deserialize)]
pub struct Settings {
    /// The Transformers class. Some keep the file's vocabulary but split text their own way.
    class: String,
    add_prefix_space: Option<bool>,
    legacy: bool,
    split_special_tokens: bool,
    /// These replace the file's added tokens of the same spelling.
    added_tokens: Vec<AddedToken>,
    /// These are added only if no added token is spelled so.
    special_tokens: Vec<AddedToken>,
    pub eos_token: Option<String>,
}

impl Settings {
    pub fn apply(&self, tokenizer: &mut Tokenizer) -> Result<()> {
        // Both are leftovers of training. A prompt is never cut or padded unasked.
        tokenizer.with_truncation(None)?.with_padding(None);

        match (self.class.as_str(), is_byte_level(tokenizer)) {
            ("GPT2Tokenizer", true) => self.split_as_gpt2(tokenizer),
            ("Qwen2Tokenizer", true) => self.split_as_qwen2(tokenizer)?,
            ("LlamaTokenizer", false) => self.split_as_llama(tokenizer)?,
            _ => {}
        }

        tokenizer.add_tokens(&self.added_tokens);
        let known = tokenizer.get_added_vocabulary().get_vocab();
        let mut missing = self.special_tokens.clone();
        missing.retain(|token| !known.contains_key(&token.content));
        tokenizer.add_tokens(&missing);
        tokenizer.set_encode_special_tokens(self.split_special_tokens);
        Ok(())
    }

    fn byte_level(&self) -> ByteLevel {
        ByteLevel::default().add_prefix_space(self.add_prefix_space.unwrap_or(false))
    }

    fn split_as_gpt2(&self, tokenizer: &mut Tokenizer) {
        tokenizer.with_normalizer(NO_NORMALIZER).with_pre_tokenizer(Some(self.byte_level()));
    }

    fn split_as_qwen2(&self, tokenizer: &mut Tokenizer) -> Result<()> {
        let pattern = split::SplitPattern::Regex(QWEN2_WORDS.into());
        let words = split::Split::new(pattern, SplitDelimiterBehavior::Isolated, false)?;
        let steps = vec![words.into(), self.byte_level().use_regex(false).into()];
        tokenizer.with_normalizer(Some(NFC)).with_pre_tokenizer(Some(Sequence::new(steps)));
        Ok(())
    }

    fn split_as_llama(&self, tokenizer: &mut Tokenizer) -> Result<()> {
        let scheme = match (self.add_prefix_space, self.legacy) {
            (Some(false), _) => PrependScheme::Never,
            (_, true) => PrependScheme::Always,
            (_, false) => PrependScheme::First,
        };
        let mut steps =
            vec![Replace::new("▁", " ")?.into(), ByteFallback::new().into(), Fuse::new().into()];
        if scheme != PrependScheme::Never {
            steps.push(Strip::new(' ', 1, 0).into());
        }
        tokenizer
            .with_normalizer(NO_NORMALIZER)
            .with_pre_tokenizer(Some(Metaspace::new('▁', scheme, false)))
            .with_decoder(Some(sequence::Sequence::new(steps)));
        Ok(())
    }
}
