//! From what a request asks for to llguidance's grammars.

use llguidance::api::{GrammarWithLexer, TopLevelGrammar};
use serde::Deserialize;
use serde_json::{json, Value};

use super::lark::{self, MarkerRules, SpecialTokens};
use super::{ebnf, schema};
use crate::Result;

/// Enough for indented JSON, but a model cannot get lost in it.
const BOUNDED_WHITESPACE: &str = r" |\n[ \t]{0,20}";
const MAX_SCHEMA_BYTES: usize = 2 << 20;
const MAX_GRAMMAR_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    JsonSchema,
    JsonObject,
    Regex,
    Choice,
    Grammar,
    StructuralTag,
}

/// `GrammarSpec` of src/text/grammar_spec.h.
#[derive(Deserialize)]
pub struct Spec {
    kind: Kind,
    text: String,
    choices: Vec<String>,
    whitespace_pattern: String,
    disable_any_whitespace: bool,
    disable_additional_properties: bool,
    prelude_begins: Vec<String>,
    prelude_ends: Vec<String>,
}

#[derive(Deserialize)]
struct StructuralTag {
    structures: Vec<Structure>,
    triggers: Vec<String>,
}

#[derive(Deserialize)]
struct Structure {
    begin: String,
    schema: Option<Value>,
    end: String,
}

impl Spec {
    pub fn to_grammar(&self, special_tokens: &SpecialTokens) -> Result<TopLevelGrammar> {
        let limit = match self.kind {
            Kind::Grammar | Kind::Regex => MAX_GRAMMAR_BYTES,
            _ => MAX_SCHEMA_BYTES,
        };
        if self.text.len() > limit {
            return Err(
                format!("it has {} bytes, and the limit is {limit}", self.text.len()).into()
            );
        }
        let mut grammars = Vec::new();
        if !self.prelude_ends.is_empty() {
            grammars.push(GrammarWithLexer::from_lark(self.prelude(special_tokens)));
        }
        let name = Some("answer".into());
        grammars.push(GrammarWithLexer { name, ..self.answer(special_tokens)? });
        Ok(TopLevelGrammar { grammars, max_tokens: None })
    }

    fn prelude(&self, special_tokens: &SpecialTokens) -> String {
        let mut rules = MarkerRules::new(special_tokens);
        let ends: Vec<_> = self.prelude_ends.iter().map(|end| rules.text_until(end, end)).collect();
        let begins: Vec<_> = self.prelude_begins.iter().map(|begin| rules.marker(begin)).collect();
        // Models leave a blank line after their reasoning, which only JSON can take without harm.
        let is_json = matches!(self.kind, Kind::JsonSchema | Kind::JsonObject);
        let gap = if is_json { r"/[ \n]{1,2}/?" } else { "" };
        let free_text = format!("({}) {gap}", ends.join(" | "));
        rules.finish(&match begins.is_empty() {
            true => format!("{free_text} @answer"),
            false => format!("(({}) {free_text})? @answer", begins.join(" | ")),
        })
    }

    fn answer(&self, special_tokens: &SpecialTokens) -> Result<GrammarWithLexer> {
        let from_schema = |schema| self.prepare(schema).map(GrammarWithLexer::from_json_schema);
        Ok(GrammarWithLexer::from_lark(match self.kind {
            Kind::JsonSchema => return from_schema(self.parse_text()?),
            Kind::JsonObject => return from_schema(json!({"type": "object"})),
            Kind::Regex => format!("start: {}", lark::regex(&self.text)?),
            Kind::Choice => self.choice()?,
            Kind::Grammar if ebnf::is_ebnf(&self.text) => ebnf::to_lark(&self.text)?,
            Kind::Grammar => lark::edit_schemas(&self.text, |schema| self.prepare(schema))?,
            Kind::StructuralTag => self.structural_tag(special_tokens)?,
        }))
    }

    fn parse_text(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.text).map_err(|error| format!("it is not JSON: {error}"))?)
    }

    fn prepare(&self, schema: Value) -> Result<Value> {
        let whitespace = match self.whitespace_pattern.as_str() {
            _ if self.disable_any_whitespace => None,
            "" => Some(BOUNDED_WHITESPACE),
            pattern => Some(pattern),
        };
        schema::prepare(schema, whitespace, self.disable_additional_properties)
    }

    fn choice(&self) -> Result<String> {
        if self.choices.is_empty() {
            return Err("there is nothing to choose from".into());
        }
        let choices: Vec<_> = self.choices.iter().map(|choice| lark::quote(choice)).collect();
        Ok(format!("start: CHOICE\nCHOICE: {}", choices.join(" | ")))
    }

    fn structural_tag(&self, special_tokens: &SpecialTokens) -> Result<String> {
        let StructuralTag { structures, triggers } = serde_json::from_value(self.parse_text()?)?;
        if structures.is_empty() || triggers.iter().any(String::is_empty) {
            return Err("it needs at least one structure, and no trigger may be empty".into());
        }
        let mut rules = MarkerRules::new(special_tokens);
        let mut tags = Vec::new();
        for Structure { begin, schema, end } in structures {
            let fitting = triggers.iter().filter(|trigger| begin.starts_with(*trigger));
            let trigger = fitting.min_by_key(|trigger| trigger.len());
            let trigger = trigger.ok_or_else(|| format!("no trigger starts {begin:?}"))?;
            let schema = self.prepare(schema.unwrap_or(Value::Bool(true)))?;
            let opening = rules.text_until(trigger, &begin);
            tags.push(format!("{opening} %json {schema} {}", rules.marker(&end)));
        }
        Ok(rules.finish(&format!("({})* {}", tags.join(" | "), MarkerRules::TEXT)))
    }
}
