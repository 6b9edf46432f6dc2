//! The tables behind gdb's `info os`, from which its front ends list processes to attach to.

mod of_kernel;
mod of_processes;
mod row;

use self::row::{Row, row};
use super::xml_text;

/// Each table's name, what it lists, its title, and how to make it.
type Table = (&'static str, &'static str, &'static str, fn() -> Vec<Row>);

const TABLES: [Table; 10] = [
    ("cpus", "cpus/cores on the system", "CPUs", of_kernel::cpus),
    ("files", "file descriptors", "File descriptors", of_processes::files),
    ("modules", "loaded kernel modules", "Kernel modules", of_kernel::modules),
    ("msg", "message queues", "Message queues", of_kernel::message_queues),
    ("processes", "processes", "Processes", of_processes::processes),
    ("procgroups", "process groups", "Process groups", of_processes::groups),
    ("semaphores", "semaphores", "Semaphores", of_kernel::semaphores),
    ("shm", "shared-memory regions", "Shared-memory regions", of_kernel::shared_memory),
    ("sockets", "internet-domain sockets", "Sockets", of_kernel::sockets),
    ("threads", "threads", "Threads", of_processes::threads),
];

/// One table as XML, or for an empty name the list of tables.
pub(crate) fn osdata(name: &str) -> Option<String> {
    let rows = if name.is_empty() {
        let describe = |&(name, what, title, _): &Table| {
            let description = format!("Listing of all {what}");
            row([("Type", name.into()), ("Description", description), ("Title", title.into())])
        };
        TABLES.iter().map(describe).collect()
    } else {
        TABLES.iter().find(|table| table.0 == name)?.3()
    };
    let mut xml = format!("<osdata type=\"{}\">", if name.is_empty() { "types" } else { name });
    for row in rows {
        let column = |(title, text): &(String, String)| {
            format!("<column name=\"{}\">{}</column>", xml_text(title), xml_text(text))
        };
        xml += &format!("<item>{}</item>", row.iter().map(column).collect::<String>());
    }
    Some(xml + "</osdata>")
}
