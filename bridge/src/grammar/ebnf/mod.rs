//! EBNF to Lark, with the same language.
//!
//! Lark's terminals take the longest match and never give back, so `[a-z]+ "ing"` could not be
//! finished if it were two of them. Hence a grammar without recursion becomes one terminal, and in
//! any other each character is one.

mod parse;

use std::collections::HashMap;

use super::lark::quote;
use crate::Result;
use parse::{Node, Parser};

pub fn is_ebnf(source: &str) -> bool {
    Parser::new(source).rule_head().is_some()
}

pub fn to_lark(source: &str) -> Result<String> {
    let rules = Parser::new(source).rules()?;
    let mut numbers = HashMap::new();
    for (number, (name, _)) in rules.iter().enumerate() {
        if numbers.insert(name.as_str(), number).is_some() {
            return Err(format!("the rule `{name}` is defined twice").into());
        }
    }
    let mut writer = Writer { rules: &rules, numbers, is_recursive: false };
    let root = Node::Rule("root".into());
    writer.is_recursive = writer.recurses(&root, &mut vec![Visit::Unseen; rules.len()])?;

    let mut lark = format!("start: {}\n", writer.write(&root)?);
    for (name, body) in &rules {
        lark += &format!("{}: {}\n", writer.name(name)?, writer.write(body)?);
    }
    Ok(lark)
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Unseen,
    Open,
    Done,
}

struct Writer<'a> {
    rules: &'a [(String, Node)],
    numbers: HashMap<&'a str, usize>,
    is_recursive: bool,
}

impl Writer<'_> {
    fn number(&self, name: &str) -> Result<usize> {
        Ok(*self.numbers.get(name).ok_or_else(|| format!("the rule `{name}` is not defined"))?)
    }

    /// Lark tells terminals from rules by their case.
    fn name(&self, name: &str) -> Result<String> {
        Ok(format!("{}{}", if self.is_recursive { 'r' } else { 'R' }, self.number(name)?))
    }

    fn recurses(&self, node: &Node, visits: &mut [Visit]) -> Result<bool> {
        match node {
            Node::Text(_) | Node::Class(_) => Ok(false),
            Node::Repeat(item, _) => self.recurses(item, visits),
            Node::Choice(options) => (options.iter().flatten())
                .try_fold(false, |found, item| Ok(found || self.recurses(item, visits)?)),
            Node::Rule(name) => {
                let number = self.number(name)?;
                if visits[number] != Visit::Unseen {
                    return Ok(visits[number] == Visit::Open);
                }
                visits[number] = Visit::Open;
                let found = self.recurses(&self.rules[number].1, visits)?;
                visits[number] = Visit::Done;
                Ok(found)
            }
        }
    }

    fn write(&self, node: &Node) -> Result<String> {
        Ok(match node {
            Node::Text(text) if self.is_recursive && !text.is_empty() => {
                let characters: Vec<_> = text.chars().map(|c| quote(&c.to_string())).collect();
                characters.join(" ")
            }
            Node::Text(text) => quote(text),
            Node::Class(class) => format!("/{class}/"),
            Node::Rule(name) => self.name(name)?,
            Node::Repeat(item, operator) => format!("({}){operator}", self.write(item)?),
            Node::Choice(options) => {
                let options = options.iter().map(|items| self.write_sequence(items));
                options.collect::<Result<Vec<_>>>()?.join(" | ")
            }
        })
    }

    fn write_sequence(&self, items: &[Node]) -> Result<String> {
        if items.is_empty() {
            return Ok(quote(""));
        }
        let items = items.iter().map(|item| match item {
            Node::Choice(_) => Ok(format!("({})", self.write(item)?)),
            _ => self.write(item),
        });
        Ok(items.collect::<Result<Vec<_>>>()?.join(" "))
    }
}
