//! The little that an image needs of the ELF format.

use anyhow::{Context, Result, ensure};

use super::platform::Platform;

/// The offset and the size of a field.
type Field = (usize, usize);

// The file's header.
const MACHINE: Field = (0x12, 2);
const SEGMENTS: Field = (0x20, 8);
const SECTIONS: Field = (0x28, 8);
const SEGMENT_SIZE: Field = (0x36, 2);
const SEGMENT_COUNT: Field = (0x38, 2);
const SECTION_SIZE: Field = (0x3a, 2);
const SECTION_COUNT: Field = (0x3c, 2);
const NAMES_INDEX: Field = (0x3e, 2);
// A section's header.
const HEADER_SIZE: usize = 64;
const NAME: Field = (0, 4);
const TYPE: Field = (4, 4);
const OFFSET: Field = (0x18, 8);
const SIZE: Field = (0x20, 8);
const ALIGNMENT: Field = (0x30, 8);

fn part(bytes: &[u8], (at, size): Field) -> Result<&[u8]> {
    bytes
        .get(at..at.saturating_add(size))
        .context("the executable is cut short")
}

fn number(bytes: &[u8], field: Field) -> Result<usize> {
    let digits = part(bytes, field)?.iter().rev();
    Ok(digits.fold(0, |number, byte| number << 8 | usize::from(*byte)))
}

/// The field must lie inside `bytes`.
fn set(bytes: &mut [u8], (at, size): Field, number: usize) {
    bytes[at..at + size].copy_from_slice(&(number as u64).to_le_bytes()[..size]);
}

/// What an executable runs on. It must be static, since the image has no loader.
pub(super) fn platform_of(binary: &[u8]) -> Result<Platform> {
    const INTERPRETER: usize = 3;
    ensure!(
        binary.starts_with(b"\x7fELF\x02\x01"),
        "the operator is not a 64-bit little-endian Linux executable"
    );
    let segments = number(binary, SEGMENTS)?;
    let size = number(binary, SEGMENT_SIZE)?;
    for index in 0..number(binary, SEGMENT_COUNT)? {
        ensure!(
            number(binary, (segments.saturating_add(index * size), 4))? != INTERPRETER,
            "the executable is dynamically linked; build it with `-C target-feature=+crt-static`, or for musl"
        );
    }
    let machine = number(binary, MACHINE)?;
    Platform::of_elf_machine(machine)
        .with_context(|| format!("the executable is for ELF machine {machine}, which Kubernetes does not run on"))
}

/// `binary` with one more section, unless it has one of this name. It is appended with new tables, so nothing that is loaded moves.
pub(super) fn with_section(binary: &[u8], name: &str, content: &[u8]) -> Result<Vec<u8>> {
    const DATA: usize = 1;
    const STRINGS: usize = 3;
    let (mut headers, mut names) = match number(binary, SECTION_COUNT)? {
        // The first section and the first name are always empty.
        0 => (vec![0; HEADER_SIZE], vec![0]),
        count => {
            let headers = part(binary, (number(binary, SECTIONS)?, count * HEADER_SIZE))?;
            let of_names = part(headers, (number(binary, NAMES_INDEX)? * HEADER_SIZE, HEADER_SIZE))?;
            let names = part(binary, (number(of_names, OFFSET)?, number(of_names, SIZE)?))?;
            (headers.to_vec(), names.to_vec())
        }
    };
    if names.split(|byte| *byte == 0).any(|it| it == name.as_bytes()) {
        return Ok(binary.to_vec());
    }
    let first_name = names.len();
    names.extend(format!("{name}\0.names\0").bytes());
    let mut extended = binary.to_vec();
    for (name, type_, content) in [
        (first_name, DATA, content),
        (first_name + name.len() + 1, STRINGS, &names),
    ] {
        let mut header = [0; HEADER_SIZE];
        for (field, number) in [
            (NAME, name),
            (TYPE, type_),
            (OFFSET, extended.len()),
            (SIZE, content.len()),
            (ALIGNMENT, 1),
        ] {
            set(&mut header, field, number);
        }
        headers.extend(header);
        extended.extend(content);
    }
    let table = extended.len().next_multiple_of(8);
    let count = headers.len() / HEADER_SIZE;
    extended.resize(table, 0);
    extended.extend(headers);
    for (field, number) in [
        (SECTIONS, table),
        (SECTION_SIZE, HEADER_SIZE),
        (SECTION_COUNT, count),
        (NAMES_INDEX, count - 1),
    ] {
        set(&mut extended, field, number);
    }
    Ok(extended)
}
