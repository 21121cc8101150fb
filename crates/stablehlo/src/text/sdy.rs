//! The syntax of Shardy's attributes and operations.

use pjrt_cpu_ir::{Result, ensure};

use super::{Parser, Scan, Scanner, Types};
use crate::generic::{Attr, Operation};

impl<'a> Parser<'a> {
    /// What follows `#sdy.kind`, or `#sdy` if the kind is empty.
    pub(super) fn sdy_attribute(&mut self, kind: &str) -> Result<Attr<'a>> {
        let inner = match kind {
            "mesh" => return self.mesh(),
            "sharding" => return self.tensor_sharding(),
            "op_sharding_rule" => return self.sharding_rule(),
            "sharding_per_value" => Self::shardings,
            "" if self.text.sees("<manual_axes") => Self::manual_axes,
            _ => return self.text.skip_group().map(|_| Attr::Opaque),
        };
        self.text.expect("<")?;
        self.text.eat_word("manual_axes");
        let value = inner(self)?;
        self.text.expect(">")?;
        Ok(value)
    }

    pub(super) fn sdy_operation(&mut self, op: &mut Operation<'a>, result_count: usize) -> Result<Types> {
        match op.name {
            "mesh" => {
                op.set("sym_name", self.symbol()?);
                self.text.expect("=")?;
                op.set("mesh", self.mesh()?);
                self.attributes_of(op).map(|()| Types::new())
            }
            "manual_computation" | "named_computation" => self.computation(op),
            // The others only say how their operand is spread over devices.
            _ => loop {
                match self.text.peek() {
                    Some(b'%') => op.operands.push(self.operand()?),
                    Some(b'<') if matches!(op.name, "sharding_constraint" | "reshard") => {
                        op.set("sharding", self.tensor_sharding()?);
                    }
                    Some(b'g') if self.text.eat("group_id=") => op.set("group_id", self.text.integer()?),
                    Some(b':') => return self.trailing_types(op, result_count),
                    _ => drop(self.text.skip_group()?),
                }
            },
        }
    }

    /// `<"name">(operands) in_shardings=[..] out_shardings=[..] manual_axes={..} (arguments) {...} : signature`
    fn computation(&mut self, op: &mut Operation<'a>) -> Result<Types> {
        if self.text.sees("<") {
            self.text.skip_group()?;
        }
        self.operand_list(op)?;
        while !self.text.sees("(") {
            let name = self.text.word()?;
            self.text.expect("=")?;
            op.set(name, if name == "manual_axes" { self.manual_axes()? } else { self.shardings()? });
        }
        let arguments = self.list("(", ")", Self::argument)?;
        op.regions.push(self.region(arguments)?);
        self.attributes_of(op)?;
        self.signature(op)
    }

    fn manual_axes(&mut self) -> Result<Attr<'a>> {
        Attr::list(self.text.list("{", "}", |text| text.string(16))?)
    }

    fn shardings(&mut self) -> Result<Attr<'a>> {
        Attr::list(self.list("[", "]", Self::tensor_sharding)?)
    }

    /// `<["a"=2, "b"=4], device_ids=[..]>`
    fn mesh(&mut self) -> Result<Attr<'a>> {
        self.text.expect("<")?;
        let axes = self.text.list("[", "]", |text| {
            let name = text.string(16)?;
            text.expect("=")?;
            Attr::mesh_axis(name, text.integer()?)
        })?;
        let mut device_ids = None;
        if self.text.eat(",") {
            self.text.expect("device_ids")?;
            self.text.expect("=")?;
            device_ids = Some(self.attribute()?);
        }
        self.text.expect(">")?;
        Attr::mesh(Attr::list(axes)?, device_ids)
    }

    /// `<@mesh, [{"a"}, {?}], replicated={..}, unreduced={..}>`
    fn tensor_sharding(&mut self) -> Result<Attr<'a>> {
        self.text.expect("<")?;
        let mesh = if self.text.eat_word("mesh") { self.mesh()? } else { self.symbol()? };
        self.text.expect(",")?;
        let dimensions = Attr::list(self.list("[", "]", Self::dimension_sharding)?)?;
        let (mut replicated, mut unreduced) = (Attr::list(Vec::new())?, None);
        while self.text.eat(",") {
            let name = self.text.word()?;
            self.text.expect("=")?;
            if !matches!(self.text.run(|byte| byte.is_ascii_alphabetic()), "" | "sum") {
                return Err(pjrt_cpu_ir::Error::unimplemented("an unreduced array must be a sum"));
            }
            let axes = Attr::list(self.list("{", "}", Self::axis_reference)?)?;
            if name == "unreduced" {
                unreduced = Some(axes);
            } else {
                replicated = axes;
            }
        }
        self.text.expect(">")?;
        Attr::tensor_sharding(mesh, dimensions, replicated, unreduced)
    }

    /// `<([i, jk], [])->([i]) {i=8, j=2, k=4} reduction={j} need_replication={k}, custom>`
    fn sharding_rule(&mut self) -> Result<Attr<'a>> {
        let arrays = |text: &mut Scanner| {
            Attr::list(
                text.list("(", ")", |text| Attr::list(text.list("[", "]", |text| Attr::int_list(factors(text)?))?))?,
            )
        };
        self.text.expect("<")?;
        let operands = arrays(&mut self.text)?;
        self.text.expect("->")?;
        let results = arrays(&mut self.text)?;
        let size = |text: &mut Scanner| factors(text).and_then(|_| text.expect("=")).and_then(|()| text.integer());
        let sizes = if self.text.sees("{") { self.text.list("{", "}", size)? } else { Vec::new() };
        let mut whole = Vec::new();
        while !self.text.eat(">") {
            self.text.eat(",");
            let name = self.text.word()?;
            if self.text.eat("=") {
                let listed = self.text.list("{", "}", factors)?.concat();
                whole.extend(listed.into_iter().filter(|_| name == "need_replication"));
            }
        }
        Attr::sharding_rule(Attr::int_list(sizes)?, operands, results, Attr::int_list(whole)?)
    }

    /// `{"a", "b", ?}p1`
    fn dimension_sharding(&mut self) -> Result<Attr<'a>> {
        let axes =
            self.list("{", "}", |parser| (!parser.text.eat("?")).then(|| parser.axis_reference()).transpose())?;
        let _priority = self.text.run(|byte| byte.is_ascii_alphanumeric());
        let is_open = axes.iter().any(Option::is_none);
        Attr::dimension_sharding(Attr::list(axes.into_iter().flatten().collect())?, is_open)
    }

    /// `"a"` or `"a":(2)4`
    fn axis_reference(&mut self) -> Result<Attr<'a>> {
        let name = self.text.string(16)?;
        Attr::axis_reference(name, self.text.eat(":").then(|| self.sub_axis()).transpose()?)
    }

    /// `(2)4`
    pub(super) fn sub_axis(&mut self) -> Result<Attr<'a>> {
        self.text.expect("(")?;
        let pre_size = self.text.integer()?;
        self.text.expect(")")?;
        Attr::sub_axis(pre_size, self.text.integer()?)
    }
}

/// The numbers of factors that stand side by side. They are named `i` to `z`, and then `z_1` and so on.
fn factors(text: &mut Scanner) -> Result<Vec<i64>> {
    let (mut names, mut numbers) = (text.word()?, Vec::new());
    while let Some(letter) = names.bytes().next() {
        ensure!((b'i'..=b'z').contains(&letter), "`{names}` names no factor");
        let suffix = names[1..].strip_prefix('_').unwrap_or_default();
        let digits = &suffix[..suffix.bytes().take_while(u8::is_ascii_digit).count()];
        numbers.push(i64::from(letter - b'i') + digits.parse::<u16>().map_or(0, i64::from));
        names = if digits.is_empty() { &names[1..] } else { &suffix[digits.len()..] };
    }
    Ok(numbers)
}
