//! The C entry points. Each trusts its pointers to be as `include/bridge/bridge.h` describes them.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::template::{Template, TemplateTraits};
use crate::tokenizer::{TokenKind, Tokenizer, Vocabulary};
use crate::Result;

#[repr(C)]
pub struct Text {
    data: *const u8,
    size: usize,
}

impl Text {
    unsafe fn as_str(&self) -> Result<&str> {
        std::str::from_utf8(slice(self.data, self.size)).map_err(|error| {
            format!("the text is not UTF-8 at byte {}", error.valid_up_to()).into()
        })
    }
}

#[repr(C)]
pub struct Buffer {
    data: *mut u8,
    size: usize,
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        let size = bytes.len();
        let data = Box::into_raw(bytes.into_boxed_slice()).cast();
        Self { data, size }
    }
}

unsafe fn slice<'a, T>(data: *const T, size: usize) -> &'a [T] {
    if size == 0 {
        &[]
    } else {
        std::slice::from_raw_parts(data, size)
    }
}

fn panic_message(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
    format!("panic: {}", text.unwrap_or("no reason given"))
}

/// Runs `work`, and leaves its result, its error or its panic's message in `out`.
fn guard(out: &mut Buffer, work: impl FnOnce() -> Result<Vec<u8>>) -> bool {
    // The caller reports the failure; the default hook would print it as well.
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| panic::set_hook(Box::new(|_| {})));

    let result = panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|payload| Err(panic_message(&*payload).into()));
    let succeeded = result.is_ok();
    *out = result.unwrap_or_else(|error| error.to_string().into_bytes()).into();
    succeeded
}

#[no_mangle]
unsafe extern "C" fn tokenmill_buffer_free(buffer: Buffer) {
    if !buffer.data.is_null() {
        drop(Box::from_raw(std::ptr::slice_from_raw_parts_mut(buffer.data, buffer.size)));
    }
}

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
        let loaded = Tokenizer::new(definition.as_str()?, &settings)?;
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
unsafe extern "C" fn tokenmill_template_new(
    source: Text,
    compiled: &mut *mut Template,
    traits: &mut TemplateTraits,
    out: &mut Buffer,
) -> bool {
    guard(out, || {
        let template = Template::new(source.as_str()?)?;
        *traits = template.traits;
        *compiled = Box::into_raw(Box::new(template));
        Ok(Vec::new())
    })
}

#[no_mangle]
extern "C" fn tokenmill_template_free(_compiled: Option<Box<Template>>) {}

#[no_mangle]
unsafe extern "C" fn tokenmill_template_render(
    compiled: &Template,
    scopes: Text,
    out: &mut Buffer,
) -> bool {
    guard(out, || Ok(compiled.render(scopes.as_str()?)?.into_bytes()))
}
