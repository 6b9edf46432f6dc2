//! From a function's syntax to Cranelift's instructions, with notes of where each came from.
//!
//! The baseline tier keeps every variable in a stack slot. The optimised tier leaves integers to the
//! register allocator, labelled so that it reports where they went, and inlines simple callees.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    Function, InstBuilder, MemFlagsData, SourceLoc, StackSlot, StackSlotData, StackSlotKind, Value,
    ValueLabel,
};
use cranelift_codegen::isa::TargetFrontendConfig;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};

use crate::syntax::{Definition, Expression, Kind, Operator, Program, Statement};
use crate::tokens::Position;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tier {
    Baseline,
    Optimised,
}

/// How compiled code reaches one function.
pub struct Linkage {
    /// The address of a word that holds its final code, or zero.
    pub slot: usize,
    /// The address of a function that returns code to run now, and what to pass to that.
    pub resolver: (usize, usize),
}

#[derive(Clone, Copy)]
pub enum Home {
    Slot(StackSlot),
    Allocated(Variable, ValueLabel),
}

/// The function itself, or one call that was inlined into it.
pub struct Instance<'a> {
    pub definition: &'a Definition<'a>,
    pub call: Option<Position>,
    /// For each variable.
    pub homes: Vec<Home>,
}

#[derive(Default)]
pub struct Notes<'a> {
    /// The function itself comes first.
    pub instances: Vec<Instance<'a>>,
    /// For each `SourceLoc`, a position and an index into `instances`.
    pub origins: Vec<(Position, usize)>,
}

pub fn function<'a>(
    program: &'a Program<'a>,
    index: usize,
    tier: Tier,
    linkage: &[Linkage],
    (output, target): (&mut Function, TargetFrontendConfig),
) -> Notes<'a> {
    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(output, &mut scratch);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let argument = builder.block_params(entry)[0];

    let mut body = Body { program, tier, linkage, builder, notes: Notes::default(), instance: 0 };
    let definition = &program.functions[index];
    body.enter(definition, None, argument);
    let result = body.statements(&definition.body).unwrap_or_else(|| body.number(0));
    body.builder.ins().return_(&[result]);
    body.builder.seal_all_blocks();
    body.builder.finalize(target);
    body.notes
}

struct Body<'a, 'b> {
    program: &'a Program<'a>,
    tier: Tier,
    linkage: &'b [Linkage],
    builder: FunctionBuilder<'b>,
    notes: Notes<'a>,
    instance: usize,
}

impl<'a> Body<'a, '_> {
    fn enter(&mut self, definition: &'a Definition<'a>, call: Option<Position>, argument: Value) {
        let homes = definition.variables.iter().map(|&(_, kind)| self.new_home(kind)).collect();
        self.instance = self.notes.instances.len();
        self.notes.instances.push(Instance { definition, call, homes });
        self.move_to(definition.position);
        self.store(0, 0, argument);
    }

    fn new_home(&mut self, kind: Kind) -> Home {
        let words = match kind {
            Kind::Integer if self.tier == Tier::Optimised => {
                let variable = self.builder.declare_var(I64);
                return Home::Allocated(variable, ValueLabel::from_u32(variable.as_u32()));
            }
            Kind::Integer | Kind::Text => 1,
            Kind::Record(record) => self.program.records[record].fields.len() as u32,
        };
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, 8 * words, 3);
        Home::Slot(self.builder.create_sized_stack_slot(slot))
    }

    /// Says where the next instructions come from.
    fn move_to(&mut self, position: Position) {
        self.builder.set_srcloc(SourceLoc::new(self.notes.origins.len() as u32));
        self.notes.origins.push((position, self.instance));
    }

    /// Stops at a `return`, and gives its value.
    fn statements(&mut self, statements: &[(Position, Statement)]) -> Option<Value> {
        for (position, statement) in statements {
            self.move_to(*position);
            match statement {
                Statement::Return(value) => return Some(self.expression(value)),
                Statement::While(condition, body) => self.while_loop(condition, body),
                Statement::Assign(variable, value) => {
                    let value = self.expression(value);
                    self.store(*variable, 0, value);
                }
                Statement::AssignText(variable, text) => {
                    let address = self.number(text.as_ptr() as i64);
                    self.store(*variable, 0, address);
                }
                Statement::AssignRecord(variable, fields) => {
                    let values: Vec<_> = fields.iter().map(|it| self.expression(it)).collect();
                    (0..)
                        .zip(values)
                        .for_each(|(field, value)| self.store(*variable, field, value));
                }
            }
        }
        None
    }

    fn while_loop(&mut self, condition: &Expression, statements: &[(Position, Statement)]) {
        let [test, body, after] = [(); 3].map(|()| self.builder.create_block());
        self.builder.ins().jump(test, &[]);
        self.builder.switch_to_block(test);
        let condition = self.expression(condition);
        self.builder.ins().brif(condition, body, &[], after, &[]);
        self.builder.switch_to_block(body);
        match self.statements(statements) {
            Some(result) => self.builder.ins().return_(&[result]),
            None => self.builder.ins().jump(test, &[]),
        };
        self.builder.switch_to_block(after);
    }

    fn expression(&mut self, expression: &Expression) -> Value {
        match expression {
            Expression::Number(number) => self.number(*number),
            Expression::Variable(variable) => self.load(*variable, 0),
            Expression::Field(variable, field) => self.load(*variable, *field),
            Expression::Binary(operator, operands) => {
                let [left, right] = operands.each_ref().map(|operand| self.expression(operand));
                match operator {
                    Operator::Add => self.builder.ins().iadd(left, right),
                    Operator::Subtract => self.builder.ins().isub(left, right),
                    Operator::Multiply => self.builder.ins().imul(left, right),
                }
            }
            Expression::Call(position, callee, argument) => {
                let (argument, definition) =
                    (self.expression(argument), &self.program.functions[*callee]);
                if self.tier == Tier::Optimised && definition.is_simple {
                    self.inline(definition, *position, argument)
                } else {
                    self.call(*callee, argument)
                }
            }
        }
    }

    fn inline(&mut self, callee: &'a Definition<'a>, call: Position, argument: Value) -> Value {
        let caller = self.instance;
        self.enter(callee, Some(call), argument);
        let result = self.statements(&callee.body).unwrap_or_else(|| self.number(0));
        self.instance = caller;
        self.move_to(call);
        result
    }

    /// Calls the code in the callee's slot, or while that is empty, whatever the engine gives.
    fn call(&mut self, callee: usize, argument: Value) -> Value {
        let Linkage { slot, resolver: (resolver, key) } = self.linkage[callee];
        // The resolver too takes one word and returns one.
        let signature = self.builder.func.signature.clone();
        let signature = self.builder.import_signature(signature);
        let [ask, known] = [(); 2].map(|()| self.builder.create_block());
        let code = self.builder.append_block_param(known, I64);

        let slot = self.number(slot as i64);
        let last = self.builder.ins().load(I64, MemFlagsData::trusted(), slot, 0);
        self.builder.ins().brif(last, known, &[last.into()], ask, &[]);
        self.builder.switch_to_block(ask);
        let [resolver, key] = [resolver, key].map(|word| self.number(word as i64));
        let asked = self.builder.ins().call_indirect(signature, resolver, &[key]);
        let current = self.builder.inst_results(asked)[0];
        self.builder.ins().jump(known, &[current.into()]);
        self.builder.switch_to_block(known);
        let call = self.builder.ins().call_indirect(signature, code, &[argument]);
        self.builder.inst_results(call)[0]
    }

    fn number(&mut self, number: i64) -> Value {
        self.builder.ins().iconst(I64, number)
    }

    fn load(&mut self, variable: usize, field: usize) -> Value {
        match self.notes.instances[self.instance].homes[variable] {
            Home::Slot(slot) => self.builder.ins().stack_load(I64, I64, slot, 8 * field as i32),
            Home::Allocated(variable, label) => {
                // Where paths join, the variable is a new value.
                let value = self.builder.use_var(variable);
                self.builder.set_val_label(value, label);
                value
            }
        }
    }

    fn store(&mut self, variable: usize, field: usize, value: Value) {
        match self.notes.instances[self.instance].homes[variable] {
            Home::Slot(slot) => {
                _ = self.builder.ins().stack_store(I64, value, slot, 8 * field as i32)
            }
            Home::Allocated(variable, label) => {
                self.builder.def_var(variable, value);
                self.builder.set_val_label(value, label);
            }
        }
    }
}
