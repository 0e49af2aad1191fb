use super::{guard, slice, Buffer, Text};
use crate::tokenizer::{TokenKind, Tokenizer, Vocabulary};

#[no_mangle]
unsafe extern "C" fn tokenmill_tokenizer_new(
    definition: Text,
    settings: Text,
    tokenizer: &mut *mut Tokenizer,
    vocabulary: &mut Vocabulary,
    out: &mut Buffer,
) -> bool {
    guard(out, || {
        let settings = serde_json::from_str(settings.as_str()?)?;
        let loaded = Tokenizer::new(definition.as_bytes(), &settings)?;
        *vocabulary = loaded.vocabulary(&settings);
        *tokenizer = Box::into_raw(Box::new(loaded));
        Ok(Vec::new())
    })
}

#[no_mangle]
extern "C" fn tokenmill_tokenizer_free(_tokenizer: Option<Box<Tokenizer>>) {}

#[no_mangle]
unsafe extern "C" fn tokenmill_tokenizer_encode(
    tokenizer: &Tokenizer,
    text: Text,
    add_special_tokens: bool,
    out: &mut Buffer,
) -> bool {
    guard(out, || {
        let encoding = tokenizer.encode_fast(text.as_str()?, add_special_tokens)?;
        Ok(encoding.get_ids().iter().flat_map(|id| id.to_ne_bytes()).collect())
    })
}

#[no_mangle]
unsafe extern "C" fn tokenmill_tokenizer_encode_pair(
    tokenizer: &Tokenizer,
    first: Text,
    second: Option<&Text>,
    max_tokens: usize,
    out: &mut Buffer,
) -> bool {
    guard(out, || {
        let second = second.map(|text| text.as_str()).transpose()?;
        let encoding = tokenizer.encode_pair(first.as_str()?, second, max_tokens)?;
        let both = encoding.get_ids().iter().chain(encoding.get_type_ids());
        Ok(both.flat_map(|id| id.to_ne_bytes()).collect())
    })
}

#[no_mangle]
unsafe extern "C" fn tokenmill_tokenizer_decode(
    tokenizer: &Tokenizer,
    ids: *const u32,
    count: usize,
    skip_special_tokens: bool,
    out: &mut Buffer,
) -> bool {
    guard(out, || Ok(tokenizer.decode(slice(ids, count), skip_special_tokens)?.into_bytes()))
}

#[no_mangle]
extern "C" fn tokenmill_tokenizer_spell(tokenizer: &Tokenizer, id: u32, out: &mut Buffer) -> bool {
    guard(out, || Ok(tokenizer.id_to_token(id).unwrap_or_default().into_bytes()))
}

#[no_mangle]
unsafe extern "C" fn tokenmill_tokenizer_find(
    tokenizer: &Tokenizer,
    spelling: Text,
    id: &mut i64,
    out: &mut Buffer,
) -> bool {
    guard(out, || {
        *id = tokenizer.token_to_id(spelling.as_str()?).map_or(-1, i64::from);
        Ok(Vec::new())
    })
}

#[no_mangle]
extern "C" fn tokenmill_tokenizer_piece(
    tokenizer: &Tokenizer,
    id: u32,
    is_first: bool,
    kind: &mut TokenKind,
    out: &mut Buffer,
) -> bool {
    guard(out, || {
        let bytes;
        (*kind, bytes) = tokenizer.piece(id, is_first)?;
        Ok(bytes)
    })
}

#[no_mangle]
unsafe extern "C" fn tokenmill_to_lowercase(text: Text, out: &mut Buffer) -> bool {
    guard(out, || Ok(text.as_str()?.to_lowercase().into_bytes()))
}
