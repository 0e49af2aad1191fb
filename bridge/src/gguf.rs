//! The vocabulary of a GGUF file as a `tokenizers` object.

use serde::Deserialize;
use tokenizers::models::bpe::{Vocab, BPE};
use tokenizers::normalizers::NFC;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::sequence::Sequence;
use tokenizers::pre_tokenizers::split::{Split, SplitPattern};
use tokenizers::{AddedToken, PreTokenizerWrapper, SplitDelimiterBehavior, Tokenizer};

use crate::sentencepiece::{merges_by_score, CONTROL, NORMAL, UNKNOWN, USER_DEFINED};
use crate::Result;

/// Its text, score and kind.
type Piece = (String, f32, i32);

#[derive(Deserialize)]
struct Definition {
    pieces: Vec<Piece>,
    /// Without this the vocabulary is SentencePiece's, and `Settings` says how spaces are marked.
    byte_level: Option<ByteLevelRules>,
}

#[derive(Deserialize)]
struct ByteLevelRules {
    merges: Vec<String>,
    patterns: Vec<String>,
    keeps_known_words: bool,
    composes: bool,
}

pub fn convert(definition: &[u8]) -> Result<Tokenizer> {
    let Definition { mut pieces, byte_level } = serde_json::from_slice(definition)?;
    let vocabulary = number(&mut pieces);
    let mut tokenizer = match byte_level {
        Some(rules) => rules.build(vocabulary)?,
        None => build_by_score(&pieces, vocabulary)?,
    };
    let mut added = Vec::new();
    for (text, _, kind) in pieces {
        if [UNKNOWN, CONTROL, USER_DEFINED].contains(&kind) {
            added.push(AddedToken::from(text, kind != USER_DEFINED).normalized(false));
        }
    }
    tokenizer.add_tokens(&added);
    Ok(tokenizer)
}

/// Every id needs a spelling of its own, so empty and repeated pieces get a name.
fn number(pieces: &mut [Piece]) -> Vocab {
    let mut vocabulary = Vocab::default();
    for ((text, _, _), id) in pieces.iter_mut().zip(0u32..) {
        if text.is_empty() || vocabulary.contains_key(text.as_str()) {
            *text = format!("[PAD{id}]");
        }
        vocabulary.insert(text.clone(), id);
    }
    vocabulary
}

impl ByteLevelRules {
    fn build(self, vocabulary: Vocab) -> Result<Tokenizer> {
        let mut merges = Vec::with_capacity(self.merges.len());
        for merge in self.merges {
            let (left, right) =
                merge.split_once(' ').ok_or_else(|| format!("the merge {merge:?} is no pair"))?;
            merges.push((left.to_owned(), right.to_owned()));
        }
        let bpe = BPE::builder().vocab_and_merges(vocabulary, merges);
        let mut tokenizer = Tokenizer::new(bpe.ignore_merges(self.keeps_known_words).build()?);

        let bytes = ByteLevel::default().add_prefix_space(false).use_regex(false);
        let mut steps: Vec<PreTokenizerWrapper> = Vec::new();
        for pattern in self.patterns {
            let pattern = SplitPattern::Regex(pattern);
            steps.push(Split::new(pattern, SplitDelimiterBehavior::Isolated, false)?.into());
        }
        steps.push(bytes.into());
        tokenizer
            .with_normalizer(self.composes.then_some(NFC))
            .with_pre_tokenizer(Some(Sequence::new(steps)))
            .with_decoder(Some(bytes));
        Ok(tokenizer)
    }
}

fn build_by_score(pieces: &[Piece], vocabulary: Vocab) -> Result<Tokenizer> {
    let normal = pieces.iter().filter(|piece| piece.2 == NORMAL);
    let mut scored: Vec<(&str, f32)> = normal.map(|piece| (piece.0.as_str(), piece.1)).collect();
    // A file that was made from tokenizer.json has no scores. Pieces are numbered as they were
    // learned, except for runs of spaces, which merge last.
    if scored.windows(2).all(|pair| pair[0].1 == pair[1].1) {
        for (rank, (text, score)) in scored.iter_mut().enumerate() {
            *score = if text.chars().all(|c| c == '▁') { f32::MIN } else { -(rank as f32) };
        }
    }
    let mut bpe = BPE::builder()
        .vocab_and_merges(vocabulary, merges_by_score(&scored))
        .fuse_unk(true)
        .byte_fallback(true);
    if let Some(unknown) = pieces.iter().find(|piece| piece.2 == UNKNOWN) {
        bpe = bpe.unk_token(unknown.0.clone());
    }
    Ok(Tokenizer::new(bpe.build()?))
}
