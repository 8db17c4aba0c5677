//! SQLite's math functions, which the bundled library is compiled without.
//!
//! The flag that adds them can only come from the builder's environment, which `cargo install` does not take
//! from this package. These follow <https://sqlite.org/lang_mathfunc.html>: an argument that is not a number,
//! or is outside the function's domain, gives NULL.

use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Result};

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;

const UNARY: &[(&str, Unary)] = &[
    ("acos", f64::acos),
    ("acosh", f64::acosh),
    ("asin", f64::asin),
    ("asinh", f64::asinh),
    ("atan", f64::atan),
    ("atanh", f64::atanh),
    ("cos", f64::cos),
    ("cosh", f64::cosh),
    ("degrees", f64::to_degrees),
    ("exp", f64::exp),
    ("ln", |x| positive(x).ln()),
    ("log", |x| positive(x).log10()),
    ("log10", |x| positive(x).log10()),
    ("log2", |x| positive(x).log2()),
    ("radians", f64::to_radians),
    ("sin", f64::sin),
    ("sinh", f64::sinh),
    ("sqrt", f64::sqrt),
    ("tan", f64::tan),
    ("tanh", f64::tanh),
];
/// These give an integer back as it is.
const ROUNDING: &[(&str, Unary)] = &[
    ("ceil", f64::ceil),
    ("ceiling", f64::ceil),
    ("floor", f64::floor),
    ("trunc", f64::trunc),
];
const BINARY: &[(&str, Binary)] = &[
    ("atan2", f64::atan2),
    ("log", |base, x| positive(x).ln() / positive(base.ln())),
    ("mod", |x, y| x % y),
    ("pow", f64::powf),
    ("power", f64::powf),
];

/// Adds the functions to a connection. SQLite turns a result of NaN into NULL.
pub fn register(connection: &mut Connection) -> Result<()> {
    // These flags let an index, a view or a generated column use them.
    let flags = FunctionFlags::SQLITE_UTF8
        | FunctionFlags::SQLITE_DETERMINISTIC
        | FunctionFlags::SQLITE_INNOCUOUS;
    connection.create_scalar_function("pi", 0, flags, |_| Ok(std::f64::consts::PI))?;
    for &(name, function) in UNARY {
        connection
            .create_scalar_function(name, 1, flags, move |call| Ok(real(call, 0).map(function)))?;
    }
    for &(name, function) in ROUNDING {
        connection.create_scalar_function(name, 1, flags, move |call| {
            Ok(match number(call, 0) {
                Value::Real(x) => Value::Real(function(x)),
                integer_or_null => integer_or_null,
            })
        })?;
    }
    for &(name, function) in BINARY {
        connection.create_scalar_function(name, 2, flags, move |call| {
            let operands = real(call, 0).zip(real(call, 1));
            Ok(operands.map(|(x, y)| function(x, y)))
        })?;
    }
    Ok(())
}

/// SQLite's logarithm of zero is NULL, where Rust's is minus infinity.
fn positive(x: f64) -> f64 {
    if x > 0.0 { x } else { f64::NAN }
}

fn real(call: &Context, index: usize) -> Option<f64> {
    match number(call, index) {
        Value::Integer(x) => Some(x as f64),
        Value::Real(x) => Some(x),
        _ => None,
    }
}

/// An argument as an integer, a real or NULL. Text counts if it is written as a number.
fn number(call: &Context, index: usize) -> Value {
    match call.get_raw(index) {
        ValueRef::Integer(x) => Value::Integer(x),
        ValueRef::Real(x) => Value::Real(x),
        // Asking for a digit keeps out "inf" and "NaN", which only Rust reads as numbers.
        ValueRef::Text(text) if text.iter().any(u8::is_ascii_digit) => {
            let text = String::from_utf8_lossy(text.trim_ascii());
            let integer = text.parse().map(Value::Integer);
            let number = integer.or_else(|_| text.parse().map(Value::Real));
            number.unwrap_or(Value::Null)
        }
        _ => Value::Null,
    }
}
