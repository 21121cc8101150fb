//! Calls of the host. They go through a relay that keeps every register, so that a rare call costs the code around it
//! nothing.

use std::sync::OnceLock;

use cranelift_codegen::ir::{self, AbiParam, InstBuilder, MemFlagsData, Signature, types};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use pjrt_cpu_kernel_ir::{Index, Routine, Type, Value};

use super::VECTOR_BYTES;
use super::frame::Scratch;
use super::translator::{Parts, Translator, scalar_type, vector_type};
use crate::{Code, Result, Status, routines};

fn signature(convention: CallConv, words: usize) -> Signature {
    Signature { params: vec![AbiParam::new(types::I64); words], ..Signature::new(convention) }
}

/// `(function, first, second, third, answer)`. It stores the byte that the function returns, or any if that has none.
fn relay_function(target: &dyn TargetIsa) -> ir::Function {
    let (mut function, mut context) = (ir::Function::new(), FunctionBuilderContext::new());
    function.signature = signature(CallConv::PreserveAll, 5);
    let mut b = FunctionBuilder::new(&mut function, &mut context);
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    b.seal_block(entry);
    let words = b.block_params(entry).to_vec();
    let host = Signature { returns: vec![AbiParam::new(types::I8)], ..signature(target.default_call_conv(), 3) };
    let host = b.import_signature(host);
    let call = b.ins().call_indirect(host, words[0], &words[1..4]);
    let answer = b.inst_results(call)[0];
    b.ins().store(MemFlagsData::trusted(), answer, words[4], 0);
    b.ins().return_(&[]);
    b.finalize(target.frontend_config());
    function
}

/// The address of the relay, which is compiled once and kept.
pub fn relay(target: &dyn TargetIsa) -> Result<usize> {
    static RELAY: OnceLock<Code> = OnceLock::new();
    let code = match RELAY.get() {
        Some(code) => code,
        None => {
            let code = Code::link(&[super::assemble(relay_function(target), target)?], &[0])?;
            RELAY.get_or_init(|| code)
        }
    };
    Ok(code.entry(0) as usize)
}

impl Translator<'_> {
    /// The answer is left in the sink.
    fn call(&mut self, function: ir::Value, [first, second, third]: [ir::Value; 3]) {
        let (relay, answer) = (self.int(types::I64, self.relay as i64), self.scratch_address(Scratch::Sink));
        let signature = self.b.import_signature(signature(CallConv::PreserveAll, 5));
        self.b.ins().call_indirect(signature, relay, &[function, first, second, third, answer]);
    }

    /// Applies a routine to so many elements of the two scratch slots. The results replace the first's.
    fn call_routine(&mut self, routine: Routine, ty: Type, count: usize) {
        let function = self.int(types::I64, routines::of_floats(routine, ty) as usize as i64);
        let [a, b] = [Scratch::First, Scratch::Second].map(|which| self.scratch_address(which));
        let count = self.int(types::I64, count as i64);
        self.call(function, [a, b, count]);
    }

    pub fn call_for_scalars(&mut self, routine: Routine, [a, b]: [ir::Value; 2], ty: Type) -> ir::Value {
        let [first, second] = [Scratch::First, Scratch::Second].map(|which| self.scratch(which));
        self.b.ins().stack_store(types::I64, a, first, 0);
        self.b.ins().stack_store(types::I64, b, second, 0);
        self.call_routine(routine, ty, 1);
        self.b.ins().stack_load(types::I64, scalar_type(ty), first, 0)
    }

    pub fn call_for_vectors(&mut self, routine: Routine, [a, b]: [Value; 2], ty: Type) -> Parts {
        let [first, second] = [Scratch::First, Scratch::Second].map(|which| self.scratch(which));
        self.lay_out(a, first);
        self.lay_out(b, second);
        self.call_routine(routine, ty, self.pass.lanes);
        let offsets = (0..self.pass.parts(ty)).map(|part| (part * VECTOR_BYTES) as i32);
        offsets.map(|offset| self.b.ins().stack_load(types::I64, vector_type(ty), first, offset)).collect()
    }

    pub fn poll(&mut self, status: Index) {
        let status = self.total(self.index(status));
        let flags = self.b.ins().load(types::I32, MemFlagsData::trusted(), status, 0);
        self.branch(flags, true, &mut |this, is_flagged| {
            if is_flagged {
                let function = this.b.ins().load(types::I64, MemFlagsData::trusted(), status, Status::MUST_STOP);
                this.call(function, [status; 3]);
                let (sink, [stop, next]) = (this.scratch(Scratch::Sink), [(); 2].map(|()| this.b.create_block()));
                let must_stop = this.b.ins().stack_load(types::I64, types::I8, sink, 0);
                this.b.ins().brif(must_stop, stop, &[], next, &[]);
                this.enter(stop);
                this.b.ins().return_(&[]);
                this.enter(next);
            }
        });
    }
}
