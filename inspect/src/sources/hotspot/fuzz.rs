//! Reading arbitrary bytes as a JVM's memory.

use jitscope_debug_object::Address;
use jitscope_gpu::input::Budget;

use super::blob::{Blob, BlobKind};
use super::cache::Cache;
use super::layout::Layout;
use super::tables::{Exports, Tables};

/// Random tables would never name all these, so each takes its value from one of the first bytes.
const FIELDS: &str = "
    GrowableArrayBase::_len GrowableArray<int>::_data CodeHeap::_memory CodeHeap::_segmap
    CodeHeap::_log2_segment_size VirtualSpace::_low VirtualSpace::_high HeapBlock::Header::_used
    CodeBlob::_name CodeBlob::_size CodeBlob::_code_offset CodeBlob::_data_offset
    CodeBlob::_frame_size nmethod::_method nmethod::_compile_id
    nmethod::_state nmethod::_scopes_pcs_offset nmethod::_scopes_data_offset
    nmethod::_immutable_data_size nmethod::_dependencies_offset CompiledMethod::_scopes_data_begin
    Method::_constMethod ConstMethod::_constMethod_size ConstMethod::_flags ConstMethod::_code_size
    ConstMethod::_name_index ConstMethod::_signature_index ConstMethod::_constants
    ConstantPool::_length ConstantPool::_source_file_name_index ConstantPool::_pool_holder
    Klass::_name Symbol::_length Symbol::_body PcDesc::_pc_offset PcDesc::_scope_decode_offset
    JVMFlag::_name JVMFlag::_addr CodeBlob::_code_end";
/// Only some versions have these.
const OPTIONAL_FIELDS: [&str; 2] = ["CodeBlob::_code_begin", "nmethod::_immutable_data"];
const TYPES: &str = "CodeHeap HeapBlock nmethod ConstMethod ConstantPool PcDesc JVMFlag";
const STATICS: &str =
    "CodeCache::_heaps Abstract_VM_Version::_vm_major_version JVMFlag::flags JVMFlag::numFlags";

pub(crate) fn fuzz(bytes: &[u8]) {
    let names = Exports::names();
    let variable = |name: &str| Some(Address(8 * names.iter().position(|it| *it == name)? as u64));
    let _ = Tables::read(&bytes, &Exports::find(variable).expect("each has been given a place"));

    let mut values = bytes.iter().map(|&byte| u64::from(byte));
    let mut take = |names: &str| -> Vec<_> {
        names.split_whitespace().map(str::to_owned).zip(&mut values).collect()
    };
    let mut tables = Tables::default();
    tables.offsets.extend(take(FIELDS));
    tables.offsets.extend(take(&OPTIONAL_FIELDS.join(" ")).into_iter().filter(|it| it.1 % 2 == 0));
    tables.sizes.extend(take(TYPES));
    tables.statics.extend(take(STATICS).into_iter().map(|(name, at)| (name, Address(at))));
    let Ok(layout) = Layout::new(&bytes, &tables) else { return assert!(bytes.is_empty()) };

    let (header, code) = (Address(64), Address(256)..Address(512));
    let blob = Blob { header, code, kind: BlobKind::Nmethod { method: header, compile_id: 0 } };
    let budget = &mut Budget::default();
    let _ = layout.describe(&bytes, &blob, budget);
    if let Some(lines) = &layout.lines {
        let rows = lines.rows(&bytes, &blob, &blob.code, budget).unwrap_or_default();
        assert!(rows.is_sorted_by(|a, b| a.offset < b.offset));
    }

    let mut cache = Cache::new(layout);
    assert!(cache.changes(&bytes).added.iter().all(|function| !function.code.is_empty()));
    cache.changes(&bytes);
}
