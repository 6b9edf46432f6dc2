//! What `jitscope run` leaves for itself when it has to start again: all that it cannot read twice,
//! such as a pipe, and the objects that it has compiled.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufReader, Seek, Write};
use std::os::fd::AsRawFd;

use jitscope::Input;
use jitscope_controller::ld;
use jitscope_executor::restart::restart;
use jitscope_rpc_schema::{ByteBuf, Requirements};
use jitscope_transport::frame;
use rustix::fs::{MemfdFlags, memfd_create};

/// Holds the number of the descriptor.
pub(crate) const REEXEC_STATE: &str = "JITSCOPE_REEXEC_STATE";

#[derive(Clone, Default)]
pub(crate) struct ReexecState {
    /// The command line, with its response files expanded.
    pub(super) words: Option<Vec<OsString>>,
    /// By their position among the items of that.
    pub(super) inputs: HashMap<usize, Input>,
}

impl ReexecState {
    pub(crate) fn read(file: File) -> anyhow::Result<Self> {
        let mut file = BufReader::new(file);
        let (words, count): (_, usize) = frame::read(&mut file, frame::LIMIT)?;
        let input = |_| {
            let (index, name, bytes): (usize, String, ByteBuf) =
                frame::read(&mut file, frame::LIMIT)?;
            anyhow::Ok((index, Input::from_bytes(&name, bytes)?))
        };
        Ok(Self { words, inputs: (0..count).map(input).collect::<Result<_, _>>()? })
    }

    pub(super) fn restart_with(self, requirements: &Requirements) -> anyhow::Result<Infallible> {
        let with_bytes = |(index, input)| Some((index, ld::name_and_bytes(input)?));
        let inputs = self.inputs.iter().filter_map(with_bytes);
        let mut file = File::from(memfd_create("jitscope", MemfdFlags::empty())?);
        file.write_all(&frame::encode(&(&self.words, inputs.clone().count()))?)?;
        for (index, (name, bytes)) in inputs {
            file.write_all(&frame::encode(&(index, name, ByteBuf::from(bytes)))?)?;
        }
        file.rewind()?;
        let variable = (REEXEC_STATE, file.as_raw_fd().to_string());
        Ok(restart(requirements, std::env::args_os(), &[variable])?)
    }
}
