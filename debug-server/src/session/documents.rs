//! The documents that a client reads with `qXfer`. One is made when its first piece is asked for
//! and kept for the rest, so the pieces agree even while threads come and go.

use jitscope_debug_target::{Address, Error, Library, LibraryRange, Pid, Result, Target};

use super::Session;
use crate::host::{bytes, osdata, xml_text};
use crate::protocol::Reply;

impl Session {
    pub(super) fn read_document(
        &mut self,
        object: &str,
        annex: &str,
        offset: u64,
        length: u64,
    ) -> Result<Reply> {
        let name = format!("{object}:{annex}");
        let kept = self.document.take().filter(|(kept, _)| offset > 0 && *kept == name);
        let document = match kept {
            Some((_, document)) => document,
            None => match self.make_document(object, annex)? {
                Some(document) => document,
                None => return Ok(Reply::default()),
            },
        };
        let reply = Reply::chunk(&document, offset, length);
        self.document = reply.bytes().starts_with(b"m").then_some((name, document));
        Ok(reply)
    }

    fn make_document(&mut self, object: &str, annex: &str) -> Result<Option<Vec<u8>>> {
        Ok(Some(match object {
            "features"
                if self.dialect.waits_for_description && self.target.retained().is_empty() =>
            {
                return Err(Error::NoProcess);
            }
            "features" if annex == "target.xml" => {
                self.features.knows_registers = self.features.reads_xml;
                self.cpu().description.clone().into()
            }
            "features" => return Err(Error::Refused("there is no such document")),
            "auxv" => {
                let pid = self.process()?;
                self.target.system().map_or(Ok(Vec::new()), |it| it.auxiliary_vector(pid))?
            }
            "exec-file" => {
                let pid = match i32::from_str_radix(annex, 16) {
                    Ok(pid) if self.features.multiprocess => Pid(pid),
                    _ => self.process()?,
                };
                bytes(&self.target.executable(pid)?).to_vec()
            }
            "siginfo" => {
                let thread = self.thread(None)?;
                self.target
                    .system()
                    .ok_or(Error::Refused("this target has no signals"))?
                    .signal_info(thread)?
                    .0
                    .to_vec()
            }
            "threads" => self.thread_list().into(),
            "libraries-svr4" => self.library_list(annex)?.into(),
            "osdata" => osdata(annex).unwrap_or_default().into(),
            _ => return Ok(None),
        }))
    }

    fn thread_list(&mut self) -> String {
        let mut xml = String::from("<threads>");
        for thread in self.target.threads() {
            xml += &format!("<thread id=\"{}\"", self.name_of(thread));
            if let Some((name, core)) = self.target.name_and_core(thread) {
                xml += &format!(" core=\"{core}\" name=\"{}\"", xml_text(&name));
            }
            if let Some(handle) = self.target.system().and_then(|it| it.thread_handle(thread)) {
                xml += &format!(" handle=\"{:016x}\"", handle.0.swap_bytes());
            }
            xml += "/>";
        }
        xml + "</threads>"
    }

    /// With `start=`, `prev=` and `lmid=` in the annex, gdb asks only for what has been added.
    fn library_list(&mut self, annex: &str) -> Result<String> {
        let argument = |name: &str| {
            let value = annex.split(';').find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
            Address(value.and_then(|value| u64::from_str_radix(value, 16).ok()).unwrap_or(0))
        };
        let is_gdbs = self.dialect.has_gdb_library_list;
        let range = match argument("start") {
            Address(0) => LibraryRange::All,
            link_map => LibraryRange::From {
                namespace: argument("lmid"),
                link_map,
                previous: argument("prev"),
            },
        };
        let pid = self.process()?;
        let mut libraries = self.target.libraries(pid, range)?;
        let mut xml = String::from("<library-list-svr4 version=\"1.0\"");
        if argument("prev").0 == 0 && !libraries.is_empty() {
            let program = libraries.remove(0);
            // lldb would take this for the address of `r_debug`.
            if is_gdbs {
                xml += &format!(" main-lm=\"{}\"", program.link_map);
            }
        } else if libraries.is_empty() && !is_gdbs {
            // lldb would take an empty list as the last word.
            return Err(Error::NoLibraryList);
        }
        xml += ">";
        for Library { name, link_map, bias, dynamic, namespace } in libraries {
            let name = xml_text(&name.to_string_lossy());
            if !name.is_empty() {
                xml += &format!(
                    "<library name=\"{name}\" lm=\"{link_map}\" l_addr=\"{bias:#x}\" \
                     l_ld=\"{dynamic}\" lmid=\"{namespace}\"/>"
                );
            }
        }
        Ok(xml + "</library-list-svr4>")
    }
}
