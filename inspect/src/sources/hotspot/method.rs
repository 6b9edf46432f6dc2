//! What HotSpot keeps of a Java method's class file.

use std::ops::Range;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Budget, Memory, ReadError};

use super::object::{self, Object};
use super::signature;
use super::tables::Tables;

/// In `ConstMethod`'s flags.
const HAS_LINE_TABLE: u64 = 1;

pub(super) struct Method {
    /// Such as `long Hot.spin(long)`.
    pub(super) name: String,
    /// `None` if the class was compiled without lines.
    pub(super) source: Option<Source>,
}

pub(super) struct Source {
    /// From the root of the packages, such as `java/lang/String.java`.
    pub(super) file: String,
    /// The compressed table of lines is at the start of this.
    pub(super) line_table: Range<Address>,
}

pub(super) struct MethodLayout {
    /// The part of a method that never changes. Its bytecode follows it, and then its lines.
    const_method: u64,
    const_method_size: u64,
    total_words: u64,
    flags: u64,
    bytecode_size: u64,
    name_index: u64,
    signature_index: u64,
    /// The class's constant pool. Its entries follow it.
    pool: u64,
    pool_size: u64,
    pool_length: u64,
    /// JDK 11 keeps it elsewhere, and gets no lines.
    file_index: Option<u64>,
    class: u64,
    class_name: u64,
    symbol_length: u64,
    symbol_text: u64,
}

impl MethodLayout {
    pub(super) fn new(tables: &Tables) -> Result<Self, ReadError> {
        let flags = tables.offset("ConstMethod::_flags");
        Ok(Self {
            const_method: tables.offset("Method::_constMethod")?,
            const_method_size: tables.size("ConstMethod")?,
            total_words: tables.offset("ConstMethod::_constMethod_size")?,
            flags: flags.or_else(|_| tables.offset("ConstMethod::_flags._flags"))?,
            bytecode_size: tables.offset("ConstMethod::_code_size")?,
            name_index: tables.offset("ConstMethod::_name_index")?,
            signature_index: tables.offset("ConstMethod::_signature_index")?,
            pool: tables.offset("ConstMethod::_constants")?,
            pool_size: tables.size("ConstantPool")?,
            pool_length: tables.offset("ConstantPool::_length")?,
            file_index: tables.offset("ConstantPool::_source_file_name_index").ok(),
            class: tables.offset("ConstantPool::_pool_holder")?,
            class_name: tables.offset("Klass::_name")?,
            symbol_length: tables.offset("Symbol::_length")?,
            symbol_text: tables.offset("Symbol::_body")?,
        })
    }

    /// `None` if it makes no sense, as when its class has just been unloaded.
    pub(super) fn read(
        &self,
        memory: &dyn Memory,
        method: Address,
        budget: &mut Budget,
    ) -> Option<Method> {
        let fixed = object::follow(memory, method + self.const_method)?;
        let fixed = Object::read(memory, fixed, self.const_method_size)?;
        let pool = Object::read(memory, fixed.pointer(self.pool)?, self.pool_size)?;
        let class = self.symbol(memory, pool.pointer(self.class)? + self.class_name, budget)?;
        let mut constant = |index: u64| {
            (1..pool.unsigned(self.pool_length, 4)?).contains(&index).then_some(())?;
            self.symbol(memory, pool.address + self.pool_size + 8 * index, budget)
        };
        let name = constant(fixed.unsigned(self.name_index, 2)?)?;
        let descriptor = constant(fixed.unsigned(self.signature_index, 2)?)?;

        let mut source = || {
            fixed.unsigned(self.flags, 2).filter(|flags| flags & HAS_LINE_TABLE != 0)?;
            let package = class.rfind('/').map_or("", |slash| &class[..=slash]);
            let file = constant(pool.unsigned(self.file_index?, 2)?)?;
            let start = self.const_method_size + fixed.unsigned(self.bytecode_size, 2)?;
            let end = 8 * fixed.unsigned(self.total_words, 4)?;
            let line_table = fixed.address + start..fixed.address + end;
            Some(Source { file: format!("{package}{file}"), line_table })
        };
        Some(Method { name: signature::declaration(&class, &name, &descriptor)?, source: source() })
    }

    /// The text of the symbol that the word at `pointer` points to.
    fn symbol(&self, memory: &dyn Memory, pointer: Address, budget: &mut Budget) -> Option<String> {
        let symbol = object::follow(memory, pointer)?;
        let length = object::unsigned(memory, symbol + self.symbol_length, 2)?;
        let text = memory.copy(symbol + self.symbol_text, length, budget).ok()?;
        Some(String::from_utf8_lossy(&text).into_owned())
    }
}
