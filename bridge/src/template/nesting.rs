//! MiniJinja recurses through a value to compare, print or free it. Only a namespace lets a loop nest
//! values without end, or in a cycle, so each assignment to one is checked.

use minijinja::value::{Value, ValueKind};
use minijinja::{Error, State};

use super::failure;

pub const MAX_DEPTH: usize = 200;

/// What templates call `check` by.
pub const CHECK: &str = "__check_nesting";

/// Looking at an item is several times cheaper than an instruction.
const ITEMS_PER_FUEL: u64 = 8;

/// Gives the value to keep. A slice is only a view of another list, and views of views would nest
/// unseen, so it becomes a list of its own.
pub fn check(state: &State, value: Value) -> Result<Value, Error> {
    descend(state, &value, 0, &mut 0)?;
    match value.kind() {
        ValueKind::Iterable => Ok(value.try_iter()?.collect()),
        _ => Ok(value),
    }
}

fn descend(state: &State, value: &Value, depth: usize, items: &mut u64) -> Result<(), Error> {
    *items += 1;
    if items.is_multiple_of(ITEMS_PER_FUEL) {
        state.consume_fuel(1)?;
    }
    let is_map = value.kind() == ValueKind::Map;
    if !is_map && !matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) {
        return Ok(());
    }
    if depth > MAX_DEPTH {
        return Err(failure(format!("a value is nested deeper than {MAX_DEPTH} levels")));
    }
    for item in value.try_iter().into_iter().flatten() {
        descend(state, &item, depth + 1, items)?;
        if is_map {
            descend(state, &value.get_item(&item)?, depth + 1, items)?;
        }
    }
    Ok(())
}
