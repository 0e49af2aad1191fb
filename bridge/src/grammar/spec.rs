//! From what a request asks for to llguidance's grammars.

use llguidance::api::{GrammarWithLexer, TopLevelGrammar};
use llguidance::derivre::RegexBuilder;
use serde::Deserialize;
use serde_json::{json, Value};

use super::lark::{self, MarkerRules, SpecialTokens};
use super::{cost, ebnf, reason, schema};
use crate::{deep_stack, Result};

/// Enough for indented JSON, but a model cannot get lost in it.
const BOUNDED_WHITESPACE: &str = r" |\n[ \t]{0,20}";
const JSON_WHITESPACE: &str = r"[\x20\t\n\r]";

/// llguidance recurses along chains of rules and references. These hold the longest that fits a text.
const STACK_PER_GRAMMAR_BYTE: usize = 2048;
const STACK_PER_SCHEMA_BYTE: usize = 256;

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
    max_schema_bytes: usize,
    max_grammar_bytes: usize,
    max_regex_bytes: usize,
    pub max_cpu_seconds: f64,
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

/// Fits a schema to llguidance, with the spec's settings.
type Prepare<'a> = &'a dyn Fn(Value) -> Result<Value>;

impl Spec {
    pub fn check_size(&self) -> Result<()> {
        let (limit, flag) = match self.kind {
            Kind::Regex => return cost::check_regex_size(&self.text, self.max_regex_bytes),
            Kind::Grammar => (self.max_grammar_bytes, "--max-grammar-bytes"),
            _ => (self.max_schema_bytes, "--max-schema-bytes"),
        };
        let choice_bytes: usize = self.choices.iter().map(|choice| choice.len() + 1).sum();
        cost::check_size("it", self.text.len() + choice_bytes, limit, flag)
    }

    pub fn stack_bytes(&self) -> usize {
        let per_byte = match self.kind {
            Kind::Grammar | Kind::Regex => STACK_PER_GRAMMAR_BYTE,
            _ => STACK_PER_SCHEMA_BYTE,
        };
        deep_stack::USUAL_BYTES.max(per_byte * self.text.len())
    }

    pub fn to_grammar(&self, special_tokens: &SpecialTokens) -> Result<TopLevelGrammar> {
        let whitespace =
            self.whitespace().map_err(|error| format!("whitespace_pattern: {error}"))?;
        let prepare = |schema| {
            cost::check_patterns(&schema, self.max_regex_bytes)?;
            schema::prepare(schema, whitespace.as_deref(), self.disable_additional_properties)
        };

        let mut grammars = Vec::new();
        if !self.prelude_ends.is_empty() {
            grammars.push(GrammarWithLexer::from_lark(self.prelude(special_tokens)));
        }
        let name = Some("answer".into());
        grammars.push(GrammarWithLexer { name, ..self.answer(special_tokens, &prepare)? });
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

    fn answer(&self, special_tokens: &SpecialTokens, prepare: Prepare) -> Result<GrammarWithLexer> {
        let from_schema = |schema| prepare(schema).map(GrammarWithLexer::from_json_schema);
        Ok(GrammarWithLexer::from_lark(match self.kind {
            Kind::JsonSchema => return from_schema(self.parse_text()?),
            Kind::JsonObject => return from_schema(json!({"type": "object"})),
            Kind::Regex => format!("start: {}", lark::regex(&self.text)?),
            Kind::Choice => self.choice()?,
            Kind::Grammar if ebnf::is_ebnf(&self.text) => ebnf::to_lark(&self.text)?,
            Kind::Grammar => lark::edit_schemas(&self.text, self.max_regex_bytes, prepare)?,
            Kind::StructuralTag => self.structural_tag(special_tokens, prepare)?,
        }))
    }

    fn parse_text(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.text).map_err(|error| format!("it is not JSON: {error}"))?)
    }

    /// The pattern of what may stand between JSON's tokens, if anything may.
    fn whitespace(&self) -> Result<Option<String>> {
        const FUEL: u64 = 100_000;
        let pattern = match self.whitespace_pattern.as_str() {
            _ if self.disable_any_whitespace => return Ok(None),
            "" => return Ok(Some(BOUNDED_WHITESPACE.into())),
            pattern => pattern,
        };
        cost::check_regex_size(pattern, self.max_regex_bytes)?;
        // Whoever writes \s here does not mean form feeds or Unicode's spaces, which JSON forbids.
        let pattern = pattern.replace(r"\s", JSON_WHITESPACE);
        let mut builder = RegexBuilder::new();
        let surplus = builder.mk_contained_in(&pattern, &format!("{JSON_WHITESPACE}*"));
        let surplus = surplus.map_err(|error| reason(&*error))?;
        cost::check_optional_runs(builder.exprset())?;
        match builder.into_regex_limited(surplus, FUEL)?.always_empty() {
            true => Ok(Some(pattern)),
            false => Err("it may match only spaces, tabs and line breaks".into()),
        }
    }

    fn choice(&self) -> Result<String> {
        if self.choices.is_empty() {
            return Err("there is nothing to choose from".into());
        }
        let choices: Vec<_> = self.choices.iter().map(|choice| lark::quote(choice)).collect();
        Ok(format!("start: CHOICE\nCHOICE: {}", choices.join(" | ")))
    }

    fn structural_tag(&self, special_tokens: &SpecialTokens, prepare: Prepare) -> Result<String> {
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
            let schema = prepare(schema.unwrap_or(Value::Bool(true)))?;
            let opening = rules.text_until(trigger, &begin);
            tags.push(format!("{opening} %json {schema} {}", rules.marker(&end)));
        }
        Ok(rules.finish(&format!("({})* {}", tags.join(" | "), MarkerRules::TEXT)))
    }
}
