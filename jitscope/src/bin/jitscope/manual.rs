//! `jitscope completions` and `jitscope manual`, which are made from the command's definition.

use std::io::Write;
use std::process::ExitCode;

use clap_mangen::Man;

/// Print a script that completes jitscope's commands in a shell.
#[derive(clap::Args)]
pub(crate) struct Completions {
    shell: clap_complete::Shell,
}

pub(crate) fn completions(
    Completions { shell }: Completions,
    definition: &clap::Command,
) -> anyhow::Result<ExitCode> {
    // The generators offer hidden commands too.
    let mut public = clap::Command::new("jitscope")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(visible(definition).cloned());
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public, "jitscope", &mut script);
    print(&script)
}

/// One page, with a section for each command.
pub(crate) fn manual(definition: clap::Command) -> anyhow::Result<ExitCode> {
    let mut definition = definition.disable_help_subcommand(true);
    definition.build();
    let mut page = Vec::new();
    let top = Man::new(definition.clone());
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    for command in visible(&definition) {
        let (part, mut text) = (Man::new(command.clone()), Vec::new());
        part.render_synopsis_section(&mut text)?;
        part.render_description_section(&mut text)?;
        part.render_options_section(&mut text)?;
        if command.get_after_help().is_some() {
            part.render_extra_section(&mut text)?;
        }
        writeln!(page, ".SH \"JITSCOPE {}\"", command.get_name().to_uppercase())?;
        page.extend(String::from_utf8(text)?.replace("\n.SH ", "\n.SS ").bytes());
    }
    print(&page)
}

fn visible(definition: &clap::Command) -> impl Iterator<Item = &clap::Command> {
    definition.get_subcommands().filter(|command| !command.is_hide_set())
}

fn print(text: &[u8]) -> anyhow::Result<ExitCode> {
    Ok(crate::console::print(text).map(|_| ExitCode::SUCCESS)?)
}
