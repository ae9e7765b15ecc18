//! What completes an installation: shell completions, the man page, and the names of the compiler drivers.

use std::io;
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::arguments::Arguments;
use crate::{Failure, cc, files};

pub fn completions(shell: Shell) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "hardie", &mut script);
    files::save(files::STANDARD.as_ref(), &script)
}

pub fn man() -> Result<(), Failure> {
    let page = man_page().expect("a vector takes any bytes");
    files::save(files::STANDARD.as_ref(), &page)
}

/// One page, with a section for each command.
fn man_page() -> io::Result<Vec<u8>> {
    let mut program = Arguments::command();
    program.build();
    let (whole, mut page) = (Man::new(program.clone()), Vec::new());
    whole.render_title(&mut page)?;
    let mut sections = Vec::new();
    whole.render_name_section(&mut sections)?;
    whole.render_synopsis_section(&mut sections)?;
    whole.render_options_section(&mut sections)?;
    whole.render_extra_section(&mut sections)?;
    page.extend(String::from_utf8_lossy(&sections).replace(".SH EXTRA", ".SH NOTES").bytes());
    for command in program.get_subcommands() {
        let (part, mut sections) = (Man::new(command.clone()), Vec::new());
        part.render_synopsis_section(&mut sections)?;
        part.render_description_section(&mut sections)?;
        part.render_options_section(&mut sections)?;
        page.extend(format!(".SH \"HARDIE {}\"\n", command.get_name().to_uppercase()).bytes());
        page.extend(String::from_utf8_lossy(&sections).replace("\n.SH ", "\n.SS ").bytes());
    }
    Ok(page)
}

/// Makes `hardie-cc` and `hardie-c++` in `folder`, or beside this program. A file of such a name is left alone.
pub fn links(folder: Option<&Path>) -> Result<(), Failure> {
    let own = files::own_program()?;
    let folder = folder.or(own.parent()).unwrap_or(Path::new("."));
    let links = [cc::C_NAME, cc::CXX_NAME].map(|name| folder.join(name));
    links.iter().filter(|link| link.is_symlink() || !link.exists()).try_for_each(|link| files::link(link, &own))
}
