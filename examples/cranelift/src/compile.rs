//! The language, compiled in one pass. It has one statement on each line, and only integers.
//!
//! ```text
//! function  = "def" NAME "(" NAME ")"  statement*  "end"
//! statement = NAME "=" sum  |  "return" sum  |  "while" sum  statement*  "end"
//! sum       = product (("+" | "-") product)*
//! product   = atom ("*" atom)*
//! atom      = NUMBER  |  NAME  |  NAME "(" sum ")"  |  "(" sum ")"
//! ```
//!
//! Two choices help the debugger: each instruction is tagged with its line, and each variable has a
//! stack slot, so that it is in one place throughout.

use std::iter::Peekable;

use anyhow::{Context as _, Result, bail, ensure};
use cranelift_codegen::CompiledCode;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, InstBuilder, Signature, SourceLoc, StackSlot, StackSlotData, StackSlotKind, Value,
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::JITModule;
use cranelift_module::{FuncId, FuncOrDataId, Linkage, Module};

pub struct Compiled<'a> {
    pub name: &'a str,
    pub line: u32,
    pub id: FuncId,
    pub code: CompiledCode,
    /// The parameter, then the locals.
    pub variables: Vec<(&'a str, StackSlot)>,
}

pub fn program<'a>(text: &'a str, module: &mut JITModule) -> Result<Vec<Compiled<'a>>> {
    let mut tokens = Tokens::new(text);
    let mut functions = Vec::new();
    while tokens.rest.peek().is_some() {
        let compiled = function(&mut tokens, module);
        functions.push(compiled.with_context(|| format!("on line {}", tokens.line))?);
    }
    Ok(functions)
}

fn function<'a>(tokens: &mut Tokens<'a>, module: &mut JITModule) -> Result<Compiled<'a>> {
    tokens.expect("def")?;
    let (line, name) = (tokens.line, tokens.next()?);
    tokens.expect("(")?;
    let parameter = tokens.next()?;
    tokens.expect(")")?;

    let mut context = module.make_context();
    let integer = vec![AbiParam::new(I64)];
    context.func.signature =
        Signature { params: integer.clone(), returns: integer, ..module.make_signature() };
    let id = module.declare_function(name, Linkage::Local, &context.func.signature)?;

    let mut scratch = FunctionBuilderContext::new();
    let builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let mut body = Body { tokens, module, builder, variables: Vec::new() };
    body.function(parameter)?;
    let Body { builder, variables, module: shared, .. } = body;
    builder.finalize(shared.target_config());

    module.define_function(id, &mut context)?;
    let code = context.take_compiled_code().context("Cranelift gave no code")?;
    Ok(Compiled { name, line, id, code, variables })
}

struct Body<'a, 'b> {
    tokens: &'b mut Tokens<'a>,
    module: &'b mut JITModule,
    builder: FunctionBuilder<'b>,
    variables: Vec<(&'a str, StackSlot)>,
}

impl<'a> Body<'a, '_> {
    fn function(&mut self, parameter: &'a str) -> Result<()> {
        let entry = self.builder.create_block();
        self.builder.append_block_params_for_function_params(entry);
        self.builder.switch_to_block(entry);
        self.builder.set_srcloc(SourceLoc::new(self.tokens.line));
        self.assign(parameter, self.builder.block_params(entry)[0]);
        self.statements()?;
        let zero = self.builder.ins().iconst(I64, 0);
        self.builder.ins().return_(&[zero]);
        self.builder.seal_all_blocks();
        Ok(())
    }

    fn statements(&mut self) -> Result<()> {
        loop {
            let first = self.tokens.next()?;
            self.builder.set_srcloc(SourceLoc::new(self.tokens.line));
            match first {
                "end" => return Ok(()),
                "while" => self.while_loop()?,
                "return" => {
                    let value = self.sum()?;
                    self.builder.ins().return_(&[value]);
                    let unreachable = self.builder.create_block();
                    self.builder.switch_to_block(unreachable);
                }
                name => {
                    self.tokens.expect("=")?;
                    let value = self.sum()?;
                    self.assign(name, value);
                }
            }
        }
    }

    fn while_loop(&mut self) -> Result<()> {
        let [test, body, after] = [(); 3].map(|()| self.builder.create_block());
        self.builder.ins().jump(test, &[]);
        self.builder.switch_to_block(test);
        let condition = self.sum()?;
        self.builder.ins().brif(condition, body, &[], after, &[]);
        self.builder.switch_to_block(body);
        self.statements()?;
        self.builder.ins().jump(test, &[]);
        self.builder.switch_to_block(after);
        Ok(())
    }

    fn sum(&mut self) -> Result<Value> {
        let mut left = self.product()?;
        while let Some(operator) = ["+", "-"].into_iter().find(|sign| self.tokens.accept(sign)) {
            let right = self.product()?;
            let ins = self.builder.ins();
            left = if operator == "+" { ins.iadd(left, right) } else { ins.isub(left, right) };
        }
        Ok(left)
    }

    fn product(&mut self) -> Result<Value> {
        let mut left = self.atom()?;
        while self.tokens.accept("*") {
            let right = self.atom()?;
            left = self.builder.ins().imul(left, right);
        }
        Ok(left)
    }

    fn atom(&mut self) -> Result<Value> {
        let token = self.tokens.next()?;
        if let Ok(number) = token.parse::<i64>() {
            Ok(self.builder.ins().iconst(I64, number))
        } else if token == "(" {
            self.rest_of_parentheses()
        } else if self.tokens.accept("(") {
            let Some(FuncOrDataId::Func(callee)) = self.module.get_name(token) else {
                bail!("there is no function `{token}` yet");
            };
            let argument = self.rest_of_parentheses()?;
            let callee = self.module.declare_func_in_func(callee, self.builder.func);
            let call = self.builder.ins().call(callee, &[argument]);
            Ok(self.builder.inst_results(call)[0])
        } else {
            let slot = self.slot(token).with_context(|| format!("`{token}` has no value yet"))?;
            Ok(self.builder.ins().stack_load(I64, I64, slot, 0))
        }
    }

    fn rest_of_parentheses(&mut self) -> Result<Value> {
        let value = self.sum()?;
        self.tokens.expect(")")?;
        Ok(value)
    }

    fn slot(&self, name: &str) -> Option<StackSlot> {
        self.variables.iter().find(|(known, _)| *known == name).map(|&(_, slot)| slot)
    }

    fn assign(&mut self, name: &'a str, value: Value) {
        let slot = self.slot(name).unwrap_or_else(|| {
            let word = StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3);
            let slot = self.builder.create_sized_stack_slot(word);
            self.variables.push((name, slot));
            slot
        });
        self.builder.ins().stack_store(I64, value, slot, 0);
    }
}

struct Tokens<'a> {
    rest: Peekable<std::vec::IntoIter<(u32, &'a str)>>,
    /// The line of the last token taken.
    line: u32,
}

impl<'a> Tokens<'a> {
    fn new(text: &'a str) -> Self {
        let mut tokens = Vec::new();
        for (number, line) in (1..).zip(text.lines()) {
            let mut rest = line.trim_start();
            while let Some(first) = rest.chars().next() {
                let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_');
                let (token, after) =
                    rest.split_at(word.unwrap_or(rest.len()).max(first.len_utf8()));
                tokens.push((number, token));
                rest = after.trim_start();
            }
        }
        Self { rest: tokens.into_iter().peekable(), line: 1 }
    }

    fn next(&mut self) -> Result<&'a str> {
        let (line, token) = self.rest.next().context("the text ends too early")?;
        self.line = line;
        Ok(token)
    }

    fn accept(&mut self, wanted: &str) -> bool {
        self.rest.next_if(|&(_, token)| token == wanted).is_some()
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        let token = self.next()?;
        ensure!(token == wanted, "expected `{wanted}`, found `{token}`");
        Ok(())
    }
}
