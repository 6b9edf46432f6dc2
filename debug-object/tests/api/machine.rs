use jitscope_debug_object::described::{Function, Unwind};
use jitscope_debug_object::{DebugObject, Elf, Error, Machine};
use object::{Architecture, Object};

fn function_for(machine: Machine, start: u64) -> DebugObject {
    let mut function = Function::new("f", start, 16);
    function.machine(machine).unwind(Unwind::FramePointer).to_debug_object().unwrap()
}

#[test]
fn the_machine_survives_encoding_merging_and_writing() {
    let machines =
        [(Machine::X86_64, Architecture::X86_64), (Machine::Aarch64, Architecture::Aarch64)];
    for (machine, expected) in machines {
        let objects = [0x1000, 0x2000].map(|start| function_for(machine, start));
        let merged = DebugObject::merge(&objects).unwrap();
        let decoded = DebugObject::from_bytes(merged.to_bytes()).unwrap();
        assert_eq!(decoded.machine(), machine);
        let elf = decoded.to_elf();
        assert_eq!(object::File::parse(elf.bytes()).unwrap().architecture(), expected);
    }
}

#[test]
fn code_for_two_machines_is_not_merged() {
    let mut objects =
        [function_for(Machine::X86_64, 0x1000), function_for(Machine::Aarch64, 0x2000)];
    let error = DebugObject::merge(&objects).unwrap_err();
    assert_eq!(error.to_string(), "cannot merge code for x86-64 with code for AArch64");
    assert!(matches!(Elf::pack(&mut objects, |_| true), Err(Error::MixedMachines(..))));
}
