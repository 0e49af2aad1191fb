//! Tokenizers, chat templates, grammars and images for the C++ engine.
//! `include/bridge/bridge.h` is the interface.

mod deep_stack;
mod ffi;
mod gguf;
mod grammar;
mod picture;
mod sentencepiece;
mod settings;
mod template;
mod tokenizer;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
