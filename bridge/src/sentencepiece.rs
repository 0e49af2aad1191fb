//! SentencePiece's tokenizer.model as a `tokenizers` object.

use std::collections::HashSet;

use prost::Message;
use tokenizers::models::bpe::BPE;
use tokenizers::normalizers::replace::ReplacePattern;
use tokenizers::normalizers::{Precompiled, Prepend, Replace, Sequence};
use tokenizers::pre_tokenizers::split::{Split, SplitPattern};
use tokenizers::{AddedToken, NormalizerWrapper, SplitDelimiterBehavior, Tokenizer};

use crate::settings::metaspace_decoder;
use crate::Result;

// The fields of sentencepiece_model.proto that bear on encoding.
#[derive(Message)]
struct Model {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, required, tag = "2")]
    trainer: TrainerSpec,
    #[prost(message, required, tag = "3")]
    normalizer: NormalizerSpec,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(float, tag = "2")]
    score: f32,
    #[prost(int32, optional, tag = "3", default = "1")]
    kind: Option<i32>,
}

#[derive(Message)]
struct TrainerSpec {
    #[prost(int32, tag = "3")]
    model_type: i32,
    #[prost(bool, tag = "24")]
    treat_whitespace_as_suffix: bool,
    #[prost(bool, tag = "35")]
    byte_fallback: bool,
}

#[derive(Message)]
struct NormalizerSpec {
    #[prost(bytes = "vec", tag = "2")]
    precompiled_charsmap: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = "true")]
    add_dummy_prefix: Option<bool>,
    #[prost(bool, optional, tag = "4", default = "true")]
    remove_extra_whitespaces: Option<bool>,
}

const BPE_MODEL: i32 = 2;
pub const NORMAL: i32 = 1;
pub const UNKNOWN: i32 = 2;
pub const CONTROL: i32 = 3;
pub const USER_DEFINED: i32 = 4;

pub fn convert(file: &[u8]) -> Result<Tokenizer> {
    let model = Model::decode(file).ok().filter(|model| !model.pieces.is_empty());
    let model = model.ok_or(
        "it is damaged, or not a SentencePiece model. If it is tiktoken's, use --tokenizer to \
         name a model with a tokenizer.json",
    )?;
    if model.trainer.model_type != BPE_MODEL || model.trainer.treat_whitespace_as_suffix {
        return Err("of SentencePiece models, only BPE with leading spaces is supported".into());
    }
    let mut tokenizer = Tokenizer::new(model.bpe()?);
    tokenizer
        .with_normalizer(Some(model.normalizer.steps()?))
        .with_pre_tokenizer(model.user_defined_split()?)
        .with_decoder(Some(metaspace_decoder(model.normalizer.add_dummy_prefix())?));
    let specials = model.texts(UNKNOWN).chain(model.texts(CONTROL));
    let specials: Vec<_> = specials.map(|text| AddedToken::from(text, true)).collect();
    tokenizer.add_special_tokens(&specials);
    Ok(tokenizer)
}

/// SentencePiece joins whichever neighbours make the piece with the best score.
pub fn merges_by_score(pieces: &[(&str, f32)]) -> Vec<(String, String)> {
    let texts: HashSet<&str> = pieces.iter().map(|piece| piece.0).collect();
    let mut merges = Vec::new();
    for (text, score) in pieces {
        let splits = text.char_indices().skip(1).map(|(index, _)| text.split_at(index));
        let known = splits.filter(|(a, b)| texts.contains(a) && texts.contains(b));
        merges.extend(known.map(|(left, right)| (*score, left, right)));
    }
    // Of equal scores it takes the leftmost pair, which in a run is the one that grew longest.
    merges.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.len().cmp(&a.1.len())));
    merges.into_iter().map(|(_, left, right)| (left.into(), right.into())).collect()
}

impl Model {
    fn texts(&self, kind: i32) -> impl Iterator<Item = &str> {
        self.pieces.iter().filter(move |piece| piece.kind() == kind).map(|piece| &*piece.text)
    }

    fn bpe(&self) -> Result<BPE> {
        let vocabulary = self.pieces.iter().map(|piece| piece.text.clone()).zip(0..);
        let bpe = BPE::builder()
            .vocab_and_merges(vocabulary.collect::<tokenizers::models::bpe::Vocab>(), self.merges())
            .unk_token(self.texts(UNKNOWN).next().ok_or("it has no unknown piece")?.into())
            .fuse_unk(true)
            .byte_fallback(self.trainer.byte_fallback)
            // No merge leads to a user-defined piece.
            .ignore_merges(self.texts(USER_DEFINED).next().is_some());
        bpe.build()
    }

    fn merges(&self) -> Vec<(String, String)> {
        let normal = self.pieces.iter().filter(|piece| piece.kind() == NORMAL);
        merges_by_score(&normal.map(|piece| (&*piece.text, piece.score)).collect::<Vec<_>>())
    }

    /// User-defined pieces are cut out of the normalized text, the longest first.
    fn user_defined_split(&self) -> Result<Option<Split>> {
        let mut texts: Vec<_> = self.texts(USER_DEFINED).collect();
        if texts.is_empty() {
            return Ok(None);
        }
        texts.sort_by_key(|text| std::cmp::Reverse(text.len()));
        let escape = |text: &str| -> String {
            text.chars().map(|c| c.escape_unicode().to_string().replace('u', "x")).collect()
        };
        let pattern = texts.into_iter().map(escape).collect::<Vec<_>>().join("|");
        Split::new(SplitPattern::Regex(pattern), SplitDelimiterBehavior::Isolated, false).map(Some)
    }
}

impl NormalizerSpec {
    fn steps(&self) -> Result<Sequence> {
        let mut steps: Vec<NormalizerWrapper> = Vec::new();
        if !self.precompiled_charsmap.is_empty() {
            steps.push(Precompiled::from(&self.precompiled_charsmap)?.into());
        }
        if self.remove_extra_whitespaces() {
            let extra = ReplacePattern::Regex(r"\A +|(?<= ) +".into());
            steps.push(Replace::new(extra, "")?.into());
            steps.push(Replace::new(ReplacePattern::Regex(r" \z".into()), "")?.into());
        }
        if self.add_dummy_prefix() {
            steps.push(Prepend::new("▁".into()).into());
        }
        steps.push(Replace::new(" ", "▁")?.into());
        Ok(Sequence::new(steps))
    }
}
