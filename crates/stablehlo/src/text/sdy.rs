//! The syntax of Shardy's attributes and operations.

use pjrt_cpu_ir::Result;

use super::{Parser, Scan, Types};
use crate::generic::{Attr, Operation};

impl<'a> Parser<'a> {
    /// What follows `#sdy.kind`, or `#sdy` if the kind is empty.
    pub(super) fn sdy_attribute(&mut self, kind: &str) -> Result<Attr<'a>> {
        let inner = match kind {
            "mesh" => return self.mesh(),
            "sharding" => return self.tensor_sharding(),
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
        let mut unreduced = None;
        while self.text.eat(",") {
            let name = self.text.word()?;
            self.text.expect("=")?;
            if !matches!(self.text.run(|byte| byte.is_ascii_alphabetic()), "" | "sum") {
                return Err(pjrt_cpu_ir::Error::unimplemented("an unreduced array must be a sum"));
            }
            let axes = Attr::list(self.list("{", "}", Self::axis_reference)?)?;
            if name == "unreduced" {
                unreduced = Some(axes);
            }
        }
        self.text.expect(">")?;
        Attr::tensor_sharding(mesh, dimensions, unreduced)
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
