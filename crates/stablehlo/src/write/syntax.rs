//! The text of types, constants and attributes.

use pjrt_cpu_ir::{Attribute, ElementType, Literal, Scalar, Shape, Sharding};

/// The most elements that are written one by one, where raw bytes would serve.
const MAX_LISTED_ELEMENTS: usize = 256;

pub fn joined<T>(items: impl IntoIterator<Item = T>, show: impl FnMut(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

pub fn quoted(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    format!("\"{}\"", bytes.iter().map(escape).collect::<String>())
}

fn element(element: ElementType) -> String {
    match element {
        ElementType::Pred => "i1".into(),
        _ if element.is_complex() => format!("complex<{}>", element.real()),
        _ if element.is_integer() => format!("{}i{}", if element.is_signed() { "" } else { "u" }, element.bits()),
        _ if element.bits() <= 8 => format!("f{}", element.name()[1..].to_uppercase()),
        _ => element.name().into(),
    }
}

pub fn tensor(shape: &Shape) -> String {
    if shape.element == ElementType::Token {
        return "!stablehlo.token".into();
    }
    format!(
        "tensor<{}{}>",
        shape.dims.iter().map(|size| format!("{size}x")).collect::<String>(),
        element(shape.element)
    )
}

/// `array<i64: ...>`
pub fn ints<T: ToString>(values: impl IntoIterator<Item = T>) -> String {
    array("i64", values)
}

pub fn array<T: ToString>(element: &str, values: impl IntoIterator<Item = T>) -> String {
    let values = joined(values, |value| value.to_string());
    format!("array<{element}{}{values}>", if values.is_empty() { "" } else { ": " })
}

/// A matrix of integers, whose short rows are filled with -1.
pub fn matrix(rows: &[Vec<i64>], least_width: usize) -> String {
    let width = rows.iter().map(Vec::len).max().unwrap_or(0).max(least_width);
    let entry = |at: usize| rows[at / width].get(at % width).copied().unwrap_or(-1).into();
    dense(&Literal::from_fn(Shape::new(ElementType::S64, &[rows.len(), width]), entry))
}

/// A float in base 10 where that gives the same bits back, and otherwise as its bits.
fn float(element: ElementType, bits: u128) -> String {
    let value = Scalar::from_bits(element, bits).to_f64();
    let digits = if element == ElementType::F64 { format!("{value:?}") } else { format!("{:?}", value as f32) };
    match digits.parse() {
        Ok(parsed) if value.is_finite() && Scalar::Float(parsed).to_bits(element) == bits => {
            if digits.contains('.') {
                digits
            } else {
                digits.replacen('e', ".0e", 1)
            }
        }
        _ => format!("0x{bits:X}"),
    }
}

fn number(literal: &Literal, position: usize) -> String {
    let (element, bits) = (literal.shape().element, literal.bits(position));
    let part = |bits: u128| float(element.real(), bits & ((1 << element.real().bits()) - 1));
    match literal.get(position) {
        Scalar::Int(value) if element == ElementType::Pred => (value != 0).to_string(),
        Scalar::Int(value) => value.to_string(),
        Scalar::Float(_) => part(bits),
        Scalar::Complex(..) => format!("({}, {})", part(bits), part(bits >> element.real().bits())),
    }
}

pub fn dense(literal: &Literal) -> String {
    let shape = literal.shape();
    let mut text = String::from("dense<");
    if literal.is_splat() {
        text.push_str(&number(literal, 0));
    } else if shape.count() > MAX_LISTED_ELEMENTS && shape.element.bits() >= 8 {
        let digits = literal.bytes().iter().flat_map(|byte| [byte >> 4, byte & 15]);
        text.push_str("\"0x");
        text.extend(digits.map(|digit| char::from(b"0123456789ABCDEF"[usize::from(digit)])));
        text.push('"');
    } else {
        let list_sizes: Vec<usize> =
            shape.strides().iter().zip(&shape.dims).map(|(stride, size)| stride * size).collect();
        let lists_at = |position: usize| list_sizes.iter().filter(|&&size| position.is_multiple_of(size)).count();
        for position in 0..shape.count() {
            text.push_str(if position == 0 { "" } else { ", " });
            text.extend(std::iter::repeat_n('[', lists_at(position)));
            text.push_str(&number(literal, position));
            text.extend(std::iter::repeat_n(']', lists_at(position + 1)));
        }
    }
    text + "> : " + &tensor(shape)
}

pub fn dictionary(entries: &[(String, Attribute)]) -> String {
    let value = |attribute: &Attribute| match attribute {
        Attribute::Scalar(literal) => match literal.shape().element {
            ElementType::Pred => number(literal, 0),
            ElementType::C64 | ElementType::C128 => dense(literal),
            other => format!("{} : {}", number(literal, 0), element(other)),
        },
        Attribute::Array(literal) => dense(literal),
        Attribute::String(bytes) => quoted(bytes),
        Attribute::Dictionary(entries) => dictionary(entries),
    };
    format!(
        "{{{}}}",
        joined(entries, |(name, attribute)| format!("{} = {}", quoted(name.as_bytes()), value(attribute)))
    )
}

fn copies(tiles: &[usize], partitions: &[usize]) -> usize {
    tiles.iter().fold(partitions.len(), |rest, &count| rest / count.max(1))
}

pub fn hlo_sharding(sharding: &Sharding) -> String {
    let Sharding::Tiled { tiles, partitions, .. } = sharding else { return "{replicated}".into() };
    let list = |numbers: &[usize]| joined(numbers, usize::to_string).replace(' ', "");
    match copies(tiles, partitions) {
        1 => format!("{{devices=[{}]{}}}", list(tiles), list(partitions)),
        copies => format!("{{devices=[{},{copies}]{} last_tile_dim_replicate}}", list(tiles), list(partitions)),
    }
}

/// Shardy's form, over a mesh with an axis `"0"`, `"1"` and so on for each dimension.
pub fn shardy_sharding(sharding: &Sharding, rank: usize) -> String {
    let Sharding::Tiled { tiles, partitions, terms } = sharding else {
        return format!("<mesh<[]>, [{}]>", joined(0..rank, |_| "{}".into()));
    };
    let axes: String = tiles.iter().enumerate().map(|(axis, count)| format!("\"{axis}\"={count}, ")).collect();
    let dimensions = joined(0..rank, |axis| format!("{{\"{axis}\"}}"));
    let axes = format!("{axes}\"copies\"={}, \"terms\"={terms}", copies(tiles, partitions) / terms.max(&1));
    format!("<mesh<[{axes}], device_ids={partitions:?}>, [{dimensions}], unreduced={{\"terms\"}}>")
}
