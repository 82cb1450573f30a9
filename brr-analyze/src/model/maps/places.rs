//! The source line of an instruction, and the line of the enclosing function that led to it.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};
use brr_format::tables::{Function, Line};

use super::object::{Inlined, Object, file_name};
use crate::model::Model;

pub struct Places {
    /// Each function's lines, in the order of its instructions.
    lines: HashMap<i64, Vec<Line>>,
    /// The chain of inlined calls at each of those lines, for functions that an object has.
    chains: HashMap<i64, Vec<Option<Vec<Inlined>>>>,
}

/// The line from which inlined code was reached.
#[derive(Clone, Debug, PartialEq)]
pub struct Enclosing {
    pub file: String,
    pub line: i64,
    pub source: Option<String>,
    /// `dwarf` when it is exact, or `nearest`.
    pub from: &'static str,
}

impl Places {
    pub fn new(model: &Model) -> Result<Self> {
        let (recording, objects) = (model.recording(), &model.selection().objects);
        let mut places = Self::of(model.attribution()?.lines.rows().to_vec());
        if !objects.is_empty() {
            let functions = recording.rows()?;
            for path in objects {
                let context = || format!("cannot use --object {}", path.display());
                Object::read(path)
                    .and_then(|object| places.adopt(&object, &functions))
                    .with_context(context)?;
            }
        }
        Ok(places)
    }

    fn of(mut rows: Vec<Line>) -> Self {
        rows.sort_by_key(|row| row.instruction);
        let mut lines = HashMap::<_, Vec<_>>::new();
        for row in rows {
            lines.entry(row.function_id).or_default().push(row);
        }
        Self { lines, chains: HashMap::new() }
    }

    /// Takes the chains of each program that was loaded from the object. The recording may hold
    /// other builds of a program too, but an object of which a program fits none is another build.
    fn adopt(&mut self, object: &Object, functions: &[Function]) -> Result<()> {
        let lines = |function: &Function| {
            self.lines.get(&function.function_id).map_or(&[][..], Vec::as_slice)
        };
        let mut fitted = BTreeMap::<_, bool>::new();
        for entry in
            functions.iter().filter(|f| f.subprogram == Some(0) && object.has(&f.name, lines(f)))
        {
            let parts = functions.iter().filter(|part| part.prog_id == entry.prog_id);
            let chains =
                parts.map(|part| Some((part.function_id, object.chains(&part.name, lines(part))?)));
            let chains = chains.collect::<Option<Vec<_>>>();
            *fitted.entry(&entry.name).or_default() |= chains.is_some();
            self.chains.extend(chains.into_iter().flatten());
        }
        ensure!(
            !fitted.is_empty(),
            "none of its programs is in the recording with line information"
        );
        match fitted.into_iter().find(|(_, fits)| !fits) {
            Some((name, _)) => bail!(
                "its {name} has other source lines than the recorded one; give the build that was loaded"
            ),
            None => Ok(()),
        }
    }

    /// The line that holds a translated instruction, unless the compiler gave it none.
    pub fn line(&self, function_id: i64, instruction: i64) -> Option<&Line> {
        let (lines, index) = self.find(function_id, instruction)?;
        Some(&lines[index]).filter(|line| line.line > 0)
    }

    /// `None` when the instruction is on a line of the function itself.
    pub fn enclosing(&self, function_id: i64, instruction: i64) -> Option<Enclosing> {
        let (lines, index) = self.find(function_id, instruction)?;
        match self.chains.get(&function_id).and_then(|chains| chains[index].as_ref()) {
            Some(chain) => exact(lines, chain),
            None => nearest(lines, index),
        }
    }

    /// The inlined calls that led to an instruction, where an object gives them.
    pub fn chain(&self, function_id: i64, instruction: i64) -> Option<String> {
        let (_, index) = self.find(function_id, instruction)?;
        let chain =
            self.chains.get(&function_id)?[index].as_ref().filter(|chain| chain.len() > 1)?;
        let call =
            |call: &Inlined| format!("{} {}:{}", call.function, file_name(&call.file), call.line);
        Some(chain.iter().map(call).collect::<Vec<_>>().join(" < "))
    }

    fn find(&self, function_id: i64, instruction: i64) -> Option<(&[Line], usize)> {
        let lines = self.lines.get(&function_id)?;
        Some((lines, lines.partition_point(|line| line.instruction <= instruction).checked_sub(1)?))
    }
}

/// Whether a file is one of the system's or of libbpf's headers.
fn is_library(file: &str) -> bool {
    file.starts_with("/usr/include/")
        || file.contains("/bpf/bpf_")
        || file.ends_with("/bpf/usdt.bpf.h")
}

/// The call nearest to the operation that is in the user's own code.
fn exact(lines: &[Line], chain: &[Inlined]) -> Option<Enclosing> {
    let callers = chain.get(1..)?;
    let caller = callers.iter().find(|call| !is_library(&call.file)).or(callers.last())?;
    let same =
        |line: &&Line| line.line == caller.line && file_name(&line.file) == file_name(&caller.file);
    let recorded = lines.iter().find(same);
    Some(Enclosing {
        file: recorded.map_or(&caller.file, |line| &line.file).clone(),
        line: caller.line,
        source: recorded.and_then(|line| line.source.clone()),
        from: "dwarf",
    })
}

/// BTF does not say where a function ends. What it inlines is in a header or further up in its
/// file, so its own lines are taken to be those from its start down.
fn nearest(lines: &[Line], index: usize) -> Option<Enclosing> {
    let mut known = lines.iter().filter(|line| line.line > 0);
    // A function starts with its declaration, which has no column, or else with a statement
    // that may be an inlined one. Its last instruction returns, which is never inlined code.
    let start = match (known.clone().next()?, known.clone().next_back()?) {
        (first, _) if first.col == 0 => first,
        (_, last) => known.find(|line| line.file == last.file)?,
    };
    let own = |line: &&Line| line.file == start.file && line.line >= start.line;
    if own(&&lines[index]) {
        return None;
    }
    let line = lines[..index].iter().rev().chain(&lines[index..]).find(own)?;
    let (file, source) = (line.file.clone(), line.source.clone());
    Some(Enclosing { file, line: line.line, source, from: "nearest" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inlined_code_gets_the_last_line_of_its_function_before_it() {
        let rows = [
            ("a.c", 30, 0),
            ("a.c", 32, 5),
            ("a.c", 9, 5),
            ("a.c", 35, 5),
            ("b.h", 70, 5),
            ("a.c", 0, 0),
        ];
        let row = |(instruction, (file, line, col)): (i64, (&str, i64, i64))| Line {
            instruction,
            file: file.into(),
            line,
            col,
            ..Line::default()
        };
        let places = Places::of((0..).zip(rows).map(row).collect());
        let found = [0, 1, 2, 3, 4, 5].map(|at| places.enclosing(0, at).map(|found| found.line));
        assert_eq!(found, [None, None, Some(32), None, Some(35), Some(35)]);
    }
}
