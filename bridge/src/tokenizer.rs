//! The `tokenizers` library, plus what it does not offer: the raw bytes of one token.

use std::ops::Deref;

use tokenizers::models::bpe::BPE;
use tokenizers::{
    truncate_encodings, Decoder, DecoderWrapper, Encoding, NormalizerWrapper, PostProcessor,
    PostProcessorWrapper, PreTokenizerWrapper, TokenizerImpl, TruncationParams,
};

use crate::settings::{Settings, Source};
use crate::{gguf, sentencepiece, Result};

type BpeTokenizer = TokenizerImpl<
    BPE,
    NormalizerWrapper,
    PreTokenizerWrapper,
    PostProcessorWrapper,
    DecoderWrapper,
>;

#[repr(C)]
pub struct Vocabulary {
    size: u32,
    eos_token: i64,
}

#[repr(u8)]
pub enum TokenKind {
    Unknown,
    Text,
    Special,
    FallbackByte,
}

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    byte_level: bool,
    byte_fallback: bool,
}

impl Deref for Tokenizer {
    type Target = tokenizers::Tokenizer;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

impl Tokenizer {
    pub fn new(definition: &[u8], settings: &Settings) -> Result<Self> {
        tokenizers::utils::parallelism::set_parallelism(false);
        let mut inner = match settings.source {
            Source::Json => read_json(definition)?,
            Source::SentencePiece => sentencepiece::convert(definition)?,
            Source::Gguf => gguf::convert(definition)?,
        };
        settings.apply(&mut inner)?;
        Ok(Self {
            byte_level: is_byte_level(&inner),
            byte_fallback: has_step(inner.get_decoder(), |step| {
                matches!(step, DecoderWrapper::ByteFallback(_))
            }),
            inner,
        })
    }

    pub fn vocabulary(&self, settings: &Settings) -> Vocabulary {
        let added = self.get_added_vocabulary().get_vocab().values();
        let eos_token = settings.eos_token.as_ref().and_then(|token| self.token_to_id(token));
        Vocabulary {
            size: added.map(|id| id + 1).fold(self.get_vocab_size(false) as u32, u32::max),
            eos_token: eos_token.map_or(-1, i64::from),
        }
    }

    /// What `encode` does with truncation on, which only a mutable tokenizer could turn on.
    pub fn encode_pair(
        &self,
        first: &str,
        second: Option<&str>,
        max_tokens: usize,
    ) -> Result<Encoding> {
        let added = self.get_post_processor().map_or(0, |step| step.added_tokens(second.is_some()));
        let max_length = max_tokens.saturating_sub(added);
        if max_length == 0 {
            return Err(format!("a limit of {max_tokens} tokens leaves no room for text").into());
        }
        let encode = |text: &str, type_id| -> Result<Encoding> {
            let mut encoding = self.encode_fast(text, false)?;
            encoding.set_type_ids(vec![type_id; encoding.len()]);
            Ok(encoding)
        };
        let (mut first, mut second) = truncate_encodings(
            encode(first, 0)?,
            second.map(|text| encode(text, 1)).transpose()?,
            &TruncationParams { max_length, ..Default::default() },
        )?;
        // Or every cut piece of one text would be paired with every cut piece of the other.
        for encoding in second.iter_mut().chain([&mut first]) {
            encoding.take_overflowing();
        }
        self.post_process(first, second, true)
    }

    /// The bytes that a token adds to a text, as its first token or a later one.
    pub fn piece(&self, id: u32, is_first: bool) -> Result<(TokenKind, Vec<u8>)> {
        let Some(token) = self.id_to_token(id) else {
            return Ok((TokenKind::Unknown, Vec::new()));
        };
        let byte = fallback_byte(&token).filter(|_| self.byte_fallback);
        let kind = match byte {
            _ if self.get_added_vocabulary().is_special_token(&token) => TokenKind::Special,
            Some(_) => TokenKind::FallbackByte,
            None => TokenKind::Text,
        };
        let bytes = match byte {
            Some(byte) if !byte.is_ascii() => vec![byte],
            _ if self.byte_level => {
                let bytes: Option<Vec<u8>> = token.chars().map(byte_level_byte).collect();
                bytes.unwrap_or_else(|| token.into_bytes())
            }
            _ if is_first => self.join(vec![token])?.into_bytes(),
            // Decoders treat a text's first token specially, so put a plain one in front.
            _ => {
                let text = self.join(vec!["a".into(), token])?;
                text.strip_prefix('a').unwrap_or(&text).into()
            }
        };
        Ok((kind, bytes))
    }

    fn join(&self, tokens: Vec<String>) -> Result<String> {
        match self.get_decoder() {
            Some(decoder) => decoder.decode(tokens),
            None => Ok(tokens.join(" ")),
        }
    }
}

fn read_json(definition: &[u8]) -> Result<tokenizers::Tokenizer> {
    // Nearly every model is BPE, and naming the type saves two copies of the vocabulary.
    match serde_json::from_slice::<BpeTokenizer>(definition) {
        Ok(tokenizer) => Ok(tokenizer.into()),
        Err(_) => Ok(serde_json::from_slice(definition)?),
    }
}

pub fn is_byte_level(tokenizer: &tokenizers::Tokenizer) -> bool {
    has_step(tokenizer.get_decoder(), |step| matches!(step, DecoderWrapper::ByteLevel(_)))
}

fn has_step(decoder: Option<&DecoderWrapper>, is_wanted: fn(&DecoderWrapper) -> bool) -> bool {
    match decoder {
        Some(DecoderWrapper::Sequence(steps)) => {
            steps.get_decoders().iter().any(|step| has_step(Some(step), is_wanted))
        }
        _ => decoder.is_some_and(is_wanted),
    }
}

/// The byte of a token such as `<0x0A>`.
fn fallback_byte(token: &str) -> Option<u8> {
    let digits = token.strip_prefix("<0x")?.strip_suffix('>').filter(|digits| digits.len() == 2)?;
    u8::from_str_radix(digits, 16).ok()
}

/// Byte-level vocabularies spell a visible Latin-1 byte as itself, and number the rest from U+0100.
fn byte_level_byte(character: char) -> Option<u8> {
    let byte = match u32::from(character) {
        code @ (0x21..=0x7E | 0xA1..=0xAC | 0xAE..=0xFF) => code,
        code @ 0x100..=0x120 => code - 0x100,
        code @ 0x121..=0x142 => code - 0x121 + 0x7F,
        0x143 => 0xAD,
        _ => return None,
    };
    Some(byte as u8)
}
