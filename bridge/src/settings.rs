//! What Transformers changes in a tokenizer after it has read its file.

use serde::Deserialize;
use tokenizers::decoders::{byte_fallback::ByteFallback, fuse::Fuse, sequence, strip::Strip};
use tokenizers::normalizers::{BertNormalizer, Replace, NFC};
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::pre_tokenizers::whitespace::WhitespaceSplit;
use tokenizers::pre_tokenizers::{sequence::Sequence, split};
use tokenizers::processors::template::TemplateProcessing;
use tokenizers::{AddedToken, NormalizerWrapper, SplitDelimiterBehavior, Tokenizer};

use crate::tokenizer::is_byte_level;
use crate::Result;

const QWEN2_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const NO_NORMALIZER: Option<NormalizerWrapper> = None;

/// What a tokenizer is read from.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Json,
    SentencePiece,
    Gguf,
}

#[derive(Deserialize)]
pub struct Settings {
    /// The Transformers class. Some keep the file's vocabulary but split text their own way.
    class: String,
    add_prefix_space: Option<bool>,
    legacy: bool,
    do_lower_case: bool,
    strip_accents: Option<bool>,
    tokenize_chinese_chars: bool,
    split_special_tokens: bool,
    /// These replace the file's added tokens of the same spelling.
    added_tokens: Vec<AddedToken>,
    /// These are added only if no added token is spelled so.
    special_tokens: Vec<AddedToken>,
    pub eos_token: Option<String>,
    pub source: Source,
    /// Only tokenizer.json says by itself which special tokens stand around a text.
    tokens_before: Vec<String>,
    tokens_after: Vec<String>,
}

impl Settings {
    pub fn apply(&self, tokenizer: &mut Tokenizer) -> Result<()> {
        // Both are leftovers of training. A prompt is never cut or padded unasked.
        tokenizer.with_truncation(None)?.with_padding(None);

        match (self.class.as_str(), is_byte_level(tokenizer)) {
            ("GPT2Tokenizer", true) => self.split_as_gpt2(tokenizer),
            ("Qwen2Tokenizer", true) => self.split_as_qwen2(tokenizer)?,
            ("LlamaTokenizer", false) => self.split_as_llama(tokenizer)?,
            ("BertTokenizer", false) => self.split_as_bert(tokenizer),
            ("XLMRobertaTokenizer", false) => self.split_as_xlm_roberta(tokenizer),
            _ => {}
        }

        tokenizer.add_tokens(&self.added_tokens);
        let known = tokenizer.get_added_vocabulary().get_vocab();
        let mut missing = self.special_tokens.clone();
        missing.retain(|token| !known.contains_key(&token.content));
        tokenizer.add_tokens(&missing);
        tokenizer.set_encode_special_tokens(self.split_special_tokens);
        if self.source != Source::Json {
            surround(tokenizer, &self.tokens_before, &self.tokens_after)?;
        }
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
        tokenizer
            .with_normalizer(NO_NORMALIZER)
            .with_pre_tokenizer(Some(Metaspace::new('▁', scheme, false)))
            .with_decoder(Some(metaspace_decoder(scheme != PrependScheme::Never)?));
        Ok(())
    }

    fn split_as_bert(&self, tokenizer: &mut Tokenizer) {
        let normalizer = BertNormalizer::new(
            true,
            self.tokenize_chinese_chars,
            self.strip_accents,
            self.do_lower_case,
        );
        tokenizer.with_normalizer(Some(normalizer)).with_pre_tokenizer(Some(BertPreTokenizer));
    }

    fn split_as_xlm_roberta(&self, tokenizer: &mut Tokenizer) {
        let scheme = match self.add_prefix_space {
            Some(false) => PrependScheme::Never,
            _ => PrependScheme::Always,
        };
        let steps = vec![WhitespaceSplit.into(), Metaspace::new('▁', scheme, true).into()];
        tokenizer.with_pre_tokenizer(Some(Sequence::new(steps)));
    }
}

pub fn metaspace_decoder(drops_first_space: bool) -> Result<sequence::Sequence> {
    let mut steps =
        vec![Replace::new("▁", " ")?.into(), ByteFallback::new().into(), Fuse::new().into()];
    if drops_first_space {
        steps.push(Strip::new(' ', 1, 0).into());
    }
    Ok(sequence::Sequence::new(steps))
}

/// Has `tokenizer` put these tokens around a text, or around a pair.
fn surround(tokenizer: &mut Tokenizer, before: &[String], after: &[String]) -> Result<()> {
    let mut specials = Vec::new();
    for token in before.iter().chain(after) {
        let id = tokenizer.token_to_id(token).ok_or_else(|| format!("it has no token {token}"))?;
        specials.push((token.clone(), id));
    }
    let around = |text: &str| [before, &[text.into()], after].concat();
    let template = TemplateProcessing::builder()
        .try_single(around("$A"))?
        .try_pair([around("$A"), around("$B:1")].concat())?
        .special_tokens(specials)
        .build()?;
    tokenizer.with_post_processor(Some(template));
    Ok(())
}
