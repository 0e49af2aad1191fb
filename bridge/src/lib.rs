//! Tokenizers and chat templates for the C++ engine. `include/bridge/bridge.h` is the interface.

mod ffi;
mod settings;
mod template;
mod tokenizer;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
