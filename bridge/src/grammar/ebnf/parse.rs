//! Reads EBNF as llama.cpp (GBNF) and XGrammar write it.

use crate::Result;

/// Lark's parser, which gets the groups next, takes no more.
const MAX_DEPTH: usize = 24;

pub enum Node {
    Text(String),
    /// One character out of a set, as a regex.
    Class(String),
    Rule(String),
    Choice(Vec<Vec<Node>>),
    /// With the operator as Lark writes it.
    Repeat(Box<Node>, String),
}

pub struct Parser<'a> {
    source: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a str) -> Self {
        let mut parser = Self { source, rest: source.trim_start_matches('\u{feff}') };
        parser.skip_space();
        parser
    }

    pub fn rules(&mut self) -> Result<Vec<(String, Node)>> {
        let mut rules = Vec::new();
        while !self.rest.is_empty() {
            let name = self.rule_head().ok_or_else(|| self.error("expected `name ::=`"))?;
            rules.push((name.into(), self.choice(0)?));
        }
        Ok(rules)
    }

    /// Moves past `name ::=`, if that comes next.
    pub fn rule_head(&mut self) -> Option<&'a str> {
        let start = self.rest;
        let name = self.name().filter(|_| self.take("::="));
        if name.is_none() {
            self.rest = start;
        }
        name
    }

    fn choice(&mut self, depth: usize) -> Result<Node> {
        let mut options = vec![self.sequence(depth)?];
        while self.take("|") {
            options.push(self.sequence(depth)?);
        }
        Ok(Node::Choice(options))
    }

    /// Ends where the next rule begins, so a rule may span lines.
    fn sequence(&mut self, depth: usize) -> Result<Vec<Node>> {
        let mut items = Vec::new();
        while !self.rest.is_empty()
            && !self.rest.starts_with(['|', ')'])
            && Self::new(self.rest).rule_head().is_none()
        {
            let mut item = self.atom(depth)?;
            let mut item_depth = depth;
            while let Some(operator) = self.repetition()? {
                item_depth = self.deeper(item_depth)?;
                item = Node::Repeat(item.into(), operator);
            }
            items.push(item);
        }
        Ok(items)
    }

    fn atom(&mut self, depth: usize) -> Result<Node> {
        if let Some(name) = self.name() {
            return Ok(Node::Rule(name.into()));
        }
        let node = match self.next()? {
            quote @ ('"' | '\'') => Node::Text(self.text(quote)?),
            '[' => Node::Class(self.class()?),
            '.' => Node::Class("(?s:.)".into()),
            '(' => {
                self.skip_space();
                let group = self.choice(self.deeper(depth)?)?;
                self.take(")").then_some(group).ok_or_else(|| self.error("expected `)`"))?
            }
            other => return Err(self.error(&format!("unexpected `{other}`")).into()),
        };
        self.skip_space();
        Ok(node)
    }

    fn repetition(&mut self) -> Result<Option<String>> {
        if let Some(operator) = ["*", "+", "?"].into_iter().find(|operator| self.take(operator)) {
            return Ok(Some(operator.into()));
        }
        if !self.take("{") {
            return Ok(None);
        }
        let least = self.number();
        let most = if self.take(",") { self.number() } else { least };
        if !self.take("}") || least.or(most).is_none() {
            return Err(self.error("expected a count such as {2}, {2,} or {2,5}").into());
        }
        let most = most.map(|count| count.to_string()).unwrap_or_default();
        Ok(Some(format!("{{{},{most}}}", least.unwrap_or(0))))
    }

    fn text(&mut self, quote: char) -> Result<String> {
        let mut text = String::new();
        while !self.take_exactly(quote) {
            text.push(self.character()?);
        }
        Ok(text)
    }

    fn class(&mut self) -> Result<String> {
        let negation = if self.take_exactly('^') { "^" } else { "" };
        let mut ranges = String::new();
        while !self.take_exactly(']') {
            let first = self.character()?;
            let is_range = !self.rest.starts_with("-]") && self.take_exactly('-');
            let last = if is_range { self.character()? } else { first };
            if last < first {
                return Err(self.error(&format!("the range {first}-{last} runs backwards")).into());
            }
            ranges += &format!(r"\x{{{:x}}}-\x{{{:x}}}", u32::from(first), u32::from(last));
        }
        match (negation, ranges.is_empty()) {
            ("^", true) => Ok("(?s:.)".into()),
            (_, true) => Err(self.error("[] matches nothing").into()),
            _ => Ok(format!("[{negation}{ranges}]")),
        }
    }

    fn character(&mut self) -> Result<char> {
        if !self.take_exactly('\\') {
            return self.next();
        }
        Ok(match self.next()? {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'b' => '\x08',
            'f' => '\x0c',
            'v' => '\x0b',
            '0' => '\0',
            'x' => self.hex(2)?,
            'u' => self.hex(4)?,
            'U' => self.hex(8)?,
            other if other.is_ascii_punctuation() => other,
            other => return Err(self.error(&format!("unknown escape \\{other}")).into()),
        })
    }

    fn hex(&mut self, length: usize) -> Result<char> {
        let code = self.rest.get(..length).and_then(|digits| u32::from_str_radix(digits, 16).ok());
        let character = code.and_then(char::from_u32);
        let character = character.ok_or_else(|| self.error("bad character code"))?;
        self.rest = &self.rest[length..];
        Ok(character)
    }

    fn name(&mut self) -> Option<&'a str> {
        self.word(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    }

    fn number(&mut self) -> Option<u32> {
        self.word(|c| c.is_ascii_digit()).map(|digits| digits.parse().unwrap_or(u32::MAX))
    }

    fn word(&mut self, belongs: fn(char) -> bool) -> Option<&'a str> {
        let word;
        (word, self.rest) =
            self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        self.skip_space();
        Some(word).filter(|word| !word.is_empty())
    }

    fn next(&mut self) -> Result<char> {
        let character = self.rest.chars().next().ok_or_else(|| self.error("it ends too soon"))?;
        self.rest = &self.rest[character.len_utf8()..];
        Ok(character)
    }

    fn take_exactly(&mut self, character: char) -> bool {
        self.rest.strip_prefix(character).map(|rest| self.rest = rest).is_some()
    }

    /// Moves past `symbol` and the space after it, if that comes next.
    fn take(&mut self, symbol: &str) -> bool {
        let found = self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some();
        self.skip_space();
        found
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
        }
    }

    fn deeper(&self, depth: usize) -> Result<usize> {
        match depth < MAX_DEPTH {
            true => Ok(depth + 1),
            false => Err(self.error("groups are nested too deeply").into()),
        }
    }

    fn error(&self, problem: &str) -> String {
        let read = &self.source[..self.source.len() - self.rest.len()];
        format!("line {}: {problem}", read.matches('\n').count() + 1)
    }
}
